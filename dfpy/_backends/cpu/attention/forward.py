"""Attention by tiles, with a running maximum and sum for each query (Dao and others, 2022)."""

from __future__ import annotations

import math

from dfpy._backends.cpu.attention.scores import (
    AS_NAN,
    AS_ZERO,
    KEEP,
    KEYS,
    Setting,
    Tile,
    add_product,
    apply_masks,
    as_panel,
    as_transposed_left,
    copy_rows,
    draw_factors,
    higher,
    is_guarded,
    keys_seen,
    pitch_for,
    read_masks,
    times,
    weight,
    zero_if_masked,
)
from dfpy._backends.cpu.compiler.intrinsics import ceil_div, item_size, share, shift
from dfpy._backends.cpu.compiler.registers import (
    Register,
    lanewise,
    load,
    spread,
    store,
    times_plus,
)
from dfpy._backends.cpu.compiler.translation import FloatArray, Floats, IntArray, helper
from dfpy._backends.cpu.compiler.vectors import lane_count
from dfpy._backends.cpu.gemm.blocks import (
    Matrix,
    as_left,
    corner,
    matrix_of,
    pack_panels,
    transpose,
    transposed,
    whole_vectors,
    words_in,
)
from dfpy._backends.cpu.gemm.microkernel import panel_width

_times_if_finite = lanewise(
    lambda x, by: (x * by).replace(x.intrinsic("fabs").compare("==", math.inf), x + by)
)


