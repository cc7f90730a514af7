"""Cutting, joining and picking slices along an axis."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import cast, final

from dfpy._autodiff.builder import Builder, Wire
from dfpy._autodiff.op import Emit, Op
from dfpy._autodiff.value import Operand, Value
from dfpy._devices.interface import Array, Backend, Shape
from dfpy._devices.interface.indexing import Lookup
from dfpy._ops import forms
from dfpy._ops.views import Slice, reshape
from dfpy._shapes import pieces as rules


@final
class _Concat(Op):
    def __init__(self, name: str, sizes: Sequence[int], axis: int) -> None:
        self.name, self.sizes, self.axis = name, sizes, axis

    def forward(self, device: Backend, operands: Sequence[Array]) -> Array:
        return device.concat(operands, self.axis)

    def backward(
        self, emit: Emit, upstream: Value, saved: None, wanted: tuple[bool, ...]
    ) -> Sequence[Value | None]:
        pieces = split(emit, upstream, self.sizes, self.axis)
        return [piece if is_wanted else None for piece, is_wanted in zip(pieces, wanted)]

    def to_onnx(self, graph: Builder, operands: Sequence[Wire]) -> Wire:
        return graph.node("Concat", *operands, axis=self.axis)


@final
class Gather(Op):
    """Reads a table at indices. `back` is the gradient's lookup, if it leaves out more."""

    def __init__(self, lookup: Lookup, back: Lookup | None = None) -> None:
        self.name, self.lookup, self.back = lookup.operation, lookup, back or lookup

    def forward(self, device: Backend, operands: Sequence[Array]) -> Array:
        return device.gather(operands[0], operands[1], self.lookup)

    def save(self, operands: Sequence[Operand], result: Value) -> Operand:
        return operands[1]

    def backward(
        self, emit: Emit, upstream: Value, saved: Value, wanted: tuple[bool, ...]
    ) -> Sequence[Value | None]:
        return emit(Scatter(self.back), upstream, saved), None

    def to_onnx(self, graph: Builder, operands: Sequence[Wire]) -> Wire:
        (table, indices), lookup = operands, self.lookup
        if lookup.depth > 1:
            return graph.node("GatherND", table, indices)
        name = "GatherElements" if lookup.is_elementwise else "Gather"
        if lookup.padding is None:
            return graph.node(name, table, indices, axis=lookup.axis)
        is_padding = forms.equal(graph, indices, lookup.padding)
        picked = graph.node(
            name, table, forms.where(graph, is_padding, 0, indices), axis=lookup.axis
        )
        trailing = (1,) * (len(lookup.table) - lookup.axis - 1)
        return forms.where(graph, graph.reshape(is_padding, indices.shape + trailing), 0, picked)


@final
class Scatter(Op):
    """Adds into a table of zeros at indices."""

    def __init__(self, lookup: Lookup) -> None:
        self.name, self.lookup = lookup.operation, lookup

    def forward(self, device: Backend, operands: Sequence[Array]) -> Array:
        return device.scatter(operands[0], operands[1], self.lookup)

    def save(self, operands: Sequence[Operand], result: Value) -> Operand:
        return operands[1]

    def backward(
        self, emit: Emit, upstream: Value, saved: Value, wanted: tuple[bool, ...]
    ) -> Sequence[Value | None]:
        return emit(Gather(self.lookup), upstream, saved), None

    def to_onnx(self, graph: Builder, operands: Sequence[Wire]) -> Wire:
        """Not by ScatterND, whose threads in ONNX Runtime race where an index repeats."""
        (picked, indices), lookup = operands, self.lookup
        start, stop = lookup.axis, lookup.axis + lookup.depth
        parts = lookup.table[:start], lookup.table[start:stop], lookup.table[stop:]
        outer, size, inner = map(math.prod, parts)
        count = math.prod(indices.shape) // lookup.depth
        if lookup.depth > 1:
            places = graph.reshape(forms.count(graph, size), parts[1])
            indices = graph.node("GatherND", places, indices)
        indices = graph.reshape(indices, (count, 1))
        slices = graph.reshape(forms.widened(graph, picked), (outer, count, inner))
        if lookup.padding is not None:
            is_padding = forms.equal(graph, indices, lookup.padding)
            indices, slices = (forms.where(graph, is_padding, 0, x) for x in (indices, slices))
        zeros = graph.full((outer, size, inner), 0, slices.dtype)
        indices = graph.node("Expand", indices, (outer, count, inner))
        table = graph.node("ScatterElements", zeros, indices, slices, axis=1, reduction="add")
        return graph.reshape(graph.cast(table, picked.dtype), lookup.table)


def concat(emit: Emit, values: Sequence[Value], axis: int, name: str = "concat") -> Value:
    return emit(_Concat(name, [value.data.shape[axis] for value in values], axis), *values)


def pad(emit: Emit, x: Value, before: int, after: int, axis: int, value: float) -> Value:
    def margin(count: int) -> list[Value]:
        shape = cast("Shape", rules.with_size(x.data.shape, axis, count))
        return [Value(x.device.full(shape, value, x.data.dtype), x.device)] if count else []

    return concat(emit, [*margin(before), x, *margin(after)], axis, "pad")


def stack(emit: Emit, values: Sequence[Value], axis: int) -> Value:
    shape = values[0].data.shape
    slab = (*shape[:axis], 1, *shape[axis:])
    return concat(emit, [reshape(emit, value, slab, "stack") for value in values], axis, "stack")


def meld(emit: Emit, values: Sequence[Value]) -> Value:
    return concat(emit, [reshape(emit, x, (x.data.size,), "meld") for x in values], 0, "meld")


def unmeld(emit: Emit, vector: Value, shapes: Sequence[Shape]) -> list[Value]:
    parts = split(emit, vector, [math.prod(shape) for shape in shapes], 0)
    return [reshape(emit, part, shape) for part, shape in zip(parts, shapes)]


def split(emit: Emit, x: Value, sizes: Sequence[int], axis: int) -> list[Value]:
    pieces, start = [], 0
    for size in sizes:
        index = (*[slice(None)] * axis, slice(start, start + size))
        pieces.append(emit(Slice(x.data.shape, index), x))
        start += size
    return pieces


def take(emit: Emit, x: Value, indices: Value, axis: int, padding: int | None = None) -> Value:
    return emit(_taking(x.data.shape, indices.data.shape, axis, padding), x, indices)


def embed(emit: Emit, table: Value, ids: Value, frozen_row: int | None) -> Value:
    return emit(_embedding(table.data.shape, ids.data.shape, frozen_row), table, ids)


@lru_cache(1024)
def _taking(table: Shape, indices: Shape, axis: int, padding: int | None) -> Gather:
    picked = (*table[:axis], *indices, *table[axis + 1 :])
    return Gather(Lookup("take", table, picked, axis, padding=padding))


@lru_cache(1024)
def _embedding(table: Shape, ids: Shape, frozen_row: int | None) -> Gather:
    """A table has no end to count from, so a negative id is a mistake."""
    picked = cast("Shape", rules.take("Embedding", table, ids, 0))
    lookup = Lookup("Embedding", table, picked, 0, wraps=False)
    return Gather(lookup, lookup._replace(padding=frozen_row))
