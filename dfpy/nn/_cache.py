"""What attention remembers from one call to the next."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, TypeAlias, final, overload

import numpy as np

from dfpy._backends import resolve
from dfpy._core.device import Array, Backend, Call, Device
from dfpy._core.dispatch import check_not_traced, interpreted_by
from dfpy._core.primitive import Emit, off_tape
from dfpy._core.provenance import Computed
from dfpy._core.state import commit
from dfpy._core.value import Value
from dfpy._dtypes import I64, INDEX
from dfpy._errors import ArgumentError, OperandError
from dfpy._ops.attention import Attention
from dfpy._ops.cached_attention import attend_filled
from dfpy._spec import errors, sequences
from dfpy._spec.axes import check_sizes, read_sizes
from dfpy._spec.settings import read_count
from dfpy._tensor.core import Core, tensor_argument, wrap
from dfpy._tensor.ranks import Tensor1D, Tensor2D, Tensor3D, Tensor4D
from dfpy._tensor.types import E2, A, B, C, D, Dyn, F, NoneTape, SizeOf
from dfpy.nn._cache_stores import Extended, FixedStore, GrowingStore, Store, common_length
from dfpy.nn._module import Module

Layer: TypeAlias = Module | int | str


@final
class KeyValueCache:
    """The keys and values of earlier positions, so that a call needs only the new ones.

    One cache serves one batch of sequences: in one attention layer, transformer layer or stack, or
    in all the layers of a model of your own, which name themselves with `layer=`. `len(cache)`
    counts the positions so far, and `copy.copy(cache)` is a branch that goes its own way.

    Without a `capacity` it grows, and what it holds obeys the tape's rules like any tensor. With
    one it is written in place, works under `df.jit`, and takes no tape.
    """

    def __init__(self, *, capacity: int | None = None) -> None:
        if capacity is None:
            self._start_with(GrowingStore())
        else:
            check_not_traced("KeyValueCache", "Make a cache with a capacity outside.")
            self._start_with(FixedStore(read_count("KeyValueCache", "capacity", capacity)))

    def _start_with(self, store: Store) -> KeyValueCache:
        self._store = store
        self._layers: dict[object, KeyValueCache] = {}  # those of a user's layers
        self._parts: Sequence[KeyValueCache] = ()  # those inside a transformer
        # The attributes of the layer that it serves, which `df.jit(layer)` shares.
        self._layer: dict[str, Any] | None = None
        self._last_asked = 0
        return self

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        if "_store" in attributes:
            vars(self).update(attributes)
        else:  # the first release could pickle only an empty one
            self._start_with(GrowingStore())

    @property
    def capacity(self) -> int | None:
        """The most positions that it can hold, or `None` if it grows."""
        return self._store.capacity

    def __len__(self) -> int:
        if self._store.is_traced():
            fix = "Use cache.positions(count), and test it with `cache is None`."
            check_not_traced("len(cache)", fix)
        return min(self._lengths())

    def __repr__(self) -> str:
        capacity = "" if self.capacity is None else f", capacity={self.capacity}"
        return f"KeyValueCache(length={interpreted_by(None, self.__len__)}{capacity})"

    def __copy__(self) -> KeyValueCache:
        return self._branch(None)

    def positions(
        self, count: SizeOf[A], /, *, device: str | Device = "cpu"
    ) -> Tensor1D[A, NoneTape, I64]:
        """Those of the next `count` tokens. Ask before the first layer has taken them."""
        name, backend = "KeyValueCache.positions", resolve("KeyValueCache.positions", device)
        check_sizes(name, sizes := read_sizes(name, (count,)))
        self._store.check_usable(name)
        (found,) = self._store.read(backend, partial(self._next_positions, backend, *sizes))
        return wrap(Value(found, backend))

    @overload
    def update(
        self,
        key: Tensor2D[A, D, NoneTape, E2],
        value: Tensor2D[A, F, NoneTape, E2],
        /,
        *,
        layer: Layer,
    ) -> tuple[Tensor2D[Dyn, D, NoneTape, E2], Tensor2D[Dyn, F, NoneTape, E2]]: ...
    @overload
    def update(
        self,
        key: Tensor3D[A, B, D, NoneTape, E2],
        value: Tensor3D[A, B, F, NoneTape, E2],
        /,
        *,
        layer: Layer,
    ) -> tuple[Tensor3D[A, Dyn, D, NoneTape, E2], Tensor3D[A, Dyn, F, NoneTape, E2]]: ...
    @overload
    def update(
        self,
        key: Tensor4D[A, B, C, D, NoneTape, E2],
        value: Tensor4D[A, B, C, F, NoneTape, E2],
        /,
        *,
        layer: Layer,
    ) -> tuple[Tensor4D[A, B, Dyn, D, NoneTape, E2], Tensor4D[A, B, Dyn, F, NoneTape, E2]]: ...
    def update(self, key: Any, value: Any, /, *, layer: Layer) -> tuple[Any, Any]:
        """Add a layer's keys and values, of shape (..., length, width), and give all of them.

        With a capacity they have that many rows, so mask those after each query's position.
        `nn.attention` does all of this itself.
        """
        name = "KeyValueCache.update"
        first = tensor_argument(name, key)
        if first._tape is not None:
            raise errors.taped_operand(name, False)
        new = first._floats(name), first._untaped(name, value)
        sequences.attention(key.shape, key.shape, value.shape)
        own = cache_of(name, self, layer)
        found, span, writes = own._extended(name, off_tape, first, new)
        if span is not None:
            found = [_made_from(each, [rows]) for each, rows in zip(found, new)]
        commit(writes)
        return wrap(found[0]), wrap(found[1])

    def reset(self) -> None:
        """Forget every position. Jitted functions that were traced with this cache still serve."""
        check_not_traced("KeyValueCache.reset")
        everything = list(self._everything())
        commit(write for each in everything for write in each._store.clearing())
        for each in everything:
            each._layer, each._last_asked = None, 0
        if not self._store.is_state:  # no trace knows them, so it may go on to another model
            self._layers, self._parts = {}, ()

    def detach(self) -> KeyValueCache:
        """A copy in which the earlier positions are constants, which stop gradient."""
        detached = copy.copy(self)
        for each in detached._everything():
            each._store.detach()
        return detached

    def _branch(self, whole: Store | None) -> KeyValueCache:
        twin = object.__new__(KeyValueCache)
        vars(twin).update(vars(self))
        twin._store = store = self._store.branch(whole)
        twin._layers = {key: each._branch(store) for key, each in self._layers.items()}
        twin._parts = [each._branch(store) for each in self._parts]
        return twin

    def _new_part(self) -> KeyValueCache:
        return object.__new__(KeyValueCache)._start_with(self._store.part())

    def _everything(self) -> Iterator[KeyValueCache]:
        yield self
        for each in (*self._parts, *self._layers.values()):
            yield from each._everything()

    def _lengths(self) -> list[int]:
        return [each._store.length for each in self._layers.values() or [self]]

    def _next_positions(self, device: Backend, count: int) -> tuple[list[Array], Sequence[Call]]:
        self._last_asked = start = common_length(self._lengths())
        return [device.from_host(np.arange(start, start + count, dtype=INDEX), INDEX)], ()

    def _owning(self, layer: Module) -> Call:
        return setattr, self, "_layer", vars(layer)

    def _extended(
        self, name: str, emit: Emit, query: Core[Any, Any, Any], new: Sequence[Value]
    ) -> Extended:
        def check(past: Sequence[Value]) -> None:
            for held, rows in zip(past, new):
                shape = query._matching(name, held).data.shape
                sequences.check_cached(name, shape, rows.data.shape)

        return self._store.extended(name, emit, new, check)


def attend_cached(
    name: str,
    cache: KeyValueCache,
    op: Attention,
    query: Core[Any, Any, Any],
    operands: Sequence[Value],
    masks_for: Callable[[int], list[Value]],
) -> tuple[Value, Sequence[Call]]:
    """From a query to the cache's keys and the new ones. The writes add those to the cache."""
    emit, (q, *new) = query._own(name), operands
    masks = masks_for(cache.capacity or cache._store.length + new[0].data.shape[-2])
    (k, v), span, writes = cache._extended(name, emit, query, new)
    if span is None:
        return op(emit, q, k, v, *masks), writes
    result = attend_filled(op, q, k, v, span, *masks)
    return _made_from(result, [*operands, *masks]), writes


