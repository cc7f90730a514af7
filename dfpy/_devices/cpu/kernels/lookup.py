"""Gathers from a table at indices, or adds into it. `interface.indexing.Lookup` has the terms."""

from __future__ import annotations

from typing import Final, TypeAlias

from dfpy._devices.cpu.kernels.compiler import FloatArray, IntArray, Words, helper
from dfpy._devices.cpu.kernels.intrinsics import item_size, shift
from dfpy._devices.cpu.kernels.sharing import share
from dfpy._devices.cpu.kernels.walks import (
    RECORD,
    add_axis,
    add_run,
    begin,
    copy_run,
    count_tiles,
    fill_run,
    find_tile,
    row_major_tile,
)

_NOWHERE: Final = -(1 << 62)  # below any offset

# The first indexed axis's size and step, `wraps`, `has_padding` and `padding`; then for tuples
# `depth`, the step between coordinates, the axes' sizes and strides, and the size of an element.
_Rule: TypeAlias = tuple[int, int, int, int, int, int, int, Words, Words, int]


def run(
    task: int,
    tasks: int,
    scratch: Words,
    scatters: int,
    axis: int,
    depth: int,
    is_elementwise: int,
    wraps: int,
    has_padding: int,
    padding: int,
    table: FloatArray,
    indices: IntArray,
    picked: FloatArray,
    failed: IntArray,
) -> None:
    """No array is empty. An index out of range counts as padding, and sets `failed`.

    In a scatter the table is contiguous. Each task clears some of its rows and adds to those alone,
    in the order of the indices, so the sums do not depend on the number of tasks.
    """
    item = item_size(table.data)
    first = last = low = high = 0
    if scatters:
        first, last = share(table.shape[0], task, tasks, 1)
        if first == last:
            return
        row_size = 1
        for position in range(1, table.rank):
            row_size *= table.shape[position]
        low, high = first * row_size, last * row_size
        fill_run(shift(table.data, low), 1, 0, high - low)

    table_start, index_start, picked_start = table.data, indices.data, picked.data
    rank, after = begin(scratch), axis + picked.rank - table.rank + depth
    for position in range(picked.rank):
        size, picked_step = picked.shape[position], picked.strides[position] // item
        table_step = index_step = 0
        if position < axis:
            table_step = table.strides[position] // item
        elif position >= after:
            table_step = table.strides[position - picked.rank + table.rank] // item
        elif not is_elementwise:
            index_step = indices.strides[position - axis] // 8
        if is_elementwise:
            index_step = indices.strides[position] // 8
        if scatters and position == 0 and axis > 0:  # this task's rows are a part of the walk
            size, low = last - first, 0
            table_start = shift(table_start, first * table_step)
            index_start = shift(index_start, first * index_step)
            picked_start = shift(picked_start, first * picked_step)
        rank = add_axis(scratch, rank, size, table_step, index_step, picked_step)

    sizes, strides = shift(table.shape, axis), shift(table.strides, axis)
    apart = indices.strides[indices.rank - 1] // 8 if depth > 1 else 0
    step = strides[0] // item
    rule = (sizes[0], step, wraps, has_padding, padding, depth, apart, sizes, strides, item)

    down, across = shift(scratch, RECORD * (rank - 2)), shift(scratch, RECORD * (rank - 1))
    table_step, index_step, picked_step = across[1], across[2], across[3]
    height, width = row_major_tile(across[0])
    start, stop = 0, count_tiles(scratch, rank, height, width)
    if not scatters:
        start, stop = share(stop, task, tasks, 1)
    for number in range(start, stop):
        rows, count, in_table, in_indices, in_picked = find_tile(
            scratch, rank, height, width, number
        )
        for row in range(rows):
            entries = shift(table_start, in_table + row * down[1])
            index = shift(index_start, in_indices + row * down[2])
            values = shift(picked_start, in_picked + row * down[3])
            if index_step == 0:  # one index for the whole run
                offset = _offset(index, rule, failed.data)
                if scatters:
                    if low <= offset < high:
                        add_run(shift(entries, offset), table_step, values, picked_step, count)
                elif offset == _NOWHERE:
                    fill_run(values, picked_step, 0, count)
                else:
                    copy_run(values, picked_step, shift(entries, offset), table_step, count)
            elif scatters:
                for i in range(count):
                    offset = _offset(shift(index, i * index_step), rule, failed.data)
                    if low <= offset < high:
                        entries[offset + i * table_step] += values[i * picked_step]
            else:
                for i in range(count):
                    offset = _offset(shift(index, i * index_step), rule, failed.data)
                    if offset == _NOWHERE:
                        values[i * picked_step] = 0
                    else:
                        values[i * picked_step] = entries[offset + i * table_step]


@helper
def _offset(index: Words, rule: _Rule, failed: Words) -> int:
    """How many elements into the table an index, or a tuple of them, points."""
    size, step, wraps, has_padding, padding, depth, apart, sizes, strides, item = rule
    position = index[0]
    if has_padding and position == padding:
        return _NOWHERE
    offset, coordinate = 0, 1
    while True:
        if position < 0:
            position += size * wraps
        if position < 0 or position >= size:
            failed[0] = 1
            return _NOWHERE
        offset += position * step
        if coordinate == depth:
            return offset
        position, size = index[coordinate * apart], sizes[coordinate]
        step = strides[coordinate] // item
        coordinate += 1
