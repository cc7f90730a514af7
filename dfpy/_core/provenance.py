"""Where a value came from, which is all that the tape's rules need to know of it.

A node holds no numbers and no tape, only serial numbers, so it keeps neither alive.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import TYPE_CHECKING, Final, final

if TYPE_CHECKING:
    from dfpy._core.primitive import Primitive
    from dfpy._sites import Site

# Serial numbers, which also tell which of two events came first.
tick: Final = itertools.count(1).__next__

_MAX_SOURCES: Final = 16
_MAX_ACCUMULATED_SOURCES: Final = 1024


class Taint(IntEnum):
    """What a gradient would fail to reach, were a value computed from this one off the tape."""

    NONE = 0
    PARAMETER = 1
    RECORDED = 2
    GRADIENT = 3


class Node:
    """The identity of a float value. This base class is plain data."""

    taint = Taint.NONE
    tape = 0  # the serial of the tape that recorded it
    newest_tape = 0  # no tape begun after this serial had a part in making it
    cell = 0  # the serial of the parameter or buffer that it is, or was, the value of
    root: Node | None = None  # for a view, the value at the end of its chain of bases
    first_read = 0  # when an untaped operation first read it, or a view of it
    was_frozen = False  # so that what was computed from it then counted as plain data
    parameters: frozenset[int] = frozenset()  # the cells that it was computed from off the tape
    site: Site | None = None  # where it was recorded, if anomalies were being looked for


@final
class StateValue(Node):
    """One of the successive values of a parameter, or of a buffer, which counts as plain data."""

    def __init__(self, cell: int, taint: Taint) -> None:
        self.cell = cell
        self.taint = taint


@final
class Recorded(Node):
    """The tape that makes one sets its `tape` and `newest_tape`."""

    taint = Taint.RECORDED


@final
class Gradient(Node):
    taint = Taint.GRADIENT

    def __init__(self, tape: int) -> None:
        self.newest_tape = tape


@final
class View(Node):
    """A view taken off the tape. A tape that meets it records it then."""

    def __init__(self, op: Primitive, base: Node) -> None:
        self.op = op
        self.base = base
        self.root = base.root or base


@final
class Computed(Node):
    """The result of any other untaped operation."""

    def __init__(self, operands: Sequence[Node]) -> None:
        now, taint, newest_tape = tick(), Taint.NONE, 0
        sources: set[Node] | None = set()
        parameters = self.parameters
        for node in operands:
            root = node.root or node
            while not node.first_read:
                node.first_read = now
                if type(node) is View:
                    node = node.base
            if root.taint:
                taint, newest_tape = max(taint, root.taint), max(newest_tape, root.newest_tape)
                if root.cell:
                    if root.cell not in parameters:
                        parameters = parameters | {root.cell}
                elif not parameters:
                    parameters = root.parameters
                elif root.parameters is not parameters:
                    parameters = parameters | root.parameters
            elif sources is not None:
                sources.add(root)
            if type(root) is Computed and sources is not None:
                sources = None if root.sources is None else sources | root.sources
        self.taint, self.newest_tape, self.parameters = taint, newest_tape, parameters
        self.born = tick()
        # The plain data that it came from. `None` stands for anything that was read before it, so
        # that a long loop's memory is bounded.
        self.sources: set[Node] | None = (
            sources if sources is None or len(sources) <= _MAX_SOURCES else None
        )


@final
class UntapedPaths:
    """Sums up the values computed off the tape that entered a loss."""

    def __init__(self, entered: Iterable[Computed] = (), partial: Iterable[int] = ()) -> None:
        """`partial` are the cells that have a gradient, and also made the tape's first value."""
        self.partial = frozenset(partial)
        self._sources: set[Node] = set()
        self._newest = self._newest_of_unknown_source = 0
        for node in entered:
            self._newest = max(self._newest, node.born)
            if node.sources is None:
                self._newest_of_unknown_source = max(self._newest_of_unknown_source, node.born)
            else:
                self._sources |= node.sources

    def __or__(self, other: UntapedPaths) -> UntapedPaths:
        both = UntapedPaths(partial=self.partial | other.partial)
        both._sources = self._sources | other._sources
        both._newest = max(self._newest, other._newest)
        both._newest_of_unknown_source = max(
            self._newest_of_unknown_source, other._newest_of_unknown_source
        )
        if len(both._sources) > _MAX_ACCUMULATED_SOURCES:
            both._sources, both._newest_of_unknown_source = set(), both._newest
        return both

    def may_start_at(self, node: Node) -> bool:
        root = node.root or node
        if root.taint and not root.was_frozen:  # what came from it was refused on the way in
            return False
        before = self._newest if root in self._sources else self._newest_of_unknown_source
        return 0 < node.first_read < before
