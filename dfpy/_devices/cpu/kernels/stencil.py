"""Convolution with too few channels in a group to fill a vector, as in a depthwise one.

The vectors run along the image instead. A block of its lines is treated as one flat run, and the
places in the run where no window starts are thrown away. The arguments are those of
`contraction.multiply`, but `left` may be read up to `RUN_VECTORS` vectors past its end.
"""

from __future__ import annotations

from typing import Final, NamedTuple

from dfpy._devices.cpu.kernels.compiler import FloatArray, Floats, helper
from dfpy._devices.cpu.kernels.intrinsics import shift, words
from dfpy._devices.cpu.kernels.runs import RUN_VECTORS, add_weighted_runs, masked_dot
from dfpy._devices.cpu.kernels.sharing import ceil_div, share
from dfpy._devices.cpu.kernels.strided import at, copy_lines, count_of, list_offsets, step
from dfpy._devices.cpu.kernels.tiles import lane_count

_RUN: Final = 2048  # a multiple of RUN_VECTORS vectors
_TAPS: Final = 256


class _Block(NamedTuple):
    image: int
    top: int
    left: int
    lines: int
    width: int
    extent: int  # of its run, rounded up to whole steps


def convolve(
    task: int,
    tasks: int,
    scratch: Floats,
    left: FloatArray,
    right: FloatArray,
    out: FloatArray,
    bias: FloatArray,
) -> None:
    """The rows are pixels, and the sum is in one part."""
    columns, depth, blocks = out.shape[5], count_of(left, 4), _block_count(left, 1)
    totals, weights = scratch, shift(scratch, _RUN)
    offsets = words(shift(weights, _TAPS))
    listed = -1
    first, last = share(left.shape[0] * blocks, task, tasks, 1)
    for piece in range(first, last):
        group, block = piece // blocks, _block(left, 1, piece % blocks)
        run = _corner(at(left, 0, group), 1, block)
        for column in range(columns):
            for i in range(block.extent):
                totals[i] = bias.data[group * columns + column] if bias.rank else 0
            for k in range(0, depth, _TAPS):
                taps, key = min(_TAPS, depth - k), (group * columns + column) * depth + k
                if key != listed:
                    listed, kernel = key, at(at(right, 0, group), 4, column)
                    list_offsets(right, 1, k, taps, offsets)
                    for tap in range(taps):
                        weights[tap] = kernel.data[offsets[tap]]
                    list_offsets(left, 4, k, taps, offsets)
                for i in range(0, block.extent, RUN_VECTORS * lane_count(scratch)):
                    add_weighted_runs(taps, weights, shift(run, i), offsets, shift(totals, i))
            target = _corner(at(at(out, 1, group), 5, column), 2, block)
            copy_lines(totals, _steps(left, 1), target, _steps(out, 2), block.lines, block.width)


def correlate(
    task: int,
    tasks: int,
    scratch: Floats,
    left: FloatArray,
    right: FloatArray,
    out: FloatArray,
    bias: FloatArray,
) -> None:
    """The sum is over pixels, `out` is contiguous along the rows, and there is no bias."""
    parts, groups, columns = out.shape[0], out.shape[1], out.shape[5]
    rows, steps = count_of(left, 1), _steps(left, 4)
    factors, mask = scratch, shift(scratch, _RUN)
    offsets = words(shift(mask, _RUN))
    masked = (0, 0)
    first, last = share(parts * groups * columns, task, tasks, 1)
    for piece in range(first, last):
        part, group, column = piece // columns // groups, piece // columns % groups, piece % columns
        totals = at(at(at(out, 0, part), 1, group), 5, column).data
        begin, end = share(_block_count(left, 4), part, parts, 1)
        for row in range(0, rows, _TAPS):
            taps = min(_TAPS, rows - row)
            list_offsets(left, 1, row, taps, offsets)
            for tap in range(taps):
                totals[row + tap] = 0
            for number in range(begin, end):
                block = _block(left, 4, number)
                if masked != (block.lines, block.width):
                    masked = block.lines, block.width
                    _mark(mask, steps, block)
                source = _corner(at(at(right, 0, group), 4, column), 1, block)
                copy_lines(source, _steps(right, 1), factors, steps, block.lines, block.width)
                run = _corner(at(left, 0, group), 4, block)
                for tap in range(taps):
                    shifted = shift(run, offsets[tap])
                    totals[row + tap] += masked_dot(block.extent, shifted, factors, mask)


@helper
def _steps(array: FloatArray, axis: int) -> tuple[int, int]:
    """`axis` counts images, and the next two their lines and pixels."""
    return step(array, axis + 1), step(array, axis + 2)


@helper
def _block_size(array: FloatArray, axis: int) -> tuple[int, int]:
    line_step, pixel_step = _steps(array, axis)
    width = min(array.shape[axis + 2], (_RUN - 1) // max(1, pixel_step) + 1)
    return (_RUN - 1 - (width - 1) * pixel_step) // max(1, line_step) + 1, width


@helper
def _block_count(array: FloatArray, axis: int) -> int:
    lines, width = _block_size(array, axis)
    down, across = ceil_div(array.shape[axis + 1], lines), ceil_div(array.shape[axis + 2], width)
    return array.shape[axis] * down * across


@helper
def _block(array: FloatArray, axis: int, number: int) -> _Block:
    lines, width = _block_size(array, axis)
    down, across = ceil_div(array.shape[axis + 1], lines), ceil_div(array.shape[axis + 2], width)
    top, left = number // across % down * lines, number % across * width
    lines, width = min(lines, array.shape[axis + 1] - top), min(width, array.shape[axis + 2] - left)
    line_step, pixel_step = _steps(array, axis)
    unit = RUN_VECTORS * lane_count(array.data)
    extent = ceil_div((lines - 1) * line_step + (width - 1) * pixel_step + 1, unit) * unit
    return _Block(number // across // down, top, left, lines, width, extent)


@helper
def _corner(array: FloatArray, axis: int, block: _Block) -> Floats:
    return at(at(at(array, axis, block.image), axis + 1, block.top), axis + 2, block.left).data


@helper
def _mark(mask: Floats, steps: tuple[int, int], block: _Block) -> None:
    for i in range(block.extent):
        mask[i] = 0
    for y in range(block.lines):
        for x in range(block.width):
            mask[y * steps[0] + x * steps[1]] = 1
