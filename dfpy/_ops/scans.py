"""Running sums, and the largest elements along an axis."""

import math
from collections.abc import Sequence
from functools import cache
from typing import final

from dfpy._core.device import Shape
from dfpy._core.onnx import Builder, Wire
from dfpy._core.primitive import Emit, Grads, Layout, MultiPrimitive, Needs
from dfpy._core.value import Number, Value
from dfpy._dtypes import FLOATS, INDEX, WIDE
from dfpy._expressions.nodes import equal, inputs, is_nan, where
from dfpy._expressions.program import Program
from dfpy._ops.elementwise import Map
from dfpy._ops.indexing import Gather, Lookup, Scatter, concat, pad, summed_exactly
from dfpy._ops.pointwise import ADD, EQ
from dfpy._ops.reductions import broadcast_to
from dfpy._ops.views import LinearMap, astype, copied, flip, narrow, positions, reshape, swap_axes


@final
class Cumsum(LinearMap):
    """Floats are summed in F64."""

    axis: int

    name = "cumsum"

    def decompose(self, emit: Emit, x: Value) -> Value:
        """Each round adds what lies twice as far back as in the last."""
        totals, axis, shift = (
            astype(emit, x, WIDE if x.data.dtype in FLOATS else INDEX),
            self.axis,
            1,
        )
        while shift < x.data.shape[axis]:
            sums = emit(
                ADD, narrow(emit, totals, axis, shift, None), narrow(emit, totals, axis, 0, -shift)
            )
            totals, shift = (
                concat(emit, [narrow(emit, totals, axis, 0, shift), sums], axis),
                2 * shift,
            )
        return astype(emit, totals, x.data.dtype)

    def adjoint(self, emit: Emit, grad: Value) -> Value:
        return flip(emit, emit(self, flip(emit, grad, (self.axis,))), (self.axis,))

    def to_onnx(self, graph: Builder, x: Wire) -> Wire:
        return graph.node("CumSum", graph.widened(x), graph.constant(self.axis, INDEX))


def cumsum(emit: Emit, x: Value, axis: int) -> Value:
    return summed_exactly(emit, "cumsum", x, lambda terms: emit(Cumsum(axis), terms))


@final
class TopK(MultiPrimitive):
    """The `k` first elements in order, and their positions. NaN is largest; ties are stable."""

    k: int
    axis: int
    largest: bool

    name = "topk"

    def infer(self, x: Layout) -> list[Layout]:
        shape = (*x.shape[: self.axis], self.k, *x.shape[self.axis + 1 :])
        return [Layout(shape, x.dtype), Layout(shape, INDEX)]

    def decompose(self, emit: Emit, x: Value) -> tuple[Value, Value]:
        """By a bitonic sorting network, in which each step is one pointwise pass."""
        keys, device = swap_axes(emit, x, self.axis, -1), x.device
        (*rows, length), wide = keys.data.shape, WIDE if x.data.dtype in FLOATS else INDEX
        count, size = math.prod(rows), 1 << max(length - 1, 0).bit_length()
        keys = pad(emit, astype(emit, keys, wide), 0, size - length, len(rows), 0)
        places = broadcast_to(emit, astype(emit, positions(device, size), wide), keys.data.shape)
        is_lower = reshape(emit, emit(EQ, positions(device, 2), Number(0, device)), (2, 1))
        limit = Number(float(length) if wide == WIDE else length, device)
        for level in range(size.bit_length() - 1):
            for half in [1 << each for each in range(level, -1, -1)]:
                pairs = (count * size // (2 * half), 2, half)
                own = [reshape(emit, each, pairs) for each in (keys, places)]
                others = [flip(emit, each, (1, 2) if half == 1 << level else (1,)) for each in own]
                sides = broadcast_to(emit, is_lower, pairs)
                keys, places = emit(_exchange(self.largest), *own, *others, sides, limit)
        firsts = narrow(emit, reshape(emit, places, (*rows, size)), len(rows), 0, self.k)
        indices = swap_axes(emit, copied(firsts, INDEX), self.axis, -1)
        return emit(Gather(self._lookup()), x, indices), indices

    def save(self, operands: Sequence[Value], results: Sequence[Value]) -> object:
        return operands[0].data.shape, results[1]

    def backward(self, emit: Emit, grad: Value, saved: tuple[Shape, Value], needs: Needs) -> Grads:
        return (emit(Scatter(self._lookup(), saved[0]), grad, saved[1]),)

    def to_onnx(self, graph: Builder, x: Wire) -> list[Wire]:
        values = graph.node(
            "TopK", graph.widened(x), [self.k], axis=self.axis, largest=self.largest
        )
        return [values, graph.output(values, 1, INDEX)]

    def _lookup(self) -> Lookup:
        return Lookup(self.name, self.axis, is_elementwise=True)


@cache
def _exchange(largest: bool) -> Map:
    """The lower of two partners takes what comes first. A place from `length` on is padding."""
    key, place, other, other_place, is_lower, length = inputs(6)
    high, low = (key, other) if largest else (other, key)
    is_tie = equal(key, other) | (is_nan(key) & is_nan(other))
    leads = where(is_tie, place < other_place, (high > low) | is_nan(high))
    is_real = (place < length) & (other_place < length)
    swaps = where(is_real, leads, place < other_place) ^ is_lower
    return Map(Program(where(swaps, other, key), where(swaps, other_place, place)))
