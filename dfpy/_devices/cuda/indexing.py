"""Joining arrays, and picking from them, on a GPU. An index out of range picks zeros."""

import math
from collections.abc import Sequence
from typing import Final

from dfpy._devices.array_module.indexing import refuse_index
from dfpy._devices.cuda.pointwise import CudaPointwise
from dfpy._devices.interface import Array, Shape, StorageType
from dfpy._devices.interface.indexing import Lookup
from dfpy._dtypes import I64
from dfpy._expressions.nodes import equal, inputs, where
from dfpy._expressions.program import Program

_WHOLE: Final = I64._numpy
_MOST_AXES: Final = 4

_a, _b, _c = inputs(3)
_IS_EQUAL: Final = Program(equal(_a, _b))
_IS_INSIDE: Final = {True: Program(_b - _a <= _c), False: Program(_b - _a >= _c)}
_KEPT: Final = Program(where(_a, _b, 0))


class CudaIndexing(CudaPointwise):
    def gather(self, table: Array, indices: Array, lookup: Lookup) -> Array:
        positions, size, inner = self._slices(indices, lookup)
        picked = self.empty(lookup.picked, table.dtype)
        arguments = size, positions.size, inner, self.contiguous(table), positions, picked
        self._launch_each("slices", "gather", table.dtype, picked.size, *arguments)
        return picked

    def scatter(self, picked: Array, indices: Array, lookup: Lookup) -> Array:
        positions, size, inner = self._slices(indices, lookup)
        table = self.empty(lookup.table, picked.dtype)
        if table.size:
            lists = self._picks_by_position(positions, size)
            arguments = size, positions.size, inner, self.contiguous(picked), *lists, table
            self._launch_each("slices", "scatter", table.dtype, table.size, *arguments)
        return table

    def one_hot(self, labels: Array, classes: int, dtype: StorageType) -> Array:
        shape = (*labels.shape, classes)
        positions = self._positions(
            labels, Lookup("one_hot", (classes,), labels.shape, 0, wraps=False)
        )
        operands = self._spread(positions, shape, (labels.ndim,)), self._places(shape, labels.ndim)
        result = self.empty(shape, dtype)
        self._evaluate(_IS_EQUAL, operands, [result], _WHOLE)
        return result

    def triangle(self, array: Array, diagonal: int, *, lower: bool) -> Array:
        if not array.size:
            return array
        matrix = array.shape[-2:]
        operands = self._places(matrix, 0), self._places(matrix, 1), diagonal
        (mask,) = self.map(_IS_INSIDE[lower], operands, matrix, _WHOLE)
        return self.map(
            _KEPT, [self.broadcast(mask, array.shape), array], array.shape, array.dtype
        )[0]

    def _join(self, arrays: Sequence[Array], axis: int, result: Array) -> None:
        before, end = (slice(None),) * (axis % result.ndim), 0
        for array in arrays:
            start, end = end, end + array.shape[axis]
            self._write(self.index(result, (*before, slice(start, end))), array)

    def _places(self, shape: Shape, axis: int) -> Array:
        """Each element's index along `axis`."""
        others = tuple([n for n in range(len(shape)) if n != axis])
        return self._spread(self.arange(0, 1, shape[axis], _WHOLE), shape, others)

    def _slices(self, indices: Array, lookup: Lookup) -> tuple[Array, int, int]:
        """The table as (outer, size, inner): the positions along its middle, `size` and `inner`."""
        table, end = lookup.table, lookup.axis + lookup.depth
        positions, inner = self._positions(indices, lookup), math.prod(table[end:])
        if not lookup.is_elementwise:
            return positions, math.prod(table[lookup.axis : end]), inner
        strides = [math.prod(table[n + 1 :]) * (n != lookup.axis) for n in range(len(table))]
        arguments = *_padded(indices.shape)[1:], *_padded(strides), inner, positions
        self._launch_positions("flatten", positions.size, *arguments)
        return positions, math.prod(table), 1

    def _positions(self, indices: Array, lookup: Lookup) -> Array:
        operation, table, _, axis, depth, _, wraps, padding = lookup
        positions = self.empty(indices.shape if depth == 1 else indices.shape[:-1], _WHOLE)
        self._launch_positions(
            "locate",
            positions.size,
            self.contiguous(indices),
            depth,
            *_padded(table[axis : axis + depth]),
            int(wraps),
            int(padding is not None),
            padding or 0,
            self._faults.record,
            self._faults.site(_refuse, operation, table, axis, wraps),
            positions,
        )
        return positions

    def _picks_by_position(self, positions: Array, size: int) -> tuple[Array, Array, Array]:
        """How many picks each position has, where they start in a list, and that list."""
        count = positions.size
        counts, starts = self.full((size + 1,), 0, _WHOLE), self.empty((size,), _WHOLE)
        tickets, picks, ordered = (self.empty((count,), _WHOLE) for _ in range(3))
        self._launch_positions("draw_tickets", count, positions, counts, tickets)
        self._launch_positions("give_stretches", size, counts, starts)
        self._launch_positions("list_picks", count, positions, tickets, starts, picks)
        self._launch_positions("sort_picks", count, positions, counts, starts, picks, ordered)
        return counts, starts, ordered

    def _launch_positions(self, name: str, count: int, *arguments: object) -> None:
        self._launch_each("positions", name, _WHOLE, count, *arguments)


def _padded(numbers: Sequence[int]) -> Shape:
    return (*numbers, *[1] * (_MOST_AXES - len(numbers)))


def _refuse(
    index: int, coordinate: int, operation: str, table: Shape, axis: int, wraps: bool
) -> None:
    refuse_index(operation, table, axis + coordinate, index, wraps=wraps)
