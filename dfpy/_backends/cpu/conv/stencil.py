"""Convolution with too few channels in a group to fill a vector, as in a depthwise one.

The vectors run along the image instead. A block of its lines is treated as one flat run, and the
places in the run where no window starts are thrown away. The arguments are those of
`contraction.multiply`, but `left` may be read up to `RUN_VECTORS` vectors past its end.
"""

from __future__ import annotations

from typing import Any, Final, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils

from dfpy._backends.cpu.compiler.intrinsics import ceil_div, instruction, share, shift, words
from dfpy._backends.cpu.compiler.lanes import I32, I64, Lanes, shuffle, splat
from dfpy._backends.cpu.compiler.translation import FloatArray, Floats, helper
from dfpy._backends.cpu.compiler.vectors import lane_count, lanes_of, load_vector, store_vector
from dfpy._backends.cpu.conv.panels import at, clear, copy_lines, count_of, list_offsets, step

_RUN: Final = 2048  # a multiple of RUN_VECTORS vectors
_TAPS: Final = 256


class _Layout(NamedTuple):
    """How each image of windows is cut into blocks whose runs fit in `_RUN`."""

    height: int
    width: int
    steps: tuple[int, int]
    block_lines: int
    block_width: int
    down: int
    across: int
    unit: int  # that runs are handled in


