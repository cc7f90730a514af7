"""Reductions over the middle axis of a contiguous (outer, length, inner) array.

Sums are accumulated in float64. A long axis is cut into chunks by its length alone, so the result
does not depend on the number of threads.
"""

from __future__ import annotations

import math
from typing import Final

import numpy as np

from dfpy._devices.cpu.abi import MAX, SUM
from dfpy._devices.cpu.kernels.compiler import (
    DoubleArray,
    FloatArray,
    Floats,
    helper,
    reordering_helper,
)
from dfpy._devices.cpu.kernels.intrinsics import doubles, maximum, minimum, shift
from dfpy._devices.cpu.kernels.sharing import ceil_div, share

_BLOCK_COLUMNS: Final = 1024


def run(
    task: int,
    tasks: int,
    scratch: Floats,
    kind: int,
    outer: int,
    length: int,
    inner: int,
    chunks: int,
    divisor: float,
    source: FloatArray,
    out: FloatArray,
    partials: DoubleArray,
) -> None:
    """Fills `out` if there is one chunk, and otherwise `partials`, (outer, chunks, inner)."""
    totals = doubles(scratch)
    column_blocks = ceil_div(inner, _BLOCK_COLUMNS)
    first, last = share(outer * chunks * column_blocks, task, tasks, 1)
    for piece in range(first, last):
        row, column, start, stop = piece, 0, 0, length
        if column_blocks > 1:
            row, column = piece // column_blocks, piece % column_blocks * _BLOCK_COLUMNS
        batch = row
        if chunks > 1:
            batch = row // chunks
            start, stop = share(length, row % chunks, chunks, 1)
        values = shift(source.data, (batch * length + start) * inner + column)
        count = min(_BLOCK_COLUMNS, inner - column)
        if inner > 1:
            _reduce_columns(kind, values, stop - start, inner, count, totals)
        elif kind == SUM:
            totals[0] = row_sum(values, stop - start)
        elif kind == MAX:
            totals[0] = row_max(values, stop - start)
        else:
            totals[0] = _row_min(values, stop - start)
        for j in range(count):
            if chunks > 1:
                partials.data[row * inner + column + j] = totals[j]
            else:
                out.data[row * inner + column + j] = totals[j] / divisor


@helper
def row_sum(values: Floats, count: int) -> float:
    total = 0.0
    for start in range(0, count, _BLOCK_COLUMNS):  # short running sums lose less
        total += _short_sum(shift(values, start), min(_BLOCK_COLUMNS, count - start))
    return total


@reordering_helper
def _short_sum(values: Floats, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += values[i]
    return total


@helper
def row_max(values: Floats, count: int) -> float:
    best = values[0]
    for i in range(count):
        best = maximum(best, values[i])
    return best


@helper
def _row_min(values: Floats, count: int) -> float:
    best = values[0]
    for i in range(count):
        best = minimum(best, values[i])
    return best


@helper
def _reduce_columns(
    kind: int, values: Floats, rows: int, step: int, count: int, totals: Floats
) -> None:
    for j in range(count):
        totals[j] = 0.0 if kind == SUM else -math.inf if kind == MAX else math.inf
    for i in range(rows):
        row = shift(values, i * step)
        if kind == SUM:
            for j in range(count):
                totals[j] += row[j]
        elif kind == MAX:
            for j in range(count):
                totals[j] = maximum(totals[j], np.float64(row[j]))
        else:
            for j in range(count):
                totals[j] = minimum(totals[j], np.float64(row[j]))
