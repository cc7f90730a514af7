"""Work along axes."""

import math
from typing import Final, Literal

from dfpy._devices.array_module.moments import ArrayMoments
from dfpy._devices.array_module.storage import quiet
from dfpy._devices.interface import Array, Reduction
from dfpy._devices.interface.reductions import group_size
from dfpy._dtypes import F64, I64, computing_type
from dfpy._shapes import rules

HEADROOM: Final = 2.0**64  # no sum of floats overflows once they are divided by this

# Above this log-probability, exp would round away how far the probability is from 1.
NEAR_ZERO: Final = -0.25


class ArrayReductions(ArrayMoments):
    @quiet
    def reduce(self, reduction: Reduction, array: Array, axes: tuple[int, ...]) -> Array:
        shape = rules.reduce(array.shape, axes, keepdims=False)
        is_sum = reduction in ("sum", "mean")
        wide = F64._numpy if is_sum and array.dtype.kind == "f" else array.dtype
        result = self.empty(shape, wide)
        if is_sum:
            array.sum(axes, wide, result)
        else:
            getattr(array, reduction)(axes, result)
        divisor = group_size(array.shape, axes) if reduction == "mean" else 1
        if divisor != 1:
            result /= divisor
        if is_sum and array.dtype == F64._numpy:
            rescaled = (array / HEADROOM).sum(axes) / divisor * HEADROOM
            result[...] = self._xp.where(self._xp.isfinite(result), result, rescaled)
        return result if wide == array.dtype else self.copy(result, array.dtype)

    def arg_reduce(self, reduction: Literal["max", "min"], array: Array, axis: int) -> Array:
        rows = self.contiguous(self._xp.moveaxis(array, axis, -1))
        return self._array(getattr(rows, "arg" + reduction)(-1), I64._numpy)

    @quiet
    def softmax(self, array: Array, *, log: bool) -> Array:
        if not array.size:
            return self.empty(array.shape, array.dtype)
        xp = self._xp
        values = self._array(array, computing_type(array.dtype))
        top = values.max(-1, keepdims=True)
        masked = top == -math.inf
        shifted = values - xp.where(masked, 0, top)
        weights = xp.exp(shifted)
        excess = xp.where(masked, 0, excess_over_one(weights))
        return self.copy(shifted - xp.log1p(excess) if log else weights / (1 + excess), array.dtype)

    @quiet
    def softmax_gradient(self, upstream: Array, result: Array, *, log: bool) -> Array:
        g, y = (self._array(each, computing_type(result.dtype)) for each in (upstream, result))
        total = (g if log else g * y).sum(-1, F64._numpy, keepdims=True)
        if not log:
            return self.copy(y * (g - total), result.dtype)
        xp = self._xp
        near_one = (g - total) - xp.expm1(y) * total
        return self.copy(xp.where(y > NEAR_ZERO, near_one, g - xp.exp(y) * total), result.dtype)


def excess_over_one(weights: Array) -> Array:
    """Each row's sum less 1. The largest weight is 1, and would swallow the others."""
    ones = weights == 1
    smaller = (weights - ones).sum(-1, F64._numpy, keepdims=True)
    excess: Array = smaller + (ones.sum(-1, keepdims=True) - 1)
    return excess
