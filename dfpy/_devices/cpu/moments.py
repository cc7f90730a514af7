"""Means and variances, and standardising by them, on the CPU."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Final

from dfpy._devices.cpu import abi
from dfpy._devices.cpu.plans import ELEMENT_GRAIN, remembered
from dfpy._devices.cpu.stages import CpuStages, launcher, reordering, runs
from dfpy._devices.interface import Array, Shape
from dfpy._devices.interface.reductions import Standard
from dfpy._dtypes import WIDE
from dfpy._expressions.nodes import as_expr, inputs
from dfpy._expressions.program import Program

# The rows of a chunk share one partial gradient of the weight and the bias.
_CHUNK_ROWS: Final = 64
_MOST_CHUNKS: Final = 256


class CpuMoments(CpuStages):
    def _distance_sums(
        self, array: Array, axes: Shape, pivot: Array, scale: Array | None
    ) -> Sequence[Array]:
        if not self._is_for_kernel(array):
            return super()._distance_sums(array, axes, pivot, scale)
        if scale is None:  # the kernel for F32 uses none
            scale = self.full(pivot.shape, 1, WIDE) if array.dtype == WIDE else pivot
        if moves := reordering(array, axes):
            pivot, scale = (self.permute(each, moves.group_order) for each in (pivot, scale))
            sums = self._distance_sums(self.permute(array, moves.order), moves.axes, pivot, scale)
            return [self.permute(each, moves.group_back) for each in sums]
        array = self.contiguous(array)
        return self._about_centres(abi.SQUARES, array, array, axes, pivot, scale)

    def standardize(self, standard: Standard, array: Array, weight: Array, bias: Array) -> Array:
        if not self._is_for_kernel(array):
            return super().standardize(standard, array, weight, bias)
        if not standard.weighs_groups:
            return self._by_columns(standard, array, weight, bias)
        doubles = [standard.mean, standard.residual, standard.inverse, weight, bias]
        moves = reordering(array, standard.axes)
        if moves and (layout := _layout(array.transpose(moves.order).shape, moves.axes)):
            doubles = [self.permute(each, moves.group_order) for each in doubles]
            out = self._by_groups(layout, doubles, self.permute(array, moves.order))
            return self.permute(out, moves.back)
        if layout := _layout(array.shape, standard.axes):
            return self._by_groups(layout, doubles, self.contiguous(array))
        return super().standardize(standard, array, weight, bias)

    def normalize(
        self, array: Array, weight: Array, bias: Array, eps: float, *, centred: bool
    ) -> tuple[Array, Standard]:
        if array.dtype == WIDE or not self._is_for_kernel(array):
            return super().normalize(array, weight, bias, eps, centred=centred)
        shape = array.shape[: array.ndim - weight.ndim]
        mean, residual, inverse = (self.empty(shape, WIDE) for _ in range(3))
        axes = tuple(range(len(shape), array.ndim))
        standard = Standard(axes, mean, residual, inverse, False, centred, owns_inverse=True)
        return self._by_columns(standard, array, weight, bias, eps), standard

    def standardize_gradients(
        self, standard: Standard, upstream: Array, array: Array, weight: Array
    ) -> tuple[Array, Array, Array]:
        layout = _layout(array.shape, standard.axes) if self._is_for_kernel(array) else None
        if layout is None:
            return super().standardize_gradients(standard, upstream, array, weight)
        axes, mean, residual, inverse, weighs_groups, *owns = standard
        upstream, array = self.contiguous(upstream), self.contiguous(array)
        length = array.size // mean.size
        if weighs_groups:
            sums = self._about_centres(abi.PRODUCTS, array, upstream, axes, mean, inverse)
            arrays = [*sums, residual, inverse, self._doubles(weight)]
            program = _group_gradients(array.dtype == WIDE, *owns)
            of_weight, *terms = self.map(program, [*arrays, float(length)], mean.shape, WIDE)
            out = self._by_groups(layout, [mean, residual, inverse, *terms], array, upstream)
            return out, of_weight, sums[0]
        chunks = max(1, min(mean.size // _CHUNK_ROWS, array.size // ELEMENT_GRAIN, _MOST_CHUNKS))
        out = self.empty(array.shape, array.dtype)
        partials = self.empty((chunks, 2, *weight.shape), WIDE)
        doubles, arrays = [mean, residual, inverse, weight], [upstream, array, out, partials]
        self._launch("gradient_by_rows", (mean.size, length, *owns), doubles, arrays)
        totals = (
            self.reduce_in_stages("sum", partials, (0,))
            if chunks > 1
            else self.index(partials, (0,))
        )
        return out, self.index(totals, (0,)), self.index(totals, (1,))

    def _by_columns(
        self, standard: Standard, array: Array, weight: Array, bias: Array, eps: float | None = None
    ) -> Array:
        """With a weight for each column. Given `eps`, it first fills in the standard's moments."""
        out = self.empty(array.shape, array.dtype)
        sizes = standard.mean.size, weight.size, eps is not None, standard.owns_mean, eps or 0.0
        arrays = [
            self.contiguous(each) if each.dtype == out.dtype else self.copy(each, out.dtype)
            for each in (weight, bias, array)
        ]
        doubles = [standard.mean, standard.residual, standard.inverse]
        self._launch("by_rows", sizes, doubles, [*arrays, out])
        return out

    def _by_groups(
        self, layout: Shape, doubles: list[Array], array: Array, upstream: Array | None = None
    ) -> Array:
        out = self.empty(array.shape, array.dtype)
        if upstream is None:  # the kernel will use neither it nor a factor
            self._launch("by_groups", (*layout, 0), [*doubles, doubles[0]], [array, array, out])
        else:
            self._launch("by_groups", (*layout, 1), doubles, [upstream, array, out])
        return out

    def _launch(
        self, name: str, sizes: Sequence[float], doubles: list[Array], arrays: list[Array]
    ) -> None:
        planner = self._planner or self._start()
        # In each of these kernels, the third array has the input's type and size.
        first = launcher(planner, f"standardize.{name}", arrays[2].dtype, arrays[2].size)
        planner.launch(*first, *sizes, *map(self._doubles, doubles), *arrays)


@remembered
def _layout(shape: Shape, axes: Shape) -> Shape | None:
    """The array as axes that are kept, reduced, kept and reduced, if it can be seen so."""
    found = runs(shape, axes)
    sizes = [math.prod([shape[axis] for axis in run]) for _, run in found]
    if not found:  # a single element
        return None
    if not found[-1][0]:
        sizes.append(1)
    return (1,) * (4 - len(sizes)) + tuple(sizes) if len(sizes) <= 4 else None


@cache
def _group_gradients(is_scaled: bool, owns_mean: bool, owns_inverse: bool) -> Program:
    """The weight's gradient, then the weight, bias and factor with which `by_groups` gives x's."""
    total, products, residual, inverse, weight, count = inputs(6)
    along = (products if is_scaled else products * inverse) - total * (residual * inverse)
    return Program(
        along,
        -along / count if owns_inverse else as_expr(0),
        -total / count if owns_mean else as_expr(0),
        inverse * weight,
        also_reads=range(6),
    )
