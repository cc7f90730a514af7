"""The innermost steps of a matrix product, written in vector instructions."""

from collections.abc import Callable, Sequence
from typing import Any, Final

from llvmlite import ir
from numba import types
from numba.core import cgutils

from dfpy._backends.cpu.compiler.host import host
from dfpy._backends.cpu.compiler.intrinsics import WORD, instruction
from dfpy._backends.cpu.compiler.lanes import I64, Lanes, first_lanes, splat
from dfpy._backends.cpu.compiler.vectors import (
    clamped,
    emit_prefetch,
    lanes_of,
    load_vector,
    offset_of,
    store_vector,
)

# A tile of the result stays in registers, with room left for one row of the right operand.
TILE_ROWS: Final = 6
_TILE_VECTORS: Final = host().vector_registers // 8


def _tile_product(rows: int, vectors: int) -> Callable[..., None]:
    """out = left @ panel + addend, for a tile of `rows` by `vectors` registers.

    Rows from `valid_rows` on repeat the last valid one. Steps are in elements, and a table of
    offsets may stand in place of either of `left`'s. Without `valid_columns`, all are valid.
    """

    def emit(
        builder: Any,
        valid_rows: Any,
        valid_columns: Any,
        depth: Any,
        left: Any,
        left_row_step: Any,
        left_depth_step: Any,
        panel: Any,
        out: Any,
        out_step: Any,
        addend: Any,
        addend_step: Any,
    ) -> None:
        lanes = lanes_of(left)
        zero = ir.VectorType(left.type.pointee, lanes)(None)
        numbers = clamped(builder, rows, valid_rows)

        def row_pointers(pointer: Any, step: Any) -> list[Any]:
            return [builder.gep(pointer, [offset_of(builder, number, step)]) for number in numbers]

        left_rows, out_rows = row_pointers(left, left_row_step), row_pointers(out, out_step)
        columns = [I64(v * lanes) for v in range(vectors)]
        sums = [[cgutils.alloca_once(builder, zero.type) for _ in columns] for _ in range(rows)]
        for out_row, row_sums in zip(out_rows, sums, strict=True):
            for total in row_sums:
                builder.store(zero, total)
            for column in (
                *columns[:: max(1, 64 // host().vector_bytes)],
                I64(vectors * lanes - 1),
            ):
                emit_prefetch(builder, builder.gep(out_row, [column]))

        def accumulate(k: Any) -> None:
            panel_row = builder.gep(panel, [builder.mul(k, I64(_TILE_VECTORS * lanes))])
            right = [Lanes(builder, load_vector(builder, panel_row, c, lanes)) for c in columns]
            offset = offset_of(builder, k, left_depth_step)
            for left_row, row_sums in zip(left_rows, sums, strict=True):
                element = builder.load(builder.gep(left_row, [offset]))
                factor = Lanes(builder, splat(builder, element, lanes))
                for vector, total in zip(right, row_sums, strict=True):
                    so_far = factor.wrap(builder.load(total))
                    builder.store(factor.times_plus(vector, so_far).value, total)

        # Not unrolled: LLVM would run out of registers for the addresses.
        with cgutils.for_range(builder, depth) as loop:
            accumulate(loop.index)

        addend_rows = row_pointers(addend, addend_step)
        if valid_columns is None:
            _finish(builder, sums, addend_rows, out_rows, None)
            return
        rest = builder.sub(valid_columns, columns[-1])
        with builder.if_else(builder.icmp_signed("==", rest, I64(lanes))) as (whole, partial):
            with whole:
                _finish(builder, sums, addend_rows, out_rows, None)
            with partial:
                _finish(builder, sums, addend_rows, out_rows, first_lanes(builder, rest, lanes))

    return emit


def _finish(
    builder: Any, sums: list[list[Any]], addend: list[Any], out: list[Any], mask: Any
) -> None:
    """out = sums + addend, by rows. The mask is for the last vector of each."""
    lanes, masks = lanes_of(out[0]), [*[None] * (len(sums[0]) - 1), mask]
    stores = []
    for row_sums, terms, target in zip(sums, addend, out, strict=True):
        for v, (total, some) in enumerate(zip(row_sums, masks, strict=True)):
            term = load_vector(builder, terms, I64(v * lanes), lanes, some)
            stores.append((builder.fadd(builder.load(total), term), target, I64(v * lanes), some))
    # Every load comes before any store: the addend may be `out`, and rows may repeat.
    for arguments in stores:
        store_vector(builder, *arguments)


def _choose_tile(
    builder: Any, heights: Sequence[int], rows: Any, columns: Any, arguments: Sequence[Any]
) -> None:
    """The smallest tile that covers so many rows and columns."""
    lanes = lanes_of(arguments[3])
    pairs = builder.lshr(builder.add(rows, I64(1)), I64(1))
    vectors = builder.udiv(builder.add(columns, I64(lanes - 1)), I64(lanes))
    done = builder.append_basic_block()
    switch = builder.switch(builder.add(builder.mul(pairs, I64(_TILE_VECTORS)), vectors), done)
    for height in heights:
        for count in range(1, _TILE_VECTORS + 1):
            block = builder.append_basic_block()
            switch.add_case(I64(height // 2 * _TILE_VECTORS + count), block)
            builder.position_at_end(block)
            _tile_product(height, count)(builder, *arguments)
            builder.branch(done)
    builder.position_at_end(done)


def _multiply_tile(builder: Any, rows: Any, columns: Any, *arguments: Any) -> None:
    """It touches no other element of `out` or the addend."""
    heights = range(2, TILE_ROWS + 1, 2)
    _choose_tile(builder, heights, rows, columns, (rows, columns, *arguments))


def _multiply_whole_tile(builder: Any, columns: Any, *arguments: Any) -> None:
    """All its rows, and whole vectors: edges would take a good part of a short product's time."""
    rows = I64(TILE_ROWS)
    _choose_tile(builder, [TILE_ROWS], rows, columns, (rows, None, *arguments))


def _copy_panel_row(builder: Any, source: Any, target: Any) -> None:
    width = _TILE_VECTORS * lanes_of(source)
    store_vector(builder, load_vector(builder, source, I64(0), width), target, I64(0))


panel_width = instruction(WORD, lambda builder, pointer: I64(_TILE_VECTORS * lanes_of(pointer)))
multiply_tile = instruction(types.void, _multiply_tile)
multiply_whole_tile = instruction(types.void, _multiply_whole_tile)
copy_panel_row = instruction(types.void, _copy_panel_row)
copy_tile_column = instruction(
    types.void,
    lambda builder, source, target: store_vector(
        builder, load_vector(builder, source, I64(0), TILE_ROWS), target, I64(0)
    ),
)
