"""Walks up to three arrays of any strides together, in tiles of their last two axes.

A walk is a table with a record for each axis: its size, then each array's step in elements.
"""

from __future__ import annotations

from typing import Final

import numpy as np

from dfpy._backends.cpu.compiler.intrinsics import c_function, ceil_div, item_size, shift
from dfpy._backends.cpu.compiler.translation import Floats, Words, helper

RECORD: Final = 4
_TILE: Final = 1 << 14

_memcpy = c_function("memcpy")
_memset = c_function("memset")


@helper
def begin(walk: Words) -> int:
    """Start with two axes of size 1, so that there is always a plane. Returns the rank."""
    for word in range(2 * RECORD):
        walk[word] = word % RECORD == 0
    return 2


@helper
def add_axis(walk: Words, rank: int, size: int, first: int, second: int, third: int) -> int:
    """Merges it into the axis before if every array steps evenly over both. Returns the rank."""
    if size == 1:
        return rank
    last = shift(walk, RECORD * (rank - 1))
    if rank > 2 and (last[1], last[2], last[3]) == (first * size, second * size, third * size):
        size *= last[0]
        rank -= 1
    axis = shift(walk, RECORD * rank)
    axis[0], axis[1], axis[2], axis[3] = size, first, second, third
    return rank + 1


@helper
def row_major_tile(columns: int) -> tuple[int, int]:
    """A height and width with which tiles visit the elements in row-major order."""
    return max(1, _TILE // columns), _TILE


@helper
def count_tiles(walk: Words, rank: int, height: int, width: int) -> int:
    count = ceil_div(walk[RECORD * (rank - 2)], height) * ceil_div(walk[RECORD * (rank - 1)], width)
    for axis in range(rank - 2):
        count *= walk[RECORD * axis]
    return count


@helper
def find_tile(
    walk: Words, rank: int, height: int, width: int, number: int
) -> tuple[int, int, int, int, int]:
    """The tile's rows and columns, and where it starts in each array."""
    first = second = third = 0
    for position in range(rank - 1, 1, -1):
        axis = shift(walk, RECORD * position)
        unit = width if position == rank - 1 else height if position == rank - 2 else 1
        count = ceil_div(axis[0], unit)
        start = number % count * unit
        number //= count
        first += start * axis[1]
        second += start * axis[2]
        third += start * axis[3]
        if position == rank - 1:
            width = min(width, axis[0] - start)
        elif position == rank - 2:
            height = min(height, axis[0] - start)
    return height if rank > 3 else 1, width if rank > 2 else 1, first, second, third


@helper
def clear_run(target: Floats, step: int, count: int) -> None:
    if step == 1:
        _memset(target, np.int32(0), count * item_size(target))
    else:
        for i in range(count):
            target[i * step] = 0


@helper
def copy_run(target: Floats, step: int, source: Floats, source_step: int, count: int) -> None:
    if step == 1 and source_step == 0:
        value = source[0]
        for i in range(count):
            target[i] = value
    elif step == 1 and source_step == 1:
        _memcpy(target, source, count * item_size(target))
    elif step == 1 and source_step == -1:
        for i in range(count):
            target[i] = source[-i]
    else:
        for i in range(count):
            target[i * step] = source[i * source_step]


@helper
def add_run(target: Floats, step: int, source: Floats, source_step: int, count: int) -> None:
    if step == 1 and source_step == 1:
        for i in range(count):
            target[i] += source[i]
    elif step == 1 and source_step == 0:
        value = source[0]
        for i in range(count):
            target[i] += value
    else:
        for i in range(count):
            target[i * step] += source[i * source_step]
