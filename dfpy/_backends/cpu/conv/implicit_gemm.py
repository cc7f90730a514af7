"""A matrix product whose rows, and whose sum, each run over three axes of any strides.

On a view of an image's overlapping windows this is a convolution, and with the two sets of axes
swapped it is the weight's gradient. The windows are read where they lie, through tables of offsets.
The vectors run along the columns, which are channels. Only `out`'s first axis divides a sum, so the
result does not depend on the number of threads.
"""

from __future__ import annotations

from typing import Final

from dfpy._backends.cpu.compiler.intrinsics import ceil_div, item_size, share, shift, words
from dfpy._backends.cpu.compiler.translation import FloatArray, Floats, helper
from dfpy._backends.cpu.compiler.vectors import lane_count, prefetch
from dfpy._backends.cpu.conv.panels import at, count_of, list_offsets, pack, step, unpack
from dfpy._backends.cpu.gemm.microkernel import TILE_ROWS, multiply_tile, panel_width

_STRIP_ROWS: Final = 8 * TILE_ROWS  # they meet a panel while it is in the first-level cache
_BLOCK_ROWS: Final = 20 * _STRIP_ROWS
_BLOCK_DEPTH: Final = 288
_BLOCK_ROW_BYTES: Final = 256


def multiply(
    task: int,
    tasks: int,
    scratch: Floats,
    left: FloatArray,
    right: FloatArray,
    out: FloatArray,
    bias: FloatArray,
) -> None:
    """For each group, out = left @ right + bias, with the sum cut into parts.

    `left` is (groups, *rows, *depth), `right` (groups, *depth, columns) and `out` (parts, groups,
    *rows, columns). The last two lie at rising addresses along their three axes. `bias` is
    contiguous, or of rank 0 for none. Only the depth may be 0.
    """
    parts, groups, columns = out.shape[0], out.shape[1], out.shape[5]
    rows, depth = count_of(left, 1), count_of(left, 4)
    pitch = _BLOCK_ROW_BYTES // item_size(scratch)
    column_blocks, row_blocks = ceil_div(columns, pitch), ceil_div(rows, _BLOCK_ROWS)
    others = parts * groups * column_blocks
    while others * row_blocks % tasks and others * row_blocks < 4 * tasks:
        row_blocks += 1

    first, last = share(others * row_blocks, task, tasks, 1)
    for piece in range(first, last):
        column, rest = piece % column_blocks * pitch, piece // column_blocks
        top, bottom = share(rows, rest % row_blocks, row_blocks, _STRIP_ROWS // 2)
        group, part = rest // row_blocks % groups, rest // row_blocks // groups
        count = min(pitch, columns - column)
        for j in range(pitch):
            scratch[j] = bias.data[group * columns + column + j] if bias.rank and j < count else 0
        if top < bottom:
            _multiply_block(
                at(left, 0, group),
                at(at(right, 0, group), 4, column),
                at(at(at(out, 0, part), 1, group), 5, column),
                (top, bottom),
                share(depth, part, parts, 1),
                count,
                scratch,
            )


@helper
def _multiply_block(
    left: FloatArray,
    right: FloatArray,
    out: FloatArray,
    row_range: tuple[int, int],
    depth_range: tuple[int, int],
    columns: int,
    scratch: Floats,
) -> None:
    """`scratch` starts with a row of biases."""
    (top, bottom), (begin, end) = row_range, depth_range
    rows, width, pitch = bottom - top, panel_width(scratch), _BLOCK_ROW_BYTES // item_size(scratch)
    lanes, sums = lane_count(scratch), shift(scratch, pitch)
    panels = shift(sums, _BLOCK_ROWS * pitch)
    left_rows = words(shift(panels, _BLOCK_DEPTH * pitch))
    out_rows = shift(left_rows, _BLOCK_ROWS)
    left_depths = shift(out_rows, _BLOCK_ROWS)
    right_depths = shift(left_depths, _BLOCK_DEPTH)
    list_offsets(left, 1, top, rows, left_rows)
    list_offsets(out, 2, top, rows, out_rows)

    # Neighbours along the last axis of the sum often share a cache line, and so one prefetch.
    hop = ceil_div(columns, width) * (
        max(1, min(left.shape[6], 8)) if abs(step(left, 6)) < 4 else 1
    )
    column_step = step(out, 5)

    blocks = max(1, ceil_div(end - begin, _BLOCK_DEPTH))
    for block in range(blocks):
        start, stop = share(end - begin, block, blocks, 1)
        depth = stop - start
        list_offsets(left, 4, begin + start, depth, left_depths)
        list_offsets(right, 1, begin + start, depth, right_depths)
        pack(right.data, right_depths, depth, step(right, 4), columns, panels, width)
        for strip in range(0, rows, _STRIP_ROWS):
            height = min(_STRIP_ROWS, rows - strip)
            totals = shift(sums, strip * pitch if blocks > 1 else 0)
            for j in range(0, columns, width):
                lead = j // width * hop // ceil_div(columns, width)
                for i in range(0, height, TILE_ROWS):
                    if strip + i + _STRIP_ROWS < rows:
                        ahead = shift(left.data, left_rows[strip + i + _STRIP_ROWS])
                        for k in range(lead, depth, hop):
                            prefetch(shift(ahead, left_depths[k]))
                    if block == blocks - 1 and i % (2 * TILE_ROWS):
                        target = shift(out.data, out_rows[strip + i])
                        for column in range(j, min(columns, j + width)):
                            prefetch(shift(target, column * column_step))
                    tile = shift(totals, i * pitch + j)
                    multiply_tile(
                        min(TILE_ROWS, height - i),
                        min(width, ceil_div(columns - j, lanes) * lanes),
                        depth,
                        left.data,
                        shift(left_rows, strip + i),
                        left_depths,
                        shift(panels, j * depth),
                        tile,
                        pitch,
                        tile if block else shift(scratch, j),
                        pitch if block else 0,
                    )
            if block == blocks - 1:
                unpack(
                    totals, pitch, shift(out_rows, strip), height, column_step, columns, out.data
                )
