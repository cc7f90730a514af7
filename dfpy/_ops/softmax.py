"""Softmax and cross entropy."""

from collections.abc import Sequence
from typing import Final, final

from dfpy._autodiff.op import Emit, Op, as_constant
from dfpy._autodiff.value import Number, Operand, Value
from dfpy._devices.interface import Array, Backend
from dfpy._expressions.nodes import exp
from dfpy._ops.elementwise import nary
from dfpy._ops.matmul import as_rows
from dfpy._ops.pointwise import MUL
from dfpy._ops.reductions import total
from dfpy._ops.views import reshape, spread, swap_axes

_SOFTMAX_GRADIENT = nary("gradient of softmax", lambda g, y, average: y * (g - average))
_LOG_SOFTMAX_GRADIENT = nary("gradient of log_softmax", lambda g, y, g_sum: g - exp(y) * g_sum)
_LOSS_GRADIENT = nary("gradient of cross_entropy", lambda p, hot, g, rows: (p - hot) * g / rows)


@final
class _Softmax(Op):
    """Along the last axis."""

    def __init__(self, *, log: bool) -> None:
        self.name = "log_softmax" if log else "softmax"
        self.log = log

    def forward(self, device: Backend, operands: Sequence[Array]) -> Array:
        return device.softmax(operands[0], log=self.log)

    def save(self, operands: Sequence[Operand], result: Value) -> Value:
        return result

    def backward(
        self, emit: Emit, upstream: Value, saved: Value, wanted: tuple[bool, ...]
    ) -> Sequence[Value]:
        shape, last = saved.data.shape, (saved.data.ndim - 1,)
        terms = upstream if self.log else emit(MUL, upstream, saved)
        sums = spread(emit, total(emit, terms, last), shape, last)
        return (
            emit(_LOG_SOFTMAX_GRADIENT if self.log else _SOFTMAX_GRADIENT, upstream, saved, sums),
        )


@final
class _CrossEntropy(Op):
    name = "cross_entropy"

    def forward(self, device: Backend, operands: Sequence[Array]) -> Array:
        return device.cross_entropy(*operands)

    def save(self, operands: Sequence[Operand], result: Value) -> Sequence[Operand]:
        return operands

    def backward(
        self, emit: Emit, upstream: Value, saved: Sequence[Value], wanted: tuple[bool, ...]
    ) -> Sequence[Value | None]:
        logits, labels = saved
        device = logits.device
        if emit is as_constant:
            fused = device.cross_entropy_gradient(upstream.data, logits.data, labels.data)
            return Value(fused, device), None
        rows, classes = logits.data.shape
        gradient = emit(
            _LOSS_GRADIENT,
            emit(_SOFTMAX[False], logits),
            Value(device.one_hot(labels.data, classes, logits.data.dtype), device),
            spread(emit, upstream, (rows, classes), (0, 1)),
            Number(float(rows), device),
        )
        return gradient, None


_SOFTMAX: Final = {log: _Softmax(log=log) for log in (False, True)}
_CROSS_ENTROPY: Final = _CrossEntropy()


def softmax(emit: Emit, x: Value, axis: int, *, log: bool) -> Value:
    return swap_axes(emit, emit(_SOFTMAX[log], swap_axes(emit, x, axis, -1)), axis, -1)


def cross_entropy(emit: Emit, logits: Value, labels: Value) -> Value:
    return emit(_CROSS_ENTROPY, as_rows(emit, logits), reshape(emit, labels, (labels.data.size,)))
