"""Runs a model once, eagerly, and notes the ONNX form of all that it does."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any, Final, NamedTuple, Never

from dfpy._autodiff.builder import NoFormError
from dfpy._autodiff.op import Op
from dfpy._autodiff.tracing import Source, traced_by
from dfpy._autodiff.value import Value, leaf
from dfpy._devices import CPU
from dfpy._devices.interface import Array, Backend, Index, Shape
from dfpy._errors import ExportError, JitError
from dfpy._jit.graph import is_array, leaves, substitute
from dfpy._jit.hooks import Hooks
from dfpy._ops.forms import spelled_out
from dfpy._ops.views import Slice
from dfpy._sites import Site, users_site
from dfpy._tensor.core import Core, wrap
from dfpy.export import _hooks
from dfpy.export._graph import INPUT, Graph, Node, Wire
from dfpy.export._primitives import FORMS

_EVALUATE: Final = 'Set model.mode = "eval", and do not trace() inside it'
_DERIVATIVE: Final = "derivatives cannot be exported. Export the forward pass alone."
_READS: Final = frozenset({"to_host", "to_dlpack"})
_WRITES: Final = frozenset({"replacement", "plan_update"})


class Cut(NamedTuple):
    """A slice of an axis of `size`."""

    size: int
    rows: slice
    site: Site | None


class Run(NamedTuple):
    inputs: list[Wire]
    outputs: list[Wire]
    cuts: list[Cut]  # even those of which only the shape is used


class _Known(NamedTuple):
    wire: Wire
    follows_input: bool
    reference: object  # a weak one, which forgets the array before its id can be used again


def run(
    model: Callable[..., object],
    example: Sequence[Value],
    before_assignment: Callable[[Any], None],
    *,
    is_fixed: bool,
) -> Run:
    """`is_fixed` says that the graph need serve only these shapes."""
    trace = _Trace(is_fixed, before_assignment)
    arguments = [trace.add_input(position, value) for position, value in enumerate(example)]
    inputs = [trace.wire(each.data) for each in arguments]
    try:
        call = partial(model, *map(wrap, arguments))
        returned = _hooks.watched_by(trace, partial(traced_by, trace, call))
    except JitError as error:
        raise ExportError(
            "to_onnx: the model does something that df.jit refuses, and that a file cannot repeat "
            f"either. {error}"
        ) from error
    results: Sequence[Any] = returned if isinstance(returned, tuple | list) else [returned]
    if not results or not all(isinstance(each, Core) for each in results):
        raise ExportError(
            f"to_onnx: the model returned {returned!r:.80}. Return a tensor or a flat tuple of "
            "them, if need be from a function that calls the model."
        )
    return Run(inputs, [trace.wire_of(each._value) for each in results], trace.cuts)


def _refuse(reason: str) -> Never:
    raise ExportError(f"to_onnx: {reason}\n{users_site()}") from None


class _Trace(Graph):
    """The model computes on real arrays, so any that it keeps are still good afterwards."""

    def __init__(self, is_fixed: bool, before_assignment: Callable[[Any], None]) -> None:
        self._is_fixed, self._before_assignment = is_fixed, before_assignment
        self._known: dict[int, _Known] = {}
        self._device: Backend = CPU  # of the call in progress
        self._is_in_call = False
        self.cuts: list[Cut] = []
        self.hooks = Hooks()

    def add_input(self, position: int, value: Value) -> Value:
        """A new view, which tells it from the same tensor given twice or reached by a closure."""
        data = value.device.index(value.data, (...,))
        self._note(data, Wire(Node(INPUT, settings={"position": position}), data.dtype), True)
        return leaf(data, value.device)

    def wire(self, array: Array) -> Wire:
        return self.wire_of(Value(array, self._device))

    def wire_of(self, value: Value) -> Wire:
        if id(value.data) not in self._known:
            self._note(value.data, self.holding(value), False)
        return self._known[id(value.data)].wire

    def intercept(
        self, method: Callable[..., Any], name: str, arguments: Any, keywords: Any
    ) -> Any:
        if self._is_in_call:
            return method(*arguments, **keywords)
        if name == "backward":
            _refuse(_DERIVATIVE)
        if name in _WRITES:
            _refuse(f"the model changes a parameter or buffer, which a file cannot. {_EVALUATE}.")
        if name in _READS and self._follows_input(arguments):
            _refuse(
                "the model reads or tests numbers that depend on its input, and the file would "
                "keep the example's. Keep them in tensors, and choose with x.where(mask, other)."
            )
        self._is_in_call = True
        try:
            return self._record(name, method(*arguments, **keywords), keywords, *arguments)
        finally:
            self._is_in_call = False

    def check_other_thread(self, arguments: Any) -> None:
        if self._follows_input(arguments):
            _refuse("the model computes in another thread, which is not followed. Use only one.")

    def each_call(self, device: Backend, source: Source) -> Never:
        _refuse(
            "the model draws random numbers or steps an optimizer, which a file cannot. "
            f"{_EVALUATE}. Pass any noise as an input."
        )

    def note_backward(self, leaves: Collection[object], kept: Collection[object]) -> Never:
        _refuse(_DERIVATIVE)

    def note_assignment(self, module: Any) -> None:
        self._before_assignment(module)

    def _record(self, name: str, returned: Any, keywords: Any, owner: Any, *given: Any) -> Any:
        self._device, self.site = given[0] if isinstance(owner, Op) else owner, users_site()
        arrays, results = list(leaves(is_array, given)), list(leaves(is_array, returned))
        following = [each for each in arrays if self._follows_input(each)]
        if self._is_fixed and (_are_empty(following or arrays) or _are_empty(results)):
            return returned  # a constant, since only shapes decide it; runtimes trip on empty axes
        try:
            made = self._form(owner, name, given, keywords)
        except NoFormError:
            if not following:
                return returned  # a constant
            _refuse(
                f"{owner.name if isinstance(owner, Op) else name} has no ONNX form. "
                "Apply it outside the model, or write it with other operations."
            )
        if isinstance(owner, Slice) or name == "index":
            self._note_cuts(arrays[0].shape, owner.index if isinstance(owner, Slice) else given[1])
        if destination := getattr(owner, "destination", None):
            self._device = destination
            _hooks.install(self.hooks)  # its class may only now have been imported
        wires = iter(made if isinstance(made, list) else [made])

        def noted(array: Array) -> Array:
            array = self._device.index(array, (...,))  # an operand may be given back as it is
            self._note(array, next(wires), bool(following))
            return array

        return substitute(is_array, returned, noted)

    def _form(self, owner: Any, name: str, given: Any, keywords: Any) -> Any:
        if isinstance(owner, Op):
            return owner.to_onnx(self, substitute(is_array, given[1], self.wire))
        if name not in FORMS:
            raise NoFormError
        return FORMS[name](self, *substitute(is_array, given, self.wire), **keywords)

    def _note_cuts(self, shape: Shape, index: Index) -> None:
        items = [each for each in spelled_out(index, len(shape)) if each is not None]
        self.cuts += [
            Cut(n, each, self.site) for n, each in zip(shape, items) if type(each) is slice
        ]

    def _note(self, array: Array, wire: Wire, follows_input: bool) -> None:
        wire, key, known = wire.known_as(array.shape), id(array), self._known
        assert (wire.shape, wire.dtype) == (array.shape, array.dtype), wire
        forget = partial(known.pop, key)  # no Python code, which would swallow a Ctrl-C
        known[key] = _Known(wire, follows_input, weakref.ref(array, forget))

    def _follows_input(self, given: object) -> bool:
        found = (self._known.get(id(array)) for array in leaves(is_array, given))
        return any(known and known.follows_input for known in found)


def _are_empty(arrays: Sequence[Array]) -> bool:
    return bool(arrays) and not any(array.size for array in arrays)
