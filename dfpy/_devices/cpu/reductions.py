"""Work along axes, on the CPU."""

import math
from typing import Final

import numpy as np

from dfpy._devices.cpu import abi
from dfpy._devices.cpu.plans import ELEMENT_GRAIN, NOTHING, Plan, Planner, is_for_kernel, remembered
from dfpy._devices.cpu.storage import CpuStorage
from dfpy._devices.interface import Array, Reduction, Shape, StorageType
from dfpy._expressions.nodes import exp, inputs
from dfpy._expressions.program import Program

# Long reductions are cut into chunks of about this many elements.
_CHUNK: Final = 1 << 16
_REDUCTIONS: Final = {"sum": abi.SUM, "mean": abi.SUM, "max": abi.MAX, "min": abi.MIN}
_EXP: Final = Program(exp(*inputs(1)))


class CpuReductions(CpuStorage):
    def reduce(self, reduction: Reduction, array: Array, axes: tuple[int, ...]) -> Array:
        are_adjacent = axes and axes[-1] - axes[0] == len(axes) - 1
        if are_adjacent and is_for_kernel(array) and array.flags.c_contiguous:
            return self._reduce_adjacent(reduction, array, axes)
        return super().reduce(reduction, array, axes)

    def _reduce_adjacent(self, reduction: Reduction, array: Array, axes: tuple[int, ...]) -> Array:
        planner = self._planner or self._start()
        plan, partial_shape, divisor = _reduction_plan(
            planner, reduction, array.shape, axes, array.dtype
        )
        out = plan.allocate()
        partials = self.empty(partial_shape, NOTHING.dtype) if partial_shape else NOTHING
        planner.launch(*plan.arguments, array, out, partials)
        if partial_shape:
            total = super().reduce("sum" if reduction == "mean" else reduction, partials, (1,))
            with np.errstate(all="ignore"):
                out[...] = total.reshape(out.shape) / divisor
        return out

    def softmax(self, array: Array, *, log: bool) -> Array:
        if not is_for_kernel(array):
            return super().softmax(array, log=log)
        return self._by_rows(abi.LOG_PROBABILITIES if log else abi.PROBABILITIES, array)

    def _by_rows(
        self, kind: int, rows: Array, labels: Array = NOTHING, scale: float = 1.0
    ) -> Array:
        planner = self._planner or self._start()
        allocate, arguments = _softmax_plan(planner, kind, rows.shape, rows.dtype)
        out = allocate()
        planner.launch(*arguments, self.contiguous(rows), out, self.contiguous(labels), scale)
        return out


@remembered
def _reduction_plan(
    planner: Planner, reduction: Reduction, shape: Shape, axes: tuple[int, ...], dtype: StorageType
) -> tuple[Plan, Shape | None, float]:
    """Also the shape of the partial results, if there are any, and what divides the total."""
    before, after = shape[: axes[0]], shape[axes[-1] + 1 :]
    outer, inner = math.prod(before), math.prod(after)
    length = math.prod(shape) // (outer * inner)
    chunks = max(1, min(length * inner // _CHUNK, length // 256))
    divisor = float(length if reduction == "mean" else 1)
    tasks = planner.tasks(math.prod(shape) // (2 * ELEMENT_GRAIN))
    sizes = _REDUCTIONS[reduction], outer, length, inner, chunks, divisor
    plan = Plan(
        planner.allocator(before + after, dtype),
        (planner.kernel("reduce.run", dtype.name), tasks, *sizes),
    )
    return plan, (outer, chunks, inner) if chunks > 1 else None, divisor


@remembered
def _softmax_plan(planner: Planner, kind: int, shape: Shape, dtype: StorageType) -> Plan:
    loop: Array | None = planner.vector_loop(_EXP, dtype, (dtype, dtype))
    tasks = planner.tasks(2 * math.prod(shape) // ELEMENT_GRAIN)
    allocate = planner.allocator(shape[:-1] if kind == abi.LOSSES else shape, dtype)
    rows = math.prod(shape[:-1])
    return Plan(allocate, (planner.kernel("softmax.run", dtype.name), tasks, kind, loop, rows))
