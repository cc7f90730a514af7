"""The CPU device: chooses between NumPy and the compiled kernels, and launches the kernels."""

import itertools
import math
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Final, Literal

import numpy as np

from dfpy._devices.array_module import ArrayModuleDevice, check_labels, draw
from dfpy._devices.cpu import abi
from dfpy._devices.cpu.buffers import BufferPool
from dfpy._devices.cpu.locking import compiler_lock, import_whole
from dfpy._devices.interface import Array, Call, Reduction, Shape, StorageType
from dfpy._dtypes import F16, F32
from dfpy._expressions.program import Program

if TYPE_CHECKING:
    from dfpy._devices.cpu.plans import Plan, Planner

# Up to these sizes NumPy takes microseconds, and nothing is compiled for the work.
SMALL: Final = 64
SMALL_PRODUCT: Final = 512
# So many small pointwise operations earn their kernels.
SMALL_CALLS: Final = 1000

_NOTHING: Final = np.zeros(())  # stands for an array argument that a kernel will not use
_COMPILED_TYPES: Final = "fd"  # float32 and float64, as dtype.char


class CpuDevice(ArrayModuleDevice):
    def __init__(self) -> None:
        super().__init__("cpu", np)
        self.buffers = BufferPool()
        self._small_calls = itertools.count()
        self._planner: Planner | None = None

    def __reduce__(self) -> str:
        return "CPU"

    def forget_threads(self) -> None:
        """Threads do not survive a fork, so a child starts its own."""
        self._planner = None

    def _start(self) -> "Planner":
        with compiler_lock:
            if self._planner is None:
                import_whole("llvmlite.binding")
                from dfpy._devices.cpu.plans import Planner

                self._planner = Planner(self.buffers)
            return self._planner

    def empty(self, shape: Shape, dtype: StorageType) -> Array:
        return self.buffers.allocator(shape, dtype)()

    def empty_cache(self) -> None:
        self.buffers.release()

    def from_host(self, array: Array, dtype: StorageType) -> Array:
        if array.dtype != dtype:
            return self.copy(array, dtype)
        result = self.empty(array.shape, dtype)
        result[...] = array
        return result

    def random(
        self,
        distribution: Literal["normal", "uniform"],
        shape: Shape,
        dtype: StorageType,
        generator: "np.random.Generator",
    ) -> Array:
        return draw(distribution, self.empty(shape, dtype), generator)

    def reshape(self, array: Array, shape: Shape) -> Array:
        try:
            return array.reshape(shape, copy=False)
        except ValueError:
            return self.copy(array, array.dtype).reshape(shape)

    def broadcast(self, array: Array, shape: Shape) -> Array:
        if not array.flags.c_contiguous or not array.size:
            return super().broadcast(array, shape)
        # The same view as broadcast_to's, in a fraction of the time.
        strides = [0] * (len(shape) - array.ndim)
        for size, stride in zip(array.shape, array.strides):
            strides.append(0 if size == 1 else stride)
        return np.ndarray(shape, array.dtype, array, 0, strides)

    def map(
        self, program: Program, operands: Sequence[Array | float], shape: Shape, dtype: StorageType
    ) -> Sequence[Array]:
        planner = self._planner or self._start_for(program, shape, dtype)
        plan = planner and _plan_pointwise(planner, program, shape, dtype, operands)
        if not planner or not plan:
            return super().map(program, operands, shape, dtype)
        allocate, arguments = plan
        outputs = [allocate()]
        for _ in program.outputs[1:]:
            outputs.append(allocate())
        planner.launch(*arguments, *operands, *outputs)
        return outputs

    def plan_update(
        self,
        program: Program,
        state: list[Array],
        others: Sequence[Array | float],
        reusable: bool,
    ) -> tuple[Sequence[Array], Call]:
        shape, dtype = state[0].shape, state[0].dtype
        planner = self._planner or self._start_for(program, shape, dtype)
        plan = planner and _plan_pointwise(
            planner, program, shape, dtype, (*state, *others, *state)
        )
        if not planner or not plan:
            return super().plan_update(program, state, others, reusable)
        outputs = state if reusable else [self.empty(shape, array.dtype) for array in state]
        return outputs, (planner.launch, *plan.arguments, *state, *others, *outputs)

    def _start_for(self, program: Program, shape: Shape, dtype: StorageType) -> "Planner | None":
        # NumPy stands in only where it gives the very same bits as a kernel, since no result may
        # depend on what ran before.
        is_small = math.prod(shape) <= SMALL and program.is_exact
        if dtype.kind != "f" or (is_small and next(self._small_calls) < SMALL_CALLS):
            return None
        return self._start()

    def reduce(self, reduction: Reduction, array: Array, axes: tuple[int, ...]) -> Array:
        are_adjacent = axes and axes[-1] - axes[0] == len(axes) - 1
        if are_adjacent and _is_for_kernel(array) and array.flags.c_contiguous:
            return self._reduce_adjacent(reduction, array, axes)
        return super().reduce(reduction, array, axes)

    def _reduce_adjacent(self, reduction: Reduction, array: Array, axes: tuple[int, ...]) -> Array:
        planner = self._planner or self._start()
        plan, partial_shape, divisor = planner.reduction(reduction, array.shape, axes, array.dtype)
        out = plan.allocate()
        partials = self.empty(partial_shape, _NOTHING.dtype) if partial_shape else _NOTHING
        planner.launch(*plan.arguments, array, out, partials)
        if partial_shape:
            total = super().reduce("sum" if reduction == "mean" else reduction, partials, (1,))
            with np.errstate(all="ignore"):
                out[...] = total.reshape(out.shape) / divisor
        return out

    def matmul(
        self,
        left: Array,
        right: Array,
        transposed: tuple[bool, bool] = (False, False),
        bias: Array | None = None,
    ) -> Array:
        dtype, columns = left.dtype, right.shape[-1 - transposed[1]]
        if left.size * columns <= SMALL_PRODUCT:
            return super().matmul(left, right, transposed, bias)
        if dtype.char not in _COMPILED_TYPES:
            a, b = self.copy(left, F32._numpy), self.copy(right, F32._numpy)
            offsets = None if bias is None else self.copy(bias, F32._numpy)
            return self.copy(self.matmul(a, b, transposed, offsets), F16._numpy)
        planner = self._planner or self._start()
        offsets = _NOTHING if bias is None else self.contiguous(bias)
        rows = left.shape[transposed[0] - 2]
        if left.ndim == 2 and (rows == 1 or (columns == 1 and bias is None)):
            vector, matrix = (left, right) if rows == 1 else (right, left)
            if transposed[1] if rows == 1 else not transposed[0]:
                matrix = matrix.T
            if dtype.itemsize in matrix.strides:
                allocate, arguments = planner.vector_product((rows, columns), matrix.size, dtype)
                out = allocate()
                planner.launch(*arguments, self.contiguous(vector), matrix, out, offsets)
                return out
        allocate, arguments = planner.product(left.shape, right.shape, transposed, dtype)
        out = allocate()
        planner.launch(*arguments, left, right, out, offsets)
        return out

    def softmax(self, array: Array, *, log: bool) -> Array:
        if not _is_for_kernel(array):
            return super().softmax(array, log=log)
        return self._by_rows(abi.LOG_PROBABILITIES if log else abi.PROBABILITIES, array)

    def cross_entropy(self, logits: Array, labels: Array) -> Array:
        if not _is_for_kernel(logits):
            return super().cross_entropy(logits, labels)
        loss = self._reduce_adjacent("mean", self._by_rows(abi.LOSSES, logits, labels), (0,))
        if math.isnan(loss):
            check_labels(labels, logits.shape[1])
        return loss

    def cross_entropy_gradient(self, upstream: Array, logits: Array, labels: Array) -> Array:
        if not _is_for_kernel(logits):
            return super().cross_entropy_gradient(upstream, logits, labels)
        return self._by_rows(abi.LOSS_GRADIENT, logits, labels, float(upstream) / len(labels))

    def _by_rows(
        self, kind: int, rows: Array, labels: Array = _NOTHING, scale: float = 1.0
    ) -> Array:
        planner = self._planner or self._start()
        allocate, arguments = planner.softmax(kind, rows.shape, rows.dtype)
        out = allocate()
        planner.launch(*arguments, self.contiguous(rows), out, self.contiguous(labels), scale)
        return out


def _is_for_kernel(array: Array) -> bool:
    return array.size > SMALL and array.dtype.char in _COMPILED_TYPES


def _plan_pointwise(
    planner: "Planner", program: Program, shape: Shape, dtype: StorageType, operands: Sequence[Any]
) -> "Plan | None":
    if dtype.kind != "f" or 0 in shape:
        return None
    types = map(getattr, operands, itertools.repeat("dtype"), itertools.repeat(None))
    return planner.pointwise(program, shape, dtype, *types)


CPU: Final = CpuDevice()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=CPU.forget_threads)
