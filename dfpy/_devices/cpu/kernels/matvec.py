"""A vector times a matrix. Each element is used once, so packing would only add to the traffic."""

from __future__ import annotations

from typing import Final

from dfpy._devices.cpu.kernels.compiler import FloatArray, Floats, helper, reordering_helper
from dfpy._devices.cpu.kernels.intrinsics import item_size, shift
from dfpy._devices.cpu.kernels.sharing import share

_BLOCK_DEPTH: Final = 512  # summing in blocks keeps long sums accurate
_BLOCK_COLUMNS: Final = 2048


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
            for j in range(count):
                totals[j] += _dot(vector.data, shift(corner, j * column_step), depth)
        else:
            _add_rows(vector.data, corner, row_step, depth, count, totals, scratch)


@helper
def _dot(left: Floats, right: Floats, count: int) -> float:
    total = 0.0
    for k in range(0, count, 8 * _BLOCK_DEPTH):
        total += _short_dot(shift(left, k), shift(right, k), min(8 * _BLOCK_DEPTH, count - k))
    return total


@reordering_helper
def _short_dot(left: Floats, right: Floats, count: int) -> float:
    total = left[0] * right[0]
    for k in range(1, count):
        total += left[k] * right[k]
    return total


@helper
def _add_rows(
    weights: Floats, rows: Floats, step: int, depth: int, count: int, totals: Floats, block: Floats
) -> None:
    for start in range(0, depth, _BLOCK_DEPTH):
        for j in range(count):
            block[j] = 0
        for k in range(start, min(depth, start + _BLOCK_DEPTH)):
            weight, row = weights[k], shift(rows, k * step)
            for j in range(count):
                block[j] += weight * row[j]
        for j in range(count):
            totals[j] += block[j]
