"""Attention's weights for a block of queries, in plain primitives."""

import math
from collections.abc import Iterator, Sequence
from typing import Final, NamedTuple

from dfpy._core.device import Shape
from dfpy._core.primitive import Emit, as_constant
from dfpy._core.value import Value
from dfpy._dtypes import MASK, StorageType
from dfpy._expressions.nodes import where
from dfpy._ops.elementwise import nary
from dfpy._ops.indexing import Triangle
from dfpy._ops.matmul import matmul
from dfpy._ops.reductions import broadcast_to
from dfpy._ops.softmax import SOFTMAX
from dfpy._ops.views import Slice, full, reshape, swap_axes
from dfpy._spec.formulas import are_same

# Queries are taken this many at a time. That bounds the scores that exist off the tape, and under
# a causal mask it spares the products with later keys. Each block has its own random key.
QUERY_BLOCK: Final = 128
_WIDEST_ROW_BYTES: Final = 2048

SCALED: Final = nary("attention", lambda query, scale: query * scale)
_BIASED: Final = nary("attention", lambda scores, bias: scores + bias)
# The softmax that follows sends exactly 0 to a score of -inf, so its gradient needs no masking.
_KEPT: Final = nary(
    "attention",
    lambda scores, keep: where(keep, scores, -math.inf),
    lambda g, y, scores, keep: (g, 0),
)


class Block(NamedTuple):
    start: int
    stop: int
    seen: int  # keys
    masks: list[Value]  # those that differ between its queries
    weights: Value


def fits_tiles(key: Shape, value: Shape, dtype: StorageType) -> bool:
    """Whether attention's kernels take such keys and values."""
    is_narrow = max(key[-1], value[-1]) * dtype.itemsize <= _WIDEST_ROW_BYTES
    return key[-2] >= 2 and 0 not in value and is_narrow


def blocks(
    emit: Emit, query: Value, key: Value, masks: Sequence[Value], causal: bool, may_round: bool
) -> Iterator[Block]:
    """The query is already scaled."""
    queries, keys = query.data.shape[-2], key.data.shape[-2]
    for start in range(0, queries or 1, QUERY_BLOCK):
        stop = min(start + QUERY_BLOCK, queries)
        seen = max(keys - (queries - stop), 0) if causal else keys
        transposed = swap_axes(emit, corner(emit, key, 0, seen), -2, -1)
        scores = matmul(emit, corner(emit, query, start, stop), transposed, may_round)
        shared = [corner(emit, x, 0, 1, seen) for x in masks if x.data.shape[-2] == 1]
        own = [corner(emit, x, start, stop, seen) for x in masks if x.data.shape[-2] != 1]
        if causal and queries > 1:  # the last query sees every key, and each earlier one fewer
            everything = full(query.device, (stop - start, seen), True, MASK)
            own.append(as_constant(Triangle("tril", seen - (stop - start)), everything))
        for mask in (*shared, *own):
            op = _KEPT if mask.data.dtype == MASK else _BIASED
            scores = emit(op, scores, broadcast_to(emit, mask, scores.data.shape, "attention"))
        yield Block(start, stop, seen, own, emit(SOFTMAX, scores))


def corner(emit: Emit, x: Value, start: int, stop: int, columns: int | None = None) -> Value:
    """Those rows of each matrix, and its first `columns`."""
    shape = x.data.shape
    if stop - start == shape[-2] and columns in (None, shape[-1]):
        return x
    return emit(Slice(shape, (..., slice(start, stop), slice(columns))), x)


def for_each_head(emit: Emit, x: Value, query: Value) -> Value:
    """Keys or values, with each head repeated for the heads of queries that share it."""
    shape, batch = x.data.shape, query.data.shape[:-2]
    if are_same(shape[:-2], batch):
        return x
    apart = reshape(emit, x, (*shape[:-2], 1, *shape[-2:]))
    repeated = broadcast_to(emit, apart, (*shape[:-2], batch[-1] // shape[-3], *shape[-2:]))
    return reshape(emit, repeated, (*batch, *shape[-2:]), "attention")
