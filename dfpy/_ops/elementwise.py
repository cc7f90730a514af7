"""Makes an operation, with derivatives of every order, from a scalar expression."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast, final

from dfpy._autodiff.builder import Builder, Wire
from dfpy._autodiff.op import Emit, Op, as_constant
from dfpy._autodiff.value import Operand, Value
from dfpy._caching import cached_property
from dfpy._devices.interface import Array, Backend
from dfpy._expressions.derivatives import pull_back
from dfpy._expressions.nodes import Expr, as_expr, inputs
from dfpy._expressions.program import Program
from dfpy._ops.pointwise_forms import Form, render


class _Pullback(NamedTuple):
    """How to compute the gradients of some of the operands."""

    passed: list[int]  # operands that get the upstream gradient as it is
    computed: dict[int, Elementwise]
    fused: Program | None  # all of `computed` in one pass
    read: list[int]  # the places of its inputs in what was saved
    unread: list[int]


@final
class Elementwise(Op):
    """`value` of the inputs at `positions`.

    `rule(g, y, *x)` gives each operand's gradient from the upstream gradient, the result and the
    operands. Without one, it is derived from `value`. The tape keeps only what the rule reads.
    `onnx` gives ONNX's own operator for it. Without one, `value` is exported node by node.
    """

    is_pointwise = True

    def __init__(
        self,
        name: str,
        value: Expr,
        positions: Sequence[int],
        rule: Callable[..., Sequence[Expr | float]] | None = None,
        onnx: Form | None = None,
    ) -> None:
        self.name = name
        self.value = value
        self.positions = positions
        self._rule = rule
        self._onnx = onnx
        self._upstream = positions[-1] + 1  # and the result comes after it
        self.saved_positions = (*positions, self._upstream, self._upstream + 1)
        self._places = {position: place for place, position in enumerate(self.saved_positions)}
        self._pullbacks: dict[tuple[bool, ...], _Pullback] = {}

    @cached_property
    def _program(self) -> Program:
        return Program(self.value, also_reads=self.positions)

    @cached_property
    def gradients(self) -> list[Expr]:
        *everything, g, y = inputs(self._upstream + 2)
        operands = [everything[position] for position in self.positions]
        if self._rule is None:
            return pull_back(self.value, g, operands)
        return [as_expr(gradient) for gradient in self._rule(g, y, *operands)]

    def forward(self, device: Backend, operands: Sequence[Any]) -> Array:
        like = operands[0]
        if type(like) in (float, int) or like.dtype.kind == "b":
            arrays = [each for each in operands if hasattr(each, "dtype")]
            like = next((array for array in arrays if array.dtype.kind != "b"), arrays[0])
        return device.map(self._program, operands, like.shape, like.dtype)[0]

    def save(self, operands: Sequence[Operand], result: Value) -> list[Operand | None]:
        """The operands, a place for the upstream gradient, and the result: those that are read."""
        differentiable: tuple[bool, ...] = ()
        for each in operands:
            differentiable += (each.node is not None,)
        saved: list[Operand | None] = [*operands, None, result]
        for place in (self._pullbacks.get(differentiable) or self._pullback(differentiable)).unread:
            saved[place] = None
        return saved

    def backward(
        self, emit: Emit, upstream: Value, saved: list[Any], wanted: tuple[bool, ...]
    ) -> list[Value | None]:
        passed, computed, fused, read, _ = self._pullbacks.get(wanted) or self._pullback(wanted)
        gradients: list[Value | None] = [None] * len(wanted)
        for operand in passed:
            gradients[operand] = upstream
        if fused is None:
            return gradients
        known = [*saved]
        known[-2] = upstream
        if emit is as_constant:
            device, like, arrays = upstream.device, upstream.data, []
            for place in read:
                arrays.append(known[place].data)
            for operand, array in zip(computed, device.map(fused, arrays, like.shape, like.dtype)):
                gradients[operand] = Value(array, device)
        else:
            for operand, op in computed.items():
                gradients[operand] = emit(op, *[known[self._places[at]] for at in op.positions])
        return gradients

    def to_onnx(self, graph: Builder, operands: Sequence[Any]) -> Wire:
        named = self._onnx(graph, *operands) if self._onnx else None
        return named or render(graph, self.value, dict(zip(self.positions, operands)))

    def pull_back(self, emit: Emit, upstream: Value, operands: Sequence[Value]) -> list[Value]:
        """Every operand's gradient, for use in another rule. This one must not read the result."""
        gradients = self.backward(emit, upstream, [*operands, None, None], (True,) * len(operands))
        return cast("list[Value]", gradients)

    def _pullback(self, wanted: tuple[bool, ...]) -> _Pullback:
        g = self._upstream
        passed, computed = [], {}
        for operand in (number for number, is_wanted in enumerate(wanted) if is_wanted):
            gradient = self.gradients[operand]
            if gradient.operation == "input" and gradient.number == g:
                passed.append(operand)
            else:
                reads = Program(gradient, also_reads=[g]).reads
                computed[operand] = Elementwise(f"gradient of {self.name}", gradient, reads)
        outputs = [op.value for op in computed.values()]
        fused = Program(*outputs, also_reads=[g]) if outputs else None
        read = [self._places[at] for at in fused.reads] if fused else []
        unread = [place for place in self._places.values() if place not in read]
        return self._pullbacks.setdefault(wanted, _Pullback(passed, computed, fused, read, unread))


def unary(
    name: str,
    value: Callable[[Expr], Expr],
    rule: Callable[[Expr, Expr, Expr], Expr] | None = None,
    *,
    onnx: Form | None = None,
) -> Elementwise:
    """`rule(g, y, x)` is the upstream gradient `g` times the derivative of `y = value(x)`."""
    return Elementwise(
        name, value(*inputs(1)), (0,), rule and (lambda g, y, x: [rule(g, y, x)]), onnx
    )


def nary(
    name: str,
    value: Callable[..., Expr],
    rule: Callable[..., Sequence[Expr | float]] | None = None,
    *,
    onnx: Form | None = None,
) -> Elementwise:
    count = value.__code__.co_argcount
    return Elementwise(name, value(*inputs(count)), range(count), rule, onnx)
