"""Pooling and upsampling of NCHW images."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Literal, final

import numpy as np

from dfpy._core.device import Array, Backend, Shape, quiet
from dfpy._core.onnx import Builder, Wire
from dfpy._core.primitive import Composite, Emit, Grads, Layout, Needs, Primitive, as_constant
from dfpy._core.value import Value
from dfpy._dtypes import F32, INDEX, WIDE, computing_type
from dfpy._ops.convolution import as_batch, taps, window_settings
from dfpy._ops.indexing import Gather, Lookup, Scatter
from dfpy._ops.reductions import ArgReduce
from dfpy._ops.views import LinearMap, astype, reshape, widened
from dfpy._spec.formulas import DynamicInt
from dfpy._spec.resampling import Resampling
from dfpy._spec.windows import Window


@final
class MaxPoolIndices(Primitive):
    """Where in its plane each window's first NaN is, or else its first largest `sign * x`."""

    window: Window
    sign: int

    name = "max_pool_indices"

    def infer(self, images: Layout) -> Layout:
        return Layout((*images.shape[:2], *self.window.grid(images.shape)), INDEX)

    @quiet
    def compute(self, device: Backend, images: Any) -> Array:
        shape, (height, width) = self.infer(images).shape, images.shape[2:]
        images = device.as_type(images, computing_type(images.dtype))
        best, indices = device.full(shape, 0, images.dtype), device.full(shape, -1, INDEX)
        positions = np.arange(height * width).reshape(height, width)
        for _, pixels, windows in taps(self.window, images.shape):
            value, so_far = self.sign * images[pixels], best[windows]
            # The padding never wins, even over -inf.
            wins = (indices[windows] < 0) | (~(value <= so_far) & (so_far == so_far))
            np.copyto(so_far, value, where=wins)
            np.copyto(indices[windows], positions[pixels], where=wins)
        return indices

    def to_onnx(self, graph: Builder, images: Wire) -> Wire:
        """ONNX counts through the whole batch, and we through a plane."""
        places = graph.output(_onnx_max_pool(graph, images, self.window, self.sign), 1, INDEX)
        return graph.node("Mod", places, math.prod(images.shape[2:]))


@final
class PoolGather(Primitive):
    """The pixels at max pooling's indices or, as its own adjoint, zeros with them added there."""

    name: str
    images: Shape
    is_adjoint: bool = False

    def infer(self, x: Layout, indices: Layout) -> Layout:
        return Layout(self.images if self.is_adjoint else indices.shape, x.dtype)

    def decompose(self, emit: Emit, x: Value, indices: Value) -> Value:
        lookup, planes = Lookup(self.name, 1, is_elementwise=True), math.prod(self.images[:2])
        flat = [reshape(emit, v, (planes, math.prod(v.data.shape[2:]))) for v in (x, indices)]
        table = planes, math.prod(self.images[2:])
        result = emit(Scatter(lookup, table) if self.is_adjoint else Gather(lookup), *flat)
        return reshape(emit, result, self.images if self.is_adjoint else indices.data.shape)

    def save(self, operands: Sequence[Value], result: Value) -> Value:
        return operands[1]

    def backward(self, emit: Emit, grad: Value, saved: Value, needs: Needs) -> Grads:
        return emit(PoolGather(self.name, self.images, not self.is_adjoint), grad, saved), None


@final
class MaxPool(Composite):
    """Or min pooling, for a sign of -1. Each window's first extreme takes all of its gradient."""

    name: str
    window: Window
    sign: int

    def infer(self, images: Layout) -> Layout:
        return Layout(MaxPoolIndices(self.window, self.sign).infer(images).shape, images.dtype)

    def decompose(self, emit: Emit, images: Value) -> Value:
        indices = as_constant(MaxPoolIndices(self.window, self.sign), images)
        return emit(PoolGather(self.name, images.data.shape), images, indices)

    def to_onnx(self, graph: Builder, images: Wire) -> Wire:
        largest = _onnx_max_pool(graph, images, self.window, self.sign)
        return largest if self.sign > 0 else graph.node("Neg", largest)


def _onnx_max_pool(graph: Builder, images: Wire, window: Window, sign: int) -> Wire:
    signed = images if sign > 0 else graph.node("Neg", images)
    return graph.node("MaxPool", signed, gives=None, **window_settings(window, images.shape))


