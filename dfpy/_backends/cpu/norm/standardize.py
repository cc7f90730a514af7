"""Standardising contiguous arrays by their moments, and its gradient."""

from __future__ import annotations

import math

import numpy as np

from dfpy._backends.cpu.compiler.intrinsics import item_size, share, shift
from dfpy._backends.cpu.compiler.translation import DoubleArray, FloatArray, Floats, helper
from dfpy._backends.cpu.reduce.centred_sums import add_row
from dfpy._backends.cpu.reduce.groups import plus_product, times_plus
from dfpy._backends.cpu.runtime.abi import SQUARES


def by_groups(
    task: int,
    tasks: int,
    scratch: Floats,
    outer: int,
    repeats: int,
    groups: int,
    length: int,
    is_gradient: int,
    mean: DoubleArray,
    residual: DoubleArray,
    inverse: DoubleArray,
    weight: DoubleArray,
    bias: DoubleArray,
    factor: DoubleArray,
    grad: FloatArray,
    source: FloatArray,
    out: FloatArray,
) -> None:
    """`source` is (outer, repeats, groups, length), and the doubles are (outer, groups).

    Gives y = score * weight + bias, or for a gradient (grad + y) * factor.
    """
    position, stop = share(outer * repeats * groups * length, task, tasks, 64)
    row, column = position // length, position % length
    member, repeat = row % groups, row // groups % repeats
    base = row // groups // repeats * groups
    while position < stop:
        values, results = shift(source.data, position), shift(out.data, position)
        g, group = shift(grad.data, position), base + member
        if length == 1:
            count = min(groups - member, stop - position)
            ms, rests = shift(mean.data, group), shift(residual.data, group)
            rs, ws = shift(inverse.data, group), shift(weight.data, group)
            bs, fs = shift(bias.data, group), shift(factor.data, group)
            if is_gradient:
                for j in range(count):
                    y = times_plus(_score(values, j, ms[j], rests[j], rs[j]), ws[j], bs[j])
                    results[j] = (g[j] + y) * fs[j]
            else:
                for j in range(count):
                    results[j] = times_plus(_score(values, j, ms[j], rests[j], rs[j]), ws[j], bs[j])
            member += count
        else:
            count = min(length - column, stop - position)
            m, rest, r = mean.data[group], residual.data[group], inverse.data[group]
            w, b, f = weight.data[group], bias.data[group], factor.data[group]
            if is_gradient:
                for j in range(count):
                    results[j] = (g[j] + times_plus(_score(values, j, m, rest, r), w, b)) * f
            else:
                for j in range(count):
                    results[j] = times_plus(_score(values, j, m, rest, r), w, b)
            member, column = member + 1, 0
        position += count
        if member == groups:
            member, repeat = 0, repeat + 1
            if repeat == repeats:
                repeat, base = 0, base + groups


def by_rows(
    task: int,
    tasks: int,
    scratch: Floats,
    rows: int,
    length: int,
    measures: int,
    centred: int,
    eps: float,
    mean: DoubleArray,
    residual: DoubleArray,
    inverse: DoubleArray,
    weight: FloatArray,
    bias: FloatArray,
    source: FloatArray,
    out: FloatArray,
) -> None:
    """Each row is a group, and each column has a weight and a bias.

    If it `measures`, it finds the moments of a float32 row while that is in the cache.
    """
    first, last = share(rows, task, tasks, 1)
    for row in range(first, last):
        values, results = shift(source.data, row * length), shift(out.data, row * length)
        if measures:
            pivot = np.float64(values[0]) if centred else 0.0
            total, squares = add_row(SQUARES, values, values, length, pivot, 1.0)
            offset = total / length if centred else 0.0
            variance = squares / length - offset * offset
            root = math.sqrt(eps if variance < 0 else variance + eps)
            mean.data[row], residual.data[row] = pivot + offset, 0.0
            inverse.data[row] = 0.0 if root == 0 else 1 / root
        m, rest, r = mean.data[row], residual.data[row], inverse.data[row]
        if item_size(values) == 4 and 1e-28 < r < 1e28:  # float32 has the range, and is faster
            head, factor = np.float32(m), np.float32(r)
            tail = np.float32((head - m) * r)
            for j in range(length):
                score = times_plus(np.float32(values[j]) - head, factor, tail)
                results[j] = times_plus(score, np.float32(weight.data[j]), np.float32(bias.data[j]))
        else:
            for j in range(length):
                results[j] = _score(values, j, m, rest, r) * weight.data[j] + bias.data[j]


def gradient_by_rows(
    task: int,
    tasks: int,
    scratch: Floats,
    rows: int,
    length: int,
    owns_mean: int,
    owns_inverse: int,
    mean: DoubleArray,
    residual: DoubleArray,
    inverse: DoubleArray,
    weight: DoubleArray,
    grad: FloatArray,
    source: FloatArray,
    out: FloatArray,
    partials: DoubleArray,
) -> None:
    """`partials`, (chunks, 2, length), gets each chunk's gradients of the weight and the bias."""
    chunks = partials.shape[0]
    first, last = share(chunks, task, tasks, 1)
    for chunk in range(first, last):
        of_weight = shift(partials.data, 2 * chunk * length)
        of_bias = shift(of_weight, length)
        for j in range(2 * length):
            of_weight[j] = 0.0
        start, stop = share(rows, chunk, chunks, 1)
        for row in range(start, stop):
            values, g = shift(source.data, row * length), shift(grad.data, row * length)
            m, rest, r = mean.data[row], residual.data[row], inverse.data[row]
            total = along = 0.0
            for j in range(length):
                share_of_bias, w = np.float64(g[j]), weight.data[j]
                share_of_weight = share_of_bias * _score(values, j, m, rest, r)
                total = plus_product(total, share_of_bias, w)
                along = plus_product(along, share_of_weight, w)
                of_weight[j] += share_of_weight
                of_bias[j] += share_of_bias
            total = total / length if owns_mean else 0.0
            along = along / length if owns_inverse else 0.0
            results = shift(out.data, row * length)
            for j in range(length):
                centred = times_plus(np.float64(g[j]), weight.data[j], -total)
                results[j] = times_plus(_score(values, j, m, rest, r), -along, centred) * r


@helper
def _score(values: Floats, at: int, mean: float, residual: float, inverse: float) -> float:
    if item_size(values) == 4:  # the residual is far below a float32's last place
        return (values[at] - mean) * inverse
    # The whole difference might overflow.
    return (0.5 * values[at] - 0.5 * mean - 0.5 * residual) * (2 * inverse)
