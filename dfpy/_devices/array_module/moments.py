"""Means and variances, and standardising by them.

A group's moments come from the float64 sums of d and d^2, where d is an element's distance from a
pivot. For F32 any element of the group is a good enough pivot. For F64 that gives only a first
estimate, which chooses the pivot and the unit for a second pass.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any, Final

from dfpy._devices.array_module.storage import ArrayStorage, quiet
from dfpy._devices.interface import Array, Index
from dfpy._devices.interface.reductions import Moments, Standard, group_size
from dfpy._dtypes import WIDE
from dfpy._expressions.nodes import as_expr, inputs, sqrt, where
from dfpy._expressions.program import Program
from dfpy._shapes import rules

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
def _conclusion(centred: bool) -> Program:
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


class ArrayMoments(ArrayStorage):
    def moments(self, array: Array, axes: tuple[int, ...], eps: float, *, centred: bool) -> Moments:
        shape = rules.reduce(array.shape, axes, keepdims=False)
        count = float(group_size(array.shape, axes))
        if centred and count:
            first: Index = tuple([0 if a in axes else slice(None) for a in range(array.ndim)])
            pivot = self.copy(self.index(array, first), WIDE)
        else:
            pivot = self.full(shape, 0, WIDE)
        scale: Array | None = None
        sums = self._distance_sums(array, axes, pivot, scale)
        if array.dtype == WIDE:
            pivot, scale = self.map(_refinement(centred), [pivot, *sums, count], shape, WIDE)
            sums = self._distance_sums(array, axes, pivot, scale)
        operands = [pivot, 1.0 if scale is None else scale, *sums, count, eps]
        return Moments(*self.map(_conclusion(centred), operands, shape, WIDE))

    @quiet
    def _distance_sums(
        self, array: Array, axes: tuple[int, ...], pivot: Array, scale: Array | None
    ) -> Sequence[Array]:
        """The sums of d and d^2, for d = (x - pivot) * scale."""
        distances = self._half_distances(array, axes, pivot)
        distances *= 2 if scale is None else 2 * self._xp.expand_dims(scale, axes)
        return self._total(distances, axes), self._total(distances * distances, axes)

    @quiet
    def standardize(self, standard: Standard, array: Array, weight: Array, bias: Array) -> Array:
        result = self._scores(standard, array) * self._aligned(standard, weight)
        return self.copy(result + self._aligned(standard, bias), array.dtype)

    def normalize(
        self, array: Array, weight: Array, bias: Array, eps: float, *, centred: bool
    ) -> tuple[Array, Standard]:
        axes = tuple(range(array.ndim - weight.ndim, array.ndim))
        moments = self.moments(array, axes, eps, centred=centred)
        standard = Standard(axes, *moments[:3], False, owns_mean=centred, owns_inverse=True)
        return self.standardize(standard, array, weight, bias), standard

    @quiet
    def standardize_gradients(
        self, standard: Standard, upstream: Array, array: Array, weight: Array
    ) -> tuple[Array, Array, Array]:
        xp, axes = self._xp, standard.axes
        count = group_size(array.shape, axes)
        scores, wide = self._scores(standard, array), self._array(upstream, WIDE)
        gradient = weighted = wide * self._aligned(standard, weight)
        if standard.owns_mean:
            gradient = gradient - xp.expand_dims(self._total(weighted, axes) / count, axes)
        if standard.owns_inverse:
            along = self._total(weighted * scores, axes) / count
            gradient = gradient - scores * xp.expand_dims(along, axes)
        shared = standard.shared_axes(array.ndim)
        return (
            self.copy(gradient * xp.expand_dims(standard.inverse, axes), array.dtype),
            self._total(wide * scores, shared),
            self._total(wide, shared),
        )

    def _half_distances(self, array: Array, axes: tuple[int, ...], centre: Array) -> Array:
        """Whole ones might overflow."""
        halves = self.copy(array, WIDE)
        halves *= 0.5
        halves -= 0.5 * self._xp.expand_dims(centre, axes)
        return halves

    def _scores(self, standard: Standard, array: Array) -> Array:
        scores = self._half_distances(array, standard.axes, standard.mean)
        scores -= 0.5 * self._xp.expand_dims(standard.residual, standard.axes)
        scores *= 2 * self._xp.expand_dims(standard.inverse, standard.axes)
        return scores

    def _aligned(self, standard: Standard, weights: Array) -> Any:
        return self._xp.expand_dims(weights, standard.axes) if standard.weighs_groups else weights

    def _total(self, terms: Array, axes: tuple[int, ...]) -> Array:
        return self.reduce("sum", self._array(terms, WIDE), axes)
