"""A tile of attention's scores, with a row for each key and a lane for each query.

That way a query's maximum and sum need no work across lanes, and a tile is a panel as it lies.
"""

from __future__ import annotations

import math
from typing import Final, NamedTuple

import numpy as np

from dfpy._backends.cpu.compiler.intrinsics import ceil_div, item_size, pointer_to, shift, words
from dfpy._backends.cpu.compiler.lanes import Lanes
from dfpy._backends.cpu.compiler.numbers import Unsigned
from dfpy._backends.cpu.compiler.registers import (
    from_lane,
    lanewise,
    load,
    load_some,
    spread,
    store,
    total,
)
from dfpy._backends.cpu.compiler.renderers import FloatRenderer
from dfpy._backends.cpu.compiler.translation import FloatArray, Floats, IntArray, Words, helper
from dfpy._backends.cpu.compiler.vectors import lane_count, prefetch
from dfpy._backends.cpu.gemm.blocks import (
    Matrix,
    corner,
    matrix_of,
    multiply,
    nothing_ahead,
    pack_across,
    transpose,
    whole_vectors,
)
from dfpy._backends.cpu.gemm.microkernel import panel_width
from dfpy._backends.cpu.random.philox import fill
from dfpy._backends.cpu.runtime import abi
from dfpy._expressions.functions.exponential import weight_of
from dfpy._expressions.nodes import inputs
from dfpy._expressions.program import Program

KEYS: Final = 96  # in a tile
# What `copy_rows` makes of an element that is not finite.
KEEP, AS_NAN, AS_ZERO = range(3)
_PITCH: Final = KEYS + 16


class Setting(NamedTuple):
    """Everything that shapes the weights, besides the queries and keys."""

    engine: Words
    queries: int
    keys: int
    is_causal: int
    mask: FloatArray  # of floats or of bytes, as its last stride tells; of rank 0 for none
    key_mask: FloatArray
    least: int  # random word that keeps a weight; 0 for no dropout
    gain: float
    seeds: IntArray  # a key for each block of queries
    block: int  # a power of two, and whole panels


class Tile(NamedTuple):
    head: int  # among all the batch's
    query: int
    queries: int
    key: int
    keys: int


def _weight(score: Lanes, top: Lanes) -> Lanes:
    renderer = FloatRenderer(score)
    return Program(weight_of(renderer.form, *inputs(1))).evaluate([score - top], renderer)[0]


# exp(score - top), for a score that is not above the top.
weight = lanewise(_weight)
higher = lanewise(lambda top, x: top.replace(x > top, x))  # which passes over NaN
zero_if_masked = lanewise(lambda top: top.replace(top.compare("==", -math.inf), 0))
finite_or = lanewise(lambda x, other: x.replace((x - x).compare("!=", 0), other))
# A masked score is -inf, even if it was NaN.
biased = lanewise(lambda x, bias: (x + bias).replace(bias.compare("==", -math.inf), bias))
_bytes = pointer_to(Unsigned(8))
_half_words = pointer_to(Unsigned(32))


@helper
def keys_seen(setting: Setting, stop: int) -> int:
    """By the queries before `stop`. Under a causal mask the last query sees every key."""
    return max(0, setting.keys - setting.queries + stop) if setting.is_causal else setting.keys


@helper
def is_guarded(setting: Setting) -> bool:
    """Whether an infinity or NaN must be kept from the queries that are masked from it."""
    return setting.is_causal + setting.mask.rank + setting.key_mask.rank > 0


@helper
def pitch_for(width: int, like: Floats) -> int:
    """An odd number of cache lines spreads the rows over the cache's sets."""
    size: int = item_size(like)
    return (ceil_div(width * size, 64) | 1) * 64 // size


@helper
def copy_rows(
    source: Matrix, rows: int, width: int, target: Matrix, scale: float, rule: int
) -> bool:
    """Times `scale`. Gives whether all were finite."""
    flaws = spread(source.data, 0)
    for i in range(rows):
        line, copy = corner(source, i, 0).data, corner(target, i, 0).data
        for j in range(0, width, lane_count(line)):
            prefetch(shift(line, j + 16 * source.row_step))
            x = load_some(shift(line, j), width - j)
            flaws += x - x
            if rule != KEEP:
                x = finite_or(x, math.nan if rule == AS_NAN else 0.0)
            store(shift(copy, j), x * scale)
    is_finite: bool = total(flaws) == 0
    return is_finite


@helper
def as_transposed_left(
    engine: Words, source: Matrix, depth: int, rows: int, room: Floats
) -> Matrix:
    """`source` is the left operand's transpose."""
    if not engine[abi.CONVERTS]:
        return Matrix(source.data, 1, source.row_step)
    pitch = pitch_for(rows, room)
    pack_across(engine, source, depth, rows, room, pitch, 0)
    return Matrix(room, 1, pitch)


