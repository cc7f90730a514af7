"""How a reduction over the middle axis of a contiguous (outer, length, inner) array is cut up.

A piece is `count` groups of `rows` elements. They lie side by side, as the columns of a matrix, or
if `inner` is 1, one after another. Pieces follow from the shape alone, so no result depends on the
number of threads. Results are laid out as (outer, chunks, inner).
"""

from __future__ import annotations

from typing import Final

from dfpy._devices.cpu.kernels.compiler import Floats, helper
from dfpy._devices.cpu.kernels.intrinsics import shift
from dfpy._devices.cpu.kernels.sharing import ceil_div, share

COLUMNS: Final = 1024  # the most that a piece has
SHORT: Final = 16  # rows up to this length are turned into columns, to fill the registers
_LANES: Final = 128
_ELEMENTS: Final = 1 << 13  # in a piece of whole rows


@helper
def _rows_in_piece(length: int) -> int:
    return max(1, min(COLUMNS, _ELEMENTS // length))


@helper
def count_pieces(outer: int, length: int, inner: int, chunks: int) -> int:
    if inner == 1 and chunks == 1:
        return ceil_div(outer, _rows_in_piece(length))
    return outer * chunks * ceil_div(inner, COLUMNS)


@helper
def locate(
    piece: int, outer: int, length: int, inner: int, chunks: int
) -> tuple[int, int, int, int, int, int]:
    """A piece's first element, row, group and result, and its numbers of rows and columns."""
    if inner == 1 and chunks == 1:
        most = _rows_in_piece(length)
        group = piece * most
        return group * length, 0, group, group, length, min(most, outer - group)
    part, column, start, stop = piece, 0, 0, length
    if inner > COLUMNS:
        blocks = ceil_div(inner, COLUMNS)
        part, column = piece // blocks, piece % blocks * COLUMNS
    batch = part
    if chunks > 1:
        batch = part // chunks
        start, stop = share(length, part % chunks, chunks, 1)
    element = (batch * length + start) * inner + column
    group, result = batch * inner + column, part * inner + column
    return element, start, group, result, stop - start, min(COLUMNS, inner - column)


@helper
def as_columns(values: Floats, rows: int, count: int, inner: int, spare: Floats) -> Floats:
    """A piece with rows max(inner, count) apart. `spare` has room for SHORT * COLUMNS elements."""
    if inner > 1:
        return values
    for i in range(rows):
        source, target = shift(values, i), shift(spare, i * count)
        for j in range(count):
            target[j] = source[j * rows]
    return spare


@helper
def rows_at_once(rows: int, step: int) -> int:
    """Narrow rows that follow each other are read several at a time, as one wider row."""
    if step > _LANES // 2 or rows < 32:
        return 1
    return min(_LANES // step, rows // 4) // 8 * 8 or 1
