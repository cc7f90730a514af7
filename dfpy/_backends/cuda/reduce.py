"""Reductions on a GPU: programs whose outputs are combined over groups."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any, Final, final

from dfpy._backends.cuda.device import IDENTITY, CudaDevice, kernel_for
from dfpy._backends.cuda.plans import forms_of, plan_fold
from dfpy._backends.cuda.rendering import Fold
from dfpy._core.device import Array, Axes
from dfpy._core.primitive import Layout, MultiPrimitive
from dfpy._dtypes import FLOATS, INDEX, WIDE, StorageType, computing_type
from dfpy._expressions.nodes import equal, inputs, is_nan, where
from dfpy._expressions.program import Program
from dfpy._ops.reductions import HEADROOM, ArgReduce, Reduce, group_size
from dfpy._ops.views import Arange

_x, _best, _position, _count = inputs(4)
_FIRST_BEST: Final = Fold(Program(where(equal(_x, _best) | is_nan(_x), _position, _count)), "Min")


@final
class Sums(MultiPrimitive):
    """A fold in F64. Only a GPU's lowerings make it."""

    name: str
    fold: Fold
    axes: Axes

    def infer(self, x: Layout, *others: object) -> list[Layout]:
        shape = tuple([size for axis, size in enumerate(x.shape) if axis not in self.axes])
        return [Layout(shape, WIDE)] * len((self.fold.finish or self.fold.terms).outputs)


@kernel_for(Sums)
def sums(op: Sums, device: CudaDevice, *operands: Any) -> tuple[Array, ...]:
    types = (WIDE,) * len((op.fold.finish or op.fold.terms).outputs)
    return tuple(folded(device, op.fold, operands, op.axes, WIDE, types))


@kernel_for(Arange)
def _arange(op: Arange, device: CudaDevice, start: float, step: float) -> Array:
    wide = INDEX
    if isinstance(start, float) or isinstance(step, float):
        start, step, wide = float(start), float(step), WIDE
    result, kernel = (
        device.empty((op.count,), op.dtype),
        device.gpu.kernel("arange", "arange", S=op.dtype, T=wide),
    )
    device.gpu.launch(kernel, op.count, op.count, start, step, result)
    return result


@kernel_for(Reduce)
def reduce(op: Reduce, device: CudaDevice, x: Array, gives: StorageType | None = None) -> Array:
    dtype = widest(x.dtype)
    if op.name in ("max", "min") and dtype == WIDE:
        dtype = computing_type(x.dtype)
    fold = _reduction(op.name, x.dtype == WIDE)
    return folded(device, fold, [x], op.axes, dtype, (x.dtype if gives is None else gives,))[0]


@kernel_for(ArgReduce)
def _arg_reduce(op: ArgReduce, device: CudaDevice, x: Array) -> Array:
    axes, count = (op.axis,), x.shape[op.axis]
    others = tuple([n for n in range(x.ndim) if n != op.axis])
    best = device.spread(reduce(Reduce(op.extreme, axes), device, x), x.shape, axes)
    positions = device.spread(_arange(Arange(count, INDEX), device, 0, 1), x.shape, others)
    return folded(
        device, _FIRST_BEST, (x, best, positions, count), axes, widest(x.dtype), (INDEX,)
    )[0]


def folded(
    device: CudaDevice,
    fold: Fold,
    operands: Sequence[Any],
    axes: Axes,
    dtype: StorageType,
    types: tuple[StorageType, ...],
    count: float | None = None,
) -> Sequence[Array]:
    """Computes in `dtype`, and gives arrays of `types`. The first operand is an array."""
    gpu, shape = device.gpu, operands[0].shape
    if count is None:
        count = float(group_size(shape, axes))
    plan = plan_fold(gpu, fold, shape, axes, dtype, types, *forms_of(gpu.array_type, operands))
    results = [device.empty(plan.shape, each) for each in plan.types]
    gpu.launch(plan.kernel, plan.threads, plan.grouping, count, *operands, *results)
    if plan.is_partial:
        return folded(device, _of_parts(fold), results, (0,), dtype, types, count)
    return results


def widest(dtype: StorageType) -> StorageType:
    return WIDE if dtype in FLOATS else INDEX


@cache
def _reduction(reduction: str, may_overflow: bool) -> Fold:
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
