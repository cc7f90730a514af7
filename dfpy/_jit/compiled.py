"""One trace of a function, ready to run on other numbers."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

from dfpy._backends import CPU
from dfpy._backends.cpu.runtime.locking import import_whole
from dfpy._caching import cached_property
from dfpy._core.device import Array, Backend, Call
from dfpy._core.dispatch import Source
from dfpy._core.provenance import StateValue, Taint
from dfpy._core.state import Cell, are_unshared, commit, held_array, held_node, run_then
from dfpy._core.value import Value
from dfpy._ir.fuse import fuse
from dfpy._ir.graph import Constant
from dfpy._ir.replay import Replay, StepwiseReplay
from dfpy._ir.simplify import simplify
from dfpy._jit.boundary import Boundary
from dfpy._jit.guards import Guards
from dfpy._jit.invocation import Invocation
from dfpy._jit.results import Results
from dfpy._jit.trace import Trace
from dfpy._tensor.random import Draw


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
    others: list[_Write]  # which are still to be made


class Compiled:
    def __init__(self, f: Callable[..., Any], call: Invocation, *, must_last: bool = True) -> None:
        """Unless it is only to be shown, a call that it cannot serve raises `Untraceable`."""
        trace = Trace()
        boundary = Boundary(trace, call)
        outputs: list[Any] = []

        def export(value: Value) -> int:
            outputs.append(trace.argument(value.data))
            return len(outputs) - 1

        def work() -> tuple[dict[Cell[Any], Value], list[int], Results]:
            returned = boundary.run(f, must_last)
            written = {cell: new for cell, new in trace.written.items() if type(new) is Value}
            positions = list(map(export, written.values()))
            everything = (*trace.arguments, *trace.old.values(), *written.values())
            nodes = [value.node for value in everything]
            results = Results(returned, len(call.values), nodes, export, boundary.is_outside)
            return written, positions, results

        written, positions, self._results = run_then(work, boundary.close)
        graph = trace.graph
        self.obstacle, self.inputs, self._stores = boundary.obstacle, call.places, boundary.stores
        self.key, self.outside, self.inputs_read = (
            call.key,
            boundary.guard(),
            boundary.inputs_read(),
        )

        graph.inputs, graph.outputs = trace.inputs(), outputs
        graph.state = {trace.argument(old.data).buffer for old in trace.old.values()}
        graph.successors = {
            at: trace.argument(trace.old[cell].data).buffer
            for at, cell in zip(positions, written)
            if type(outputs[at]) is not Constant
        }
        self.traced, self.improved = graph, fuse(simplify(graph))
        self.guards = Guards(trace)
        self.first_used = self.last_used = 0
        self._read = list(trace.old)
        self._written = [
            _Write(at, cell, new.device, (new.node.cell, new.node.taint) if new.node else None)
            for at, (cell, new) in zip(positions, written.items())
        ]
        self._sources = trace.randomness.replayed(trace.sources, once=bool(self.obstacle))
        self._samples = trace.samples
        # A source sees the writes of those before it. A random key depends on none of them.
        followers = [] if trace.first_writer is None else trace.sources[trace.first_writer + 1 :]
        self._draw: Callable[[Sequence[Source]], Iterable[Any]] = (
            partial(map, operator.call)
            if all(type(each) is Draw for each in followers)
            else _draw_in_turn
        )
        self._compared = boundary.compared_values()
        self.allows_all = (
            self._stores is None and self._compared is None and not self.guards.needs_unrelated
        )
        if not must_last or not self.allows(call):
            boundary.abandon()
        trace.release()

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
        graph = self.improved
        if graph.device is not CPU and not graph.device.name.startswith("cuda"):
            return StepwiseReplay(graph)
        module = (
            f"dfpy._backends.{'cpu.replay.preparing' if graph.device is CPU else 'cuda.replay'}"
        )
        import_whole(module)
        replay: Replay = sys.modules[module].replay_of(graph)
        return replay

    @cached_property
    def _overwriting(self) -> _Overwriting:
        overwritten = self.replay.overwritten
        kept = [self._written[at] for at in overwritten]
        cells = [each.cell for each in kept]
        with_nodes = [each.cell for each in kept if each.identity]
        others = [each for each in self._written if each.output not in overwritten]
        return _Overwriting(cells, with_nodes, others)

    def sample_inputs(self, arguments: Sequence[Value]) -> list[Any]:
        """Like a call's, but nothing is drawn."""
        return [*_arrays(arguments), *map(held_array, self._read), *self._samples]

    def run(self, call: Invocation) -> Any:
        arguments, replay, needs_nodes = call.values, self.replay, self._results.needs_state_nodes
        cells, with_nodes, others = self._overwriting
        # If nothing else can see a value, its array or its identity, all three can stay.
        in_place = not needs_nodes and are_unshared(cells, with_nodes)
        inputs = [*_arrays(arguments), *map(held_array, self._read)]
        writes: list[Call] = []
        for numbers, advances in self._draw(self._sources):
            inputs += numbers
            writes += advances
        outputs, finish = replay.start(inputs, in_place)
        nodes = [value.node for value in arguments]
        if needs_nodes:
            nodes += map(held_node, self._read)
        for at, cell, device, identity in others if in_place else self._written:
            nodes.append(identity and StateValue(*identity))
            writes.append((setattr, cell, "held", Value(outputs[at], device, nodes[-1])))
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
