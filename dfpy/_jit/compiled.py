"""One trace of a function, ready to run on other numbers."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from operator import attrgetter
from typing import Any, Final, NamedTuple

import numpy as np

from dfpy._autodiff.cell import Cell, commit
from dfpy._autodiff.nodes import Node, StateValue, Taint
from dfpy._autodiff.tracing import Source
from dfpy._autodiff.value import Value
from dfpy._caching import cached_property
from dfpy._devices import CPU
from dfpy._devices.interface import Array, Backend, Call
from dfpy._jit.boundary import Boundary
from dfpy._jit.fuse import fuse
from dfpy._jit.graph import Constant, Graph
from dfpy._jit.guards import Guards
from dfpy._jit.hooks import run_then
from dfpy._jit.invocation import Invocation
from dfpy._jit.replay import Replay, replay_of
from dfpy._jit.results import Results
from dfpy._jit.simplify import simplify
from dfpy._jit.trace import Trace

_value: Final = attrgetter("value")
_data: Final = attrgetter("value.data")
_node: Final = attrgetter("value.node")


def _references(cells: Sequence[Cell[Value]], with_nodes: Sequence[Cell[Value]]) -> int:
    count = sys.getrefcount
    return (
        sum(map(count, map(_value, cells)))
        + sum(map(count, map(_data, cells)))
        + sum(map(count, map(_node, with_nodes)))
    )


_ONLY_ONE: Final = _references([], [Cell(Value(np.empty(0), CPU, Node()))])


class _Write(NamedTuple):
    """A cell that a call gives a new value."""

    output: int
    cell: Cell[Value]
    device: Backend
    identity: tuple[int, Taint] | None  # its node's cell and taint


class _Overwriting(NamedTuple):
    """The state that a replay can update where it lies."""

    cells: list[Cell[Value]]
    with_nodes: list[Cell[Value]]
    unshared: int  # their references while nothing else can see them
    others: list[_Write]  # which are still to be made


class Compiled:
    def __init__(self, f: Callable[..., Any], call: Invocation, *, must_last: bool = True) -> None:
        """Unless it is only to be shown, a call that it cannot serve raises `Untraceable`."""
        trace = Trace()
        boundary = Boundary(trace, call)
        outputs: list[Any] = []

        def export(value: Value) -> int:
            outputs.append(trace.recorder.operand(value.data))
            return len(outputs) - 1

        def work() -> tuple[dict[Cell[Any], Value], list[int], Results]:
            returned = boundary.run(f, must_last)
            written = {cell: new for cell, new in trace.written.items() if type(new) is Value}
            positions = list(map(export, written.values()))
            everything = (*trace.arguments, *trace.read.values(), *written.values())
            nodes = [value.node for value in everything]
            results = Results(returned, len(call.values), nodes, export, boundary.is_outside)
            return written, positions, results

        written, positions, self._results = run_then(work, boundary.close)
        graph = trace.recorder.graph or Graph(CPU)
        self.obstacle, self.inputs, self._stores = boundary.obstacle, call.places, boundary.stores
        self.key, self.outside, self.inputs_read = (
            call.key,
            boundary.guard(),
            boundary.inputs_read(),
        )

        graph.inputs, graph.outputs = trace.inputs(), outputs
        graph.state = {trace.recorder.operand(old.data).buffer for old in trace.read.values()}
        graph.successors = {
            at: trace.recorder.operand(trace.read[cell].data).buffer
            for at, cell in zip(positions, written)
            if type(outputs[at]) is not Constant
        }
        self.traced, self.improved = graph, fuse(simplify(graph))
        self.guards = Guards(trace)
        self.first_used = self.last_used = 0
        self._read = list(trace.read)
        self._written = [
            _Write(at, cell, new.device, (new.node.cell, new.node.taint) if new.node else None)
            for at, (cell, new) in zip(positions, written.items())
        ]
        self._sources = trace.randomness.replayed(trace.sources, once=bool(self.obstacle))
        self._samples = trace.samples
        self._draw: Callable[[Sequence[Source]], Iterable[Any]] = (
            _draw_in_turn if trace.writing_sources > 1 else partial(map, operator.call)
        )
        self._compared = boundary.compared_values()
        self.allows_all = (
            self._stores is None and self._compared is None and not self.guards.needs_unrelated
        )
        if not must_last or not self.allows(call):
            boundary.abandon()

    def allows(self, call: Invocation) -> bool:
        """Whether these arguments are as independent of each other as the trace took them to be."""
        if self._compared is not None and len({*map(id, call.values)} - self._compared) < len(
            call.values
        ):
            return False  # `is` would find a stand-in unlike the tensor that it stands for
        stores = self._stores
        return self.guards.allow(call.values) and (stores is None or stores.suit(call.containers))

    @cached_property
    def replay(self) -> Replay:
        self.improved.device.empty_cache()  # what the trace used is of no use to the replay
        return replay_of(self.improved)

    @cached_property
    def _overwriting(self) -> _Overwriting:
        overwritten = self.replay.overwritten
        kept = [self._written[at] for at in overwritten]
        cells = [each.cell for each in kept]
        with_nodes = [each.cell for each in kept if each.identity]
        unshared = _ONLY_ONE * (2 * len(cells) + len(with_nodes))
        others = [each for each in self._written if each.output not in overwritten]
        return _Overwriting(cells, with_nodes, unshared, others)

    def sample_inputs(self, arguments: Sequence[Value]) -> list[Any]:
        """Like a call's, but nothing is drawn."""
        return [*_arrays(arguments), *map(_data, self._read), *self._samples]

    def run(self, call: Invocation) -> Any:
        arguments, replay, needs_nodes = call.values, self.replay, self._results.needs_state_nodes
        cells, with_nodes, unshared, others = self._overwriting
        # If nothing else can see a value, its array or its identity, all three can stay.
        in_place = not needs_nodes and _references(cells, with_nodes) == unshared
        inputs = [*_arrays(arguments), *map(_data, self._read)]
        writes: list[Call] = []
        for numbers, advances in self._draw(self._sources):
            inputs += numbers
            writes += advances
        outputs, finish = replay.start(inputs, in_place)
        nodes = [value.node for value in arguments]
        if needs_nodes:
            nodes += map(_node, self._read)
        for at, cell, device, identity in others if in_place else self._written:
            nodes.append(identity and StateValue(*identity))
            writes.append(cell.write(Value(outputs[at], device, nodes[-1])))
        result = self._results.make(outputs, nodes)
        if self._stores is not None:
            result, stored = result
            writes += self._stores.writes(stored, call.containers)
        finish(writes)
        return result


def _arrays(arguments: Sequence[Value]) -> list[Array]:
    return [value.device.contiguous(value.data) for value in arguments]


def _draw_in_turn(sources: Sequence[Source]) -> list[Any]:
    """Each source sees the writes of those before it, which are then undone until the commit."""
    drawn, undo = [], []
    try:
        for source in sources:
            drawn.append(source())
            undo += [cell.write(cell.value) for _, cell, _, _ in drawn[-1][1]]
            commit(drawn[-1][1])
    finally:
        commit(reversed(undo))
    return drawn
