"""Scaled dot-product attention, and the splitting of a sequence into heads."""

import math
from collections.abc import Callable, Sequence
from typing import Final, NamedTuple, final

from dfpy._core.device import Backend, Shape
from dfpy._core.dispatch import is_under_vmap
from dfpy._core.onnx import Builder, Wire
from dfpy._core.primitive import Composite, Emit, Layout, as_constant
from dfpy._core.value import Number, Value
from dfpy._dtypes import MASK
from dfpy._ops.indexing import concat, split, stack
from dfpy._ops.masking import FINITE_OR_ZERO, SCALED_OR_ZERO, NonFinite
from dfpy._ops.matmul import matmul
from dfpy._ops.random import Dropout
from dfpy._ops.scores import QUERY_BLOCK, SCALED, blocks, corner, fits_tiles, for_each_head
from dfpy._ops.softmax import SOFTMAX
from dfpy._ops.tiled_attention import Attend
from dfpy._ops.views import astype, reshape, swap_axes, widened
from dfpy._spec.formulas import are_same

# A tile has a lane for each query. With fewer, the scores are no larger than the keys.
TILED_QUERIES: Final = 4
_TILED_FROM: Final = 1 << 12  # multiplications


class Dropping(NamedTuple):
    probability: float
    draw_key: Callable[[Backend], Value]

    def __call__(self, emit: Emit, x: Value) -> Value:
        return emit(Dropout(self.probability), x, self.draw_key(x.device))


@final
class Attention(Composite):
    """Of a query, key and value of shape (..., length, width), and any masks.

    Their batch axes are equal, but that the last may be shorter in the key and the value. A mask is
    Bool or additive, and has some of the leading batch axes and then two more.
    """

    causal: bool
    drop: Dropping | None
    scale: float | None = None
    may_round: bool = False

    name = "attention"

    def infer(self, query: Layout, key: Layout, value: Layout, *masks: Layout) -> Layout:
        return Layout((*query.shape[:-1], value.shape[-1]), query.dtype)

    def decompose(self, emit: Emit, *operands: Value) -> Value:
        given, axes = operands[:3], operands[0].data.ndim - 2
        if not given[0].device.attends_in_halves:
            given = tuple([widened(emit, x) for x in given])
        masks = [widened(emit, x) for x in operands[3:]]
        masks = [reshape(emit, x, aligned(x.data.shape, axes), self.name) for x in masks]
        result = self._by_tiles(emit, given[0], given[1], given[2], masks)
        if result is None:
            query, key, value = (widened(emit, x) for x in given)  # F16 scores would overflow
            key, value = (for_each_head(emit, x, query) for x in (key, value))
            result = self._by_blocks(emit, query, key, value, masks)
        return astype(emit, result, operands[0].data.dtype)

    def _by_tiles(
        self, emit: Emit, query: Value, key: Value, value: Value, masks: Sequence[Value]
    ) -> Value | None:
        (*batch, queries, width), drop, device = query.data.shape, self.drop, query.device
        op = Attend(
            self.causal, self.scale_for(width), drop.probability if drop else 0, self.may_round
        )
        if (
            not op.runs_whole(device)
            or queries < TILED_QUERIES
            or masks[2:]
            or any(x.data.shape[-2] > 1 for x in masks[1:])
            or not fits_tiles(key.data.shape, value.data.shape, query.data.dtype)
            or query.data.size * key.data.shape[-2] < _TILED_FROM
            or (drop and is_under_vmap())  # examples share a stream
        ):
            return None
        others = [
            reshape(emit, x, (1,) * (len(batch) + 2 - x.data.ndim) + x.data.shape) for x in masks
        ]
        if drop:
            keys = [drop.draw_key(device) for _ in range(0, queries, QUERY_BLOCK)]
            others.append(stack(as_constant, keys, 0))
        return emit(op, query, key, value, *others)[0]

    def _by_blocks(
        self, emit: Emit, query: Value, key: Value, value: Value, masks: Sequence[Value]
    ) -> Value:
        (*batch, queries, width), non_finite = query.data.shape, None
        is_causal = self.causal and queries > 1
        if (masks or is_causal) and 0 not in (*query.data.shape, *value.data.shape):
            non_finite = NonFinite(query, key, value, [x for x in masks if x.data.shape[-2] == 1])
            key, value = emit(FINITE_OR_ZERO, key), emit(FINITE_OR_ZERO, value)
        scale = Number(self.scale_for(width), query.device)
        query, results = emit(SCALED_OR_ZERO if non_finite else SCALED, query, scale), []
        for start, _, seen, own, found in blocks(
            emit, query, key, masks, self.causal, self.may_round
        ):
            weights = self.drop(emit, found) if self.drop else found
            block = matmul(emit, weights, corner(emit, value, 0, seen), self.may_round)
            results.append(non_finite.restored(emit, block, start, own) if non_finite else block)
        return concat(emit, results, len(batch)) if results[1:] else results[0]

    def has_onnx(self, query: Layout, key: Layout, value: Layout, *masks: Layout) -> bool:
        return self.drop is None and 0 not in (*query.shape, *value.shape)

    def to_onnx(self, graph: Builder, query: Wire, key: Wire, value: Wire, *masks: Wire) -> Wire:
        (*batch, queries, width), keys = query.shape, key.shape[-2]
        order = (*range(len(batch)), len(batch) + 1, len(batch))
        key, value = (_repeated_heads(graph, x, tuple(batch)) for x in (key, value))
        query, key, value = map(graph.widened, (query, key, value))
        scaled = graph.node("Mul", query, self.scale_for(width))
        scores = graph.node("MatMul", scaled, graph.node("Transpose", key, perm=order))
        for given in masks:
            mask = graph.reshape(given, aligned(given.shape, len(batch)))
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

    def scale_for(self, width: int) -> float:
        return 1 / math.sqrt(width or 1) if self.scale is None else self.scale


def split_heads(emit: Emit, x: Value, heads: Sequence[int]) -> list[Value]:
    """Views of shape (..., heads, length, width), from their columns side by side."""
    *rows, columns = x.data.shape
    parts = [reshape(emit, x, (*rows, sum(heads), columns // sum(heads)))]
    if heads[1:]:
        parts = split(emit, parts[0], heads, len(rows))
    return [swap_axes(emit, part, -3, -2) for part in parts]


def join_heads(emit: Emit, x: Value) -> Value:
    *batch, heads, length, width = x.data.shape
    return reshape(emit, swap_axes(emit, x, -3, -2), (*batch, length, heads * width))


def aligned(mask: Shape, batch_axes: int) -> Shape:
    """With all the batch axes, or with none."""
    missing = batch_axes + 2 - len(mask) if mask[2:] else 0
    return (*mask[:-2], *[1] * missing, *mask[-2:])


def _repeated_heads(graph: Builder, x: Wire, batch: Shape) -> Wire:
    shape = x.shape
    if are_same(shape[:-2], batch):
        return x
    apart = graph.reshape(x, (*shape[:-2], 1, *shape[-2:]))
    repeated = graph.node("Expand", apart, (*shape[:-2], batch[-1] // shape[-3], *shape[-2:]))
    return graph.reshape(repeated, (*batch, *shape[-2:]))
