"""The CPU's memory and threads, and its views of arrays."""

import itertools

import numpy as np

from dfpy._devices.array_module import ArrayModuleDevice
from dfpy._devices.cpu.buffers import BufferPool
from dfpy._devices.cpu.locking import compiler_lock
from dfpy._devices.cpu.plans import (
    Planner,
)
from dfpy._devices.interface import Array, Shape, StorageType


class CpuStorage(ArrayModuleDevice):
    def __init__(self) -> None:
        super().__init__("cpu", np)
        self.buffers = BufferPool()
        self._small_calls = itertools.count()
        self._planner: Planner | None = None

    def forget_threads(self) -> None:
        """Threads do not survive a fork, so a child starts its own."""
        self._planner = None

    def _start(self) -> Planner:
        with compiler_lock:
            if self._planner is None:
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
