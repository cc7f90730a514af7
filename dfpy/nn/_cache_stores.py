"""Where a cache keeps one layer's keys and values: in arrays that grow, or that have a capacity."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, Self, TypeAlias, final

import numpy as np

from dfpy._backends import CPU
from dfpy._core.device import Array, Backend, Call
from dfpy._core.dispatch import (
    SharedSource,
    Source,
    check_not_traced,
    current_interpreter,
    current_tracer,
    each_call,
    interpreted_by,
)
from dfpy._core.primitive import Emit, as_constant, off_tape
from dfpy._core.state import Cell, are_unshared
from dfpy._core.value import Value, leaf
from dfpy._dtypes import INDEX
from dfpy._errors import ArgumentError, JitError, OperandError, OutOfRangeError, TransformError
from dfpy._ops.cached_attention import WriteRows
from dfpy._ops.indexing import concat
from dfpy._ops.views import full

# All the keys and values; with a capacity, the new ones' span; and the writes that keep them.
Extended: TypeAlias = tuple[Sequence[Value], Value | None, Sequence[Call]]


class Store(ABC):
    """Its methods give writes, so that a call which fails later on changes nothing."""

    is_state: ClassVar[bool]  # which a jitted function may change, and which keeps its identity
    capacity: int | None = None
    # Cross-attention's keys and values, and what it made them from.
    _memory: Sequence[Value] = ()
    _sources: Sequence[Value] = ()

    @property
    @abstractmethod
    def length(self) -> int: ...

    @abstractmethod
    def part(self) -> Store:
        """An empty one, for a layer inside this one's."""

    @abstractmethod
    def branch(self, whole: Self | None) -> Self:
        """A copy that goes its own way, as a part of `whole` if there is one."""

    @abstractmethod
    def check_usable(self, name: str) -> None: ...

    @abstractmethod
    def read(self, device: Backend, source: Source) -> Sequence[Array]:
        """What a source makes of the length."""

    @abstractmethod
    def advancing(self, device: Backend, count: int) -> Sequence[Call]: ...

    @abstractmethod
    def extended(
        self, name: str, emit: Emit, new: Sequence[Value], check: Callable[[Sequence[Value]], None]
    ) -> Extended:
        """`check` is shown the keys and values that the new ones are to follow."""

    @abstractmethod
    def _has_keys(self) -> bool: ...

    def clearing(self) -> list[Call]:
        return [(setattr, self, "_memory", ()), (setattr, self, "_sources", ())]

    def rewinding(self) -> list[Call]:
        """The writes that would later take it back to this length, unless a branch does that."""
        return []

    def detach(self) -> None:
        """A memory is no part of the past: it is projected again, so that it gets its gradient."""
        self._memory = ()

    def is_traced(self) -> bool:
        """Whether a compiled step is being made, which will meet this store at other lengths."""
        return self.is_state and current_tracer() is not None

    def recall(self, sources: list[Value]) -> Sequence[Value]:
        """Cross-attention's keys and values, unless they were made from other sources."""
        if self._is_used() and bool(sources) == self._has_keys():
            raise ArgumentError(
                "MultiHeadAttention: a cache serves either self-attention or cross-attention. "
                "Give each its own KeyValueCache."
            )
        return self._memory if sources == self._sources and not self.is_traced() else ()

    def remembering(self, sources: list[Value], memory: Sequence[Value]) -> list[Call]:
        if self.is_traced():  # a compiled step outlives the weights that made the memory
            return []
        return [(setattr, self, "_sources", sources), (setattr, self, "_memory", memory)]

    def _is_used(self) -> bool:
        return bool(self._memory) or self._has_keys()


@final
class GrowingStore(Store):
    """What it holds is replaced and never changed, and obeys the tape's rules."""

    is_state = False

    def __init__(self) -> None:
        self._tracer, self._length = current_tracer(), 0
        self._values: Sequence[Value] = ()

    @property
    def length(self) -> int:
        return self._length

    def part(self) -> Store:
        return GrowingStore()

    def branch(self, whole: Self | None) -> Self:
        return copy.copy(self)

    def check_usable(self, name: str) -> None:
        if self._tracer is not current_tracer():
            raise JitError(
                f"{name}: a cache that grows cannot pass into or out of a jitted function. Make it "
                "with nn.KeyValueCache(capacity=...)."
            )

    def read(self, device: Backend, source: Source) -> Sequence[Array]:
        return source()[0]

    def advancing(self, device: Backend, count: int) -> Sequence[Call]:
        return [(setattr, self, "_length", self._length + count)]

    def extended(
        self, name: str, emit: Emit, new: Sequence[Value], check: Callable[[Sequence[Value]], None]
    ) -> Extended:
        check(self._values)
        *batch, count, _ = new[0].data.shape
        if self._values:
            new = [concat(emit, x, len(batch), "KeyValueCache") for x in zip(self._values, new)]
        return new, None, [(setattr, self, "_values", new), *self.advancing(new[0].device, count)]

    def _has_keys(self) -> bool:
        return bool(self._values)

    def clearing(self) -> list[Call]:
        return [*super().clearing(), (setattr, self, "_length", 0), (setattr, self, "_values", ())]

    def detach(self) -> None:
        super().detach()
        self._values = [leaf(each.data, each.device) for each in self._values]


