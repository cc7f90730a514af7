"""Making, moving and viewing arrays."""

from collections.abc import Sequence
from types import ModuleType
from typing import Any, Final

import numpy as np

from dfpy._devices.interface import Array, Backend, Index, Shape, StorageType

quiet: Final = np.errstate(all="ignore")


class ArrayStorage(Backend):
    def __init__(self, name: str, module: ModuleType) -> None:
        self.name = name
        self._xp = module

    def empty(self, shape: Shape, dtype: StorageType) -> Array:
        """Every result is allocated here, so that a device can pool and limit its memory."""
        array: Array = self._xp.empty(shape, dtype)
        return array

    def empty_cache(self) -> None:
        pass

    def from_host(self, array: Array, dtype: StorageType) -> Array:
        return self.copy(self._xp.asarray(array), dtype)

    def to_host(self, array: Array) -> Array:
        return array

    @quiet
    def full(self, shape: Shape, value: float, dtype: StorageType) -> Array:
        result = self.empty(shape, dtype)
        result.fill(value)
        return result

    @quiet
    def arange(self, start: float, step: float, count: int, dtype: StorageType) -> Array:
        result = self.empty((count,), dtype)
        result[...] = start + step * self._xp.arange(count, dtype=np.int64)
        return result

    def copy(self, array: Array, dtype: StorageType) -> Array:
        result = self.empty(array.shape, dtype)
        self._write(result, array)
        return result

    def reshape(self, array: Array, shape: Shape) -> Array:
        return array.reshape(shape)

    def permute(self, array: Array, axes: tuple[int, ...]) -> Array:
        return array.transpose(axes)

    def broadcast(self, array: Array, shape: Shape) -> Array:
        result: Array = self._xp.broadcast_to(array, shape)
        return result

    def index(self, array: Array, index: Index) -> Array:
        # Without an ellipsis, an index on every axis would give a scalar.
        return array[index if ... in index else (*index, ...)]

    def place(self, arrays: Sequence[Array], indices: Sequence[Index], shape: Shape) -> Array:
        result = self.full(shape, 0, arrays[0].dtype)
        for array, index in zip(arrays, indices):
            self._add(self.index(result, index), array)
        return result

    def contiguous(self, array: Array) -> Array:
        return array if array.flags.c_contiguous else self.copy(array, array.dtype)

    def address(self, array: Array) -> int:
        start: int = array.__array_interface__["data"][0]
        return start

    def restride(self, array: Array, shape: Shape, strides: Shape, offset: int) -> Array:
        return np.ndarray(shape, array.dtype, array, offset, strides)

    @quiet
    def _write(self, target: Array, source: Array) -> None:
        target[...] = source

    @quiet
    def _add(self, target: Array, source: Array) -> None:
        target += source

    def _array(self, values: Any, dtype: StorageType) -> Array:
        array: Array = self._xp.asarray(values, dtype)
        return array
