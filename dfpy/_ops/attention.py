"""Scaled dot-product attention, and the splitting of a sequence into heads."""

import math
from collections.abc import Callable, Sequence
from typing import Final, NamedTuple

from dfpy._autodiff.op import Emit
from dfpy._autodiff.value import Number, Value
from dfpy._dtypes import Bool, computing_type
from dfpy._expressions.nodes import where
from dfpy._ops.elementwise import nary
from dfpy._ops.matmul import matmul
from dfpy._ops.pieces import concat, split
from dfpy._ops.softmax import softmax
from dfpy._ops.views import Broadcast, Slice, cast, reshape, swap_axes, widened

# Queries are taken this many at a time. That bounds the scores that exist off the tape, and under
# a causal mask it spares the products with later keys.
QUERY_BLOCK: Final = 128

_SCALED: Final = nary("attention", lambda query, scale: query * scale)
_BIASED: Final = nary("attention", lambda scores, bias: scores + bias)
# The softmax that follows sends exactly 0 to a score of -inf, so its gradient needs no masking.
_KEPT: Final = nary(
    "attention",
    lambda scores, keep: where(keep, scores, -math.inf),
    lambda g, y, scores, keep: (g, 0),
)


class Weighting(NamedTuple):
    """How scores become weights."""

    masks: Sequence[Value]  # Bool or additive, each with leading batch axes and then two more
    causal: bool
    drop: Callable[[Emit, Value], Value] | None
    scale: float | None = None


def attention(emit: Emit, query: Value, key: Value, value: Value, weighting: Weighting) -> Value:
    """The operands are (..., length, width), with equal batch axes."""
    dtype, wide = query.data.dtype, computing_type(query.data.dtype)  # F16 scores would overflow
    *batch, queries, width = query.data.shape
    keys = key.data.shape[-2]
    scale = 1 / math.sqrt(width or 1) if weighting.scale is None else weighting.scale
    query = emit(_SCALED, cast(emit, query, wide), Number(scale, query.device))
    key, value = cast(emit, key, wide), cast(emit, value, wide)
    masks = [_stretched(emit, mask, (*batch, queries, keys)) for mask in weighting.masks]

    blocks = []
    for start in range(0, queries or 1, QUERY_BLOCK):
        stop = min(start + QUERY_BLOCK, queries)
        seen = max(keys - (queries - stop), 0) if weighting.causal else keys
        transposed = swap_axes(emit, _corner(emit, key, 0, seen), -2, -1)
        scores = matmul(emit, _corner(emit, query, start, stop), transposed)
        parts = [_corner(emit, mask, start, stop, seen) for mask in masks]
        if weighting.causal and stop - start > 1:
            parts.append(_causal_mask(scores))
        for mask in parts:
            scores = emit(_KEPT if mask.data.dtype.kind == "b" else _BIASED, scores, mask)
        weights = softmax(emit, scores, -1, log=False)
        if weighting.drop:
            weights = weighting.drop(emit, weights)
        blocks.append(matmul(emit, weights, _corner(emit, value, 0, seen)))
    return cast(emit, concat(emit, blocks, len(batch)) if blocks[1:] else blocks[0], dtype)


def split_heads(emit: Emit, x: Value, count: int, heads: int) -> list[Value]:
    """`count` views of shape (..., heads, length, width), from their columns side by side."""
    *rows, columns = x.data.shape
    parts = [reshape(emit, x, (*rows, count * heads, columns // (count * heads)))]
    if count > 1:
        parts = split(emit, parts[0], [heads] * count, len(rows))
    return [swap_axes(emit, part, -3, -2) for part in parts]


def join_heads(emit: Emit, x: Value) -> Value:
    *batch, heads, length, width = x.data.shape
    return reshape(emit, swap_axes(emit, x, -3, -2), (*batch, length, heads * width))


def _stretched(emit: Emit, mask: Value, scores: tuple[int, ...]) -> Value:
    given = mask.data.shape
    if mask.data.dtype.kind == "f":
        mask = widened(emit, mask)
    aligned = (*given[:-2], *[1] * (len(scores) - len(given)), *given[-2:])
    return emit(Broadcast(aligned, scores), reshape(emit, mask, aligned, "attention"))


def _corner(emit: Emit, x: Value, start: int, stop: int, columns: int | None = None) -> Value:
    """Those rows of each matrix, and its first `columns`."""
    shape = x.data.shape
    if stop - start == shape[-2] and columns in (None, shape[-1]):
        return x
    return emit(Slice(shape, (..., slice(start, stop), slice(columns))), x)


def _causal_mask(scores: Value) -> Value:
    """The last query sees every key, and each earlier query one fewer."""
    device, shape = scores.device, scores.data.shape
    everything = device.full(shape[-2:], True, Bool._numpy)
    lower = device.triangle(everything, shape[-1] - shape[-2], lower=True)
    return Value(device.broadcast(lower, shape), device)
