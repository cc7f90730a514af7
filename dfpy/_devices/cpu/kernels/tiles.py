"""The innermost steps of a matrix product, written in vector instructions."""

from collections.abc import Callable
from typing import Any, Final

from llvmlite import ir
from numba import types
from numba.core import cgutils

from dfpy._devices.cpu.codegen.lanes import I32, I64, Lanes, call, shuffle, splat, vector_at
from dfpy._devices.cpu.host import host
from dfpy._devices.cpu.kernels.intrinsics import WORD, instruction

# A tile of the result stays in registers, with room left for one row of the right operand.
TILE_ROWS: Final = 6
_TILE_VECTORS: Final = host().vector_registers // 8


def lanes_of(pointer: Any) -> int:
    return host().vector_bytes // (4 if pointer.type.pointee == ir.FloatType() else 8)


def load_vector(builder: Any, pointer: Any, offset: Any, count: int) -> Any:
    return builder.load(vector_at(builder, pointer, count, offset), align=1)


def store_vector(builder: Any, value: Any, pointer: Any, offset: Any) -> None:
    builder.store(value, vector_at(builder, pointer, value.type.count, offset), align=1)


def _prefetch(builder: Any, pointer: Any) -> None:
    """Start loading a cache line. Any address will do: this never faults."""
    place = builder.bitcast(pointer, cgutils.voidptr_t)
    call(builder, "llvm.prefetch.p0", ir.VoidType(), [place, I32(0), I32(3), I32(1)])


def offset_of(builder: Any, number: Any, step: Any) -> Any:
    if step.type == I64:
        return builder.mul(number, step)
    return builder.load(builder.gep(step, [number]))


def _tile_product(rows: int, vectors: int) -> Callable[..., None]:
    """out = left @ panel + addend, for a tile of `rows` by `vectors` registers.

    Rows from `valid_rows` on repeat the last valid one. Steps are in elements, and a table of
    offsets may stand in place of either of `left`'s.
    """

    def emit(
        builder: Any,
        valid_rows: Any,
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
        last = builder.sub(valid_rows, I64(1))
        numbers = [
            builder.select(builder.icmp_signed("<", last, I64(r)), last, I64(r))
            for r in range(rows)
        ]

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
                _prefetch(builder, builder.gep(out_row, [column]))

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

        # Every load comes before any store: the addend may be `out`, and rows may repeat.
        results = [
            [
                builder.fadd(builder.load(total), load_vector(builder, row, column, lanes))
                for column, total in zip(columns, row_sums, strict=True)
            ]
            for row, row_sums in zip(row_pointers(addend, addend_step), sums, strict=True)
        ]
        for out_row, row_results in zip(out_rows, results, strict=True):
            for column, result in zip(columns, row_results, strict=True):
                store_vector(builder, result, out_row, column)

    return emit


def _multiply_tile(builder: Any, is_narrow: Any, valid_rows: Any, *arguments: Any) -> None:
    """Choose the smallest tile that covers the valid rows, at full or half width."""
    pairs = builder.lshr(builder.add(valid_rows, I64(1)), I64(1))
    choice = builder.select(is_narrow, builder.neg(pairs), pairs)
    done = builder.append_basic_block()
    switch = builder.switch(choice, done)
    for rows in range(2, TILE_ROWS + 1, 2):
        for sign, vectors in ((1, _TILE_VECTORS), (-1, _TILE_VECTORS // 2)):
            block = builder.append_basic_block()
            switch.add_case(I64(sign * rows // 2), block)
            builder.position_at_end(block)
            _tile_product(rows, vectors)(builder, valid_rows, *arguments)
            builder.branch(done)
    builder.position_at_end(done)


def _multiply_whole_tile(builder: Any, *arguments: Any) -> None:
    """Without the choice, which would take a good part of a short product's time."""
    _tile_product(TILE_ROWS, _TILE_VECTORS)(builder, I64(TILE_ROWS), *arguments)


def _copy_panel_row(builder: Any, source: Any, target: Any) -> None:
    width = _TILE_VECTORS * lanes_of(source)
    store_vector(builder, load_vector(builder, source, I64(0), width), target, I64(0))


def _copy_vector(builder: Any, source: Any, target: Any) -> None:
    store_vector(builder, load_vector(builder, source, I64(0), lanes_of(source)), target, I64(0))


def square_transposer(side: Callable[[Any], int]) -> Any:
    """An instruction that transposes a square, whose `side` follows from the source's pointer."""

    def emit(builder: Any, source: Any, source_step: Any, target: Any, target_step: Any) -> None:
        n = side(source)
        rows = [load_vector(builder, source, builder.mul(I64(r), source_step), n) for r in range(n)]
        block = n // 2
        while block:  # swap ever smaller blocks
            low = [n + i - block if i & block else i for i in range(n)]
            high = [n + i if i & block else i + block for i in range(n)]
            for r in range(n):
                if not r & block:
                    pair = rows[r], rows[r + block]
                    rows[r], rows[r + block] = (shuffle(builder, *pair, o) for o in (low, high))
            block //= 2
        for r, row in enumerate(rows):
            store_vector(builder, row, target, builder.mul(I64(r), target_step))

    return instruction(types.void, emit)


lane_count = instruction(WORD, lambda builder, pointer: I64(lanes_of(pointer)))
panel_width = instruction(WORD, lambda builder, pointer: I64(_TILE_VECTORS * lanes_of(pointer)))
multiply_tile = instruction(types.void, _multiply_tile)
multiply_whole_tile = instruction(types.void, _multiply_whole_tile)
copy_panel_row = instruction(types.void, _copy_panel_row)
copy_vector = instruction(types.void, _copy_vector)
transpose_square = square_transposer(lanes_of)
prefetch = instruction(types.void, _prefetch)
copy_tile_column = instruction(
    types.void,
    lambda builder, source, target: store_vector(
        builder, load_vector(builder, source, I64(0), TILE_ROWS), target, I64(0)
    ),
)
