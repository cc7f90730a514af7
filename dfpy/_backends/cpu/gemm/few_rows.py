"""A few rows times a matrix, at the speed of memory.

Each element of the matrix is used only a few times, so it is read as it is stored: packing or
widening it first would only add to the traffic.
"""

from __future__ import annotations

from typing import Any, Final, TypeAlias

from dfpy._backends.cpu.compiler.host import host
from dfpy._backends.cpu.compiler.intrinsics import (
    ceil_div,
    doubles,
    item_size,
    share,
    shift,
    shift_bytes,
)
from dfpy._backends.cpu.compiler.registers import (
    load,
    load_some,
    spread,
    store,
    store_some,
    times_plus,
    total,
)
from dfpy._backends.cpu.compiler.translation import (
    FloatArray,
    Floats,
    Pointer,
    Stored,
    StoredArray,
    helper,
    inlined,
)
from dfpy._backends.cpu.compiler.vectors import lane_count, prefetch
from dfpy._backends.cpu.runtime import abi

_SHORT_SUM: Final = 512  # summing in blocks keeps long sums accurate
_BLOCK_SUMS: Final = 4096
_STREAMS: Final = abi.STREAMS
_AHEAD: Final = 1024  # bytes
_ROWS: Final = host().vector_registers // 8  # whose sums with so many columns fit the registers
_Four: TypeAlias = tuple[Any, Any, Any, Any]


def run(
    task: int,
    tasks: int,
    scratch: Floats,
    left: FloatArray,
    matrix: StoredArray,
    out: FloatArray,
    bias: FloatArray,
) -> None:
    """All but `matrix` are contiguous, and it is along one axis. A `bias` of rank 0 is none."""
    rows, depth, columns = left.shape[0], matrix.shape[0], matrix.shape[1]
    size = item_size(matrix.data)
    row_step, column_step = matrix.strides[0] // size, matrix.strides[1] // size
    if row_step == 1:
        # Far apart, each of the columns read together starts a long run that the processor can see.
        # Workers take tasks from the back, so those are turned round for the runs to go on in them.
        wide, apart = doubles(scratch), ceil_div(columns, _STREAMS)
        half, step = tasks // 2, apart * column_step
        first, last = share(apart, task if task < half else half + tasks - 1 - task, tasks, 1)
        for j in range(first, last):
            some, count = shift(matrix.data, j * column_step), ceil_div(columns - j, apart)
            for i in range(0, rows, _ROWS):
                vectors, height = shift(left.data, i * depth), min(_ROWS, rows - i)
                if height == 1:
                    _dots(vectors, 1, some, step, depth, count - 1, wide)
                elif height == 2:
                    _dots(vectors, 2, some, step, depth, count - 1, wide)
                elif height == 3:
                    _dots(vectors, 3, some, step, depth, count - 1, wide)
                else:
                    _dots(vectors, 4, some, step, depth, count - 1, wide)
                for n in range(count):
                    offset = bias.data[j + n * apart] if bias.rank else 0
                    for m in range(height):
                        out.data[(i + m) * columns + j + n * apart] = (
                            offset + wide[m * _STREAMS + n]
                        )
        return
    first, last = share(columns, task, tasks, 16)
    for i in range(rows):
        for j in range(first, last):
            out.data[i * columns + j] = bias.data[j] if bias.rank else 0
    block = _BLOCK_SUMS // rows & -16
    for j in range(first, last, block):
        for k in range(0, depth, _SHORT_SUM):
            sizes = rows, min(block, last - j), min(_SHORT_SUM, depth - k)
            lines = shift(matrix.data, k * row_step + j)
            _weighted_lines(shift(left.data, k), depth, lines, row_step, sizes, scratch, block)
            for i in range(rows):
                for n in range(0, sizes[1], lane_count(scratch)):
                    place, rest = shift(out.data, i * columns + j + n), sizes[1] - n
                    sums = load_some(place, rest) + load(shift(scratch, i * block + n))
                    store_some(place, sums, rest)


