"""The CPU's memory and threads, and its views of arrays."""

import itertools
import math
from collections.abc import Sequence
from typing import Final

import numpy as np

from dfpy._devices.array_module import ArrayModuleDevice
from dfpy._devices.array_module.storage import quiet
from dfpy._devices.cpu import abi, limits
from dfpy._devices.cpu.buffers import BufferPool
from dfpy._devices.cpu.locking import compiler_lock, run_whole
from dfpy._devices.cpu.plans import COMPILED_TYPES, ELEMENT_GRAIN, SMALL, SMALL_PRODUCT, Planner
from dfpy._devices.interface import Array, Shape, StorageType
from dfpy._expressions.nodes import inputs
from dfpy._expressions.program import Program

# By item size, the type as which kernels move elements. Only the bits matter.
CARRIERS: Final = {1: "uint8", 2: "uint16", 4: "float32", 8: "float64"}
MOVE_GRAIN: Final = 4 * ELEMENT_GRAIN
_IDENTITY: Final = Program(*inputs(1))
# As dtype.char, from and to. Float64 to float16 is left out, since `map` would round it twice.
_MAPPED_CASTS: Final = {"ef", "ed", "fe", "fd", "df"}


class CpuStorage(ArrayModuleDevice):
    def __init__(self) -> None:
        super().__init__("cpu", np)
        self.buffers = BufferPool()
        self._small, self._small_product = SMALL, SMALL_PRODUCT
        self._small_calls = itertools.count()
        self._planner: Planner | None = None

    def forget_threads(self) -> None:
        """Threads do not survive a fork, so a child starts its own."""
        self._planner = None

    def share_cores(self, neighbours: Sequence[set[int]]) -> None:
        """Leave their share to other processes, each of which may use one of these sets."""
        with compiler_lock:
            limits.neighbours = neighbours
            if self._planner:  # its spare workers are never woken again
                pool = self._planner.pool
                pool[abi.WORKER_COUNT] = min(pool[abi.WORKER_COUNT], limits.thread_count() - 1)

    def planner(self) -> Planner:
        return self._planner or self._start()

    def _is_for_kernel(self, array: Array) -> bool:
        return array.size > self._small and array.dtype.char in COMPILED_TYPES

    def _flag(self) -> Array:
        """For a kernel to set when it meets an index out of range."""
        return np.zeros(1, np.int64)

    def _start(self) -> Planner:
        def start() -> Planner:
            self._planner = self._planner or Planner(self.buffers)
            return self._planner

        return run_whole(start)

    def empty(self, shape: Shape, dtype: StorageType) -> Array:
        return self.buffers.allocator(shape, dtype)()

    def empty_cache(self) -> None:
        self.buffers.release()

    def from_host(self, array: Array, dtype: StorageType) -> Array:
        # Not by a kernel: a user's array may be unaligned, or of any type and byte order.
        result = self.empty(array.shape, dtype)
        if array.dtype == dtype:
            result[...] = array
        else:
            super()._write(result, array)
        return result

    def full(self, shape: Shape, value: float, dtype: StorageType) -> Array:
        if not self._moves_by_kernel(math.prod(shape)):
            return super().full(shape, value, dtype)
        result = self.empty(shape, dtype)
        self._move(result, _scalar(value, dtype), False)
        return result

    def copy(self, array: Array, dtype: StorageType) -> Array:
        if array.dtype.char + dtype.char in _MAPPED_CASTS and self._moves_by_kernel(array.size):
            return self.map(_IDENTITY, [array], array.shape, dtype)[0]
        return super().copy(array, dtype)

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

    def _write(self, target: Array, source: Array) -> None:
        if self._moves_by_kernel(target.size) and _are_alike(target, source):
            self._move(target, source, False)
        else:
            super()._write(target, source)

    def _add(self, target: Array, source: Array) -> None:
        if self._is_for_kernel(target) and _are_alike(target, source):
            self._move(target, source, True)
        else:
            super()._add(target, source)

    def _moves_by_kernel(self, size: int) -> bool:
        """NumPy gives the same bits, so only a large move is reason to load LLVM."""
        return size > (self._small if self._planner else MOVE_GRAIN)

    def _move(self, target: Array, source: Array, adds: bool) -> None:
        planner = self._planner or self._start()
        kernel = planner.kernel("strided.run", CARRIERS[target.itemsize])
        planner.launch(kernel, planner.tasks(target.size // MOVE_GRAIN), target, source, adds)


@quiet
def _scalar(value: float, dtype: StorageType) -> Array:
    return np.full((), value, dtype)


def _are_alike(target: Array, source: Array) -> bool:
    return target.dtype == source.dtype and target.shape == source.shape
