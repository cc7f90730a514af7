"""Reductions on a GPU: programs whose outputs are combined over groups."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Final, Literal

from dfpy._devices.array_module.reductions import HEADROOM
from dfpy._devices.cuda.layouts import forms_of
from dfpy._devices.cuda.plans import plan_fold
from dfpy._devices.cuda.rendering import Fold
from dfpy._devices.cuda.storage import IDENTITY, CudaStorage
from dfpy._devices.interface import Array, Reduction, Shape, StorageType
from dfpy._devices.interface.reductions import group_size
from dfpy._dtypes import F64, I64, computing_type
from dfpy._expressions.nodes import equal, inputs, is_nan, where
from dfpy._expressions.program import Program

_x, _best, _position, _count = inputs(4)
_FIRST_BEST: Final = Fold(Program(where(equal(_x, _best) | is_nan(_x), _position, _count)), "Min")


class CudaReductions(CudaStorage):
    def reduce(self, reduction: Reduction, array: Array, axes: tuple[int, ...]) -> Array:
        return self._reduce(reduction, array, axes, array.dtype)

    def arg_reduce(self, reduction: Literal["max", "min"], array: Array, axis: int) -> Array:
        shape, count = array.shape, array.shape[axis]
        axes = (axis % array.ndim,)
        others = tuple([n for n in range(array.ndim) if n not in axes])
        best = self._spread(self.reduce(reduction, array, axes), shape, axes)
        positions = self._spread(self.arange(0, 1, count, I64._numpy), shape, others)
        operands = array, best, positions, count
        return self._fold(_FIRST_BEST, operands, axes, _widest(array.dtype), (I64._numpy,))[0]

    def _reduce(self, reduction: Reduction, array: Array, axes: Shape, gives: StorageType) -> Array:
        dtype = _widest(array.dtype)
        if reduction in ("max", "min") and dtype.kind == "f":
            dtype = computing_type(array.dtype)
        fold = _reduction(reduction, array.dtype == F64._numpy)
        return self._fold(fold, [array], axes, dtype, (gives,))[0]

    def _fold(
        self,
        fold: Fold,
        operands: Sequence[Array | float],
        axes: Shape,
        dtype: StorageType,
        types: tuple[StorageType, ...],
        count: float | None = None,
    ) -> Sequence[Array]:
        """Computes in `dtype`, and gives arrays of `types`. The first operand is an array."""
        gpu, shape = self._gpu, operands[0].shape  # type: ignore[union-attr]
        if count is None:
            count = float(group_size(shape, axes))
        plan = plan_fold(gpu, fold, shape, axes, dtype, types, *forms_of(gpu.array_type, operands))
        results = [self.empty(plan.shape, each) for each in plan.types]
        gpu.launch(plan.kernel, plan.threads, plan.grouping, count, *operands, *results)
        if plan.is_partial:
            return self._fold(_of_parts(fold), results, (0,), dtype, types, count)
        return results


def _widest(dtype: StorageType) -> StorageType:
    return (F64 if dtype.kind == "f" else I64)._numpy


@cache
def _reduction(reduction: Reduction, may_overflow: bool) -> Fold:
    if reduction in ("max", "min"):
        return Fold(IDENTITY, reduction.title())
    total, *scaled, count = inputs(2 + may_overflow)
    result, *rescued = (each / count if reduction == "mean" else each for each in (total, *scaled))
    if not may_overflow:
        return Fold(IDENTITY, "Sum", Program(result))
    finish = where(abs(total) < math.inf, result, rescued[0] * HEADROOM)
    return Fold(Program(_x, _x * (1 / HEADROOM)), "Sum", Program(finish))


@cache
def _of_parts(fold: Fold) -> Fold:
    return fold._replace(terms=Program(*inputs(len(fold.terms.outputs))))
