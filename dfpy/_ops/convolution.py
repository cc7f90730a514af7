"""Convolution of NCHW images. The reference unfolds each window into a column, and multiplies."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, TypeAlias, final

import numpy as np

from dfpy._core.device import Array, Backend, Shape, in_computing_type, quiet
from dfpy._core.onnx import Builder, Wire
from dfpy._core.primitive import Emit, Grads, Layout, Needs, Primitive
from dfpy._core.value import Value
from dfpy._ops.matmul import PRODUCTS
from dfpy._ops.reductions import Reduce, reduce_sum
from dfpy._ops.views import astype, reshape, widened
from dfpy._spec.formulas import DynamicInt
from dfpy._spec.windows import Window

Region: TypeAlias = tuple[Any, slice, slice]


class _Convolution(Primitive):
    """One of the images, the weight and the outputs from the other two, plus any bias.

    The three are derivatives of one trilinear form, so each one's gradients are the other two.
    """

    name: str
    window: Window
    groups: int
    images: Shape

    roles: ClassVar[tuple[int, int, int]]  # of the operands and the result, in that list

    def save(self, operands: Sequence[Value], result: Value) -> Sequence[Value]:
        return operands[:2]

    def backward(self, emit: Emit, grad: Value, saved: Sequence[Value], needs: Needs) -> Grads:
        known = dict(zip(self.roles, (*saved, grad)))
        gradients: list[Value | None] = [None] * len(needs)
        for at, role in enumerate(self.roles[:2]):
            if needs[at]:
                kind = (ConvBackwardInput, ConvBackwardWeight, Conv)[role]
                op = kind(self.name, self.window, self.groups, self.images)
                gradients[at] = emit(op, *[known[each] for each in kind.roles[:2]])
        if True in needs[2:]:  # in two sums, since devices are fastest over adjacent axes
            sums = reduce_sum(emit, reduce_sum(emit, widened(emit, grad), (2, 3)), (0,))
            gradients[2] = astype(emit, sums, grad.data.dtype)
        return gradients

    def _columns(self, device: Backend, images: Array) -> Array:
        """(batch, groups, channels of a group times places in the kernel, windows)."""
        (batch, channels, *_), grid = images.shape, self.window.grid(images.shape)
        places = math.prod(self.window.kernel)
        columns = device.full((batch, channels, places, *grid), 0, images.dtype)
        for number, pixels, windows in taps(self.window, images.shape):
            columns[:, :, number][windows] = images[pixels]
        return columns.reshape(
            batch, self.groups, channels // self.groups * places, math.prod(grid)
        )

    def _filters(self, weight: Array, batch: int) -> Array:
        shape = (self.groups, len(weight) // self.groups, math.prod(weight.shape[1:]))
        return np.broadcast_to(weight.reshape(shape), (batch, *shape))

    def _by_group(self, outputs: Array) -> Array:
        batch, channels, height, width = outputs.shape
        return outputs.reshape(batch, self.groups, channels // self.groups, height * width)


@final
class Conv(_Convolution):
    """The cross-correlation."""

    roles = 0, 1, 2

    def infer(self, images: Layout, weight: Layout, bias: object = None) -> Layout:
        return Layout(
            (images.shape[0], weight.shape[0], *self.window.grid(images.shape)), images.dtype
        )

    @in_computing_type
    def compute(
        self, device: Backend, images: Any, weight: Any, bias: Array | None = None
    ) -> Array:
        operands = self._filters(weight, len(images)), self._columns(device, images)
        outputs = device.run(PRODUCTS[False, False], *operands)
        return _add_bias(outputs.reshape(self.infer(images, weight).shape), bias)

    def to_onnx(self, graph: Builder, images: Wire, *parameters: Wire) -> Wire:
        settings = window_settings(self.window, self.images)
        if DynamicInt in map(type, pads := settings["pads"]):  # which no attribute could hold
            images = graph.node("Pad", images, [0, 0, *pads[:2], 0, 0, *pads[2:]])
            del settings["pads"]
        return graph.node("Conv", images, *parameters, gives=None, group=self.groups, **settings)


@final
class ConvBackwardInput(_Convolution):
    """Also the transposed convolution."""

    roles = 2, 1, 0

    def infer(self, outputs: Layout, weight: Layout, bias: object = None) -> Layout:
        return Layout(self.images, outputs.dtype)

    @in_computing_type
    @quiet
    def compute(
        self, device: Backend, outputs: Array, weight: Array, bias: Array | None = None
    ) -> Array:
        operands = self._filters(weight, len(outputs)), self._by_group(outputs)
        shape = *self.images[:2], math.prod(self.window.kernel), *outputs.shape[2:]
        columns = device.run(PRODUCTS[True, False], *operands).reshape(shape)
        images = device.full(self.images, 0, outputs.dtype)
        for number, pixels, windows in taps(self.window, self.images):
            images[pixels] += columns[:, :, number][windows]
        return _add_bias(images, bias)

    def to_onnx(self, graph: Builder, x: Wire, *parameters: Wire) -> Wire:
        window, (down, across) = self.window, self.window.axes(self.images)
        # How far the last window reaches beyond the result, or falls short of its end.
        over = [
            (count - 1) * axis.stride + axis.span - axis.before - axis.size
            for count, axis in zip(x.shape[2:], (down, across))
        ]
        # ONNX Runtime's output padding is below the stride, so whole strides are added to x.
        more = [max(-each, 0) // stride for each, stride in zip(over, window.stride)]
        if any(more):
            x = graph.node("Pad", x, [0] * 6 + more)
            over = [each + n * stride for each, n, stride in zip(over, more, window.stride)]
        settings = window_settings(window, self.images)
        settings["pads"] = (down.before, across.before, *[max(each, 0) for each in over])
        settings["output_padding"] = tuple([max(-each, 0) for each in over])
        return graph.node(
            "ConvTranspose", x, *parameters, gives=None, group=self.groups, **settings
        )


@final
class ConvBackwardWeight(_Convolution):
    roles = 0, 2, 1

    def infer(self, images: Layout, outputs: Layout) -> Layout:
        shape = outputs.shape[1], images.shape[1] // self.groups, *self.window.kernel
        return Layout(shape, images.dtype)

    @in_computing_type
    def compute(self, device: Backend, images: Any, outputs: Any) -> Array:
        parts = device.run(
            PRODUCTS[False, True], self._by_group(outputs), self._columns(device, images)
        )
        return device.reshape(
            device.run(Reduce("sum", (0,)), parts), self.infer(images, outputs).shape
        )


def taps(window: Window, shape: Shape) -> Iterator[tuple[int, Region, Region]]:
    """For each place in the kernel: its number, the pixels that it meets, and their windows."""
    per_axis = []
    for axis in window.axes(shape):
        places = []
        for place in range(axis.kernel):
            offset = place * axis.dilation - axis.before
            first = max(0, -(offset // axis.stride))
            count = max(0, min(axis.windows, -((offset - axis.size) // axis.stride)) - first)
            start = first * axis.stride + offset
            pixels = slice(start, start + count * axis.stride, axis.stride)
            places.append((pixels, slice(first, first + count)))
        per_axis.append(places)
    for number, (rows, columns) in enumerate(itertools.product(*per_axis)):
        yield number, (..., rows[0], columns[0]), (..., rows[1], columns[1])


@quiet
def _add_bias(fresh: Array, bias: Array | None) -> Array:
    if bias is not None:
        fresh += bias[:, None, None]
    return fresh


def window_settings(window: Window, images: Shape) -> dict[str, Shape]:
    down, across = window.axes(images)
    return {
        "kernel_shape": window.kernel,
        "strides": window.stride,
        "dilations": window.dilation,
        "pads": (down.before, across.before, down.after, across.after),
    }


def convolve(
    emit: Emit, name: str, window: Window, groups: int, x: Value, weight: Value, *bias: Value
) -> Value:
    if len(window.kernel) == 1:
        lines = [reshape(emit, v, (*v.data.shape[:-1], 1, v.data.shape[-1])) for v in (x, weight)]
        result = convolve(emit, name, window.over_one_line(), groups, *lines, *bias)
        return reshape(emit, result, (*result.data.shape[:-2], result.data.shape[-1]))
    images = as_batch(emit, x)
    result = emit(Conv(name, window, groups, images.data.shape), images, weight, *bias)
    return reshape(emit, result, result.data.shape[-x.data.ndim :])


def convolve_transposed(
    emit: Emit, window: Window, groups: int, shape: Shape, x: Value, weight: Value, *bias: Value
) -> Value:
    """`shape` is the result's."""
    op = ConvBackwardInput("conv_transpose2d", window, groups, (1, *shape)[-4:])
    return reshape(emit, emit(op, as_batch(emit, x), weight, *bias), shape)


def as_batch(emit: Emit, x: Value) -> Value:
    return reshape(emit, x, (1, *x.data.shape)[-4:])
