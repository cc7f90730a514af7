"""Scaled dot-product attention, and the splitting of a sequence into heads."""

import math
from collections.abc import Callable
from typing import Final, final

from dfpy._core.device import Shape
from dfpy._core.onnx import Builder, Wire
from dfpy._core.primitive import Composite, Emit, Layout, as_constant
from dfpy._core.value import Number, Value
from dfpy._dtypes import MASK
from dfpy._expressions.nodes import where
from dfpy._ops.elementwise import nary
from dfpy._ops.indexing import Triangle, concat, split
from dfpy._ops.masking import FINITE_OR_ZERO, SCALED_OR_ZERO, NonFinite
from dfpy._ops.matmul import matmul
from dfpy._ops.reductions import broadcast_to
from dfpy._ops.softmax import SOFTMAX
from dfpy._ops.views import Slice, astype, full, reshape, swap_axes, widened
from dfpy._spec.formulas import are_same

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


@final
class Attention(Composite):
    """Of a query, key and value of shape (..., length, width) with equal batch axes, and any masks.

    A mask is Bool or additive, and has some of the leading batch axes and then two more.
    """

    causal: bool
    drop: Callable[[Emit, Value], Value] | None
    scale: float | None = None

    name = "attention"

    def infer(self, query: Layout, key: Layout, value: Layout, *masks: Layout) -> Layout:
        return Layout((*query.shape[:-1], value.shape[-1]), query.dtype)

    def decompose(self, emit: Emit, query: Value, key: Value, value: Value, *given: Value) -> Value:
        dtype, (*batch, queries, width), keys = (
            query.data.dtype,
            query.data.shape,
            key.data.shape[-2],
        )
        query, key, value = (
            widened(emit, x) for x in (query, key, value)
        )  # F16 scores would overflow
        masks = [
            reshape(emit, widened(emit, x), _aligned(x.data.shape, len(batch)), self.name)
            for x in given
        ]
        is_causal, non_finite = self.causal and queries > 1, None
        if (masks or is_causal) and 0 not in (*query.data.shape, *value.data.shape):
            non_finite = NonFinite(query, key, value, [x for x in masks if x.data.shape[-2] == 1])
            key, value = emit(FINITE_OR_ZERO, key), emit(FINITE_OR_ZERO, value)
        scale = Number(self._scale(width), query.device)
        query = emit(SCALED_OR_ZERO if non_finite else _SCALED, query, scale)

        blocks = []
        for start in range(0, queries or 1, QUERY_BLOCK):
            stop = min(start + QUERY_BLOCK, queries)
            seen = max(keys - (queries - stop), 0) if self.causal else keys
            transposed = swap_axes(emit, _corner(emit, key, 0, seen), -2, -1)
            scores = matmul(emit, _corner(emit, query, start, stop), transposed)
            shared = [_corner(emit, x, 0, 1, seen) for x in masks if x.data.shape[-2] == 1]
            own = [_corner(emit, x, start, stop, seen) for x in masks if x.data.shape[-2] != 1]
            if is_causal:  # the last query sees every key, and each earlier query one fewer
                everything = full(query.device, (stop - start, seen), True, MASK)
                own.append(as_constant(Triangle("tril", seen - (stop - start)), everything))
            for mask in (*shared, *own):
                op = _KEPT if mask.data.dtype == MASK else _BIASED
                scores = emit(op, scores, broadcast_to(emit, mask, scores.data.shape, self.name))
            weights = emit(SOFTMAX, scores)
            if self.drop:
                weights = self.drop(emit, weights)
            block = matmul(emit, weights, _corner(emit, value, 0, seen))
            blocks.append(non_finite.restored(emit, block, start, own) if non_finite else block)
        return astype(emit, concat(emit, blocks, len(batch)) if blocks[1:] else blocks[0], dtype)

    def has_onnx(self, query: Layout, key: Layout, value: Layout, *masks: Layout) -> bool:
        return self.drop is None and 0 not in (*query.shape, *value.shape)

    def to_onnx(self, graph: Builder, query: Wire, key: Wire, value: Wire, *masks: Wire) -> Wire:
        (*batch, queries, width), keys = query.shape, key.shape[-2]
        order = (*range(len(batch)), len(batch) + 1, len(batch))
        query, key, value = map(graph.widened, (query, key, value))
        scaled = graph.node("Mul", query, self._scale(width))
        scores = graph.node("MatMul", scaled, graph.node("Transpose", key, perm=order))
        for given in masks:
            mask = graph.reshape(given, _aligned(given.shape, len(batch)))
            if mask.dtype != MASK:
                scores = graph.node("Add", scores, graph.widened(mask))
                continue
            scores = graph.where(mask, scores, -math.inf)
            if are_same(mask.shape[-2:-1], (1,)):  # padding may hold anything, even NaN
                value = graph.where(graph.reshape(mask, (*mask.shape[:-2], keys, 1)), value, 0)
        if self.causal:
            rows = graph.node("Unsqueeze", graph.count(keys, keys - queries), [1])
            is_seen = graph.node("LessOrEqual", graph.count(keys), rows, gives=MASK)
            scores = graph.where(is_seen, scores, -math.inf)
        weights = SOFTMAX.to_onnx(graph, scores.having((*batch, queries, keys)))
        return graph.node("MatMul", weights, value)

    def _scale(self, width: int) -> float:
        return 1 / math.sqrt(width or 1) if self.scale is None else self.scale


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


def _aligned(mask: Shape, batch_axes: int) -> Shape:
    """With all the batch axes, or with none."""
    missing = batch_axes + 2 - len(mask) if mask[2:] else 0
    return (*mask[:-2], *[1] * missing, *mask[-2:])


def _corner(emit: Emit, x: Value, start: int, stop: int, columns: int | None = None) -> Value:
    """Those rows of each matrix, and its first `columns`."""
    shape = x.data.shape
    if stop - start == shape[-2] and columns in (None, shape[-1]):
        return x
    return emit(Slice(shape, (..., slice(start, stop), slice(columns))), x)