@final
class FixedStore(Store):
    """Rows past the length mean nothing, so writing there changes nothing until the length does."""

    is_state = True
    capacity: int

    def __init__(self, capacity: int, whole: FixedStore | None = None) -> None:
        self.capacity, self._length = capacity, Cell(0)
        self.cells = [Cell(Value(np.empty(0, INDEX), CPU)) for _ in range(2)]
        self._cache: object = whole._cache if whole else object()  # which all its parts share

    @property
    def length(self) -> int:
        return self._length.value

    def part(self) -> Store:
        return interpreted_by(None, partial(FixedStore, self.capacity, self))

    def branch(self, whole: FixedStore | None) -> FixedStore:
        """The two share their arrays until one writes."""
        check_not_traced("copy.copy(cache)")
        twin = FixedStore(self.capacity, whole)
        twin._length.held = self._length.held
        twin._memory, twin._sources = self._memory, self._sources
        for own, other in zip(self.cells, twin.cells):
            other.held = own.held
        return twin

    def check_usable(self, name: str) -> None:
        interpreter = current_interpreter()
        if interpreter and (interpreter.levels or not interpreter.runs_kernels):
            raise TransformError(
                f"{name}: a cache with a capacity is state, which neither vmap nor an exported "
                "model can change. Pass no cache."
            )

    def read(self, device: Backend, source: Source) -> Sequence[Array]:
        return each_call(device, source)[0]

    def advancing(self, device: Backend, count: int) -> Sequence[Call]:
        return self._span(device, count)[1]

    def extended(
        self, name: str, emit: Emit, new: Sequence[Value], check: Callable[[Sequence[Value]], None]
    ) -> Extended:
        if emit is not off_tape:
            raise OperandError(
                f"{name}: no gradient flows through a cache with a capacity, and the input is on a "
                "tape. Train with no cache, or with one that grows: nn.KeyValueCache()."
            )
        check(self._arrays_for(new))
        span, writes = self._span(new[0].device, new[0].data.shape[-2])
        for cell, rows in zip(self.cells, new):
            in_place = current_interpreter() is None and are_unshared([cell])
            cell.value = as_constant(WriteRows(in_place), cell.value, rows, span)
        return [cell.value for cell in self.cells], span, writes

    def _has_keys(self) -> bool:
        return self.cells[0].held.data.ndim >= 2

    def _is_used(self) -> bool:
        return self._length.held > 0

    def clearing(self) -> list[Call]:
        """With zeros, since a mask's 0 would not hide an old NaN from a user's own product."""
        writes = [*super().clearing(), self._length.write(0)]
        for cell in self.cells:
            data, device = cell.held.data, cell.held.device
            writes.append(cell.write(full(device, data.shape, 0, data.dtype)))
        return writes

    def rewinding(self) -> list[Call]:
        return [(setattr, self._length, "held", self._length.held)]

    def _span(self, device: Backend, count: int) -> tuple[Value, Sequence[Call]]:
        """That of the next `count` positions, and the writes that take them."""
        source = _Span(self._cache, device, self.capacity, count, (self._length,))
        (span,), writes = each_call(device, source)
        return Value(span, device), writes

    def _arrays_for(self, new: Sequence[Value]) -> list[Value]:
        """The keys and the values. An empty store takes the batch, widths and type of the `new`."""
        for cell, rows in zip(self.cells, new) if not self._length.held else ():
            held, (*batch, _, width), dtype = cell.held, rows.data.shape, rows.data.dtype
            wanted = rows.device, (*batch, self.capacity, width), dtype
            if (held.device, held.data.shape, held.data.dtype) != wanted:
                cell.held = interpreted_by(None, partial(full, *wanted[:2], 0, dtype))
        return [cell.value for cell in self.cells]


@final
@dataclass(frozen=True)
class _Span(SharedSource):
    """Takes the next positions in some layers of one cache."""

    cache: object
    device: Backend
    capacity: int
    count: int
    lengths: tuple[Cell[int], ...]

    def __call__(self) -> tuple[list[Array], list[Call]]:
        start = common_length([each.value for each in self.lengths])
        if start + self.count > self.capacity:
            raise OutOfRangeError(
                f"KeyValueCache: it holds {start} of {self.capacity} positions, and cannot take "
                f"{self.count} more. Give it a larger capacity, or start again with .reset()."
            )
        span = self.device.from_host(np.array((start, stop := start + self.count), INDEX), INDEX)
        return [span], [each.write(stop) for each in self.lengths]

    def joined(self, following: Source) -> _Span | None:
        if (
            not isinstance(following, _Span)
            or replace(following, lengths=self.lengths) != self
            or following.lengths[0] in self.lengths
            or following.lengths[0].value != self.lengths[0].value
        ):
            return None
        return replace(self, lengths=self.lengths + following.lengths)


def common_length(lengths: Iterable[int]) -> int:
    """That of all the layers, between two passes."""
    first, *others = set(lengths)
    if others:
        raise ArgumentError(
            "KeyValueCache: its layers hold different numbers of positions. After a pass that "
            "was cut short, start again with .reset(). Otherwise run each layer once in a "
            "pass, and ask for the positions before the first."
        )
    return first
