"""Matrix products, blocked for the caches in the manner of Goto and van de Geijn.

A block of the right operand is packed into narrow panels that stay in the second-level cache. The
left operand is read where it lies if its rows are contiguous. Tasks never divide a sum, so the
result does not depend on the number of threads.
"""

from __future__ import annotations

from typing import Final, NamedTuple

from dfpy._backends.cpu.compiler.intrinsics import ceil_div, item_size, share, shift
from dfpy._backends.cpu.compiler.translation import FloatArray, Floats, helper
from dfpy._backends.cpu.compiler.vectors import (
    copy_some,
    lane_count,
    prefetch,
    transpose_corner,
    transpose_square,
)
from dfpy._backends.cpu.gemm.microkernel import (
    TILE_ROWS,
    copy_panel_row,
    copy_tile_column,
    multiply_tile,
    panel_width,
)

_BLOCK_DEPTH: Final = 512
_BLOCK_ROWS: Final = 8 * TILE_ROWS
_SLIVER: Final = _BLOCK_DEPTH + 8  # room for a packed row; the excess spreads the cache sets
_ROWS_AHEAD: Final = 8  # how far packing prefetches
_BLOCK_ROW_BYTES: Final = 512  # of the right operand's block
_NEARBY_BYTES: Final = 1 << 14  # stay in the first-level cache however they are read


class _Matrix(NamedTuple):
    data: Floats
    row_step: int
    column_step: int


