"""All mutable state: parameters, buffers, and an optimizer's rate, counts and moments."""

import operator
import sys
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from itertools import chain, starmap
from operator import attrgetter
from typing import Final, Generic, TypeVar, final

from dfpy._core.device import Call
from dfpy._core.dispatch import current_interpreter
from dfpy._core.value import Value

T = TypeVar("T")


@final
class Cell(Generic[T]):
    """Holds one immutable value at a time. An array in a cell is contiguous, and is no view."""

    __slots__ = ("held",)

    def __init__(self, value: T) -> None:
        if interpreter := current_interpreter():
            interpreter.note_new_cell()
        self.held = value  # whatever an interpreter shows in its place

    @property
    def value(self) -> T:
        interpreter = current_interpreter()
        return self.held if interpreter is None else interpreter.read(self)

    @value.setter
    def value(self, value: T) -> None:
        commit([self.write(value)])

    def write(self, value: T) -> Call:
        interpreter = current_interpreter()
        return (
            (setattr, self, "held", value)
            if interpreter is None
            else (interpreter.write, self, value)
        )


def commit(writes: Iterable[Call]) -> None:
    """Make all the writes. The loop runs in C, so a KeyboardInterrupt waits until it is over."""
    deque(starmap(operator.call, list(writes)), maxlen=0)


def references(objects: Iterable[object]) -> int:
    """How many there are to them in all, given an iterable that does not hold them itself."""
    return sum(map(sys.getrefcount, objects))


held_value: Final = attrgetter("held")
held_array: Final = attrgetter("held.data")
held_node: Final = attrgetter("held.node")
ONE_REFERENCE: Final = references(map(held_value, [Cell(object())]))


def are_unshared(cells: Sequence[Cell[Value]], with_nodes: Sequence[Cell[Value]] = ()) -> bool:
    """Whether nothing else can see the cells' arrays, so that they may be overwritten.

    Every tensor and tape refers to a value, and every view and export to its array. The cells in
    `with_nodes` are to keep their identities too, which nothing else may then refer to.
    """
    seen = chain(map(held_value, cells), map(held_array, cells), map(held_node, with_nodes))
    return references(seen) == ONE_REFERENCE * (2 * len(cells) + len(with_nodes))


def run_then(work: Callable[[], T], clean_up: Callable[[], None]) -> T:
    """`clean_up` runs to its end even if a Ctrl-C lands in it, so it must bear being run twice."""
    try:
        try:
            return work()
        finally:
            clean_up()
    except BaseException:
        clean_up()
        raise