@final
class Resample(LinearMap):
    """Weighted sums of the slices along one of the last two axes of an F32 or F64 array."""

    name: str
    axis: int
    resampling: Resampling

    def infer(self, x: Layout) -> Layout:
        return Layout(
            (*x.shape[: self.axis], self.resampling.gives, *x.shape[self.axis + 1 :]), x.dtype
        )

    @quiet
    def compute(self, device: Backend, x: Any) -> Array:
        targets, sources, weights = resampling_taps(self.resampling)
        lookup = Lookup(self.name, self.axis)
        terms = device.run(Gather(lookup), x, sources)
        terms *= weights.astype(x.dtype).reshape(-1, *[1] * (x.ndim - self.axis - 1))
        result: Array = device.run(Scatter(lookup, self.infer(x).shape), terms, targets)
        return result

    def adjoint(self, emit: Emit, grad: Value) -> Value:
        adjoint = self.resampling._replace(is_adjoint=not self.resampling.is_adjoint)
        return emit(Resample(self.name, self.axis, adjoint), grad)

    def to_onnx(self, graph: Builder, x: Any) -> Wire:
        mode, before, after, settings, _ = self.resampling
        images = graph.reshape(x, (1, *x.shape)[-4:])

        def along(number: Any, other: int) -> tuple[int, int]:
            return (number, other) if self.axis == len(x.shape) - 2 else (other, number)

        if mode == "average":
            kernel, stride, *pads = settings
            result = graph.node(
                "AveragePool",
                images,
                kernel_shape=along(kernel, 1),
                strides=along(stride, 1),
                pads=(*along(pads[0], 0), *along(pads[1], 0)),
                count_include_pad=1,
            )
            return graph.reshape(result.having((1, *self.infer(x).shape)[-4:]), self.infer(x).shape)
        # Resize finds its pixels in float32, so a fractional factor may pick a neighbour.
        source_span, target_span, centre = settings
        factor = after // before
        is_whole = type(factor) is int and source_span * factor == target_span
        if x.dtype != F32._numpy or not is_whole or (mode == "bilinear" and centre != 0.5):
            return self._onnx_by_taps(graph, x)
        scales = graph.constant((1, 1, *along(factor, 1)), F32._numpy)
        result = graph.node("Resize", images, None, scales, mode=mode.removeprefix("bi"))
        return graph.reshape(result.having((1, *self.infer(x).shape)[-4:]), self.infer(x).shape)

    def _onnx_by_taps(self, graph: Builder, x: Wire) -> Wire:
        """As `_neighbours`. For fixed sizes, a runtime works all but the last nodes out once."""
        mode, before, after, (source_span, target_span, centre), _ = self.resampling
        places = graph.cast(graph.count(after), WIDE)
        steps = ("Add", centre), ("Mul", source_span), ("Div", target_span), ("Sub", centre)
        for operator, number in (*steps, ("Max", 0), ("Min", before - 1)):
            places = graph.node(operator, places, number)
        floors = graph.node("Floor", places)
        ceilings = graph.node("Neg", graph.node("Floor", graph.node("Neg", places)))
        below, above = (
            graph.node("Gather", x, graph.cast(each, INDEX), axis=self.axis)
            for each in (floors, ceilings)
        )
        if mode == "nearest":
            return below
        # On a pixel both neighbours are that pixel, and get half each, since 0 * inf is NaN.
        share = graph.where(graph.equal(places, floors), 0.5, graph.node("Sub", places, floors))
        column = (after, *[1] * (len(x.shape) - self.axis - 1))
        terms = [
            graph.node("Mul", neighbour, graph.reshape(graph.cast(weight, x.dtype), column))
            for neighbour, weight in ((below, graph.node("Sub", 1, share)), (above, share))
        ]
        return graph.node("Add", *terms)


def resampling_taps(resampling: Resampling) -> tuple[Array, Array, Array]:
    """Sorted targets, their sources and their weights. No weight is 0, as 0 * inf is NaN."""
    sources, weights = _neighbours(resampling)
    targets = np.arange(resampling.after)[:, None]
    targets, sources, weights = np.broadcast_arrays(targets, sources.astype(np.int64), weights)
    kept = (weights != 0) & (sources >= 0) & (sources < resampling.before)
    targets, sources, weights = targets[kept], sources[kept], weights[kept]
    if not resampling.is_adjoint:
        return targets, sources, weights
    order = np.argsort(sources, kind="stable")
    return sources[order], targets[order], weights[order]


def compressed_rows(resampling: Resampling) -> tuple[Array, Array, Array]:
    """Where each target's taps start, their sources and their weights."""
    targets, sources, weights = resampling_taps(resampling)
    return np.searchsorted(targets, np.arange(resampling.gives + 1)), sources, weights


def _neighbours(resampling: Resampling) -> tuple[Array, Array]:
    """A row of sources for each target, and their weights."""
    targets, last = np.arange(resampling.after, dtype=float)[:, None], resampling.before - 1
    if resampling.mode == "average":
        kernel, stride, padding, _ = resampling.settings
        starts = targets * stride - padding
        sources = np.maximum(starts, 0) + np.arange(min(kernel, resampling.before))
        return sources, (sources < starts + kernel) / kernel
    source_span, target_span, centre = resampling.settings
    places = np.clip((targets + centre) * source_span / target_span - centre, 0, last)
    below = np.floor(places)
    if resampling.mode == "nearest":
        return below, np.ones(())
    return np.hstack([below, below + 1]), np.hstack([1 - (places - below), places - below])


def max_pool(emit: Emit, name: str, x: Value, window: Window, sign: int) -> Value:
    result = MaxPool(name, window, sign)(emit, as_batch(emit, x))
    return reshape(emit, result, result.data.shape[-x.data.ndim :])


def global_max_pool(emit: Emit, name: str, x: Value, extreme: Literal["max", "min"]) -> Value:
    """The first extreme of each plane takes all of its gradient."""
    *planes, height, width = x.data.shape
    rows, axis = reshape(emit, x, (*planes, height * width), name), len(planes)
    indices = reshape(as_constant, as_constant(ArgReduce(extreme, axis), rows), (*planes, 1))
    return reshape(
        emit, emit(Gather(Lookup(name, axis, is_elementwise=True)), rows, indices), (*planes,)
    )


def average_pool(emit: Emit, name: str, x: Value, window: Window) -> Value:
    down, across = (
        Resampling(
            "average", each.size, each.windows, (each.kernel, each.stride, each.before, each.after)
        )
        for each in window.axes(x.data.shape)
    )
    return resample(emit, name, x, down, across)


def resample(emit: Emit, name: str, x: Value, down: Resampling, across: Resampling) -> Value:
    passes = [(x.data.ndim - 2, down), (x.data.ndim - 1, across)]
    # The pass along the lines is the slower, so it gets fewer. A file has one order for all sizes.
    if down.after > down.before and DynamicInt not in map(type, (down.before, down.after)):
        passes.reverse()
    result = widened(emit, x)
    for axis, resampling in passes:
        result = emit(Resample(name, axis, resampling), result)
    return astype(emit, result, x.data.dtype)
