"""Standardising by moments, and what rests on it: variances, and the layer and RMS norms."""

import math
from collections.abc import Sequence
from typing import final

from dfpy._autodiff.builder import Builder, Wire
from dfpy._autodiff.op import Emit, Op, as_constant
from dfpy._autodiff.value import Number, Operand, Value
from dfpy._devices.interface import Array, Backend, Shape
from dfpy._devices.interface.reductions import Moments, Standard, group_size
from dfpy._dtypes import WIDE
from dfpy._ops import forms
from dfpy._ops.elementwise import nary
from dfpy._ops.pointwise import ADD, MUL, SUB
from dfpy._ops.reductions import Axes, mean, total
from dfpy._ops.views import Permute, cast, reshape, spread, widened

_LESS_PRODUCT = nary("gradient of normalize", lambda g, score, along: g - score * along)
_INVERSE_SLOPE = nary("gradient of normalize", lambda g, r, count: -(g * r) * r / count)


class Standardize(Op):
    """Of x, a weight and a bias."""

    def __init__(self, name: str, standard: Standard) -> None:
        self.name, self.standard = name, standard

    def forward(self, device: Backend, operands: Sequence[Array]) -> Array:
        return device.standardize(self.standard, *operands)

    def save(self, operands: Sequence[Operand], result: Value) -> Sequence[Operand]:
        return operands

    def backward(
        self, emit: Emit, upstream: Value, saved: Sequence[Value], wanted: tuple[bool, ...]
    ) -> Sequence[Value | None]:
        x, weight, _ = saved
        if emit is as_constant:
            fused = x.device.standardize_gradients(
                self.standard, upstream.data, x.data, weight.data
            )
            gradients = [Value(each, x.device) for each in fused]
        else:
            gradients = self._recorded(emit, *[cast(emit, v, WIDE) for v in (upstream, x, weight)])
        return [
            cast(emit, gradient, operand.data.dtype) if is_wanted else None
            for gradient, operand, is_wanted in zip(gradients, saved, wanted)
        ]

    def _recorded(self, emit: Emit, upstream: Value, x: Value, weight: Value) -> list[Value]:
        standard, shape, axes = self.standard, x.data.shape, self.standard.axes
        shared = standard.shared_axes(len(shape))

        def average(terms: Value) -> Value:
            return spread(emit, mean(emit, terms, axes), shape, axes)

        scores = standardize(emit, self.name, standard, x)
        gradient = weighted = emit(MUL, upstream, spread(emit, weight, shape, shared))
        inverse = Value(standard.inverse, x.device)
        if standard.owns_mean:
            gradient = emit(SUB, gradient, average(weighted))
        if standard.owns_inverse:
            gradient = emit(_LESS_PRODUCT, gradient, scores, average(emit(MUL, weighted, scores)))
            inverse = emit(_Inverse(self.name, standard), x)
        return [
            emit(MUL, gradient, spread(emit, inverse, shape, axes)),
            total(emit, emit(MUL, upstream, scores), shared),
            total(emit, upstream, shared),
        ]

    def to_onnx(self, graph: Builder, operands: Sequence[Wire]) -> Wire:
        """Only batch norm comes here, whose weights have an element for each group."""
        (x, weight, bias), standard = operands, self.standard
        kept = tuple([1 if axis in standard.axes else size for axis, size in enumerate(x.shape)])
        terms = graph.wire(standard.mean), graph.wire(standard.inverse), weight, bias
        for name, term in zip(("Sub", "Mul", "Mul", "Add"), terms):
            x = graph.node(name, x, graph.reshape(graph.cast(term, x.dtype), kept))
        return x


@final
class _Normalize(Standardize):
    """Along the weight's axes, by x's own moments, which it learns as it runs."""

    def __init__(self, eps: float, *, centred: bool) -> None:
        self.name = "normalize" if centred else "rms_normalize"
        self.eps, self.centred = eps, centred

    def forward(self, device: Backend, operands: Sequence[Array]) -> Array:
        x, weight, bias = operands
        result, self.standard = device.normalize(x, weight, bias, self.eps, centred=self.centred)
        return result

    def to_onnx(self, graph: Builder, operands: Sequence[Wire]) -> Wire:
        x, first = operands[0], len(operands[0].shape) - len(operands[1].shape)
        axes = tuple(range(first, len(x.shape)))
        weight, bias = (graph.cast(each, x.dtype) for each in operands[1:])
        # ONNX's own operator takes its moments in float32.
        if self.centred and axes and x.dtype != WIDE and forms.is_single_positive(self.eps):
            return graph.node("LayerNormalization", x, weight, bias, axis=first, epsilon=self.eps)
        _, x, _, inverse = forms.moments(
            graph, x, axes, self.eps, centred=self.centred, keepdims=True
        )
        scaled = graph.node("Mul", graph.node("Mul", x, inverse), weight)
        return graph.node("Add", scaled, bias) if self.centred else scaled


