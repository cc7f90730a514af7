"""Keeping overrides of `__call__` valid as layers come to take more ranks and types."""

from typing import Any, Protocol

from dfpy._tensor.ranks import Tensor5D


# The first release stopped at four axes, and at I64 ids. Later overloads apply only to this type,
# so an override that lists that release's overloads is not held to them.
class TakesMore(Protocol):
    def __call__(self, x: Tensor5D[Any, Any, Any, Any, Any, Any, Any], /) -> object: ...
