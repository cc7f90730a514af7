"""Python's comparison operators, which a tensor refuses in favour of `x.eq(y)` and the like."""

import numbers
from typing import TYPE_CHECKING

from dfpy import _refusals
from dfpy._tensor.core import Core
from dfpy._tensor.types import E, H, S


class Comparing(Core[S, H, E]):
    """Python's own `==` would compare identity, so an accuracy would silently come out as 0."""

    __slots__ = ()
    __hash__ = object.__hash__

    def __eq__(self, other: object) -> bool:
        return other is self or _refuse("eq", other)  # a weak dictionary compares a key with itself

    def __ne__(self, other: object) -> bool:
        return not _refuse("ne", other)

    if not TYPE_CHECKING:  # so that mypy goes on refusing max(a, b) and sorted(tensors)

        def __lt__(self, other):
            raise _refusals.comparison_operator("lt")

        def __le__(self, other):
            raise _refusals.comparison_operator("le")

        def __gt__(self, other):
            raise _refusals.comparison_operator("gt")

        def __ge__(self, other):
            raise _refusals.comparison_operator("ge")


def _refuse(method: str, other: object) -> bool:
    """False for whatever holds no numbers, such as `None`."""
    if isinstance(other, numbers.Number | list | tuple | range) or hasattr(other, "__array__"):
        raise _refusals.comparison_operator(method)
    return False