@final
class _Inverse(Op):
    """A standard's own inverse deviation, as a function of x."""

    def __init__(self, name: str, standard: Standard) -> None:
        self.name, self.standard = name, standard._replace(weighs_groups=True)

    def forward(self, device: Backend, operands: Sequence[Array]) -> Array:
        return self.standard.inverse

    def save(self, operands: Sequence[Operand], result: Value) -> Sequence[Operand]:
        return operands[0], result

    def backward(
        self, emit: Emit, upstream: Value, saved: Sequence[Value], wanted: tuple[bool, ...]
    ) -> Sequence[Value]:
        x, inverse = saved
        count = Number(float(group_size(x.data.shape, self.standard.axes)), x.device)
        slope = emit(_INVERSE_SLOPE, upstream, inverse, count)
        return (standardize(emit, self.name, self.standard, x, slope),)


@final
class _Dispersion(Op):
    """The variance or its root, in float64, from moments that are x's own."""

    def __init__(self, moments: Moments, axes: Axes, *, root: bool) -> None:
        self.name = "std" if root else "var"
        self.result = moments.deviation if root else moments.variance
        self.standard = Standard(axes, *moments[:3], True, owns_mean=True, owns_inverse=root)

    def forward(self, device: Backend, operands: Sequence[Array]) -> Array:
        return self.result

    def save(self, operands: Sequence[Operand], result: Value) -> Operand:
        return operands[0]

    def backward(
        self, emit: Emit, upstream: Value, saved: Value, wanted: tuple[bool, ...]
    ) -> Sequence[Value]:
        standard, device = self.standard, saved.device
        share = 1 / max(group_size(saved.data.shape, standard.axes), 1)
        if standard.owns_inverse:  # the root's slope is score / count
            upstream = emit(MUL, upstream, Number(share, device))
        else:  # the variance's is 2 (x - mean) / count
            standard = standard._replace(inverse=device.full(self.result.shape, 2 * share, WIDE))
        return (standardize(emit, self.name, standard, saved, upstream),)

    def to_onnx(self, graph: Builder, operands: Sequence[Wire]) -> Wire:
        return graph.wire(self.result)


def dispersion(emit: Emit, x: Value, axes: Axes, correction: float, *, root: bool) -> Value:
    """The variance, or its root."""
    wide = widened(emit, x)
    moments = x.device.moments(wide.data, axes, 0.0, centred=True)
    result = emit(_Dispersion(moments, axes, root=root), wide)
    if correction:
        count = group_size(x.data.shape, axes)
        factor = count / (count - correction) if count > correction else math.nan
        result = emit(MUL, result, Number(math.sqrt(factor) if root else factor, x.device))
    return cast(emit, result, x.data.dtype)


def normalize(
    emit: Emit,
    x: Value,
    axes: Axes,
    eps: float,
    weight: Value | None,
    bias: Value | None,
    *,
    centred: bool,
) -> Value:
    """Layer norm, or RMS norm if it is not `centred`."""
    everything = tuple(range(x.data.ndim))
    order = (*[axis for axis in everything if axis not in axes], *axes)
    wide = widened(emit, x)
    if order != everything:
        wide = emit(Permute(order), wide)
    shape = tuple([x.data.shape[axis] for axis in axes])
    result = emit(_Normalize(eps, centred=centred), wide, *_affine(x.device, shape, weight, bias))
    if order != everything:
        result = emit(Permute(tuple(map(order.index, everything))), result)
    return cast(emit, result, x.data.dtype)


def group_norm(
    emit: Emit, x: Value, groups: int, eps: float, weight: Value | None, bias: Value | None
) -> Value:
    """Layer norm of each group of a sample's channels, and then each channel's weight and bias."""
    shape = x.data.shape
    rows = (shape[0], groups, math.prod(shape[1:]) // groups)
    grouped = reshape(emit, widened(emit, x), rows, "GroupNorm")
    result = reshape(emit, normalize(emit, grouped, (2,), eps, None, None, centred=True), shape)
    shared = (0, *range(2, len(shape)))
    for op, vector in ((MUL, weight), (ADD, bias)):
        if vector is not None:
            result = emit(op, result, spread(emit, widened(emit, vector), shape, shared))
    return cast(emit, result, x.data.dtype)


def standardize(
    emit: Emit,
    name: str,
    standard: Standard,
    x: Value,
    weight: Value | None = None,
    bias: Value | None = None,
) -> Value:
    shape = standard.mean.shape if standard.weighs_groups else x.data.shape[standard.mean.ndim :]
    return emit(Standardize(name, standard), x, *_affine(x.device, shape, weight, bias))


def _affine(
    device: Backend, shape: Shape, weight: Value | None, bias: Value | None
) -> tuple[Value, Value]:
    return weight or filled(device, shape, 1), bias or filled(device, shape, 0)


def filled(device: Backend, shape: Shape, value: float) -> Value:
    return Value(device.full(shape, value, WIDE), device)
