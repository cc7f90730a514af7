"""Whether a trace still suits dfpy's own state. The checks run at every call, so they loop in C."""

import weakref
from collections.abc import Sequence
from itertools import repeat
from operator import attrgetter
from typing import Any, Final

from dfpy._core.provenance import Computed, Node, View
from dfpy._core.state import held_value
from dfpy._core.value import Value
from dfpy._jit.trace import Trace

_layout: Final = attrgetter("data.shape", "data.dtype", "device")
_node: Final = attrgetter("node")
_NONE: Final = repeat(None)


class Guards:
    def __init__(self, trace: Trace) -> None:
        self._cells = list(trace.old)
        self._layouts = self._current_layouts()
        self._fitting: list[weakref.ref[Value]] = []
        self._settings, self._values = list(trace.settings), list(trace.settings.values())
        self.needs_unrelated = bool(trace.data_leaves)
        self._captured = {node for node in trace.data_leaves if not node.cell}

    def broken(self) -> str:
        """What has changed, if anything."""
        _ = self._cells + self._fitting  # so tight a loop fetches many of them at once
        # Values are immutable, and an update in place keeps them.
        values = list(map(weakref.ref, map(held_value, self._cells)))
        if values != self._fitting:
            if self._current_layouts() != self._layouts:
                return "a parameter or buffer was moved, converted, frozen or unfrozen"
            self._fitting = values
        if self._settings and list(map(held_value, self._settings)) != self._values:
            return "a setting that it reads as a Python number, such as opt.steps, changed"
        return ""

    def allow(self, arguments: Sequence[Value]) -> bool:
        """A gradient for plain data depends on how the data were made from each other."""
        return not self.needs_unrelated or _are_unrelated(arguments, self._captured)

    def _current_layouts(self) -> tuple[list[Any], list[Any]]:
        values = list(map(held_value, self._cells))
        taints = map(getattr, map(_node, values), repeat("taint"), _NONE)
        return list(map(_layout, values)), list(taints)


def _are_unrelated(arguments: Sequence[Value], others: set[Node]) -> bool:
    nodes = {value.node for value in arguments if value.node is not None}
    for node in nodes:
        root = node.root or node
        if node in others or (type(root) is Computed and root.sources is None):
            return False
        if any(each.cell or each in nodes or each in others for each in _lineage(node)[1:]):
            return False
    return not any(
        type(node) is Computed and (node.sources is None or not nodes.isdisjoint(node.sources))
        for node in others
    )


def _lineage(node: Node | None) -> list[Node]:
    """The node, and the plain data that it was made from."""
    found = [] if node is None else [node]
    while type(node) is View:
        found.append(node := node.base)
    return found + list(node.sources or ()) if type(node) is Computed else found