def multiply(
    task: int,
    tasks: int,
    scratch: Floats,
    left_is_transposed: int,
    right_is_transposed: int,
    left: FloatArray,
    right: FloatArray,
    out: FloatArray,
    bias: FloatArray,
) -> None:
    """No size is 0. `out` and `bias` are contiguous; a `bias` of rank 0 stands for none."""
    rows, columns = out.shape[out.rank - 2], out.shape[out.rank - 1]
    depth = left.shape[left.rank - 1 - left_is_transposed]
    width, lanes = panel_width(scratch), lane_count(scratch)
    batches = 1
    for axis in range(out.rank - 2):
        batches *= out.shape[axis]

    # Computing the transpose instead can spare packing the larger operand.
    a, b = _matrix(left, 0, left_is_transposed), _matrix(right, 0, right_is_transposed)
    direct = _cost(rows, columns, depth, b.column_step == 1, True, lanes)
    is_flipped = _cost(columns, rows, depth, a.row_step == 1, False, lanes) < direct
    if is_flipped:
        rows, columns = columns, rows

    row_parts = column_parts = 1
    while batches * row_parts * column_parts < tasks:
        if rows * column_parts > columns * row_parts:
            row_parts *= 2
        else:
            column_parts *= 2

    first, last = share(batches * row_parts * column_parts, task, tasks, 1)
    for piece in range(first, last):
        batch = piece // (row_parts * column_parts)
        a, b = _matrix(left, batch, left_is_transposed), _matrix(right, batch, right_is_transposed)
        c, offsets = _matrix(out, batch, 0), _Matrix(bias.data, 0, bias.rank)
        if is_flipped:
            a, b, c, offsets = _transpose(b), _transpose(a), _transpose(c), _transpose(offsets)
        top, bottom = share(rows, piece // column_parts % row_parts, row_parts, TILE_ROWS)
        begin, end = share(columns, piece % column_parts, column_parts, width)
        if top < bottom:
            _multiply_piece(
                _at(a, top, 0),
                _at(b, 0, begin),
                _at(c, top, begin),
                _at(offsets, top, begin),
                bottom - top,
                end - begin,
                depth,
                scratch,
            )


@helper
def _cost(
    rows: int, columns: int, depth: int, packs_directly: bool, stores_directly: bool, lanes: int
) -> float:
    """A rough count of cycles: arithmetic on whole registers, packing, and storing by element."""
    arithmetic = rows * ceil_div(columns, lanes) * depth / 2
    packing = columns * depth * (0.3 if packs_directly else 0.8)
    storing = 0 if stores_directly else 2 * rows * columns * ceil_div(depth, _BLOCK_DEPTH)
    return arithmetic + packing + storing


@helper
def _matrix(array: FloatArray, batch: int, is_transposed: int) -> _Matrix:
    size, start = item_size(array.data), 0
    for axis in range(array.rank - 3, -1, -1):
        start += batch % array.shape[axis] * array.strides[axis]
        batch //= array.shape[axis]
    return _Matrix(
        shift(array.data, start // size),
        array.strides[array.rank - 2 + is_transposed] // size,
        array.strides[array.rank - 1 - is_transposed] // size,
    )


@helper
def _transpose(matrix: _Matrix) -> _Matrix:
    return _Matrix(matrix.data, matrix.column_step, matrix.row_step)


@helper
def _at(matrix: _Matrix, row: int, column: int) -> _Matrix:
    start = row * matrix.row_step + column * matrix.column_step
    return _Matrix(shift(matrix.data, start), matrix.row_step, matrix.column_step)


@helper
def _multiply_piece(
    a: _Matrix,
    b: _Matrix,
    c: _Matrix,
    offsets: _Matrix,
    rows: int,
    columns: int,
    depth: int,
    scratch: Floats,
) -> None:
    """c = a @ b + offsets. `offsets` with both steps 0 is one element, which is zero."""
    width = panel_width(scratch)
    block_columns = _BLOCK_ROW_BYTES // item_size(scratch)
    zeros, spare_tile = _Matrix(scratch, 0, 1), _Matrix(shift(scratch, width), width, 1)
    packed_left = shift(spare_tile.data, TILE_ROWS * width)
    panels = shift(packed_left, _BLOCK_ROWS * _SLIVER)
    for j in range(width):
        scratch[j] = 0
    has_offsets = offsets.row_step != 0 or offsets.column_step != 0
    block_depth = ceil_div(depth, ceil_div(depth, _BLOCK_DEPTH))
    span = block_depth * abs(a.column_step) * item_size(scratch)
    packs_left = a.column_step != 1 and span > _NEARBY_BYTES

    for column in range(0, columns, block_columns):
        column_count = min(block_columns, columns - column)
        for k in range(0, depth, block_depth):
            count = min(block_depth, depth - k)
            _pack_panels(_at(b, k, column), count, column_count, panels)
            for row in range(0, rows, TILE_ROWS):
                sliver = _at(a, row, k)
                if packs_left:
                    if row % _BLOCK_ROWS == 0:
                        _pack_slivers(sliver, rows - row, count, packed_left)
                    sliver = _Matrix(shift(packed_left, row % _BLOCK_ROWS * _SLIVER), 1, TILE_ROWS)
                tile_rows = min(TILE_ROWS, rows - row)
                for j in range(0, column_count, width):
                    if j < TILE_ROWS * width and a.column_step == 1:
                        _prefetch_run(_at(a, row + TILE_ROWS + j // width, k).data, count)
                    tile_columns = min(width, column_count - j)
                    target = addend = _at(c, row, column + j)
                    if k == 0:
                        addend = _at(offsets, row, column + j) if has_offsets else zeros
                    is_direct = c.column_step == addend.column_step == 1
                    first, second = (target, addend) if is_direct else (spare_tile, zeros)
                    multiply_tile(
                        tile_rows,
                        tile_columns,
                        count,
                        sliver.data,
                        sliver.row_step,
                        sliver.column_step,
                        shift(panels, j * count),
                        first.data,
                        first.row_step,
                        second.data,
                        second.row_step,
                    )
                    if not is_direct:
                        _add_tile(spare_tile, addend, target, tile_rows, tile_columns)


@helper
def _add_tile(tile: _Matrix, addend: _Matrix, out: _Matrix, rows: int, columns: int) -> None:
    for j in range(columns):
        for i in range(TILE_ROWS):
            if i < rows:
                total = tile.data[i * tile.row_step + j] + _at(addend, i, j).data[0]
                _at(out, i, j).data[0] = total


@helper
def _pack_slivers(a: _Matrix, rows: int, depth: int, packed: Floats) -> None:
    """Walking down long columns would miss the cache at every step, so tiles' rows are packed."""
    rows = min(rows, _BLOCK_ROWS)
    for k in range(depth):
        source, target = shift(a.data, k * a.column_step), shift(packed, k * TILE_ROWS)
        if a.row_step == 1 and rows == _BLOCK_ROWS:
            _prefetch_run(shift(source, _ROWS_AHEAD * a.column_step), _BLOCK_ROWS + 1)
            for i in range(0, _BLOCK_ROWS, TILE_ROWS):
                copy_tile_column(shift(source, i), shift(target, i * _SLIVER))
            continue
        for i in range(0, rows, TILE_ROWS):
            if a.row_step == 1 and i + TILE_ROWS <= rows:
                copy_tile_column(shift(source, i), shift(target, i * _SLIVER))
            else:
                for r in range(min(TILE_ROWS, rows - i)):
                    target[i * _SLIVER + r] = source[(i + r) * a.row_step]


@helper
def _pack_panels(b: _Matrix, depth: int, columns: int, panels: Floats) -> None:
    """Lay out `b` as panels of `depth` contiguous rows each, padded to whole vectors."""
    width, lanes = panel_width(panels), lane_count(panels)
    if b.column_step == 1:
        whole = columns // width * width
        for k in range(depth):
            for j in range(0, whole, width):
                prefetch(_at(b, k + _ROWS_AHEAD, j).data)
                copy_panel_row(_at(b, k, j).data, shift(panels, j * depth + k * width))
            for j in range(whole, columns, lanes):
                target = shift(panels, whole * depth + k * width + j - whole)
                copy_some(_at(b, k, j).data, target, columns - j)
        return
    for j in range(0, columns, lanes):
        panel = shift(panels, j // width * width * depth + j % width)
        breadth = min(lanes, columns - j)
        if b.row_step != 1:
            for k in range(depth):
                for i in range(lanes):
                    panel[k * width + i] = _at(b, k, j + i).data[0] if i < breadth else 0
            continue
        for k in range(0, depth, lanes):
            for i in range(k // lanes % 2, lanes, 2):
                prefetch(_at(b, k, j + lanes + i).data)
            source, target = _at(b, k, j).data, shift(panel, k * width)
            if breadth == lanes and k + lanes <= depth:
                transpose_square(source, b.column_step, target, width)
            else:
                run = min(lanes, depth - k)
                transpose_corner(source, b.column_step, target, width, breadth, run)


@helper
def _prefetch_run(start: Floats, count: int) -> None:
    for i in range(0, count, 64 // item_size(start)):
        prefetch(shift(start, i))
