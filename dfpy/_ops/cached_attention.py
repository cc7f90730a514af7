"""Keys and values in arrays of a fixed capacity, which a compiled step can fill where they lie.

A span is an I64 pair: the first new position, and the one after the last. There are no gradients.
"""

from typing import Final, final

from dfpy._core.primitive import Emit, Layout, Primitive, as_constant, off_tape
from dfpy._core.value import Number, Value
from dfpy._expressions.nodes import where
from dfpy._ops.attention import Attention, Dropping
from dfpy._ops.elementwise import nary
from dfpy._ops.indexing import Gather, Lookup
from dfpy._ops.pointwise import ADD, WHERE
from dfpy._ops.reductions import broadcast_along, broadcast_to
from dfpy._ops.views import narrow, positions

_NAME: Final = "KeyValueCache"
_SOURCE: Final = nary(
    _NAME, lambda place, start, stop: where((place >= start) & (place < stop), place - start, -1)
)
_IS_BEFORE: Final = nary(_NAME, lambda place, stop: place < stop)


def bound(emit: Emit, span: Value, which: int, shape: tuple[int, ...]) -> Value:
    return broadcast_to(emit, narrow(emit, span, 0, which, which + 1), shape)


@final
class WriteRows(Primitive):
    """Of (..., capacity, width), new rows, and their span. `in_place` is only a permission."""

    in_place: bool = False

    name = _NAME

    def decompose(self, emit: Emit, table: Value, rows: Value, span: Value) -> Value:
        shape, axis = table.data.shape, table.data.ndim - 2
        ends = [bound(emit, span, which, (shape[axis],)) for which in (0, 1)]
        sources = emit(_SOURCE, positions(table.device, shape[axis]), *ends)
        is_old = emit(_IS_BEFORE, sources, Number(0, table.device))
        is_old = broadcast_along(emit, is_old, shape, (*range(axis), axis + 1))
        return emit(
            WHERE, table, is_old, emit(Gather(Lookup(_NAME, axis, padding=-1)), rows, sources)
        )


@final
class AttendCached(Primitive):
    """As `Attention`, but with a span after the value. The keys past it count for nothing."""

    causal: bool
    scale: float
    may_round: bool
    drop: Dropping | None = None

    name = "attention"

    def infer(self, query: Layout, key: Layout, value: Layout, *others: Layout) -> Layout:
        return Layout((*query.shape[:-1], value.shape[-1]), query.dtype)

    def decompose(
        self, emit: Emit, query: Value, key: Value, value: Value, span: Value, *masks: Value
    ) -> Value:
        op = Attention(False, self.drop, self.scale, self.may_round)
        seen = _visible(span, query, key, self.causal)
        return op.decompose(emit, query, key, value, *masks, seen)


def attend_filled(
    op: Attention, query: Value, key: Value, value: Value, span: Value, *masks: Value
) -> Value:
    """`op`, over the keys up to the span's end."""
    cached = AttendCached(op.causal, op.scale_for(query.data.shape[-1]), op.may_round, op.drop)
    if op.drop:  # which no kernel has
        return cached.decompose(off_tape, query, key, value, span, *masks)
    return as_constant(cached, query, key, value, span, *masks)


def _visible(span: Value, query: Value, key: Value, causal: bool) -> Value:
    """A mask of the keys that are filled, and under `causal` not later than the query."""
    queries, capacity = query.data.shape[-2], key.data.shape[-2]
    emit, device, shape = as_constant, span.device, (queries if causal else 1, capacity)
    lateness = emit(ADD, positions(device, shape[0]), Number(1 - shape[0], device))
    stops = emit(ADD, lateness, bound(emit, span, 1, shape[:1]))
    places = broadcast_to(emit, positions(device, capacity), shape)
    return emit(_IS_BEFORE, places, broadcast_along(emit, stops, shape, (1,)))
