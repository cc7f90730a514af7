"""All mutable state: parameters, buffers, and an optimizer's rate, counts and moments."""

import operator
import sys
from collections import deque
from collections.abc import Callable, Iterable
from functools import partial
from typing import Final, Generic, TypeAlias, TypeVar, final

import numpy as np

from dfpy._autodiff.value import Value
from dfpy._devices import CPU

T = TypeVar("T")

# One part of a change of state. It cannot fail, and it runs no Python code.
Write: TypeAlias = Callable[[], object]


@final
class Cell(Generic[T]):
    """Holds one immutable value at a time. An array in a cell is never a view of another."""

    __slots__ = ("value",)

    def __init__(self, value: T) -> None:
        self.value = value

    def write(self, value: T) -> Write:
        return partial(setattr, self, "value", value)


def commit(writes: Iterable[Write]) -> None:
    """Make all the writes. The loop runs in C, so a KeyboardInterrupt waits until it is over."""
    deque(map(operator.call, list(writes)), maxlen=0)


def _reference_counts(cell: Cell[Value]) -> tuple[int, int]:
    return sys.getrefcount(cell.value), sys.getrefcount(cell.value.data)


_UNSHARED: Final = _reference_counts(Cell(Value(np.empty(0), CPU)))


def is_unshared(cell: Cell[Value]) -> bool:
    """Whether the cell alone can see its numbers, so that their memory may hold its next value.

    Every tensor and tape refers to the value, and every view and export to its array.
    """
    return _reference_counts(cell) == _UNSHARED
