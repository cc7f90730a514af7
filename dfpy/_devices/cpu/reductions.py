"""Work along axes, on the CPU."""

import math
from typing import Final, Literal

import numpy as np

from dfpy._devices.cpu import abi
from dfpy._devices.cpu.moments import CpuMoments
from dfpy._devices.cpu.plans import ELEMENT_GRAIN, NOTHING, Plan, Planner, remembered
from dfpy._devices.cpu.stages import reordering
from dfpy._devices.interface import Array, Index, Reduction, Shape, StorageType
from dfpy._dtypes import I64
from dfpy._expressions.nodes import exp, inputs
from dfpy._expressions.program import Program
from dfpy._shapes import rules

_SUMS: Final = ("sum", "mean")
_FITS_EVERY_FLOAT: Final = float(np.finfo(np.float16).max)
_EXP: Final = Program(exp(*inputs(1)))


class CpuReductions(CpuMoments):
    def reduce(self, reduction: Reduction, array: Array, axes: tuple[int, ...]) -> Array:
        if not self._is_for_kernel(array):
            is_few = 0 < array.size <= self._small and array.dtype.kind == "f"
            if is_few and reduction in _SUMS and len(axes) == array.ndim:
                # Python adds a few numbers sooner than NumPy gets started.
                total = sum(array.ravel().tolist()) / (array.size if reduction == "mean" else 1)
                if abs(total) < _FITS_EVERY_FLOAT:
                    return np.array(total, array.dtype)
            return super().reduce(reduction, array, axes)
        if array.flags.c_contiguous:
            return self.reduce_in_stages(reduction, array, axes)
        # What a broadcast repeats is read once.
        once: Index = tuple([slice(None if stride else 1) for stride in array.strides])
        distinct = self.index(array, once)
        repeats = math.prod([array.shape[axis] // distinct.shape[axis] for axis in axes])
        factor = float(repeats if reduction == "sum" else 1)
        if moves := reordering(distinct, axes):
            ordered = self.permute(distinct, moves.order)
            result = self.reduce_in_stages(reduction, ordered, moves.axes, factor)
            result = self.permute(result, moves.group_back)
        else:
            result = self.reduce_in_stages(reduction, self.contiguous(distinct), axes, factor)
        shape = rules.reduce(array.shape, axes, keepdims=False)
        return result if result.shape == shape else self.contiguous(self.broadcast(result, shape))

    def arg_reduce(self, reduction: Literal["max", "min"], array: Array, axis: int) -> Array:
        if not self._is_for_kernel(array):
            return super().arg_reduce(reduction, array, axis)
        if moves := reordering(array, (axis,)):
            found = self.arg_reduce(reduction, self.permute(array, moves.order), *moves.axes)
            return self.permute(found, moves.group_back)
        array = self.contiguous(array)
        best = self._doubles(self.reduce_in_stages(reduction, array, (axis,)))
        (found,) = self._about_centres(abi.FIRST_MATCH, array, array, (axis,), best, best)
        return self.copy(found, I64._numpy)

    def softmax(self, array: Array, *, log: bool) -> Array:
        if not self._is_for_kernel(array):
            return super().softmax(array, log=log)
        return self._by_rows(abi.LOG_PROBABILITIES if log else abi.PROBABILITIES, array)

    def softmax_gradient(self, upstream: Array, result: Array, *, log: bool) -> Array:
        if not self._is_for_kernel(result):
            return super().softmax_gradient(upstream, result, log=log)
        planner = self._planner or self._start()
        kind = abi.LOG_PROBABILITIES if log else abi.PROBABILITIES
        allocate, arguments = _softmax_plan(planner, "gradient", kind, result.shape, result.dtype)
        out = allocate()
        planner.launch(*arguments, self.contiguous(result), out, self.contiguous(upstream))
        return out

    def _by_rows(
        self,
        kind: int,
        rows: Array,
        labels: Array = NOTHING,
        ignored: int | None = None,
        smoothing: float = 0.0,
        upstream: Array = NOTHING,
        failed: Array = NOTHING,
    ) -> Array:
        planner = self._planner or self._start()
        allocate, arguments = _softmax_plan(planner, "run", kind, rows.shape, rows.dtype)
        out = allocate()
        settings = self.contiguous(labels), ignored is not None, ignored or 0, float(smoothing)
        planner.launch(*arguments, self.contiguous(rows), out, *settings, upstream, failed)
        return out


@remembered
def _softmax_plan(planner: Planner, name: str, kind: int, shape: Shape, dtype: StorageType) -> Plan:
    loop: Array | None = planner.vector_loop(_EXP, dtype, (dtype, dtype))
    tasks = planner.tasks(2 * math.prod(shape) // ELEMENT_GRAIN)
    allocate = planner.allocator(shape[:-1] if kind == abi.LOSSES else shape, dtype)
    rows = math.prod(shape[:-1])
    return Plan(allocate, (planner.kernel(f"softmax.{name}", dtype.name), tasks, kind, loop, rows))
