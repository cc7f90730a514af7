"""Python's comparison operators, which a tensor refuses in favour of `x.eq(y)` and the like."""

import numbers
from typing import TYPE_CHECKING

from dfpy._spec import errors
from dfpy._tensor.core import Core
from dfpy._tensor.types import E, H, S


class Comparing(Core[S, H, E]):
    """Python's own `==` would compare identity, so an accuracy would silently come out as 0."""

    __slots__ = ()
    __hash__ = object.__hash__

    def __eq__(self, other: object) -> bool:
        if other is self:  # a weak dictionary compares a key with itself
            return True
        _check_has_no_numbers("eq", other)
        return NotImplemented  # so that the other is asked, as `pytest.approx` must be

    def __ne__(self, other: object) -> bool:
        _check_has_no_numbers("ne", other)
        return NotImplemented

    if not TYPE_CHECKING:  # so that mypy goes on refusing max(a, b) and sorted(tensors)

        def __lt__(self, other):
            raise errors.comparison_operator("lt")

        def __le__(self, other):
            raise errors.comparison_operator("le")

        def __gt__(self, other):
            raise errors.comparison_operator("gt")

        def __ge__(self, other):
            raise errors.comparison_operator("ge")


def _check_has_no_numbers(method: str, other: object) -> None:
    if isinstance(other, numbers.Number | list | tuple | range) or hasattr(other, "__array__"):
        raise errors.comparison_operator(method)
