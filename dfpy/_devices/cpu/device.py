"""The CPU device: chooses between NumPy and the compiled kernels, and calls the kernels."""

import itertools
import math
import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Final, Literal

import numpy as np

from dfpy._devices.array_module import ArrayModuleDevice, check_labels, draw
from dfpy._devices.cpu import abi
from dfpy._devices.cpu.buffers import BufferPool
from dfpy._devices.cpu.locking import compiler_lock
from dfpy._devices.interface import Array, Reduction, Shape, StorageType
from dfpy._dtypes import F16, F32, F64, Bool, computing_type
from dfpy._expressions.nodes import exp, inputs
from dfpy._expressions.program import Program

if TYPE_CHECKING:
    from dfpy._devices.cpu.native import Runtime

# Up to these sizes NumPy takes microseconds, and nothing is compiled for the work.
SMALL: Final = 64
SMALL_PRODUCT: Final = 4096
# So many small pointwise operations earn their kernels.
SMALL_CALLS: Final = 2000

# The work that is worth handing to another thread: some ten microseconds of it.
_ELEMENT_GRAIN: Final = 1 << 14
_PRODUCT_GRAIN: Final = 1 << 19
# Long reductions are cut into chunks of about this many elements.
_CHUNK: Final = 1 << 16

_ELEMENT_NAMES: Final = {F32._numpy: "float32", F64._numpy: "float64"}
_REDUCTIONS: Final = {"sum": abi.SUM, "mean": abi.SUM, "max": abi.MAX, "min": abi.MIN}
_NOTHING: Final = np.zeros(())  # stands for an array argument that a kernel will not use
_EXP: Final = Program(exp(*inputs(1)))


