"""Moments, and standardising by them, on a GPU. The formulas are `array_module.moments`'s."""

from collections.abc import Sequence
from functools import cache
from typing import Final

from dfpy._devices.cuda.rendering import Fold
from dfpy._devices.cuda.rows import CudaRows
from dfpy._devices.interface import Array, Shape
from dfpy._devices.interface.reductions import Standard, group_size
from dfpy._dtypes import F32, WIDE
from dfpy._expressions.nodes import inputs
from dfpy._expressions.program import Program

_x, _mean, _residual, _inverse, _weight, _g, _total, _along, _count = inputs(9)
# In halves, since whole distances might overflow.
_score = (0.5 * _x - 0.5 * _mean - 0.5 * _residual) * (2 * _inverse)
_STANDARDIZED: Final = Program(_score * _weight + inputs(6)[-1])
_in_group, _for_weights = (_g * _weight, _g * _weight * _score), (_g * _score, _g)
_IN_GROUP, _FOR_WEIGHTS, _BOTH = (
    Fold(Program(*terms, also_reads=range(6)))
    for terms in (_in_group, _for_weights, _in_group + _for_weights)
)


@cache
def _distances() -> Fold:
    x, pivot, scale = inputs(3)
    distance = (0.5 * x - 0.5 * pivot) * (2 * scale)
    return Fold(Program(distance, distance * distance))


@cache
def _gradient(owns_mean: bool, owns_inverse: bool) -> Program:
    gradient = _g * _weight
    gradient = gradient - _total * (1 / _count) if owns_mean else gradient
    gradient = gradient - _score * (_along * (1 / _count)) if owns_inverse else gradient
    return Program(gradient * _inverse, also_reads=range(9))


class CudaMoments(CudaRows):
    def _distance_sums(
        self, array: Array, axes: tuple[int, ...], pivot: Array, scale: Array | None
    ) -> Sequence[Array]:
        unit = 1.0 if scale is None else self._spread(scale, array.shape, axes)
        return self._sums(_distances(), [array, self._spread(pivot, array.shape, axes), unit], axes)

    def standardize(self, standard: Standard, array: Array, weight: Array, bias: Array) -> Array:
        result = self.empty(array.shape, array.dtype)
        biases = self._spread(bias, array.shape, standard.shared_axes(array.ndim))
        self._evaluate(
            _STANDARDIZED, [*self._weighed(standard, array, weight), biases], [result], WIDE
        )
        return result

    def normalize(
        self, array: Array, weight: Array, bias: Array, eps: float, *, centred: bool
    ) -> tuple[Array, Standard]:
        if array.dtype != F32._numpy:
            return super().normalize(array, weight, bias, eps, centred=centred)
        first, result = array.ndim - weight.ndim, self.empty(array.shape, array.dtype)
        mean, residual, inverse = (self.empty(array.shape[:first], WIDE) for _ in range(3))
        kernel = self._gpu.kernel("teams normalize", "normalize", W=weight.dtype, B=bias.dtype)
        settings = self.contiguous(weight), self.contiguous(bias), float(eps), int(centred)
        self._launch_rows(kernel, array, first, *settings, result, mean, residual, inverse)
        axes = tuple(range(first, array.ndim))
        return result, Standard(axes, mean, residual, inverse, False, centred, owns_inverse=True)

    def standardize_gradients(
        self, standard: Standard, upstream: Array, array: Array, weight: Array
    ) -> tuple[Array, Array, Array]:
        shape, axes = array.shape, standard.axes
        operands = [*self._weighed(standard, array, weight), upstream]
        if standard.weighs_groups:
            *in_group, of_weight, of_bias = self._sums(_BOTH, operands, axes)
        else:
            in_group = [*self._sums(_IN_GROUP, operands, axes)]
            of_weight, of_bias = self._sums(
                _FOR_WEIGHTS, operands, standard.shared_axes(array.ndim)
            )
        sums = [self._spread(each, shape, axes) for each in in_group]
        count, result = float(group_size(shape, axes)), self.empty(shape, array.dtype)
        program = _gradient(standard.owns_mean, standard.owns_inverse)
        self._evaluate(program, [*operands, *sums, count], [result], WIDE)
        return result, of_weight, of_bias

    def _weighed(self, standard: Standard, array: Array, weight: Array) -> list[Array]:
        """The first inputs of this file's programs."""
        moments = standard.mean, standard.residual, standard.inverse
        return [
            array,
            *[self._spread(each, array.shape, standard.axes) for each in moments],
            self._spread(weight, array.shape, standard.shared_axes(array.ndim)),
        ]

    def _sums(self, fold: Fold, operands: Sequence[Array | float], axes: Shape) -> Sequence[Array]:
        return self._fold(fold, operands, axes, WIDE, (WIDE,) * len(fold.terms.outputs))
