"""The innermost steps of max and min pooling, written in vector instructions.

Each lane is a window, whose winner is its first NaN or else its first largest `sign * pixel`.
"""

from typing import Any, Final

from llvmlite import ir
from numba import types
from numba.core import cgutils

from dfpy._devices.cpu.codegen.lanes import I32, I64, Lanes, shuffle, splat
from dfpy._devices.cpu.kernels.intrinsics import instruction
from dfpy._devices.cpu.kernels.vectors import load_vector, store_vector

WINDOWS: Final = 8
_UNROLLED_WIDTHS: Final = (2, 3)  # a loop so short would cost as much as its work


class _Contest:
    def __init__(self, builder: Any, sign: Any, first_positions: Any) -> None:
        self.builder, self.signs = builder, Lanes(builder, splat(builder, sign, WINDOWS))
        self.best = cgutils.alloca_once_value(builder, self.signs.like(float("-inf")).value)
        self.winners = cgutils.alloca_once_value(builder, first_positions)

    def enter(self, pixels: Any, positions: Any, is_present: Any = None) -> None:
        builder = self.builder
        value, so_far = builder.fmul(pixels, self.signs.value), builder.load(self.best)
        wins = builder.and_(
            builder.fcmp_unordered(">", value, so_far), builder.fcmp_ordered("==", so_far, so_far)
        )
        if is_present is not None:
            wins = builder.and_(wins, is_present)
        builder.store(builder.select(wins, value, so_far), self.best)
        builder.store(builder.select(wins, positions, builder.load(self.winners)), self.winners)


def _across_planes(
    builder: Any,
    sign: Any,
    planes: Any,
    plane_offsets: Any,
    corner: Any,
    pitch: Any,
    lines: Any,
    width: Any,
    out: Any,
    out_offsets: Any,
) -> None:
    """The same window in several planes. It starts at position `corner`, and is not empty."""

    def pointers(base: Any, offsets: Any) -> list[Any]:
        places = (builder.gep(offsets, [I64(lane)]) for lane in range(WINDOWS))
        return [builder.gep(base, [builder.load(place)]) for place in places]

    sources = pointers(planes, plane_offsets)
    contest = _Contest(builder, sign, splat(builder, corner, WINDOWS))
    with cgutils.for_range(builder, lines) as y, cgutils.for_range(builder, width) as x:
        position = builder.add(builder.add(corner, builder.mul(y.index, pitch)), x.index)
        pixels = contest.signs.value.type(ir.Undefined)
        for lane, source in enumerate(sources):
            pixel = builder.load(builder.gep(source, [position]))
            pixels = builder.insert_element(pixels, pixel, I32(lane))
        contest.enter(pixels, splat(builder, position, WINDOWS))
    found = builder.load(contest.winners)
    for lane, target in enumerate(pointers(out, out_offsets)):
        builder.store(builder.extract_element(found, I32(lane)), target)


def _along_lines(
    builder: Any, sign: Any, plane: Any, down: Any, across: Any, rows: Any, columns: Any, out: Any
) -> None:
    """A range of a plane's rows of windows, which are 1 or 2 pixels apart along a line.

    `down` and `across` are each (size, kernel, stride, padding before). Whole vectors are read and
    written, even past the ends of a line. Positions must fit in 32 bits.
    """
    height, kernel_height, line_stride, above = cgutils.unpack_tuple(builder, down)
    width, kernel_width, pixel_stride, beside = cgutils.unpack_tuple(builder, across)
    first, last = cgutils.unpack_tuple(builder, rows)

    def spread(word: Any) -> Any:
        return splat(builder, builder.trunc(word, I32), WINDOWS)

    def extreme(relation: str, a: Any, b: Any) -> Any:
        return builder.select(builder.icmp_signed(relation, a, b), a, b)

    def emit_vector(stride: int, taps: int | None, start: Any, end: Any, left: Any) -> Any:
        steps = range(0, stride * WINDOWS, stride)
        lefts = builder.add(spread(left), ir.VectorType(I32, WINDOWS)(list(steps)))
        firsts = builder.add(spread(start), extreme(">", lefts, spread(I64(0))))
        contest = _Contest(builder, sign, firsts)

        def enter(line: Any, x: Any) -> None:
            run = load_vector(builder, plane, builder.add(builder.add(line, left), x), steps.stop)
            here = builder.add(lefts, spread(x))
            is_inside = builder.icmp_unsigned("<", here, spread(width))
            positions = builder.add(spread(line), here)
            contest.enter(shuffle(builder, run, run, steps), positions, is_inside)

        with cgutils.for_range_slice(builder, start, end, width) as (line, _):
            if taps:
                for x in range(taps):
                    enter(line, I64(x))
            else:
                with cgutils.for_range(builder, kernel_width) as loop:
                    enter(line, loop.index)
        return builder.zext(builder.load(contest.winners), ir.VectorType(I64, WINDOWS))

    def emit_rows(stride: int, taps: int | None) -> None:
        with cgutils.for_range_slice(builder, first, last, I64(1)) as (row, _):
            top = builder.sub(builder.mul(row, line_stride), above)
            start = builder.mul(extreme(">", top, I64(0)), width)
            end = builder.mul(extreme("<", builder.add(top, kernel_height), height), width)
            with cgutils.for_range_slice(builder, I64(0), columns, I64(WINDOWS)) as (column, _):
                left = builder.sub(builder.mul(column, I64(stride)), beside)
                found = emit_vector(stride, taps, start, end, left)
                store_vector(builder, found, out, builder.add(builder.mul(row, columns), column))

    with builder.if_else(builder.icmp_signed("==", pixel_stride, I64(1))) as branches:
        for stride, branch in enumerate(branches, 1):
            with branch:
                done, otherwise = builder.append_basic_block(), builder.append_basic_block()
                switch = builder.switch(kernel_width, otherwise)
                for taps in (None, *_UNROLLED_WIDTHS):
                    block = builder.append_basic_block() if taps else otherwise
                    if taps:
                        switch.add_case(I64(taps), block)
                    builder.position_at_end(block)
                    emit_rows(stride, taps)
                    builder.branch(done)
                builder.position_at_end(done)


winners_across_planes = instruction(types.void, _across_planes)
winners_along_lines = instruction(types.void, _along_lines)