class CpuDevice(ArrayModuleDevice):
    def __init__(self) -> None:
        super().__init__("cpu", np)
        self.buffers = BufferPool()
        self._loops: dict[tuple[object, ...], Array | None] = {}
        self._small_calls = itertools.count()
        self._native: Runtime | None = None

    def __reduce__(self) -> str:
        return "CPU"

    def forget_threads(self) -> None:
        """Threads do not survive a fork, so a child starts its own."""
        self._native = None

    def _start(self) -> "Runtime":
        with compiler_lock:
            if self._native is None:
                from dfpy._devices.cpu.native import Runtime

                self._native = Runtime()
            return self._native

    def empty(self, shape: Shape, dtype: StorageType) -> Array:
        return self.buffers.empty(shape, dtype)

    def empty_cache(self) -> None:
        self.buffers.release()

    def from_host(self, array: Array, dtype: StorageType) -> Array:
        if array.dtype != dtype:
            return self.copy(array, dtype)
        result = self.buffers.empty(array.shape, dtype)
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
        # The same view as broadcast_to's, in a fifth of the time.
        strides = [0] * (len(shape) - array.ndim)
        for size, stride in zip(array.shape, array.strides, strict=True):
            strides.append(0 if size == 1 else stride)
        return np.ndarray(shape, array.dtype, array, 0, strides)

    def map(
        self, program: Program, operands: Sequence[Array | float], shape: Shape, dtype: StorageType
    ) -> Sequence[Array]:
        storage = Bool._numpy if program.gives_masks else dtype
        outputs = [self.buffers.empty(shape, storage) for _ in program.outputs]
        run = self._plan(program, operands, outputs, dtype)
        if run is None:
            self._evaluate(program, operands, outputs, computing_type(dtype))
        else:
            run()
        return outputs

    def plan_update(
        self, program: Program, operands: Sequence[Array | float], reusable: Sequence[bool]
    ) -> tuple[Sequence[Array], Callable[[], object]]:
        state: Sequence[Any] = operands
        outputs = [
            array if reuse and array.flags.c_contiguous else self.empty(array.shape, array.dtype)
            for array, reuse in zip(state, reusable, strict=False)
        ]
        run = self._plan(program, operands, outputs, outputs[0].dtype)
        return super().plan_update(program, operands, reusable) if run is None else (outputs, run)

    def _plan(
        self,
        program: Program,
        operands: Sequence[Array | float],
        outputs: Sequence[Array],
        dtype: StorageType,
    ) -> Callable[[], None] | None:
        """A call that fills `outputs`, or `None` if the work is NumPy's."""
        size = outputs[0].size
        key = (program, dtype, *[getattr(operand, "dtype", None) for operand in operands])
        loop = self._loops.get(key)
        if loop is None:
            if dtype.kind != "f" or not size or key in self._loops:
                return None
            # Only where NumPy gives the very same bits: no result may depend on what ran before.
            if size <= SMALL and program.is_exact and next(self._small_calls) < SMALL_CALLS:
                return None
            types = tuple(getattr(each, "dtype", None) for each in (*operands, *outputs))
            loop = self._loops[key] = self._start().vector_loop(
                program, computing_type(dtype), types
            )
            if loop is None:
                return None
        native = self._native or self._start()
        tasks = abi.BRIEF if size < _ELEMENT_GRAIN else native.tasks(size // _ELEMENT_GRAIN)
        kernel = native.kernel("pointwise.run")
        return partial(native.launch, kernel, tasks, loop, size, *operands, *outputs)

    def reduce(self, reduction: Reduction, array: Array, axes: tuple[int, ...]) -> Array:
        are_adjacent = axes and axes[-1] - axes[0] == len(axes) - 1
        if _is_for_numpy(array) or not (are_adjacent and array.flags.c_contiguous):
            return super().reduce(reduction, array, axes)
        return self._reduce_adjacent(reduction, array, axes)

    def _reduce_adjacent(self, reduction: Reduction, array: Array, axes: tuple[int, ...]) -> Array:
        before, after = array.shape[: axes[0]], array.shape[axes[-1] + 1 :]
        outer, inner = math.prod(before), math.prod(after)
        length = array.size // (outer * inner)
        chunks = max(1, min(length * inner // _CHUNK, length // 256))
        divisor = float(length if reduction == "mean" else 1)
        out = self.buffers.empty(before + after, array.dtype)
        partials = self.empty((outer, chunks, inner), F64._numpy) if chunks > 1 else _NOTHING
        native = self._native or self._start()
        native.launch(
            native.kernel("reduce.run", _ELEMENT_NAMES[array.dtype]),
            native.tasks(array.size // (2 * _ELEMENT_GRAIN)),
            *(_REDUCTIONS[reduction], array, outer, length, inner, chunks, divisor, out, partials),
        )
        if chunks > 1:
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
        rows, columns = left.shape[transposed[0] - 2], right.shape[-1 - transposed[1]]
        work = left.size * columns
        if work <= SMALL_PRODUCT:
            return super().matmul(left, right, transposed, bias)
        if left.dtype == F16._numpy:
            a, b = self.copy(left, F32._numpy), self.copy(right, F32._numpy)
            offsets = None if bias is None else self.copy(bias, F32._numpy)
            return self.copy(self.matmul(a, b, transposed, offsets), F16._numpy)
        out = self.buffers.empty((*left.shape[:-2], rows, columns), left.dtype)
        native = self._native or self._start()
        native.launch(
            native.kernel("matmul.multiply", _ELEMENT_NAMES[left.dtype]),
            native.tasks(work // _PRODUCT_GRAIN),
            *(left, right, out, *transposed, _NOTHING if bias is None else self.contiguous(bias)),
        )
        return out

    def softmax(self, array: Array, *, log: bool) -> Array:
        if _is_for_numpy(array):
            return super().softmax(array, log=log)
        return self._rows(abi.LOG_PROBABILITIES if log else abi.PROBABILITIES, array, array.shape)

    def cross_entropy(self, logits: Array, labels: Array) -> Array:
        if _is_for_numpy(logits):
            return super().cross_entropy(logits, labels)
        losses = self._rows(abi.LOSSES, logits, labels.shape, self.contiguous(labels))
        loss = self._reduce_adjacent("mean", losses, (0,))
        if math.isnan(loss):
            check_labels(labels, logits.shape[1])
        return loss

    def cross_entropy_gradient(self, upstream: Array, logits: Array, labels: Array) -> Array:
        if _is_for_numpy(logits):
            return super().cross_entropy_gradient(upstream, logits, labels)
        scale = float(upstream) / len(labels)
        return self._rows(abi.LOSS_GRADIENT, logits, logits.shape, self.contiguous(labels), scale)

    def _rows(
        self, kind: int, source: Array, shape: Shape, labels: Array = _NOTHING, scale: float = 1.0
    ) -> Array:
        dtype, native = source.dtype, self._native or self._start()
        out = self.buffers.empty(shape, dtype)
        native.launch(
            native.kernel("softmax.run", _ELEMENT_NAMES[dtype]),
            native.tasks(2 * source.size // _ELEMENT_GRAIN),
            *(kind, native.vector_loop(_EXP, dtype, (dtype, dtype)), self.contiguous(source)),
            *(source.size // source.shape[-1], out, labels, scale),
        )
        return out


def _is_for_numpy(array: Array) -> bool:
    return array.size <= SMALL or array.dtype not in _ELEMENT_NAMES


CPU: Final = CpuDevice()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=CPU.forget_threads)
