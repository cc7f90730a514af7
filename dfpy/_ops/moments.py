"""Means and variances in F64, which neither overflow nor cancel.

A group's moments come from the sums of d and d^2, where d is an element's distance from a pivot.
For F32 any element of the group is a good enough pivot. For F64 that gives only a first estimate,
which chooses the pivot and the unit for a second pass.
"""

import math
from functools import cache
from typing import Final, final

import numpy as np

from dfpy._core.device import Array, Axes, Backend, quiet
from dfpy._core.onnx import Builder, Wire, is_single_positive
from dfpy._core.primitive import Emit, Layout, MultiPrimitive, Primitive
from dfpy._core.value import Number, Operand, Value
from dfpy._dtypes import WIDE
from dfpy._expressions.nodes import as_expr, inputs, sqrt, where
from dfpy._expressions.program import Program
from dfpy._ops.elementwise import Map
from dfpy._ops.reductions import Reduce, group_size
from dfpy._ops.views import Slice, copied, full, shifted
from dfpy._spec import rules

_SMALLEST_NORMAL: Final = 2.0**-1022


@cache
def _refinement(centred: bool) -> Program:
    """A better pivot, and a power of two that brings the squares into range."""
    pivot, total, squares, count = inputs(4)
    mean = pivot + total / count
    scale = where(squares > 1e200, 2.0**-600, where(squares < 1e-200, 2.0**600, 1))
    better = where(abs(mean) < math.inf, mean, pivot) if centred else pivot
    return Program(better, scale, also_reads=range(4))


@cache
def conclusion(centred: bool) -> Program:
    """The results of `Moments`, from the sums of the distances from a pivot."""
    pivot, scale, total, squares, count, eps = inputs(6)
    offset = total / count if centred else as_expr(0)
    scaled = squares / count - offset * offset
    scaled = where(scaled < 0, 0, scaled)
    unit = 1 / scale
    variance, deviation = scaled * unit * unit, sqrt(scaled) * unit
    # Halves, since the pivot may be further from the mean than the largest float.
    half_offset = offset * (0.5 * unit)
    mean = 2 * (0.5 * pivot + half_offset)
    residual = 2 * ((0.5 * pivot - 0.5 * mean) + half_offset)
    root = where((variance < math.inf) & (eps > 0), sqrt(variance + eps), deviation)
    inverse = where(root < _SMALLEST_NORMAL, 0, 1 / root)
    return Program(mean, residual, inverse, variance, deviation, also_reads=range(6))


@final
class CentredSums(MultiPrimitive):
    """The sums of d and d^2 along `axes`, for d = (x - pivot) * scale. Without a scale, it is 1."""

    axes: Axes

    name = "centred_sums"

    def infer(self, x: Layout, pivot: Layout, scale: object = None) -> list[Layout]:
        return [Layout(pivot.shape, WIDE)] * 2

    @quiet
    def compute(
        self, device: Backend, x: Array, pivot: Array, scale: Array | None = None
    ) -> tuple[Array, ...]:
        d = half_distances(device, x, self.axes, pivot)
        d *= 2 if scale is None else 2 * np.expand_dims(scale, self.axes)
        return tuple(
            [device.run(Reduce("sum", self.axes), np.asarray(each)) for each in (d, d * d)]
        )

    def with_leading_axis(self, size: int) -> Primitive:
        return CentredSums(shifted(self.axes))


@final
class Moments(MultiPrimitive):
    """Of F32 or F64 groups, as constants. Unless they are `centred`, their means are taken as 0.

    It gives the mean, what rounding took from the mean, 1 / sqrt(variance + eps) or 0 where that
    root is, the variance, and its root. None overflows unless its true value does.
    """

    axes: Axes
    eps: float
    centred: bool

    name = "moments"

    def infer(self, x: Layout) -> list[Layout]:
        return [Layout(rules.reduce(x.shape, self.axes, keepdims=False), WIDE)] * 5

    def decompose(self, emit: Emit, x: Value) -> tuple[Value, ...]:
        shape, axes, device = x.data.shape, self.axes, x.device
        count = Number(float(group_size(shape, axes)), device)
        if self.centred and count.data:
            first = tuple([0 if axis in axes else slice(None) for axis in range(len(shape))])
            pivot = copied(emit(Slice(shape, first), x), WIDE)
        else:
            pivot = full(device, rules.reduce(shape, axes, keepdims=False), 0, WIDE)
        scale: Operand = Number(1.0, device)
        sums = emit(CentredSums(axes), x, pivot)
        if x.data.dtype == WIDE:
            pivot, scale = emit(Map(_refinement(self.centred)), pivot, *sums, count)
            sums = emit(CentredSums(axes), x, pivot, scale)
        eps = Number(self.eps, device)
        return emit(Map(conclusion(self.centred)), pivot, scale, *sums, count, eps)

    def with_leading_axis(self, size: int) -> Primitive:
        return Moments(shifted(self.axes), self.eps, self.centred)

    def to_onnx(self, graph: Builder, x: Wire) -> list[Wire]:
        """Worked out in x's own type."""
        mean, _, variance, inverse = self.onnx_parts(graph, x)
        groups = rules.reduce(x.shape, self.axes, keepdims=False)
        residual, deviation = graph.full(groups, 0, x.dtype), graph.node("Sqrt", variance)
        return [graph.reshape(mean, groups), residual, inverse, variance, deviation]

    def onnx_parts(self, graph: Builder, x: Wire, *, keepdims: bool = False) -> tuple[Wire, ...]:
        """The mean with its axes kept, x less any mean, the variance, and the inverse."""
        mean = graph.reduce("mean", x, self.axes, keepdims=True)
        deviations = graph.node("Sub", x, mean) if self.centred else x
        squares = graph.node("Mul", deviations, deviations)
        variance = graph.reduce("mean", squares, self.axes, keepdims=keepdims)
        root = graph.node("Sqrt", graph.node("Add", variance, self.eps))
        inverse = graph.node("Reciprocal", root)
        if not is_single_positive(self.eps):
            inverse = graph.where(graph.equal(root, 0), 0, inverse)
        return mean, deviations, variance, inverse


def half_distances(device: Backend, x: Array, axes: Axes, centre: Array) -> Array:
    """Whole ones might overflow."""
    halves = device.copy(x, WIDE)
    halves *= 0.5
    halves -= 0.5 * np.expand_dims(centre, axes)
    return halves
