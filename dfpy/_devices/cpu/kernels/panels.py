"""Moves between images, whose channels lie far apart, and rows of channels side by side.

The offsets of the pixels must rise.
"""

from __future__ import annotations

from dfpy._devices.cpu.kernels.compiler import Floats, Words, helper
from dfpy._devices.cpu.kernels.intrinsics import shift
from dfpy._devices.cpu.kernels.vectors import lane_count, transpose_corner, transpose_square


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
    """Lay out panels of `depth` contiguous rows each, padded to whole vectors."""
    lanes = lane_count(panels)
    for j in range(0, columns, lanes):
        panel = shift(panels, j // width * width * depth + j % width)
        band, breadth, k = shift(source, j * column_step), min(lanes, columns - j), 0
        while k < depth:
            row, target = shift(band, offsets[k]), shift(panel, k * width)
            run = _run(offsets, k, min(lanes, depth - k))
            if run == breadth == lanes:
                transpose_square(row, column_step, target, width)
            elif 4 * run > lanes:
                transpose_corner(row, column_step, target, width, breadth, run)
            else:
                for n in range(run):
                    for i in range(lanes):
                        target[n * width + i] = row[i * column_step + n] if i < breadth else 0
            k += run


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
        band, breadth, k = shift(out, j * column_step), min(lanes, columns - j), 0
        while k < rows:
            row, target = shift(totals, k * pitch + j), shift(band, offsets[k])
            run = _run(offsets, k, min(lanes, rows - k))
            if run == breadth == lanes:
                transpose_square(row, pitch, target, column_step)
            elif run == lanes:
                transpose_corner(row, pitch, target, column_step, run, breadth)
            else:
                for n in range(run):
                    for i in range(breadth):
                        target[i * column_step + n] = row[n * pitch + i]
            k += run


@helper
def _run(rising: Words, first: int, most: int) -> int:
    """How many offsets from the `first` on are neighbours."""
    if rising[first + most - 1] - rising[first] == most - 1:
        return most
    count = 1
    while rising[first + count] - rising[first] == count:
        count += 1
    return count
