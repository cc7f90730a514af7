"""Attention as one primitive, for a device whose kernel keeps no matrix of scores."""

import functools
import math
from collections.abc import Sequence
from itertools import zip_longest
from typing import Final, final

from dfpy._core.primitive import (
    Emit,
    FusedGradient,
    Grads,
    Layout,
    MultiPrimitive,
    Needs,
    Primitive,
    as_constant,
)
from dfpy._core.value import Number, Value
from dfpy._dtypes import computing_type
from dfpy._expressions.nodes import equal, where
from dfpy._ops.elementwise import nary
from dfpy._ops.indexing import concat, pad
from dfpy._ops.masking import FINITE_OR_ZERO, SCALED_OR_ZERO
from dfpy._ops.matmul import matmul
from dfpy._ops.pointwise import ADD
from dfpy._ops.random import Dropout
from dfpy._ops.reductions import reduce_sum
from dfpy._ops.scores import SCALED, blocks, corner, for_each_head
from dfpy._ops.softmax import SoftmaxBackward
from dfpy._ops.views import Slice, astype, reshape, swap_axes, widened

# A result that is not finite sends NaN back, unless the loss ignores it.
FLAWED: Final = nary(
    "attention",
    lambda g, y: g * where(equal(g, 0) | (abs(y) < math.inf), 1, math.nan),
)


@final
class Attend(MultiPrimitive):
    """Of a query, a key, a value, up to two masks with all their axes, and any keys for dropout.

    Only the first mask may be additive. It also gives two statistics of each query's weights.
    """

    causal: bool
    scale: float
    dropout: float
    may_round: bool

    name = "attention"

    def infer(self, query: Layout, key: Layout, value: Layout, *others: Layout) -> list[Layout]:
        *batch, queries, _ = query.shape
        statistics = Layout((*batch, 2, queries), computing_type(query.dtype))
        return [Layout((*batch, queries, value.shape[-1]), query.dtype), statistics]

    def save(self, operands: Sequence[Value], results: Sequence[Value]) -> Sequence[Value]:
        return *results, *operands

    def backward(self, emit: Emit, grad: Value, saved: Sequence[Value], needs: Needs) -> Grads:
        gradients = [*AttendBackward(self, True in needs[3:])(emit, grad, *saved)]
        if gradients[3:]:
            shape, found = saved[5].data.shape, gradients[3].data.shape
            shared = tuple([axis for axis, size in enumerate(shape) if size != found[axis]])
            gradients[3] = reshape(emit, reduce_sum(emit, gradients[3], shared), shape)
        return [each if is_needed else None for each, is_needed in zip_longest(gradients, needs)]

    def with_leading_axis(self, size: int) -> Primitive | None:
        return self if size and not self.dropout else None


@final
class AttendBackward(FusedGradient):
    """Of the gradient, `op`'s results and its operands. A mask's gradient has every batch axis."""

    op: Attend
    of_mask: bool

    name = "attention_backward"

    def infer(self, grad: Layout, out: Layout, statistics: Layout, *given: Layout) -> list[Layout]:
        layouts = [Layout(each.shape, grad.dtype) for each in given[:3]]
        if self.of_mask:
            layouts.append(Layout((*grad.shape[:-2], *given[3].shape[-2:]), statistics.dtype))
        return layouts

    def with_leading_axis(self, size: int) -> Primitive | None:
        return self if self.op.with_leading_axis(size) else None

    def decompose(
        self, emit: Emit, grad: Value, out: Value, statistics: Value, *operands: Value
    ) -> tuple[Value, ...]:
        op, axis, dtype = self.op, grad.data.ndim - 2, grad.data.dtype
        grad, out, query, key, value, *masks = (widened(emit, x) for x in (grad, out, *operands))
        seeds, keys = masks.pop() if op.dropout else None, key.data.shape[-2]
        key, value = (for_each_head(emit, each, query) for each in (key, value))
        scale, is_guarded = Number(op.scale, grad.device), op.causal or masks
        query = emit(SCALED_OR_ZERO if is_guarded else SCALED, query, scale)
        if is_guarded:
            key, value = emit(FINITE_OR_ZERO, key), emit(FINITE_OR_ZERO, value)
            grad = emit(FLAWED, grad, out)

        def product(left: Value, right: Value) -> Value:
            return matmul(emit, left, right, op.may_round)

        def dropped(x: Value, number: int) -> Value:
            if seeds is None:
                return x
            seed = as_constant(Slice(seeds.data.shape, (number,)), seeds)
            return emit(Dropout(op.dropout), x, seed)

        def transposed(x: Value) -> Value:
            return swap_axes(emit, x, -2, -1)

        of_query, of_key, of_value, of_scores = [], [], [], []
        found = blocks(emit, query, key, masks, op.causal, op.may_round)
        for number, (start, stop, seen, _, weights) in enumerate(found):
            q, g = (corner(emit, each, start, stop) for each in (query, grad))
            of_weights = dropped(product(g, transposed(corner(emit, value, 0, seen))), number)
            slopes = SoftmaxBackward(False)(emit, of_weights, weights)
            of_query.append(product(slopes, corner(emit, key, 0, seen)))
            slopes, weights = (
                pad(emit, each, 0, keys - seen, axis + 1, 0)
                for each in (slopes, dropped(weights, number))
            )
            of_key.append(product(transposed(slopes), q))
            of_value.append(product(transposed(weights), g))
            of_scores.append(slopes)

        def summed(terms: list[Value], like: Value) -> Value:
            total, shape = functools.reduce(lambda a, b: emit(ADD, a, b), terms), like.data.shape
            shared = (*shape[:-2], total.data.size // like.data.size, *shape[-2:])
            return reduce_sum(emit, reshape(emit, total, shared), (axis,))

        gradients = [emit(SCALED, concat(emit, of_query, axis), scale)]
        gradients += summed(of_key, operands[1]), summed(of_value, operands[2])
        gradients = [astype(emit, each, dtype) for each in gradients]
        if self.of_mask:
            whole = concat(emit, of_scores, axis)
            if masks[0].data.shape[-2] == 1:
                row = (*whole.data.shape[:-2], 1, keys)
                whole = reshape(emit, reduce_sum(emit, whole, (axis,)), row)
            gradients.append(whole)
        return tuple(gradients)
