"""Matrix products, on the CPU."""

import math
from typing import Any, Final

from dfpy._backends.cpu.device import CpuDevice, kernel_for
from dfpy._backends.cpu.fusing import RUNS_AFTER, Fused, loop_of
from dfpy._backends.cpu.gemm.engines import engine, has_pairs
from dfpy._backends.cpu.runtime.plans import (
    ELEMENT_GRAIN,
    NOTHING,
    PRODUCT_GRAIN,
    Plan,
    Planner,
    Streaming,
    cached_plan,
    launcher,
)
from dfpy._core.device import Array, Shape, in_computing_type
from dfpy._dtypes import F16, HALVES, StorageType, computing_type
from dfpy._ops.matmul import Matmul

_TINY: Final = 256  # multiplications for each matrix of a batch
_FEW_ROWS: Final = 4
# More are few for a matrix with contiguous columns, if those repay summing across a register.
_FEW_DOTS: Final = 12
_LONG_DOTS: Final = 256
_DOTS_BYTES: Final = 1 << 17  # of the matrix, for each task
_MOST_DOT_TASKS: Final = 64  # for each thread
_ROUNDED_FROM: Final = 1 << 15  # multiplications; in fewer, rounding takes longer than it saves
RUNS_AFTER[Matmul] = lambda *_: True


@kernel_for(Matmul)
def _matmul(
    op: Matmul, cpu: CpuDevice, left: Array, right: Array, *bias: Array, fused: Fused | None = None
) -> Any:
    dtype, (flip_left, flip_right) = left.dtype, op.transposed
    columns = right.shape[-1 - flip_right]
    if left.size * columns <= cpu.small_product:
        return cpu.reference(op, left, right, *bias)
    planner = cpu.started or cpu.planner()
    is_tiny = left.ndim > 2 and not bias and left.shape[-1] * left.shape[-2] * columns <= _TINY
    if dtype in HALVES and (is_tiny or (dtype == F16._numpy and not planner.host.converts_halves)):
        return _widened_matmul(op, cpu, left, right, *bias)
    a, b = (
        left.swapaxes(-2, -1) if flip_left else left,
        right.swapaxes(-2, -1) if flip_right else right,
    )
    if is_tiny:
        out = cpu.empty((*a.shape[:-1], columns), dtype)
        kernel = launcher(planner, "linalg.small.multiply", dtype, left.size * columns)
        planner.launch(*kernel, math.prod(a.shape[:-2]), a, b, out)
        return out
    size, wide = dtype.itemsize, computing_type(dtype)
    if size not in a.strides[-2:]:
        a = cpu.copy(a, dtype)
    if size not in b.strides[-2:]:
        b = cpu.copy(b, dtype)
    offsets = cpu.dense(bias[0], wide) if bias else NOTHING
    has_few_rows = len(a) <= _FEW_ROWS or (
        len(a) <= _FEW_DOTS and b.strides[0] == size and len(b) >= _LONG_DOTS
    )
    if a.ndim == 2 and (has_few_rows or (columns == 1 and not bias)):
        shape = len(a), columns
        rows, matrix = (a, b) if has_few_rows else (b.T, a.T)
        allocate, arguments = _few_rows_plan(
            planner, shape, matrix.size * -(-len(rows) // 2), dtype, matrix.strides[0] == size
        )
        planner.launch(*arguments, cpu.dense(rows, wide), matrix, out := allocate(), offsets)
    else:
        layouts = a.strides[-1] == size, b.strides[-1] == size
        allocate, arguments = _plan(planner, a.shape, columns, layouts, dtype, op.may_round)
        out = allocate()
        planner.launch(*arguments, a, b, out, offsets, *loop_of(fused, cpu, out))
    return out if dtype is wide else cpu.as_type(out, dtype)


_widened_matmul: Final = in_computing_type(_matmul)


@cached_plan
def _plan(
    planner: Planner,
    left: Shape,
    columns: int,
    by_rows: tuple[bool, bool],
    dtype: StorageType,
    may_round: bool,
) -> Plan:
    """`by_rows` says of each operand whether its rows are contiguous."""
    (*batch, rows, depth), wide = left, computing_type(dtype)
    is_exact = dtype in HALVES and dtype != F16._numpy
    is_worthwhile = rows * columns * depth >= _ROUNDED_FROM
    table = engine(planner, dtype, is_worthwhile and (may_round or is_exact))
    lanes, speed = planner.host.vector_bytes // wide.itemsize, 2 + 2 * has_pairs(table)

    def cost(rows: int, columns: int, streams_by_rows: bool, packs_by_rows: bool) -> float:
        """A rough count of cycles for each step of the sum. Streaming overlaps the arithmetic."""
        packing = columns * (0.3 if packs_by_rows else 0.6) + rows * (0 if streams_by_rows else 0.3)
        return rows * math.ceil(columns / lanes) / speed + packing

    # Computing the transpose instead can spare packing the larger operand.
    flipping = 0.4 * rows * columns / min(depth, 512)
    is_flipped = flipping + cost(columns, rows, not by_rows[1], not by_rows[0]) < cost(
        rows, columns, *by_rows
    )
    height, width = (columns, rows) if is_flipped else (rows, columns)
    tasks = planner.tasks(math.prod(left) * columns // PRODUCT_GRAIN)

    def repeats(parts: tuple[int, int]) -> float:
        """Each part of the rows packs its columns, and each part of the columns reads its rows."""
        is_narrow = width < parts[1] * 2 * lanes or height < parts[0] * 24
        return 0.5 * parts[0] * width + 0.25 * parts[1] * height + is_narrow * height * width / 128

    def best(tasks: int) -> tuple[int, int]:
        count = max(
            1, tasks // math.gcd(tasks, math.prod(batch)) if math.prod(batch) < 4 * tasks else 1
        )
        return min([(n, count // n) for n in range(1, count + 1) if not count % n], key=repeats)

    # More tasks than threads let one make up for another's delays, if that costs little.
    allowed = repeats(best(planner.threads)) + height * width / lanes / speed / 32
    while tasks > planner.threads and repeats(best(tasks)) > allowed:
        tasks = max(tasks // 2, planner.threads)
    row_parts, column_parts = best(tasks)
    kernel = planner.kernel("gemm.matmul.run", wide.name)
    allocate = planner.allocator((*batch, rows, columns), wide)
    return Plan(allocate, (kernel, tasks, table, is_flipped, row_parts, column_parts))


@cached_plan
def _few_rows_plan(
    planner: Planner, shape: Shape, elements: int, dtype: StorageType, by_dots: bool
) -> Plan:
    tasks, threads = planner.tasks(elements // (2 * ELEMENT_GRAIN)), planner.threads
    kernel = planner.kernel("gemm.few_rows.run", dtype.name)
    if by_dots and tasks > 1:  # cores get unequal shares of the memory's speed
        each = min(elements * dtype.itemsize // (threads * _DOTS_BYTES), _MOST_DOT_TASKS)
        kernel, tasks = Streaming(kernel), max(tasks, threads * each)
    return Plan(planner.allocator(shape, computing_type(dtype)), (kernel, tasks))
