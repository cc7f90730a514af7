"""Makes an operation, with derivatives of every order, from a scalar expression."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple, final

from dfpy._autodiff.op import Emit, Op, as_constant
from dfpy._autodiff.value import Operand, Value
from dfpy._devices.interface import Array, Backend
from dfpy._expressions.derivatives import pull_back
from dfpy._expressions.nodes import Expr, as_expr, inputs
from dfpy._expressions.program import Program


class _Pullback(NamedTuple):
    """How to compute the gradients of some of the operands."""

    passed: list[int]  # operands that get the upstream gradient as it is
    computed: dict[int, Elementwise]
    fused: Program | None  # all of `computed` in one pass


@final
class Elementwise(Op):
    """`value` of the inputs at `positions`.

    `rule(g, y, *x)` gives each operand's gradient from the upstream gradient, the result and the
    operands. Without one, it is derived from `value`. The tape keeps only what the rule reads.
    """

    def __init__(
        self,
        name: str,
        value: Expr,
        positions: Sequence[int],
        rule: Callable[..., Sequence[Expr | float]] | None = None,
    ) -> None:
        self.name = name
        self.value = value
        self.positions = positions
        self._rule = rule
        self._upstream = positions[-1] + 1  # and the result comes after it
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
        if getattr(like, "dtype", bool) == bool:  # noqa: E721  (a number or a mask)
            arrays = [each for each in operands if hasattr(each, "dtype")]
            like = next((array for array in arrays if array.dtype.kind != "b"), arrays[0])
        return device.map(self._program, operands, like.shape, like.dtype)[0]

    def save(self, operands: Sequence[Operand], result: Value) -> dict[int, Operand]:
        fused = self._pullback(tuple([each.node is not None for each in operands])).fused
        if fused is None:
            return {}
        reads = fused.reads
        saved = {at: each for at, each in zip(self.positions, operands) if at in reads}
        if reads[-1] > self._upstream:
            saved[reads[-1]] = result
        return saved

    def backward(
        self, emit: Emit, upstream: Value, saved: dict[int, Operand], wanted: tuple[bool, ...]
    ) -> list[Value | None]:
        passed, computed, fused = self._pullback(wanted)
        gradients: list[Value | None] = [None] * len(wanted)
        for operand in passed:
            gradients[operand] = upstream
        if fused is None:
            return gradients
        known = {**saved, self._upstream: upstream}
        if emit is as_constant:
            device, like = upstream.device, upstream.data
            arrays = device.map(
                fused, [known[at].data for at in fused.reads], like.shape, like.dtype
            )
            for operand, array in zip(computed, arrays):
                gradients[operand] = Value(array, device)
        else:
            for operand, op in computed.items():
                gradients[operand] = emit(op, *[known[at] for at in op.positions])
        return gradients

    def _pullback(self, wanted: tuple[bool, ...]) -> _Pullback:
        if wanted not in self._pullbacks:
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
            self._pullbacks[wanted] = _Pullback(passed, computed, fused)
        return self._pullbacks[wanted]


def unary(
    name: str, value: Callable[[Expr], Expr], rule: Callable[[Expr, Expr, Expr], Expr] | None = None
) -> Elementwise:
    """`rule(g, y, x)` is the upstream gradient `g` times the derivative of `y = value(x)`."""
    return Elementwise(name, value(*inputs(1)), (0,), rule and (lambda g, y, x: [rule(g, y, x)]))


def nary(
    name: str, value: Callable[..., Expr], rule: Callable[..., Sequence[Expr | float]] | None = None
) -> Elementwise:
    count = value.__code__.co_argcount
    return Elementwise(name, value(*inputs(count)), range(count), rule)
