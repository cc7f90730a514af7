"""One run of a function that changes nothing, and notes all that it read and would have written."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import partial
from typing import Any, Never, TypeVar

from dfpy._backends.cpu.device import CPU
from dfpy._core.device import Backend
from dfpy._core.dispatch import SharedSource, Source, UsersFunction, current_tracer, interpreted_by
from dfpy._core.provenance import Node, StateValue
from dfpy._core.state import Cell, commit
from dfpy._core.value import Value, leaf
from dfpy._errors import JitError
from dfpy._ir.graph import Buffer, RuntimeScalar, View
from dfpy._ir.tracer import CompilingTracer, Traced
from dfpy._jit.outside.randomness import Randomness
from dfpy._jit.outside.survey import Survey
from dfpy._ops.callback import Callback, layouts_of
from dfpy._sites import users_site
from dfpy._tensor.random import Draw
from dfpy.nn._holders import attributes_of
from dfpy.nn._module import Module

T = TypeVar("T")


class Trace(CompilingTracer):
    def __init__(self) -> None:
        super().__init__(CPU)
        self.randomness = Randomness()
        self.survey = Survey(self.randomness)
        self.arguments: list[Value] = []
        self.old: dict[Cell[Value], Value] = {}  # the state's values before the call
        self.written: dict[Cell[Any], Any] = {}
        self.settings: dict[Cell[Any], Any] = {}  # plain state that the function itself looked at
        self.sources: list[Source] = []
        self.samples: list[Any] = []  # of all that they give
        self._drawn: list[Any] = []  # and their stand-ins
        self.first_writer: int | None = None  # the position of the first source that writes
        self._replaced: set[Cell[Any]] = set()  # plain state that the function itself has set
        self._modules: set[int] = set()
        # If a gradient is kept for plain data: every leaf of the tapes.
        self.data_leaves: set[Node] = set()
        self.refusals = 0  # which the function has caught, if it returns
        self.left_its_thread = False
        self._is_in_source = False
        self._twins: dict[Node, Node] = {}
        self._examples: dict[Buffer | RuntimeScalar, Any] = {}  # this call's own numbers

    def refuse(self) -> Never:
        if not self.is_open:
            raise JitError(
                "This tensor was kept from inside a jitted function, so it has no numbers. "
                "Return it from the function, or assign it to an nn.buffer."
            )
        self.refusals += 1
        self.left_its_thread |= current_tracer() is not self
        raise JitError(
            "The numbers of a traced tensor cannot be read, tested or moved to another device, "
            "since a compiled step runs no Python. Return the tensor and read it outside, or "
            f"choose with x.where(mask, other).\n{users_site()}"
        )

    def release(self) -> None:
        """Its stand-ins refer back to it, so only the collector would free the state it has met."""
        vars(self).clear()
        self.is_open = False

    def add_argument(self, value: Value) -> None:
        self.arguments.append(self._stand_in(f"argument {len(self.arguments)}", value))

    def inputs(self) -> list[Buffer | RuntimeScalar]:
        """In the order in which a call gives them: the arguments, the state, and the sources."""
        given: list[Any] = [
            *[value.data for value in (*self.arguments, *self.old.values())],
            *self._drawn,
        ]
        return [each.view.buffer if type(each) is Traced else each for each in given]

    def _input(self, device: Backend, given: Any, label: str) -> Any:
        if not self.graph.inputs:
            self.graph.device = device
        elif device is not self.graph.device:
            raise JitError(
                f"A jitted function computes on one device, and this one has tensors on "
                f"{self.graph.device} and {device}. Move them before the call.\n{users_site()}"
            )
        if isinstance(given, float | int):
            self.graph.inputs.append(stand_in := RuntimeScalar(given))
        else:
            stand_in = self.add_input(given, label)
        self._examples[self.graph.inputs[-1]] = given
        return stand_in

    def _stand_in(self, label: str, value: Value) -> Value:
        data = self._input(value.device, value.data, label)
        return Value(data, value.device, value.node and self._twin(value.node))

    def _twin(self, node: Node) -> Node:
        """A new identity, which tells an input from the same tensor reached through a closure."""
        if node not in self._twins:
            root = node.root or node
            twin = self._twins[node] = StateValue(node.cell, root.taint) if node.cell else Node()
            twin.taint, twin.parameters = root.taint, root.parameters
        return self._twins[node]

    def each_call(self, device: Backend, source: Source) -> Sequence[Any]:
        self._is_in_source = True
        try:
            given, writes = self.randomness.draw(source) if type(source) is Draw else source()
            commit(writes)
            last = self.sources[-1] if self.sources else None
            both = last.joined(source) if isinstance(last, SharedSource) else None
        finally:
            self._is_in_source = False
        if both is not None:
            self.sources[-1] = both
            return self._drawn[len(self._drawn) - len(given) :]
        self._add_source(source, bool(writes))
        self.samples += given
        stand_ins = [self._input(device, each, "drawn") for each in given]
        self._drawn += stand_ins
        return stand_ins

    def _add_source(self, source: Source, writes: bool) -> None:
        if writes and self.first_writer is None:
            self.first_writer = len(self.sources)
        self.sources.append(source)

    def call_out(self, function: UsersFunction, values: Sequence[Value]) -> Sequence[Value | None]:
        """A function that reads numbers becomes a step, whose shapes this call's numbers tell."""
        refusals, device = self.refusals, self.graph.device
        try:
            return function(values)
        except JitError:
            if self.refusals == refusals or device is not CPU:
                raise
        self.refusals = refusals
        examples = interpreted_by(None, lambda: function(list(map(self._example_of, values))))
        op, arrays = Callback(function, layouts_of(examples)), [each.data for each in values]
        made = iter(self.add_step(op, arrays, op.infer(), device))
        return [each and Value(next(made).data, device, each.node) for each in examples]

    def _example_of(self, value: Value) -> Value:
        view, known, device = self.argument(value.data), self._examples, value.device
        if type(view) is not View:
            return leaf(value.data, device)

        def find(each: Buffer | RuntimeScalar) -> Any:
            return device.contiguous(known[each]) if type(each) is Buffer else known[each]

        for step in self.graph.steps_for([view.buffer]):
            if step.results[0] not in known:
                known.update(zip(step.results, step.rehearsal().run(device, find)))
        return leaf(view.of(device, find(view.buffer)), device)

    def note_backward(self, leaves: Collection[Node], kept: Collection[Node]) -> None:
        if any(not (root.cell and root.taint) for root in (node.root or node for node in kept)):
            self.data_leaves.update(leaves)
        values = (*self.old.values(), *self.written.values())
        current = {value.node for value in values if type(value) is Value}
        if any(node.cell and node.taint and node not in current for node in leaves):
            raise JitError(
                "The loss uses a parameter through a .ref or view that was taken outside the "
                f"jitted function, and would not follow updates. Take it inside.\n{users_site()}"
            )

    def note_module(self, module: Module) -> None:
        """The survey may have missed a module that a library's code found."""
        if id(module) not in self._modules:
            self._modules.add(id(module))
            if not self.survey.has(module) and attributes_of(module):  # or it is being made
                interpreted_by(None, partial(self.survey.add, module))

    def note_new_cell(self) -> None:
        raise JitError(
            "A parameter, buffer or optimizer cannot be made inside a jitted function, which "
            f"runs only once. Make it outside.\n{users_site()}"
        )

    def read(self, cell: Cell[Any]) -> Any:
        value = cell.held
        if type(value) is not Value and not self._is_in_source and cell not in self._replaced:
            self.settings[cell] = value
        if cell in self.written or type(value) is not Value:
            return self.written.get(cell, value)
        if cell not in self.old:
            self.old[cell] = self._stand_in(f"state {len(self.old)}", value)
        return self.old[cell]

    def write(self, cell: Cell[Any], value: Any) -> None:
        if type(value) is Value:
            self.read(cell)
        elif not self._is_in_source:
            writes = [(setattr, cell, "held", value)]
            self._add_source(lambda: ((), writes), True)
            self._replaced.add(cell)
        self.written[cell] = value