def check_cache(layer: Module, cache: KeyValueCache | None) -> None:
    if cache is None:
        return
    _check_given(name := type(layer).__name__, cache)
    if cache._layers or (cache._layer is not None and cache._layer is not vars(layer)):
        raise ArgumentError(
            f"{name}: this cache was filled by another layer. Give each its own KeyValueCache."
        )


def cache_of(name: str, cache: KeyValueCache, layer: object) -> KeyValueCache:
    """The part of a model's cache that is one layer's."""
    _check_given(name, cache)
    if not isinstance(layer, Module | int | str):
        raise sequences.unnamed_layer(name)
    key = (id(vars(layer)),) if isinstance(layer, Module) else layer
    if key not in cache._layers:
        if cache._layer is not None or cache._last_asked:
            raise ArgumentError(
                f"{name}: the cache has positions that this layer has not seen. Give each model "
                "its own KeyValueCache, and ask for its positions before the first layer runs."
            )
        cache._layers[key] = cache._new_part()
    own = cache._layers[key]
    if key == next(iter(cache._layers)) and not cache._store.is_traced():  # a pass begins
        common_length(cache._lengths())
    if isinstance(layer, Module):
        check_cache(layer, own)
        commit([own._owning(layer)])
    return own


def with_parts(
    layer: Module,
    cache: KeyValueCache | None,
    count: int,
    x: Value,
    run: Callable[[Sequence[KeyValueCache | None]], Value],
) -> Value:
    """`run` gets a cache for each of a transformer's parts. If it raises, all is as it was."""
    check_cache(layer, cache)
    if cache is None:
        return run([None] * count)
    # The parts that are no state are drafts, which take the others' place once all has gone well.
    parts = cache._parts if cache._store.is_state else [*map(copy.copy, cache._parts)]
    parts = parts or [cache._new_part() for _ in range(count)]
    writes = cache._store.advancing(x.device, x.data.shape[-2])
    stores = [each._store for part in parts for each in part._everything()]
    undo = [write for store in stores for write in store.rewinding()]
    try:
        result = run(parts)
    except BaseException:
        commit(undo)
        raise
    commit([*writes, (setattr, cache, "_parts", parts), cache._owning(layer)])
    return result


def _check_given(name: str, cache: object) -> None:
    if not isinstance(cache, KeyValueCache):
        raise OperandError(f"{name}: cache is {cache!r:.60}. Pass an nn.KeyValueCache().")
    cache._store.check_usable(name)


def _made_from(result: Value, operands: Sequence[Value]) -> Value:
    """So that a tape refuses it, as it would anything else that was computed off the tape."""
    return Value(result.data, result.device, Computed([x.node for x in operands if x.node]))
