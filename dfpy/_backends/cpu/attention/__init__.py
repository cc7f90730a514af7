"""Attention, on the CPU."""

import math
from collections.abc import Sequence
from typing import Any, Final

from dfpy._backends.cpu.device import CARRIERS, CpuDevice, kernel_for
from dfpy._backends.cpu.gemm.engines import engine
from dfpy._backends.cpu.runtime import abi
from dfpy._backends.cpu.runtime.plans import NOTHING, PRODUCT_GRAIN
from dfpy._core.device import Array, Shape
from dfpy._dtypes import F16, MASK, computing_type
from dfpy._ops.attention import TILED_QUERIES, aligned
from dfpy._ops.cached_attention import AttendCached, WriteRows
from dfpy._ops.random import Dropout
from dfpy._ops.reductions import Reduce
from dfpy._ops.scores import QUERY_BLOCK, fits_tiles
from dfpy._ops.tiled_attention import Attend, AttendBackward

_STATE_BYTES: Final = 5 << 16  # of the panels of queries that meet each block of keys
_PIECES: Final = 8  # that the gradient is cut into at least, whatever the number of threads
_MOST_TASKS: Final = 256
_DECODING_COST: Final = 16  # of a multiplication for a lone query, in those of a matrix product


@kernel_for(Attend)
def _attend(op: Attend, cpu: CpuDevice, *operands: Any, span: Array = NOTHING) -> tuple[Array, ...]:
    results = [cpu.empty(*each) for each in op.infer(*operands)]
    query, _, value = operands[:3]
    panels, groups = _panels(cpu, query, query.shape[-1] + value.shape[-1])
    pieces = math.prod(query.shape[:-2]) * groups
    _launch(cpu, "forward", op, operands, panels, pieces, [*results, span])
    return tuple(results)


@kernel_for(AttendCached)
def _attend_cached(op: AttendCached, cpu: CpuDevice, *operands: Any) -> Any:
    (query, key, value, span, *given), planner = operands, cpu.started or cpu.planner()
    dtype, wide, batch = query.dtype, computing_type(query.dtype), query.shape[:-2]
    if (
        not query.size
        or not fits_tiles(key.shape, value.shape, wide)
        or (dtype == F16._numpy and not planner.host.converts_halves)
    ):
        return cpu.reference(op, *operands)
    query = cpu.as_type(query, wide)
    masks = [
        cpu.dense(x, MASK if x.dtype == MASK else wide).reshape(aligned(x.shape, len(batch)))
        for x in given
    ]
    if query.shape[-2] >= TILED_QUERIES:
        tiled = Attend(op.causal, op.scale, 0, op.may_round)
        sources = [cpu.dense(x, wide) for x in (key, value)]
        out, _ = _attend(tiled, cpu, query, *sources, *masks, span=span)
    else:
        out, heads = cpu.empty((*query.shape[:-1], value.shape[-1]), wide), math.prod(batch)
        work = query.size * key.shape[-2] * _DECODING_COST
        planner.launch(
            planner.kernel("attention.decoding.run", dtype.name),
            *(planner.tasks(work // PRODUCT_GRAIN), heads, heads // math.prod(key.shape[:-2])),
            *(op.causal, float(op.scale), span, *_for_each_head(cpu, masks, batch)),
            *(_by_rows(cpu, query), cpu.contiguous(key), cpu.contiguous(value), out),
        )
    return cpu.as_type(out, dtype)


@kernel_for(WriteRows)
def _write_rows(op: WriteRows, cpu: CpuDevice, table: Array, rows: Array, span: Array) -> Array:
    planner = cpu.started or cpu.planner()
    out = table if op.in_place else cpu.empty(table.shape, table.dtype)
    kernel = planner.kernel("attention.writing.run", CARRIERS[table.itemsize])
    given = cpu.contiguous(table), _by_rows(cpu, rows), span
    planner.launch(kernel, 1, math.prod(table.shape[:-2]), *given, out)
    return out


@kernel_for(AttendBackward)
def _gradients(
    back: AttendBackward, cpu: CpuDevice, grad: Array, out: Array, statistics: Array, *operands: Any
) -> tuple[Array, ...]:
    (query, key, value), dtype = operands[:3], grad.dtype
    panels, groups = _panels(cpu, query, 5 * max(query.shape[-1], value.shape[-1]))
    heads, sources = math.prod(query.shape[:-2]), math.prod(key.shape[:-2])
    parts = min(heads // sources * groups, 1 << (math.ceil(_PIECES / sources) - 1).bit_length())
    of_query = cpu.empty(query.shape, dtype)
    sums = [cpu.empty((parts, *each.shape), dtype) for each in (key, value)]
    of_mask = NOTHING
    if back.of_mask:
        rows, keys = operands[3].shape[-2:]
        sums.append(cpu.full((1 if rows > 1 else parts, *query.shape[:-2], rows, keys), 0, dtype))
        of_mask = sums[2].reshape(-1, heads, rows, keys)
    given = [cpu.contiguous(out), cpu.contiguous(statistics), _by_rows(cpu, grad)]
    arrays = [*given, of_query, *sums[:2], of_mask]
    _launch(cpu, "backward", back.op, operands, panels, sources * parts, arrays)
    return of_query, *[cpu.run(Reduce("sum", (0,)), x) if len(x) > 1 else x[0] for x in sums]


def _panels(cpu: CpuDevice, query: Array, columns: int) -> tuple[int, int]:
    """How many panels of queries are taken together, and how many such groups a head has."""
    host = cpu.planner().host
    row_bytes = host.vector_bytes * host.vector_registers // 8
    count = math.ceil(query.shape[-2] * query.itemsize / row_bytes)
    most = max(
        1, min(4, _STATE_BYTES // (columns * row_bytes), math.prod(query.shape[:-2]) * count // 8)
    )
    groups = math.ceil(count / most)
    return math.ceil(count / groups), groups


def _launch(
    cpu: CpuDevice,
    name: str,
    op: Attend,
    operands: Sequence[Array],
    panels: int,
    pieces: int,
    arrays: Sequence[Array],
) -> None:
    planner, (query, key, value, *given) = cpu.planner(), operands
    seeds, batch = cpu.contiguous(given.pop()) if op.dropout else NOTHING, query.shape[:-2]
    heads, work = math.prod(batch), query.size * key.shape[-2]
    is_shared = planner.tasks(work // PRODUCT_GRAIN) > 1
    planner.launch(
        planner.kernel(f"attention.{name}.run", query.dtype.name),
        min(pieces, _MOST_TASKS) if is_shared else abi.BRIEF,
        *(engine(planner, query.dtype, op.may_round), heads, heads // math.prod(key.shape[:-2])),
        *(panels, op.causal, float(op.scale), *Dropout(op.dropout).settings(), seeds, QUERY_BLOCK),
        *_for_each_head(cpu, given, batch),
        *[_by_rows(cpu, each) for each in (query, key, value)],
        *arrays,
    )


def _for_each_head(cpu: CpuDevice, masks: Sequence[Array], batch: Shape) -> list[Array]:
    """Always two."""
    given = [cpu.broadcast(cpu.contiguous(x), (*batch, *x.shape[-2:])) for x in masks]
    return [*given, NOTHING, NOTHING][:2]


def _by_rows(cpu: CpuDevice, x: Array) -> Array:
    return x if x.strides[-1] == x.itemsize else cpu.copy(x, x.dtype)