def run(
    task: int,
    tasks: int,
    scratch: Floats,
    table: IntArray,
    heads: int,
    sharing: int,
    panels: int,
    is_causal: int,
    scale: float,
    least: int,
    gain: float,
    seeds: IntArray,
    block: int,
    mask: FloatArray,
    key_mask: FloatArray,
    query: FloatArray,
    key: FloatArray,
    value: FloatArray,
    out: FloatArray,
    statistics: FloatArray,
    span: IntArray,
) -> None:
    """`sharing` heads of queries have one of keys, and a piece of work has `panels` of queries.

    The statistics are each query's top score, and then the inverse of its sum of weights. If
    `span` has an axis, the keys end where it does.
    """
    engine, size, width = table.data, item_size(scratch), panel_width(scratch)
    queries = query.shape[query.rank - 2]
    keys = span.data[1] if span.rank else key.shape[key.rank - 2]
    depth, breadth = query.shape[query.rank - 1], value.shape[value.rank - 1]
    setting = Setting(engine, queries, keys, is_causal, mask, key_mask, least, gain, seeds, block)
    pitch, guards = pitch_for(max(depth, breadth), scratch), is_guarded(setting)
    rows, tile_size = KEYS * (pitch + lane_count(scratch)), (KEYS + 16) * (width + 16)
    zeros, scores = scratch, shift(scratch, width)
    biases, factors = shift(scores, tile_size), shift(scores, 2 * tile_size)
    room = shift(scores, 3 * tile_size)
    k = Matrix(shift(scores, 4 * tile_size), pitch, 1)
    v, k_room, v_room = (
        Matrix(shift(k.data, rows), pitch, 1),
        shift(k.data, 2 * rows),
        shift(k.data, 3 * rows),
    )
    # For each panel: the top scores, the sums, the results so far, and the queries.
    states, state_size = shift(k.data, 4 * rows), (2 + breadth + depth) * width
    store(zeros, spread(zeros, 0))

    groups = ceil_div(queries, panels * width)
    first, last = share(heads * groups, task, tasks, 1)
    for piece in range(first, last):
        head, start = piece // groups, piece % groups * panels * width
        stop, given = min(queries, start + panels * width), matrix_of(query, size, head)
        for at in range(start, stop, width):
            state, count = shift(states, (at - start) // width * state_size), min(width, stop - at)
            for i in range((2 + breadth) * width):
                state[i] = -math.inf if i < width else 0
            copy_rows(corner(given, at, 0), count, depth, k, scale, AS_NAN if guards else KEEP)
            pack_panels(
                engine, transposed(k), depth, count, shift(state, (2 + breadth) * width), k_room
            )

        all_keys, all_values = (
            matrix_of(key, size, head // sharing),
            matrix_of(value, size, head // sharing),
        )
        for j in range(0, keys_seen(setting, stop), KEYS):
            some, values = min(KEYS, keys_seen(setting, stop) - j), corner(all_values, j, 0)
            copy_rows(corner(all_keys, j, 0), some, depth, k, 1.0, AS_NAN if guards else KEEP)
            is_finite = copy_rows(values, some, breadth, v, 1.0, AS_ZERO if guards else KEEP)
            of_keys = as_left(engine, k, some, depth, k_room)
            of_values = as_transposed_left(engine, v, some, breadth, v_room)
            for at in range(start, stop, width):
                state, count = (
                    shift(states, (at - start) // width * state_size),
                    min(width, stop - at),
                )
                # An even number, or a word would pair the last key with a value that is not seen.
                tile = Tile(
                    head, at, count, j, min(some, keys_seen(setting, at + count) - j + 1 & -2)
                )
                if tile.keys <= 0 or not read_masks(setting, tile, biases, room):
                    continue
                sums, columns = (
                    Matrix(shift(state, 2 * width), width, 1),
                    whole_vectors(count, room),
                )
                sizes = tile.keys, columns, words_in(engine, depth)
                times(
                    engine,
                    sizes,
                    of_keys,
                    corner(sums, breadth, 0).data,
                    Matrix(scores, width, 1),
                    zeros,
                )
                apply_masks(setting, tile, biases, scores)
                if guards and not is_finite:
                    _pass_on_flaws(values, tile, breadth, scores, sums)
                _weigh(scores, tile, state, breadth)
                if least:
                    draw_factors(setting, tile, factors, room)
                    for i in range(tile.keys * width):
                        scores[i] *= factors[i]
                panel = as_panel(engine, scores, tile.keys, columns, room)
                add_product(
                    engine, (breadth, columns, words_in(engine, tile.keys)), of_values, panel, sums
                )

        for at in range(start, stop, width):
            state, count = shift(states, (at - start) // width * state_size), min(width, stop - at)
            kept = shift(statistics.data, 2 * head * queries + at)
            for i in range(count):
                state[width + i] = 0 if state[width + i] == 0 else 1 / state[width + i]
                kept[i], kept[queries + i] = (
                    0 if state[i] == -math.inf else state[i],
                    state[width + i],
                )
            sums = Matrix(shift(state, 2 * width), width, 1)
            for i in range(0, count, lane_count(scratch)):
                _scale(shift(sums.data, i), breadth, load(shift(state, width + i)))
            target = Matrix(shift(out.data, (head * queries + at) * breadth), breadth, 1)
            transpose(engine, sums, breadth, count, target)


@helper
def _weigh(scores: Floats, tile: Tile, state: Floats, breadth: int) -> None:
    """Turns scores into weights, and brings the sums so far to the new top scores."""
    width = panel_width(scores)
    for i in range(0, tile.queries, lane_count(scores)):
        column, old = shift(scores, i), load(shift(state, i))
        top = other = old
        for j in range(0, tile.keys * width, 2 * width):
            top = higher(top, load(shift(column, j)))
            other = higher(other, load(shift(column, min(j + width, (tile.keys - 1) * width))))
        top = higher(top, other)
        store(shift(state, i), top)
        top, added = zero_if_masked(top), spread(scores, 0)
        for j in range(0, tile.keys * width, width):
            x = weight(load(shift(column, j)), top)
            store(shift(column, j), x)
            added += x
        decay = weight(old, top)
        store(shift(state, width + i), times_plus(load(shift(state, width + i)), decay, added))
        _scale(shift(state, 2 * width + i), breadth, decay)


@helper
def _scale(column: Floats, rows: int, factors: Register) -> None:
    """An infinite value that a query sees stays infinite, however small its weight."""
    for j in range(0, rows * panel_width(column), panel_width(column)):
        store(shift(column, j), _times_if_finite(load(shift(column, j)), factors))


@helper
def _pass_on_flaws(values: Matrix, tile: Tile, breadth: int, scores: Floats, sums: Matrix) -> None:
    """The values that are not finite went in as zeros. They reach the queries that see them."""
    for j in range(tile.keys):
        for c in range(breadth):
            x = corner(values, j, c).data[0]
            for i in range(0 if x - x == 0 else tile.queries):
                if scores[j * sums.row_step + i] != -math.inf:
                    corner(sums, c, i).data[0] += x
