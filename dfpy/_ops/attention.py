"""Scaled dot-product attention, and the splitting of a sequence into heads."""

import math
from collections.abc import Callable, Sequence
from typing import Final, NamedTuple

from dfpy._autodiff.op import Emit
from dfpy._autodiff.value import Number, Value
from dfpy._dtypes import Bool, computing_type
from dfpy._expressions.nodes import where
from dfpy._ops.elementwise import nary
from dfpy._ops.masking import FINITE_OR_ZERO, SCALED_OR_ZERO, NonFinite, stretched
from dfpy._ops.matmul import matmul
from dfpy._ops.pieces import concat, split
from dfpy._ops.softmax import softmax
from dfpy._ops.views import Slice, cast, reshape, swap_axes, widened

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
    query, key, value = (cast(emit, each, wide) for each in (query, key, value))
    masks = [_aligned(emit, mask, len(batch)) for mask in weighting.masks]
    is_masked = bool(masks) or (weighting.causal and queries > 1)
    non_finite = None
    if is_masked and 0 not in (*query.data.shape, *value.data.shape):
        non_finite = NonFinite(query, key, value, [x for x in masks if x.data.shape[-2] == 1])
        key, value = emit(FINITE_OR_ZERO, key), emit(FINITE_OR_ZERO, value)
    query = emit(SCALED_OR_ZERO if non_finite else _SCALED, query, Number(scale, query.device))

    blocks = []
    for start in range(0, queries or 1, QUERY_BLOCK):
        stop = min(start + QUERY_BLOCK, queries)
        seen = max(keys - (queries - stop), 0) if weighting.causal else keys
        transposed = swap_axes(emit, _corner(emit, key, 0, seen), -2, -1)
        scores = matmul(emit, _corner(emit, query, start, stop), transposed)
        shared = [_corner(emit, x, 0, 1, seen) for x in masks if x.data.shape[-2] == 1]
        own = [_corner(emit, x, start, stop, seen) for x in masks if x.data.shape[-2] != 1]
        if weighting.causal and queries > 1:
            own.append(_causal_mask(scores))
        for mask in (*shared, *own):
            op = _KEPT if mask.data.dtype.kind == "b" else _BIASED
            scores = emit(op, scores, stretched(emit, mask, scores.data.shape))
        weights = softmax(emit, scores, -1, log=False)
        if weighting.drop:
            weights = weighting.drop(emit, weights)
        block = matmul(emit, weights, _corner(emit, value, 0, seen))
        blocks.append(non_finite.restored(emit, block, start, own) if non_finite else block)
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


def _aligned(emit: Emit, mask: Value, batch_axes: int) -> Value:
    """With all the batch axes, or with none."""
    given = mask.data.shape
    if mask.data.dtype.kind == "f":
        mask = widened(emit, mask)
    missing = batch_axes + 2 - len(given) if given[2:] else 0
    return reshape(emit, mask, (*given[:-2], *[1] * missing, *given[-2:]), "attention")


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
    return Value(device.triangle(everything, shape[-1] - shape[-2], lower=True), device)