class _Block(NamedTuple):
    image: int
    top: int
    left: int
    lines: int
    width: int
    extent: int  # of its run, rounded up to whole units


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
    columns, depth, layout = out.shape[5], count_of(left, 4), _layout(left, 1)
    blocks = left.shape[1] * layout.down * layout.across
    totals, weights = scratch, shift(scratch, _RUN)
    offsets = words(shift(weights, _TAPS))
    listed = -1
    first, last = share(left.shape[0] * blocks, task, tasks, 1)
    for piece in range(first, last):
        group, block = piece // blocks, _block(layout, piece % blocks)
        run = _corner(at(left, 0, group), 1, block)
        for column in range(columns):
            offset = bias.data[group * columns + column] if bias.rank else 0
            for i in range(block.extent):
                totals[i] = offset
            for k in range(0, depth, _TAPS):
                taps, key = min(_TAPS, depth - k), (group * columns + column) * depth + k
                if key != listed:
                    listed, kernel = key, at(at(right, 0, group), 4, column)
                    list_offsets(right, 1, k, taps, offsets)
                    for tap in range(taps):
                        weights[tap] = kernel.data[offsets[tap]]
                    list_offsets(left, 4, k, taps, offsets)
                for i in range(0, block.extent, layout.unit):
                    add_weighted_runs(taps, weights, shift(run, i), offsets, shift(totals, i))
            target = _corner(at(at(out, 1, group), 5, column), 2, block)
            copy_lines(totals, layout.steps, target, _steps(out, 2), block.lines, block.width)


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
    rows, layout = count_of(left, 1), _layout(left, 4)
    blocks, steps = left.shape[4] * layout.down * layout.across, layout.steps
    factors, mask = scratch, shift(scratch, _RUN)
    offsets = words(shift(mask, _RUN))
    masked = (0, 0)
    first, last = share(parts * groups * columns, task, tasks, 1)
    for piece in range(first, last):
        part, group, column = piece // columns // groups, piece // columns % groups, piece % columns
        totals = at(at(at(out, 0, part), 1, group), 5, column).data
        begin, end = share(blocks, part, parts, 1)
        for row in range(0, rows, _TAPS):
            taps = min(_TAPS, rows - row)
            list_offsets(left, 1, row, taps, offsets)
            for tap in range(taps):
                totals[row + tap] = 0
            for number in range(begin, end):
                block = _block(layout, number)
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
def _layout(array: FloatArray, axis: int) -> _Layout:
    height, width, steps = array.shape[axis + 1], array.shape[axis + 2], _steps(array, axis)
    pixels = min(width, (_RUN - 1) // max(1, steps[1]) + 1)
    lines = (_RUN - 1 - (pixels - 1) * steps[1]) // max(1, steps[0]) + 1
    down, across = ceil_div(height, lines), ceil_div(width, pixels)
    unit = RUN_VECTORS * lane_count(array.data)
    return _Layout(height, width, steps, lines, pixels, down, across, unit)


@helper
def _block(layout: _Layout, number: int) -> _Block:
    image, top, left = number, 0, 0
    if layout.down * layout.across > 1:  # on a small image, dividing would take much of the time
        image = number // (layout.down * layout.across)
        top = number // layout.across % layout.down * layout.block_lines
        left = number % layout.across * layout.block_width
    lines = min(layout.block_lines, layout.height - top)
    width = min(layout.block_width, layout.width - left)
    last = (lines - 1) * layout.steps[0] + (width - 1) * layout.steps[1]
    return _Block(image, top, left, lines, width, ceil_div(last + 1, layout.unit) * layout.unit)


@helper
def _corner(array: FloatArray, axis: int, block: _Block) -> Floats:
    return at(at(at(array, axis, block.image), axis + 1, block.top), axis + 2, block.left).data


@helper
def _mark(mask: Floats, steps: tuple[int, int], block: _Block) -> None:
    clear(mask, block.extent)
    for y in range(block.lines):
        for x in range(block.width):
            mask[y * steps[0] + x * steps[1]] = 1


RUN_VECTORS: Final = 4  # independent sums, to hide the latency of each


def _zeros(builder: Any, like: Any) -> list[Any]:
    zero = ir.VectorType(like.type.pointee, lanes_of(like))(None)
    return [cgutils.alloca_once_value(builder, zero) for _ in range(RUN_VECTORS)]


def _vector(builder: Any, pointer: Any, number: int) -> Lanes:
    lanes = lanes_of(pointer)
    return Lanes(builder, load_vector(builder, pointer, I64(number * lanes), lanes))


def _add_weighted_runs(
    builder: Any, count: Any, weights: Any, source: Any, offsets: Any, totals: Any
) -> None:
    """totals += weights[k] * source[offsets[k]:] for each k, over `RUN_VECTORS` vectors."""
    sums, lanes = _zeros(builder, source), lanes_of(source)
    with cgutils.for_range(builder, count) as loop:
        weight, offset = (builder.load(builder.gep(p, [loop.index])) for p in (weights, offsets))
        factor, run = Lanes(builder, splat(builder, weight, lanes)), builder.gep(source, [offset])
        for v, total in enumerate(sums):
            so_far = factor.wrap(builder.load(total))
            builder.store(factor.times_plus(_vector(builder, run, v), so_far).value, total)
    for v, total in enumerate(sums):
        result = _vector(builder, totals, v) + Lanes(builder, builder.load(total))
        store_vector(builder, result.value, totals, I64(v * lanes))


def _masked_dot(builder: Any, count: Any, left: Any, right: Any, mask: Any) -> Any:
    """The sum of products where `mask` is positive. A factor of 0 would not hide an infinity."""
    sums, lanes = _zeros(builder, left), lanes_of(left)
    with cgutils.for_range_slice(builder, I64(0), count, I64(RUN_VECTORS * lanes)) as (start, _):
        for v, total in enumerate(sums):
            a, b, on = (_vector(builder, builder.gep(p, [start]), v) for p in (left, right, mask))
            product = a.like(0).replace(on > 0, a * b)
            builder.store((product + a.wrap(builder.load(total))).value, total)
    result = builder.load(sums[0])
    for total in sums[1:]:
        result = builder.fadd(result, builder.load(total))
    while lanes > 1:
        lanes //= 2
        halves = (shuffle(builder, result, result, range(n, n + lanes)) for n in (0, lanes))
        result = builder.fadd(*halves)
    return builder.extract_element(result, I32(0))


add_weighted_runs = instruction(types.void, _add_weighted_runs)
masked_dot = instruction(lambda count, left, right, mask: left.dtype, _masked_dot)