@inlined
def _dots(
    vectors: Floats, rows: int, a: Stored, step: int, depth: int, last: int, sums: Pointer[float]
) -> None:
    """Of `rows` vectors with `_STREAMS` columns, of which those after the `last` repeat it."""
    b, c, d = shift(a, min(1, last) * step), shift(a, min(2, last) * step), shift(a, last * step)
    lanes, zero = lane_count(vectors), spread(vectors, 0)
    for n in range(rows * _STREAMS):
        sums[n] = 0.0
    for start in range(0, depth, 8 * _SHORT_SUM):
        some = zero, zero, zero, zero
        totals, stop = (some, some, some, some), min(depth, start + 8 * _SHORT_SUM)
        for k in range(start, stop & -lanes, lanes):
            prefetch(shift_bytes(shift(a, k), _AHEAD))
            prefetch(shift_bytes(shift(b, k), _AHEAD))
            prefetch(shift_bytes(shift(c, k), _AHEAD))
            prefetch(shift_bytes(shift(d, k), _AHEAD))
            totals = _add_products(shift(vectors, k), rows, depth, (a, b, c, d), k, lanes, totals)
        k = stop & -lanes
        if k < stop:
            totals = _add_products(
                shift(vectors, k), rows, depth, (a, b, c, d), k, stop - k, totals
            )
        _add_totals(totals[0], sums, True)
        _add_totals(totals[1], shift(sums, _STREAMS), rows > 1)
        _add_totals(totals[2], shift(sums, 2 * _STREAMS), rows > 2)
        _add_totals(totals[3], shift(sums, 3 * _STREAMS), rows > 3)


@inlined
def _add_products(
    x: Floats, rows: int, step: int, columns: _Four, k: int, count: int, totals: _Four
) -> _Four:
    a, b = load_some(shift(columns[0], k), count), load_some(shift(columns[1], k), count)
    given = a, b, load_some(shift(columns[2], k), count), load_some(shift(columns[3], k), count)
    return (
        _times_plus(x, count, given, totals[0]),
        _times_plus(shift(x, step), count, given, totals[1]) if rows > 1 else totals[1],
        _times_plus(shift(x, 2 * step), count, given, totals[2]) if rows > 2 else totals[2],
        _times_plus(shift(x, 3 * step), count, given, totals[3]) if rows > 3 else totals[3],
    )


@inlined
def _times_plus(vector: Floats, count: int, factors: _Four, totals: _Four) -> _Four:
    x, (a, b, c, d) = load_some(vector, count), factors
    first, second = times_plus(x, a, totals[0]), times_plus(x, b, totals[1])
    return first, second, times_plus(x, c, totals[2]), times_plus(x, d, totals[3])


@inlined
def _add_totals(registers: _Four, sums: Pointer[float], is_wanted: bool) -> None:
    if is_wanted:
        sums[0] += total(registers[0])
        sums[1] += total(registers[1])
        sums[2] += total(registers[2])
        sums[3] += total(registers[3])


@helper
def _weighted_lines(
    weights: Floats,
    weight_step: int,
    lines: Stored,
    step: int,
    sizes: tuple[int, int, int],
    sums: Floats,
    pitch: int,
) -> None:
    (rows, columns, depth), lanes = sizes, lane_count(sums)
    for j in range(0, rows * pitch, lanes):
        store(shift(sums, j), spread(sums, 0))
    for k in range(0, depth & -_STREAMS, _STREAMS):
        for j in range(0, columns, lanes):
            place, rest = shift(lines, k * step + j), columns - j
            for n in range(_STREAMS, 2 * _STREAMS):
                prefetch(shift(place, n * step))
            a, b = load_some(place, rest), load_some(shift(place, step), rest)
            c, d = load_some(shift(place, 2 * step), rest), load_some(shift(place, 3 * step), rest)
            for i in range(rows):
                w, target = shift(weights, i * weight_step + k), shift(sums, i * pitch + j)
                terms = times_plus(a, w[0], b * w[1]) + times_plus(c, w[2], d * w[3])
                store(target, load(target) + terms)
    for k in range(depth & -_STREAMS, depth):
        for j in range(0, columns, lanes):
            a = load_some(shift(lines, k * step + j), columns - j)
            for i in range(rows):
                target = shift(sums, i * pitch + j)
                store(target, times_plus(a, weights[i * weight_step + k], load(target)))
