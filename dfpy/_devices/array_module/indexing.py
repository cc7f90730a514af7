"""Joining arrays, and picking from them."""

from collections.abc import Sequence
from typing import Any

from dfpy._devices.array_module.storage import ArrayStorage, quiet
from dfpy._devices.interface import Array, StorageType
from dfpy._dtypes import computing_type
from dfpy._shapes.views import check_position


class ArrayIndexing(ArrayStorage):
    def concat(self, arrays: Sequence[Array], axis: int) -> Array:
        shape = list(arrays[0].shape)
        shape[axis] = sum(array.shape[axis] for array in arrays)
        result = self.empty(tuple(shape), arrays[0].dtype)
        self._xp.concatenate(arrays, axis, result)
        return result

    def take(self, array: Array, positions: Array, axis: int) -> Array:
        size = array.shape[axis]
        outside = positions[(positions < -size) | (positions >= size)]
        if outside.size:
            check_position("take", array.shape, axis, int(outside[0]))
        shape = (*array.shape[:axis], len(positions), *array.shape[axis + 1 :])
        result = self.empty(shape, array.dtype)
        if not array.flags.c_contiguous:  # take would copy all of it first
            index: Any = (*[slice(None)] * axis, positions)
            result[...] = array[index]
        elif result.size:
            self._xp.take(array, positions, axis, result, "wrap")
        return result

    @quiet
    def scatter_add(self, slices: Array, positions: Array, axis: int, size: int) -> Array:
        dtype = computing_type(slices.dtype)
        result = self.full((*slices.shape[:axis], size, *slices.shape[axis + 1 :]), 0, dtype)
        self._xp.add.at(result, (*[slice(None)] * axis, positions), self._array(slices, dtype))
        return self._array(result, slices.dtype)

    def one_hot(self, labels: Array, classes: int, dtype: StorageType) -> Array:
        return self.copy(labels[..., None] == self._xp.arange(classes), dtype)
