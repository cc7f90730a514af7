"""Softmax and cross entropy."""

import math
from collections.abc import Sequence
from typing import Final, final

from dfpy._autodiff.builder import Builder, Wire
from dfpy._autodiff.op import Emit, Op, as_constant
from dfpy._autodiff.value import Number, Operand, Value
from dfpy._devices.array_module.reductions import NEAR_ZERO
from dfpy._devices.interface import Array, Backend
from dfpy._dtypes import computing_type
from dfpy._expressions.functions.exponential import expm1
from dfpy._expressions.nodes import exp, where
from dfpy._ops import forms
from dfpy._ops.elementwise import nary
from dfpy._ops.matmul import as_rows
from dfpy._ops.pointwise import MUL, NE
from dfpy._ops.reductions import total
from dfpy._ops.views import cast, reshape, spread, swap_axes

_SOFTMAX_GRADIENT = nary("gradient of softmax", lambda g, y, average: y * (g - average))
_LOG_SOFTMAX_GRADIENT = nary(
    "gradient of log_softmax",
    lambda g, y, g_sum: where(y > NEAR_ZERO, (g - g_sum) - expm1(y) * g_sum, g - exp(y) * g_sum),
)
SMOOTHED = nary("cross_entropy", lambda hot, smoothing, floor: hot * (1 - smoothing) + floor)
_IF_KEPT = nary("cross_entropy", lambda x, kept: where(kept, x, 0))
_LOSS_GRADIENT = nary(
    "gradient of cross_entropy",
    lambda y, target, g, rows: (
        where(y > NEAR_ZERO, expm1(y) + (1 - target), exp(y) - target)
        * g
        / where(rows < 1, 1, rows)
    ),
)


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
        if emit is as_constant:
            fused = saved.device.softmax_gradient(upstream.data, saved.data, log=self.log)
            return (Value(fused, saved.device),)
        shape, last = saved.data.shape, (saved.data.ndim - 1,)
        terms = upstream if self.log else emit(MUL, upstream, saved)
        sums = spread(emit, total(emit, terms, last), shape, last)
        return (
            emit(_LOG_SOFTMAX_GRADIENT if self.log else _SOFTMAX_GRADIENT, upstream, saved, sums),
        )

    def to_onnx(self, graph: Builder, operands: Sequence[Wire]) -> Wire:
        (x,) = operands
        result = graph.node("LogSoftmax" if self.log else "Softmax", x, axis=-1)
        if x.operator in ("Gemm", "MatMul"):  # which nothing has masked
            return result
        # ONNX gives NaN for a row of -inf.
        top = forms.reduce(graph, "max", x, (len(x.shape) - 1,), keepdims=True)
        is_masked = forms.equal(graph, top, -math.inf)
        return forms.where(graph, is_masked, -math.inf if self.log else 0, result)


@final
class _CrossEntropy(Op):
    name = "cross_entropy"

    def __init__(self, ignored: int | None, smoothing: float) -> None:
        self.ignored, self.smoothing = ignored, smoothing

    def forward(self, device: Backend, operands: Sequence[Array]) -> Array:
        return device.cross_entropy(
            *operands, ignore_index=self.ignored, label_smoothing=self.smoothing
        )

    def save(self, operands: Sequence[Operand], result: Value) -> Sequence[Operand]:
        return operands

    def backward(
        self, emit: Emit, upstream: Value, saved: Sequence[Value], wanted: tuple[bool, ...]
    ) -> Sequence[Value | None]:
        logits, labels = saved
        device = logits.device
        if emit is as_constant:
            fused = device.cross_entropy_gradient(
                upstream.data,
                logits.data,
                labels.data,
                ignore_index=self.ignored,
                label_smoothing=self.smoothing,
            )
            return Value(fused, device), None
        shape, dtype = logits.data.shape, logits.data.dtype
        wide = computing_type(dtype)  # F16 cannot count far
        logits, upstream = cast(emit, logits, wide), cast(emit, upstream, wide)
        if self.ignored is not None:
            kept = as_constant(NE, labels, Number(self.ignored, device))
            labels = as_constant(_IF_KEPT, labels, kept)
        targets = Value(device.one_hot(labels.data, shape[1], wide), device)
        if self.smoothing:
            shares = self.smoothing, self.smoothing / max(shape[1], 1)
            targets = as_constant(SMOOTHED, targets, *[Number(each, device) for each in shares])
        rows: Operand = Number(float(shape[0]), device)
        upstream = spread(emit, upstream, shape, (0, 1))
        if self.ignored is not None:
            count = total(as_constant, cast(as_constant, kept, wide), (0,))
            rows = spread(as_constant, count, shape, (0, 1))
            kept = spread(as_constant, kept, shape, (1,))
            # An ignored row may hold anything, even NaN.
            logits, upstream = emit(_IF_KEPT, logits, kept), emit(_IF_KEPT, upstream, kept)
        gradient = emit(_LOSS_GRADIENT, emit(_SOFTMAX[True], logits), targets, upstream, rows)
        return cast(emit, gradient, dtype), None

    def to_onnx(self, graph: Builder, operands: Sequence[Wire]) -> Wire:
        logits, labels = operands
        logs = _SOFTMAX[True].to_onnx(graph, [forms.widened(graph, logits)])
        rows = graph.constant(logits.shape[0], logs.dtype)
        if self.ignored is not None:
            is_ignored = forms.equal(graph, labels, self.ignored)
            labels = forms.where(graph, is_ignored, 0, labels)
        column = graph.reshape(labels, (logits.shape[0], 1))
        terms = graph.reshape(graph.node("GatherElements", logs, column, axis=1), logits.shape[:1])
        if self.smoothing:
            even = graph.node("Mul", forms.reduce(graph, "mean", logs, (1,)), self.smoothing)
            terms = graph.node("Add", graph.node("Mul", terms, 1 - self.smoothing), even)
        if self.ignored is not None:
            terms = forms.where(graph, is_ignored, 0, terms)
            skipped = forms.reduce(graph, "sum", graph.cast(is_ignored, logs.dtype), (0,))
            rows = graph.node("Max", graph.node("Sub", rows, skipped), 1)
        loss = graph.node("Neg", forms.reduce(graph, "sum", terms, (0,)))
        return graph.cast(graph.node("Div", loss, rows), logits.dtype)


_SOFTMAX: Final = {log: _Softmax(log=log) for log in (False, True)}


def softmax(emit: Emit, x: Value, axis: int, *, log: bool) -> Value:
    return swap_axes(emit, emit(_SOFTMAX[log], swap_axes(emit, x, axis, -1)), axis, -1)


def cross_entropy(
    emit: Emit,
    logits: Value,
    labels: Value,
    *,
    ignore_index: int | None = None,
    label_smoothing: float = 0.0,
) -> Value:
    """The caller checks that `ignore_index` fits I64, and that `label_smoothing` is in [0, 1]."""
    op = _CrossEntropy(ignore_index, float(label_smoothing))
    return emit(op, as_rows(emit, logits), reshape(emit, labels, (labels.data.size,)))
