"""Moves between images, whose channels lie far apart, and rows of channels side by side.

The offsets of the pixels must rise.
"""

from __future__ import annotations

from dfpy._devices.cpu.kernels.compiler import Floats, Words, helper
from dfpy._devices.cpu.kernels.intrinsics import shift
from dfpy._devices.cpu.kernels.sharing import ceil_div
from dfpy._devices.cpu.kernels.tiles import lane_count, transpose_square


@helper
def pack(
    source: Floats,
    offsets: Words,
    depth: int,
    column_step: int,
    columns: int,
    panels: Floats,
    width: int,
) -> None:
    """Lay out panels of `depth` contiguous rows each, the last one padded with zeros."""
    lanes = lane_count(panels)
    for j in range(0, ceil_div(columns, width) * width, lanes):
        panel = shift(panels, j // width * width * depth + j % width)
        band, k = shift(source, j * column_step), 0
        while k < depth:
            row, target = shift(band, offsets[k]), shift(panel, k * width)
            if j + lanes <= columns and _is_run(offsets, k, lanes, depth):
                transpose_square(row, column_step, target, width)
                k += lanes
            else:
                for i in range(lanes):
                    target[i] = row[i * column_step] if j + i < columns else 0
                k += 1


@helper
def unpack(
    totals: Floats,
    pitch: int,
    offsets: Words,
    rows: int,
    column_step: int,
    columns: int,
    out: Floats,
) -> None:
    """Put rows that are `pitch` apart where the offsets say."""
    lanes = lane_count(out)
    for j in range(0, columns, lanes):
        band, k = shift(out, j * column_step), 0
        while k < rows:
            row, target = shift(totals, k * pitch + j), shift(band, offsets[k])
            if j + lanes <= columns and _is_run(offsets, k, lanes, rows):
                transpose_square(row, pitch, target, column_step)
                k += lanes
            else:
                for i in range(min(lanes, columns - j)):
                    target[i * column_step] = row[i]
                k += 1


@helper
def _is_run(rising: Words, first: int, count: int, end: int) -> bool:
    return first + count <= end and rising[first + count - 1] - rising[first] == count - 1