@helper
def as_panel(engine: Words, tile: Floats, depth: int, columns: int, room: Floats) -> Floats:
    if not engine[abi.CONVERTS]:
        return tile
    width = panel_width(tile)
    pack_across(engine, Matrix(tile, width, 1), depth, columns, room, width, 0)
    return room


@helper
def times(
    engine: Words,
    sizes: tuple[int, int, int],
    left: Matrix,
    panel: Floats,
    out: Matrix,
    zeros: Floats,
) -> None:
    multiply(engine, sizes, left, panel, out, Matrix(zeros, 0, 0), nothing_ahead(zeros))


@helper
def add_product(
    engine: Words, sizes: tuple[int, int, int], left: Matrix, panel: Floats, out: Matrix
) -> None:
    multiply(engine, sizes, left, panel, out, out, nothing_ahead(panel))


@helper
def read_masks(setting: Setting, tile: Tile, biases: Floats, room: Floats) -> bool:
    """Fills `biases`, a row for the keys and then a tile. Gives whether any key may be seen."""
    for j in range(KEYS):
        biases[j] = 0
    is_open = True
    if setting.key_mask.rank:
        is_open = add_row(setting.key_mask, tile, 0, biases)
    if not setting.mask.rank:
        return is_open
    if setting.mask.shape[setting.mask.rank - 2] == 1:
        return is_open & add_row(setting.mask, tile, 0, biases)
    is_any_open = False
    for i in range(tile.queries):
        for j in range(0, KEYS, lane_count(room)):
            store(shift(room, i * _PITCH + j), spread(room, 0))
        is_any_open |= add_row(setting.mask, tile, tile.query + i, shift(room, i * _PITCH))
    whole = Matrix(shift(biases, KEYS), panel_width(room), 1)
    transpose(setting.engine, Matrix(room, _PITCH, 1), tile.queries, tile.keys, whole)
    return is_open & is_any_open


@helper
def add_row(mask: FloatArray, tile: Tile, row: int, biases: Floats) -> bool:
    size = mask.strides[mask.rank - 1]
    given, is_open = matrix_of(mask, size, tile.head), False
    if size == 1:
        keeps = shift(_bytes(given.data), row * given.row_step + tile.key)
        for j in range(tile.keys):
            biases[j] = biases[j] if keeps[j] else -math.inf
            is_open |= keeps[j] != 0
    else:
        terms = corner(given, row, tile.key).data
        for j in range(tile.keys):
            biases[j] = biases[j] if biases[j] == -math.inf else terms[j]
            is_open |= terms[j] != -math.inf
    return is_open


@helper
def apply_masks(setting: Setting, tile: Tile, biases: Floats, scores: Floats) -> None:
    width, lanes, mask = panel_width(scores), lane_count(scores), setting.mask
    is_whole = mask.rank > 0 and mask.shape[mask.rank - 2] > 1
    for j in range(tile.keys if mask.rank + setting.key_mask.rank else 0):
        for i in range(0, tile.queries if is_whole or biases[j] != 0 else 0, lanes):
            x = load(shift(scores, j * width + i))
            if is_whole:
                x = biased(x, load(shift(biases, KEYS + j * width + i)))
            store(shift(scores, j * width + i), biased(x, biases[j]))
    if setting.is_causal:
        blind = tile.key - tile.query - setting.keys + setting.queries  # to the first key
        for j in range(max(0, 1 - blind), tile.keys):
            for i in range(0, min(blind + j, tile.queries), lanes):
                place = shift(scores, j * width + i)
                store(place, from_lane(load(place), blind + j - i, -math.inf))


@helper
def draw_factors(setting: Setting, tile: Tile, factors: Floats, room: Floats) -> None:
    """Dropout's, from the words that `Dropout` would use on each block of queries."""
    bits, most_dropped = (
        words(shift(room, panel_width(room) * _PITCH)),
        np.uint32(setting.least - 1),
    )
    start = tile.query & -setting.block
    stop = min(start + setting.block, setting.queries)
    seed, seen = shift(setting.seeds.data, 4 * (start // setting.block)), keys_seen(setting, stop)
    room[0] = setting.gain  # rounds to the element type
    gain = room[0]
    for i in range(tile.queries):
        first = (tile.head * (stop - start) + tile.query + i - start) * seen + tile.key
        fill(seed, first >> 2, whole_vectors(ceil_div(tile.keys + (first & 3), 4), room), bits)
        drawn, row = shift(_half_words(bits), first & 3), shift(room, i * _PITCH)
        for j in range(KEYS):
            row[j] = gain if drawn[j] > most_dropped else np.float32(0)
    whole = Matrix(factors, panel_width(room), 1)
    transpose(setting.engine, Matrix(room, _PITCH, 1), tile.queries, tile.keys, whole)
