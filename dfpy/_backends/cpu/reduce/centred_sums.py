"""Reductions of each element's distance d from its group's centre, cut up as `groups` describes.

SQUARES gives the sums of d and d^2; PRODUCTS, those of `other` and `other` * d; FIRST_MATCH, the
first row that equals the centre or is NaN, and inf if there is none.
"""

from __future__ import annotations

import math

import numpy as np

from dfpy._backends.cpu.compiler.intrinsics import doubles, item_size, share, shift
from dfpy._backends.cpu.compiler.translation import DoubleArray, FloatArray, Floats, helper
from dfpy._backends.cpu.reduce.groups import (
    COLUMNS,
    SHORT,
    as_columns,
    count_pieces,
    locate,
    plus,
    plus_product,
    rows_at_once,
    times_plus,
)
from dfpy._backends.cpu.runtime.abi import FIRST_MATCH, PRODUCTS, SQUARES


def run(
    task: int,
    tasks: int,
    scratch: Floats,
    kind: int,
    outer: int,
    length: int,
    inner: int,
    chunks: int,
    source: FloatArray,
    other: FloatArray,
    centre: DoubleArray,
    scale: DoubleArray,
    firsts: DoubleArray,
    seconds: DoubleArray,
) -> None:
    """Distances between float64 numbers are multiplied by `scale`. Narrower ones need none."""
    ones, twos = doubles(scratch), shift(doubles(scratch), COLUMNS + 8)
    wide_centres, wide_scales = shift(twos, COLUMNS + 8), shift(twos, 2 * COLUMNS + 16)
    spare = shift(scratch, 10 * COLUMNS)
    first, last = share(count_pieces(outer, length, inner, chunks), task, tasks, 1)
    for piece in range(first, last):
        element, start, group, result, rows, count = locate(piece, outer, length, inner, chunks)
        values, others = shift(source.data, element), shift(other.data, element)
        centres, scales = shift(centre.data, group), shift(scale.data, group)
        if inner == 1 and rows > SHORT:
            for j in range(count):
                row, factors = shift(values, j * rows), shift(others, j * rows)
                if kind == FIRST_MATCH:
                    firsts.data[result + j] = start + _find_in_row(row, rows, centres[j])
                else:
                    sums = add_row(kind, row, factors, rows, centres[j], scales[j])
                    firsts.data[result + j], seconds.data[result + j] = sums
            continue

        values, step = as_columns(values, rows, count, inner, spare), max(inner, count)
        if kind == PRODUCTS:
            others = as_columns(others, rows, count, inner, shift(spare, SHORT * COLUMNS))
        together = rows_at_once(rows, step)
        if together > 1:
            for j in range(together * count):
                wide_centres[j] = centres[j] if j < count else wide_centres[j - count]
                wide_scales[j] = scales[j] if j < count else wide_scales[j - count]
            centres, scales = wide_centres, wide_scales
        for j in range(together * count):
            ones[j], twos[j] = math.inf if kind == FIRST_MATCH else 0.0, 0.0
        for i in range(0, rows, together):
            row, factors = shift(values, i * step), shift(others, i * step)
            width = min(together, rows - i) * count
            if kind == FIRST_MATCH:
                _find_in_columns(row, width, centres, float(start + i), ones)
            else:
                _add_columns(kind, row, factors, width, centres, scales, ones, twos)
        for j in range(together * count - 1, count - 1, -1):
            if kind == FIRST_MATCH:  # a lane is a row later than the one it joins
                ones[j - count] = min(ones[j - count], ones[j] + 1)
            else:
                ones[j - count] += ones[j]
                twos[j - count] += twos[j]
        for j in range(count):
            firsts.data[result + j] = ones[j]
        for j in range(0 if kind == FIRST_MATCH else count):
            seconds.data[result + j] = twos[j]


@helper
def _distance(values: Floats, at: int, centre: float, scale: float) -> float:
    if item_size(values) == 4:
        return values[at] - centre
    return (0.5 * values[at] - 0.5 * centre) * (2 * scale)  # the whole difference might overflow


@helper
def add_row(
    kind: int, values: Floats, others: Floats, count: int, centre: float, scale: float
) -> tuple[float, float]:
    first = second = 0.0
    while count > 0:  # short running sums lose less
        one = two = 0.0
        if kind == SQUARES:
            for i in range(min(COLUMNS, count)):
                d = _distance(values, i, centre, scale)
                one, two = plus(one, d), plus_product(two, d, d)
        else:
            for i in range(min(COLUMNS, count)):
                factor, d = np.float64(others[i]), _distance(values, i, centre, scale)
                one, two = plus(one, factor), plus_product(two, factor, d)
        first, second, count = first + one, second + two, count - COLUMNS
        values, others = shift(values, COLUMNS), shift(others, COLUMNS)
    return first, second


@helper
def _add_columns(
    kind: int,
    row: Floats,
    factors: Floats,
    count: int,
    centres: Floats,
    scales: Floats,
    ones: Floats,
    twos: Floats,
) -> None:
    if kind == SQUARES:
        for j in range(count):
            d = _distance(row, j, centres[j], scales[j])
            ones[j] += d
            twos[j] = times_plus(d, d, twos[j])
    else:
        for j in range(count):
            factor, d = np.float64(factors[j]), _distance(row, j, centres[j], scales[j])
            ones[j] += factor
            twos[j] = times_plus(factor, d, twos[j])


@helper
def _matches(value: float, centre: float) -> bool:
    return (value == centre) | (value != value)


@helper
def _find_in_row(values: Floats, count: int, centre: float) -> float:
    for start in range(0, count, 64):  # a loop that may stop early is not vectorised
        block, width, found = shift(values, start), min(64, count - start), 0
        for i in range(width):
            found += _matches(block[i], centre)
        for i in range(width if found else 0):
            if _matches(block[i], centre):
                return float(start + i)
    return math.inf


@helper
def _find_in_columns(row: Floats, count: int, centres: Floats, at: float, found: Floats) -> None:
    for j in range(count):
        candidate, earlier = at if _matches(row[j], centres[j]) else math.inf, found[j]
        found[j] = candidate if candidate < earlier else earlier
