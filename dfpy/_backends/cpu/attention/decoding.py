"""Attention from a few queries, one at a time, to keys and values as they are stored."""

from __future__ import annotations

import math
from typing import Final

from dfpy._backends.cpu.attention.scores import (
    KEYS,
    Tile,
    add_row,
    biased,
    higher,
    weight,
    zero_if_masked,
)
from dfpy._backends.cpu.compiler.intrinsics import item_size, share, shift, stack_floats
from dfpy._backends.cpu.compiler.registers import (
    Register,
    load,
    load_some,
    spread,
    store,
    store_some,
    times_plus,
    total,
    totals,
)
from dfpy._backends.cpu.compiler.translation import (
    FloatArray,
    Floats,
    IntArray,
    Stored,
    StoredArray,
    helper,
    inlined,
)
from dfpy._backends.cpu.compiler.vectors import lane_count, prefetch
from dfpy._backends.cpu.gemm.blocks import corner, matrix_of

_MOST_LANES: Final = 16
_AHEAD: Final = 16  # keys


def run(
    task: int,
    tasks: int,
    scratch: Floats,
    heads: int,
    sharing: int,
    is_causal: int,
    scale: float,
    span: IntArray,
    mask: FloatArray,
    key_mask: FloatArray,
    query: FloatArray,
    key: StoredArray,
    value: StoredArray,
    out: FloatArray,
) -> None:
    """`key`, `value` and `out` are contiguous. `sharing` heads of queries have one of keys."""
    queries, capacity = query.shape[query.rank - 2], key.shape[key.rank - 2]
    depth, breadth = query.shape[query.rank - 1], value.shape[value.rank - 1]
    lanes, scores, sums = lane_count(scratch), shift(scratch, KEYS), shift(scratch, 2 * KEYS)
    first, last = share(heads * queries, task, tasks, 1)
    for piece in range(first, last):
        head, row = piece // queries, piece % queries
        q = corner(matrix_of(query, item_size(scratch), head), row, 0).data
        seen = span.data[1] - (queries - 1 - row if is_causal else 0)
        top, mass = spread(scratch, -math.inf), spread(scratch, 0)
        for c in range(0, breadth, lanes):
            store(shift(sums, c), mass)
        for j in range(0, seen, KEYS):
            tile, start = Tile(head, row, 1, j, min(KEYS, seen - j)), head // sharing * capacity + j
            _read_masks(mask, key_mask, tile, scratch)
            keys, values = shift(key.data, start * depth), shift(value.data, start * breadth)
            _dots(q, keys, depth, tile.keys, values, breadth, scores)
            old, top = top, higher(top, _score(scale, tile.keys, scratch, scores))
            decay = weight(old, zero_if_masked(top))
            mass *= decay
            for n in range(0, tile.keys, lanes):
                weights = weight(load(shift(scores, n)), zero_if_masked(top))
                store(shift(scores, n), weights)
                mass += weights
            for c in range(0, breadth, lanes):
                store(shift(sums, c), load(shift(sums, c)) * decay)
            _add_values(values, breadth, tile, scratch, scores, sums)
        whole = total(mass)
        for c in range(0, breadth, lanes):
            mean = load(shift(sums, c)) * (0 if whole == 0 else 1 / whole)
            store_some(shift(out.data, piece * breadth + c), mean, breadth - c)


@helper
def _read_masks(mask: FloatArray, key_mask: FloatArray, tile: Tile, biases: Floats) -> None:
    for n in range(KEYS):
        biases[n] = 0 if n < tile.keys else -math.inf
    if key_mask.rank:
        add_row(key_mask, tile, 0, biases)
    if mask.rank:
        add_row(mask, tile, min(tile.query, mask.shape[mask.rank - 2] - 1), biases)


@helper
def _dots(
    query: Floats, keys: Stored, depth: int, count: int, values: Stored, breadth: int, out: Floats
) -> None:
    """Up to a whole register of them. The values are fetched meanwhile."""
    lanes, zero, last = lane_count(query), spread(query, 0), count - 1
    products = stack_floats(query, _MOST_LANES * _MOST_LANES)
    for start in range(0, count, lanes):
        for n in range(start, start + lanes, 2):
            first, second = shift(keys, min(n, last) * depth), shift(keys, min(n + 1, last) * depth)
            a, b = zero, zero
            for c in range(0, depth & -lanes, lanes):
                prefetch(shift(first, _AHEAD * depth + c))
                prefetch(shift(second, _AHEAD * depth + c))
                x = load(shift(query, c))
                a = times_plus(x, load(shift(first, c)), a)
                b = times_plus(x, load(shift(second, c)), b)
            c = depth & -lanes
            if c < depth:
                x = load_some(shift(query, c), depth - c)
                a = times_plus(x, load_some(shift(first, c), depth - c), a)
                b = times_plus(x, load_some(shift(second, c), depth - c), b)
            store(shift(products, (n - start) * lanes), a)
            store(shift(products, (n - start + 1) * lanes), b)
            for c in range(0, 2 * breadth, 64 // item_size(values)):
                prefetch(shift(values, n * breadth + c))
        store(shift(out, start), totals(products))


@helper
def _score(scale: float, count: int, biases: Floats, dots: Floats) -> float:
    """Turns the dots into scores, and gives the highest."""
    lanes, top = lane_count(dots), spread(dots, -math.inf)
    for n in range(0, count, lanes):
        scores = biased(load(shift(dots, n)) * scale, load(shift(biases, n)))
        store(shift(dots, n), scores)
        top = higher(top, scores)
    tops, highest = stack_floats(dots, _MOST_LANES), -math.inf
    store(tops, top)
    for n in range(lanes):
        highest = tops[n] if tops[n] > highest else highest
    return highest


@helper
def _add_values(
    values: Stored, breadth: int, tile: Tile, biases: Floats, weights: Floats, sums: Floats
) -> None:
    """A value that is masked is not read."""
    lanes, zero = lane_count(sums), spread(sums, 0)
    for start in range(0, breadth, 4 * lanes):
        a, b, c, d, rest = zero, zero, zero, zero, breadth - start
        for n in range(tile.keys):
            if biases[n] != -math.inf:
                line, x = shift(values, n * breadth + start), weights[n]
                a = times_plus(load_some(line, rest), x, a)
                b = times_plus(load_some(shift(line, lanes), rest - lanes), x, b)
                c = times_plus(load_some(shift(line, 2 * lanes), rest - 2 * lanes), x, c)
                d = times_plus(load_some(shift(line, 3 * lanes), rest - 3 * lanes), x, d)
        _add(shift(sums, start), a)
        _add(shift(sums, start + lanes), b)
        _add(shift(sums, start + 2 * lanes), c)
        _add(shift(sums, start + 3 * lanes), d)


@inlined
def _add(place: Floats, terms: Register) -> None:
    store(place, load(place) + terms)
