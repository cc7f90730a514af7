"""All mutable state: parameters, buffers, and an optimizer's rate, counts and moments."""

import operator
import sys
from collections import deque
from collections.abc import Iterable
from itertools import starmap
from typing import Final, Generic, TypeVar, final

import numpy as np

from dfpy._autodiff.value import Value
from dfpy._devices import CPU
from dfpy._devices.interface import Array, Call

T = TypeVar("T")


@final
class Cell(Generic[T]):
    """Holds one immutable value at a time. An array in a cell is contiguous, and is no view."""

    __slots__ = ("value",)

    def __init__(self, value: T) -> None:
        self.value = value

    def write(self, value: T) -> Call:
        return setattr, self, "value", value


def commit(writes: Iterable[Call]) -> None:
    """Make all the writes. The loop runs in C, so a KeyboardInterrupt waits until it is over."""
    deque(starmap(operator.call, list(writes)), maxlen=0)


def _take(cells: Iterable[Cell[Value]]) -> tuple[list[Array], set[int]]:
    arrays, counts = [], set()
    for cell in cells:
        counts.add(sys.getrefcount(cell.value) + sys.getrefcount(cell.value.data))
        arrays.append(cell.value.data)
    return arrays, counts


_UNSHARED: Final = _take([Cell(Value(np.empty(0), CPU))])[1]


def arrays_of(cells: Iterable[Cell[Value]]) -> tuple[list[Array], bool]:
    """The cells' arrays, and whether nothing else can see them, so that they may be overwritten.

    Every tensor and tape refers to a value, and every view and export to its array.
    """
    arrays, counts = _take(cells)
    return arrays, counts == _UNSHARED
