"""Joining arrays, and picking from them."""

from collections.abc import Sequence
from typing import Any

from dfpy._devices.array_module.storage import ArrayStorage, quiet
from dfpy._devices.interface import Array, Shape, StorageType
from dfpy._devices.interface.indexing import Lookup
from dfpy._dtypes import computing_type
from dfpy._shapes.pieces import id_out_of_range
from dfpy._shapes.views import check_position


class ArrayIndexing(ArrayStorage):
    def concat(self, arrays: Sequence[Array], axis: int) -> Array:
        shape = list(arrays[0].shape)
        shape[axis] = sum([array.shape[axis] for array in arrays])
        result = self.empty(tuple(shape), arrays[0].dtype)
        self._join(arrays, axis, result)
        return result

    def gather(self, table: Array, indices: Array, lookup: Lookup) -> Array:
        picked = self.empty(lookup.picked, table.dtype)
        self._gather(table, indices, picked, lookup)
        return picked

    def scatter(self, picked: Array, indices: Array, lookup: Lookup) -> Array:
        dtype = computing_type(picked.dtype)
        if dtype != picked.dtype:
            return self.copy(self.scatter(self.copy(picked, dtype), indices, lookup), picked.dtype)
        table = self.empty(lookup.table, dtype)
        self._scatter(table, indices, picked, lookup)
        return table

    def one_hot(self, labels: Array, classes: int, dtype: StorageType) -> Array:
        table, column = (*labels.shape, classes), labels[..., None]
        lookup = Lookup(
            "one_hot", table, column.shape, labels.ndim, is_elementwise=True, wraps=False
        )
        return self.scatter(self.broadcast(self.full((), 1, dtype), column.shape), column, lookup)

    def triangle(self, array: Array, diagonal: int, *, lower: bool) -> Array:
        if not array.size:
            return array
        result = self.empty(array.shape, array.dtype)
        result[...] = (self._xp.tril if lower else self._xp.triu)(array, diagonal)
        return result

    def _join(self, arrays: Sequence[Array], axis: int, result: Array) -> None:
        before, end = (slice(None),) * (axis % result.ndim), 0
        for array in arrays:
            start, end = end, end + array.shape[axis]
            self._write(self.index(result, (*before, slice(start, end))), array)

    def _gather(self, table: Array, indices: Array, picked: Array, lookup: Lookup) -> None:
        index = self._checked(indices, lookup)
        picked[...] = self._unpadded(table[index], indices, lookup) if table.size else 0

    @quiet
    def _scatter(self, table: Array, indices: Array, picked: Array, lookup: Lookup) -> None:
        index = self._checked(indices, lookup)
        table.fill(0)
        if table.size:
            self._xp.add.at(table, index, self._unpadded(picked, indices, lookup))

    def _checked(self, indices: Array, lookup: Lookup) -> Any:
        """The indices as the array module takes them, with 0 in place of the padding."""
        operation, table, _, first, depth, is_elementwise, wraps, padding = lookup
        coordinates = [indices] if depth == 1 else [indices[..., n] for n in range(depth)]
        for axis, positions in enumerate(coordinates, first):
            is_outside = (positions < -table[axis] * wraps) | (positions >= table[axis])
            if padding is not None:
                is_outside &= positions != padding
            if is_outside.any():
                refuse_index(operation, table, axis, int(positions[is_outside][0]), wraps=wraps)
        if padding is not None:
            coordinates = [self._xp.where(indices == padding, 0, indices)]
        if not is_elementwise:
            return (*[slice(None)] * first, *coordinates)
        grid = self._xp.ix_(*[self._xp.arange(size) for size in indices.shape])
        return (*grid[:first], *coordinates, *grid[first + 1 :])

    def _unpadded(self, picked: Array, indices: Array, lookup: Lookup) -> Any:
        if lookup.padding is None:
            return picked
        trailing = picked.ndim - lookup.axis - indices.ndim
        is_padding = indices.reshape(indices.shape + (1,) * trailing) == lookup.padding
        return self._xp.where(is_padding, picked.dtype.type(0), picked)


def refuse_index(operation: str, table: Shape, axis: int, index: int, *, wraps: bool) -> None:
    """Raise the error for an index that is out of range."""
    if not wraps:
        raise id_out_of_range(operation, index, table[axis])
    check_position(operation, table, axis, index)
