"""One run of a function that changes nothing, and notes all that it read and would have written."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any, Final, TypeVar

from dfpy._autodiff.cell import Cell, commit
from dfpy._autodiff.nodes import Node, StateValue
from dfpy._autodiff.tracing import Source, current_tracer, traced_by
from dfpy._autodiff.value import Value
from dfpy._devices.interface import Backend
from dfpy._errors import JitError
from dfpy._jit.graph import Buffer, Varying, View
from dfpy._jit.hooks import Hooks, run_then
from dfpy._jit.outside.randomness import Randomness
from dfpy._jit.outside.survey import Survey
from dfpy._jit.traced import Recorder
from dfpy._sites import users_site
from dfpy._tensor.random import Draw
from dfpy.nn import Module
from dfpy.nn._holders import attributes_of

T = TypeVar("T")

_SLOT: Final = vars(Cell)["value"]


class Trace:
    def __init__(self) -> None:
        self._hooks = Hooks()
        self.recorder = Recorder(self._hooks)
        self.randomness = Randomness()
        self.survey = Survey(self.randomness)
        self.arguments: list[Value] = []
        self.read: dict[Cell[Value], Value] = {}  # the state's values before the call
        self.written: dict[Cell[Any], Any] = {}
        self.settings: dict[Cell[Any], Any] = {}  # plain state that the function itself looked at
        self.sources: list[Source] = []
        self.samples: list[Any] = []  # of all that they give
        self._varying: list[Any] = []  # and their stand-ins
        self.writing_sources = 0
        self._replaced: set[Cell[Any]] = set()  # plain state that the function itself has set
        self._modules: set[int] = set()
        # If a gradient is kept for plain data: every leaf of the tapes.
        self.data_leaves: set[Node] = set()
        self._is_in_source = False
        self._twins: dict[Node, Node] = {}

    def run(self, work: Callable[[], T]) -> T:
        def hooked() -> T:
            self._hooks.replace(Cell, {"value": property(_get, _set)})
            self._hooks.replace(Module, {"__getattribute__": _get_attribute})
            return traced_by(self, work)

        return run_then(hooked, self._hooks.remove)

    def close(self) -> None:
        self._hooks.remove()
        self.recorder.close()

    def add_argument(self, value: Value) -> None:
        self.arguments.append(self._stand_in(f"argument {len(self.arguments)}", value))

    def inputs(self) -> list[Buffer | Varying]:
        """In the order in which a call gives them: the arguments, the state, and the sources."""
        values = (*self.arguments, *self.read.values())
        operands = self.recorder.operand([*[value.data for value in values], *self._varying])
        return [each.buffer if type(each) is View else each for each in operands]

    def _stand_in(self, label: str, value: Value) -> Value:
        data = self.recorder.add_input(value.device, value.data, label)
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
        finally:
            self._is_in_source = False
        self.sources.append(source)
        self.samples += given
        self.writing_sources += bool(writes)
        stand_ins = [self.recorder.add_input(device, each, "varying") for each in given]
        self._varying += stand_ins
        return stand_ins

    def note_backward(self, leaves: Collection[Node], kept: Collection[Node]) -> None:
        if any(not (root.cell and root.taint) for root in (node.root or node for node in kept)):
            self.data_leaves.update(leaves)
        values = (*self.read.values(), *self.written.values())
        current = {value.node for value in values if type(value) is Value}
        if any(node.cell and node.taint and node not in current for node in leaves):
            raise JitError(
                "The loss uses a parameter through a .ref or view that was taken outside the "
                f"jitted function, and would not follow updates. Take it inside.\n{users_site()}"
            )

    def note_assignment(self, module: Module) -> None:
        """The survey may have missed a module that a library's code found."""
        if id(module) not in self._modules:
            self._modules.add(id(module))
            if not self.survey.has(module) and attributes_of(module):  # or it is being made
                traced_by(None, partial(self.survey.add, module))

    def get(self, cell: Cell[Any]) -> Any:
        value = _SLOT.__get__(cell)
        if type(value) is not Value and not self._is_in_source and cell not in self._replaced:
            self.settings[cell] = value
        if cell in self.written or type(value) is not Value:
            return self.written.get(cell, value)
        if cell not in self.read:
            self.read[cell] = self._stand_in(f"state {len(self.read)}", value)
        return self.read[cell]

    def set(self, cell: Cell[Any], value: Any) -> None:
        if not _is_filled(cell):
            raise JitError(
                "A parameter, buffer or optimizer cannot be made inside a jitted function, which "
                f"runs only once. Make it outside.\n{users_site()}"
            )
        if type(value) is Value:
            self.get(cell)
        elif not self._is_in_source:
            writes = [cell.write(value)]
            self.sources.append(lambda: ((), writes))
            self.writing_sources += 1
            self._replaced.add(cell)
        self.written[cell] = value


def _is_filled(cell: Cell[Any]) -> bool:
    try:
        _SLOT.__get__(cell)
    except AttributeError:
        return False
    return True


def _get(cell: Cell[Any]) -> Any:
    trace = current_tracer()
    return trace.get(cell) if isinstance(trace, Trace) else _SLOT.__get__(cell)


def _set(cell: Cell[Any], value: Any) -> None:
    trace = current_tracer()
    write: Callable[..., None] = trace.set if isinstance(trace, Trace) else _SLOT.__set__
    write(cell, value)


def _get_attribute(module: Module, name: str) -> Any:
    trace = current_tracer()
    if isinstance(trace, Trace) and name != "__class__":  # which isinstance asks for
        trace.note_assignment(module)
    return object.__getattribute__(module, name)
