"""Reductions. Each takes sorted axes and drops them."""

import math
from collections.abc import Sequence
from typing import Literal, TypeAlias, final

from dfpy._autodiff.builder import Builder, Wire
from dfpy._autodiff.op import Emit, Op, as_constant
from dfpy._autodiff.value import Number, Operand, Value
from dfpy._devices.interface import Array, Backend, Shape
from dfpy._devices.interface.reductions import group_size
from dfpy._dtypes import computing_type
from dfpy._expressions.functions.logarithm import log1p
from dfpy._expressions.nodes import equal, exp, is_nan, log, where
from dfpy._ops import forms
from dfpy._ops.elementwise import nary, unary
from dfpy._ops.pointwise import DIV
from dfpy._ops.views import Sum, cast, spread, widened

Axes: TypeAlias = tuple[int, ...]

_WINS = nary("max", lambda x, best: where(equal(x, best) | is_nan(x), 1, 0))
_IF_WINS = nary("max", lambda share, wins: where(wins > 0, share, 0))
_FINITE_OR_ZERO = unary("logsumexp", lambda x: where(abs(x) < math.inf, x, 0))
_WEIGHT = nary("logsumexp", lambda x, top: exp(x - top), lambda g, y, x, top: (g * y, 0))
# This takes the limit 0 where the chain rule would multiply 0 by infinity.
# The largest weight is 1. Where it dominates, `smaller` has the digits that the total has lost.
_LOG_PLUS = nary(
    "logsumexp",
    lambda total, top, smaller: (
        where((total >= 1) & (total < 1.5), log1p(smaller), log(total)) + top
    ),
    lambda g, y, total, top, smaller: (where(equal(total, 0), 0, g / total), 0, 0),
)
_BELOW_ONE = unary("logsumexp", lambda weight: where(weight < 1, weight, 0))


@final
class Mean(Op):
    name = "mean"

    def __init__(self, before: Shape, axes: Axes) -> None:
        self.before, self.axes = before, axes

    def forward(self, device: Backend, operands: Sequence[Array]) -> Array:
        return device.reduce("mean", operands[0], self.axes)

    def backward(
        self, emit: Emit, upstream: Value, saved: None, wanted: tuple[bool, ...]
    ) -> Sequence[Value]:
        count = Number(float(group_size(self.before, self.axes)), upstream.device)
        return (spread(emit, emit(DIV, upstream, count), self.before, self.axes),)

    def to_onnx(self, graph: Builder, operands: Sequence[Wire]) -> Wire:
        return forms.reduce(graph, "mean", operands[0], self.axes)


@final
class Extreme(Op):
    """The maximum or minimum. Ties share the gradient evenly."""

    def __init__(self, which: Literal["max", "min"], axes: Axes) -> None:
        self.name = self.which = which
        self.axes = axes

    def forward(self, device: Backend, operands: Sequence[Array]) -> Array:
        return device.reduce(self.which, operands[0], self.axes)

    def save(self, operands: Sequence[Operand], result: Value) -> Sequence[Operand]:
        return operands[0], result

    def backward(
        self, emit: Emit, upstream: Value, saved: Sequence[Value], wanted: tuple[bool, ...]
    ) -> Sequence[Value]:
        x, best = saved
        shape, axes, dtype = x.data.shape, self.axes, x.data.dtype
        wins = as_constant(_WINS, x, spread(as_constant, best, shape, axes))
        wide = computing_type(dtype)  # F16 cannot count far
        winners = as_constant(Sum(shape, axes), cast(as_constant, wins, wide))
        share = cast(emit, emit(DIV, cast(emit, upstream, wide), winners), dtype)
        return (emit(_IF_WINS, spread(emit, share, shape, axes), wins),)

    def to_onnx(self, graph: Builder, operands: Sequence[Wire]) -> Wire:
        return forms.reduce(graph, self.which, operands[0], self.axes)


def total(emit: Emit, x: Value, axes: Axes) -> Value:
    return emit(Sum(x.data.shape, axes), x)


def mean(emit: Emit, x: Value, axes: Axes) -> Value:
    return emit(Mean(x.data.shape, axes), x)


def logsumexp(emit: Emit, x: Value, axes: Axes) -> Value:
    shape = x.data.shape
    wide = widened(emit, x)
    # The result does not depend on the shift, so the shift is a constant.
    if group_size(shape, axes):
        top = as_constant(_FINITE_OR_ZERO, as_constant(Extreme("max", axes), wide))
    else:
        top = total(as_constant, wide, axes)
    weights = emit(_WEIGHT, wide, spread(as_constant, top, shape, axes))
    smaller = total(as_constant, as_constant(_BELOW_ONE, weights), axes)
    return cast(emit, emit(_LOG_PLUS, total(emit, weights, axes), top, smaller), x.data.dtype)
