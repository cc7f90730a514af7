"""A vector times a matrix. Each element is used once, so packing would only add to the traffic."""

from __future__ import annotations

from typing import Final

from dfpy._backends.cpu.compiler.intrinsics import doubles, item_size, share, shift
from dfpy._backends.cpu.compiler.translation import FloatArray, Floats, helper, reordering_helper

_BLOCK_DEPTH: Final = 512  # summing in blocks keeps long sums accurate
_BLOCK_COLUMNS: Final = 4096
_STREAMS: Final = 4  # rows or columns read together: one alone cannot keep the memory busy


def multiply(
    task: int,
    tasks: int,
    scratch: Floats,
    vector: FloatArray,
    matrix: FloatArray,
    out: FloatArray,
    bias: FloatArray,
) -> None:
    """All but `matrix` are contiguous, and it is along one axis. A `bias` of rank 0 is none."""
    depth, size = matrix.shape[0], item_size(scratch)
    row_step, column_step = matrix.strides[0] // size, matrix.strides[1] // size
    first, last = share(matrix.shape[1], task, tasks, 16)
    for column in range(first, last, _BLOCK_COLUMNS):
        count = min(_BLOCK_COLUMNS, last - column)
        totals, corner = shift(out.data, column), shift(matrix.data, column * column_step)
        for j in range(count):
            totals[j] = bias.data[column + j] if bias.rank else 0
        if row_step == 1:
            for j in range(0, count, _STREAMS):
                columns, some = shift(corner, j * column_step), min(_STREAMS, count - j)
                _add_dots(vector.data, columns, column_step, depth, some, shift(totals, j), scratch)
        else:
            _add_rows(vector.data, corner, row_step, depth, count, totals, scratch)


@helper
def _add_dots(
    vector: Floats, columns: Floats, step: int, depth: int, count: int, totals: Floats, sums: Floats
) -> None:
    wide = doubles(shift(sums, 2 * _STREAMS))
    for j in range(_STREAMS):
        wide[j] = 0
    for k in range(0, depth, 8 * _BLOCK_DEPTH):
        length = min(8 * _BLOCK_DEPTH, depth - k)
        _short_dots(shift(vector, k), shift(columns, k), step, length, count - 1, sums)
        for j in range(_STREAMS):
            wide[j] += sums[j]
    for j in range(count):
        totals[j] += wide[j]


@reordering_helper
def _short_dots(vector: Floats, a: Floats, step: int, length: int, last: int, sums: Floats) -> None:
    """Columns after the `last` repeat it."""
    b, c, d = shift(a, min(1, last) * step), shift(a, min(2, last) * step), shift(a, last * step)
    sums[0] = 0
    first = second = third = fourth = sums[0]  # of the elements' own type
    for k in range(length):
        first += vector[k] * a[k]
        second += vector[k] * b[k]
        third += vector[k] * c[k]
        fourth += vector[k] * d[k]
    sums[0], sums[1], sums[2], sums[3] = first, second, third, fourth


@helper
def _add_rows(
    weights: Floats, rows: Floats, step: int, depth: int, count: int, totals: Floats, block: Floats
) -> None:
    for start in range(0, depth, _BLOCK_DEPTH):
        for j in range(count):
            block[j] = 0
        end = min(depth, start + _BLOCK_DEPTH)
        rest = end - end % _STREAMS
        for k in range(start, rest, _STREAMS):
            a, b = shift(rows, k * step), shift(rows, (k + 1) * step)
            c, d = shift(b, step), shift(b, 2 * step)
            p, q, r, s = weights[k], weights[k + 1], weights[k + 2], weights[k + 3]
            for j in range(count):
                block[j] += (p * a[j] + q * b[j]) + (r * c[j] + s * d[j])
        for k in range(rest, end):
            weight, row = weights[k], shift(rows, k * step)
            for j in range(count):
                block[j] += weight * row[j]
        for j in range(count):
            totals[j] += block[j]
