"""Attention, as a function and as a layer with several heads."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any, Generic, TypeAlias

from typing_extensions import TypeVar

from dfpy._core.device import Backend, Call, Device, Shape
from dfpy._core.precision import may_round
from dfpy._core.primitive import Emit
from dfpy._core.state import commit
from dfpy._core.value import Value
from dfpy._dtypes import F32, Bool, name_of
from dfpy._errors import ArgumentError
from dfpy._ops import attention as ops
from dfpy._ops.indexing import split
from dfpy._ops.matmul import linear
from dfpy._ops.reductions import broadcast_to
from dfpy._ops.views import reshape
from dfpy._spec import rules, sequences
from dfpy._spec.axes import check_sizes, read_sizes
from dfpy._spec.formulas import are_same
from dfpy._spec.settings import SHARE, read_count, read_setting
from dfpy._spec.sizes import UNKNOWN
from dfpy._tensor.core import Core, tensor_argument, wrap
from dfpy._tensor.random import draw_key, generator
from dfpy._tensor.ranks import Tensor1D, Tensor2D
from dfpy._tensor.tensor import Tensor
from dfpy._tensor.types import E2, E, In, NoneTape, Seed, Size, SizeOf, Tape
from dfpy.nn._cache import KeyValueCache, Layer, attend_cached, cache_of, check_cache
from dfpy.nn._initial import Starts, filled, filled_parameter, uniform, uniform_parameters
from dfpy.nn._linear import Linear
from dfpy.nn._module import Module

T = TypeVar("T", bound=Tensor[Any, Tape, Any])
KeyWidth = TypeVar("KeyWidth", bound=Size, default=In, covariant=True)
ValueWidth = TypeVar("ValueWidth", bound=Size, default=In, covariant=True)
Mask: TypeAlias = Tensor[Any, NoneTape, Any] | None
KeyMask: TypeAlias = Tensor[Any, NoneTape, Bool] | None
_ABSENT: Any = None


def attention(
    query: Tensor[Any, Tape, E2],
    key: Tensor[Any, NoneTape, E2],
    value: Tensor[Any, NoneTape, E2],
    *,
    mask: Mask = None,
    key_mask: KeyMask = None,
    causal: bool = False,
    scale: float | None = None,
    dropout: float = 0.0,
    rng: Seed | None = None,
    training: bool | None = None,
    cache: KeyValueCache | None = None,
    layer: Layer | None = None,
) -> Any:
    """softmax(scale * query @ key.T) @ value, for operands of shape (..., length, width).

    A query attends to a key where `mask` and `key_mask` are true; a float `mask` is added to the
    scores. An axis of size 1 in `mask` is shared. A query with no key left gives zeros. `scale` is
    1 / sqrt(width) by default. `dropout`, `rng` and `training` act on the weights as in
    `x.dropout`. In (batch, heads, length, width), the key and the value may have fewer heads, each
    serving a run of the query's. With the plugin, mypy knows the result's type.

    With a `cache`, the key and the value follow those that it holds for this `layer`, and join
    them. Masks cover them all, or with a capacity, that many.
    """
    name = "attention"
    emit = tensor_argument(name, query)._own(name)
    q, k, v = query._floats(name), query._untaped(name, key), query._untaped(name, value)
    sequences.attention(q.data.shape, k.data.shape, v.data.shape)
    masks_for = partial(_masks, name, emit, query, mask, key_mask, q.data.shape[:-1])
    if scale is not None:
        scale = read_setting(name, "scale", scale)
    drop = dropping(name, dropout, query._is_training if training is None else training, rng)
    op = ops.Attention(causal, drop, scale, may_round())
    if cache is None:
        return query._pass_on(name, op(emit, q, k, v, *masks_for(k.data.shape[-2])))
    found, writes = attend_cached(
        name, cache_of(name, cache, layer), op, query, (q, k, v), masks_for
    )
    result = query._pass_on(name, found)
    commit(writes)
    return result


class MultiHeadAttention(Module, Generic[In, E, KeyWidth, ValueWidth]):
    """Projects queries, keys and values, attends in each head, and projects the joined results.

    Parameters have the names, layouts and first values of PyTorch's `MultiheadAttention`. `kdim`
    and `vdim` are the widths of the key and the value, which are `embed_dim` by default. With
    `num_kv_heads`, there are only that many heads of keys and values, and so fewer rows for them.
    """

    in_proj_weight: Tensor2D[Any, In, NoneTape, E]
    """The projections of queries, keys and values, one above another. `None` if widths differ."""
    q_proj_weight: Tensor2D[In, In, NoneTape, E] = _ABSENT
    """The projection of queries if `kdim` or `vdim` is not `embed_dim`, and otherwise `None`."""
    k_proj_weight: Tensor2D[In, KeyWidth, NoneTape, E] = _ABSENT
    """Likewise, of keys."""
    v_proj_weight: Tensor2D[In, ValueWidth, NoneTape, E] = _ABSENT
    """Likewise, of values."""
    in_proj_bias: Tensor1D[Any, NoneTape, E]
    """`None` in a layer made with `bias=False`."""
    out_proj: Linear[In, In, E]
    """Projects the joined heads."""
    dropout: float
    """The probability of dropping an attention weight in training. It can be set."""
    _sharing = 1  # heads of queries for each of keys

    def __init__(
        self,
        embed_dim: SizeOf[In],
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        *,
        num_kv_heads: int | None = None,
        kdim: SizeOf[KeyWidth] | None = None,
        vdim: SizeOf[ValueWidth] | None = None,
        rng: Seed | None = None,
        dtype: type[E] = F32,  # type: ignore[assignment]
        device: str | Device = "cpu",
    ) -> None:
        name = "MultiHeadAttention"
        given = [embed_dim if each is None else each for each in (embed_dim, kdim, vdim)]
        widths = read_sizes(name, tuple(given))
        width = widths[0]
        self._num_heads = read_count(name, "num_heads", num_heads)
        check_sizes(name, widths)
        sequences.check_heads(name, width, self._num_heads)
        if num_kv_heads is not None:
            shared = read_count(name, "num_kv_heads", num_kv_heads)
            sequences.check_shared_heads(name, self._num_heads, shared)
            self._sharing = self._num_heads // shared
        if self._sharing > 1 and widths != (width,) * 3:  # the weights would belie their types
            raise ArgumentError(
                f"{name}: num_kv_heads cannot go with kdim or vdim. Project the keys and values "
                "with nn.Linear, and call nn.attention."
            )
        rows = self._shares(width)
        self.dropout = read_setting(name, "dropout", dropout, SHARE)
        source = generator(name, rng)

        def draw(*shape: int) -> Any:
            return uniform_parameters(name, _glorot(shape), source, dtype, device)(*shape)

        def zeros(size: int) -> Any:
            return filled_parameter(size, 0, dtype, device) if bias else None

        if widths == (width, width, width):
            self.in_proj_weight = draw(sum(rows), width)
        else:
            self.in_proj_weight = _ABSENT
            weights = [draw(width, each) for each in widths]
            self.q_proj_weight, self.k_proj_weight, self.v_proj_weight = weights
        self.in_proj_bias = zeros(sum(rows))
        self.out_proj = Linear(embed_dim, embed_dim, False, rng=source, dtype=dtype, device=device)
        self.out_proj.bias = zeros(width)

    def __call__(
        self,
        query: T,
        key: Tensor[Any, NoneTape, E] | None = None,
        value: Tensor[Any, NoneTape, E] | None = None,
        *,
        mask: Mask = None,
        key_mask: KeyMask = None,
        causal: bool = False,
        cache: KeyValueCache | None = None,
    ) -> T:
        """Attend from `query` to `key`, or without one to itself. `value` is the key by default.

        Each is (length, width) or (batch, length, width). Masks are as in `nn.attention`, whose
        batch axes here are (batch, heads). With a `cache`, they cover its keys too.
        """
        name = "MultiHeadAttention"
        emit, x = tensor_argument(name, query)._own(name), query._floats(name)
        widths = self._widths()
        sequences.check_sequence(name, x.data.shape, widths[0])
        parameters = self._projection(query, widths)
        sources = _sources(name, query, key, value, widths)
        check_cache(self, cache)
        recalled = () if cache is None else cache._store.recall(sources)
        held = [query._matching(name, each) for each in recalled]
        if sources:
            q, k, v = self._cross(emit, [x] if held else [x, *sources], parameters) + held
        else:
            joined = linear(emit, x, *[each for (each,) in parameters], may_round=may_round())
            q, k, v = ops.split_heads(emit, joined, self._shares(self._num_heads))

        masks_for = partial(_masks, name, emit, query, mask, key_mask, q.data.shape[:-1])
        drop = dropping(name, self.dropout, self._trains_on(query))
        op = ops.Attention(causal, drop, None, may_round())
        writes: Sequence[Call] = ()
        if cache is None or sources:
            heads = op(emit, q, k, v, *masks_for(k.data.shape[-2]))
        else:
            heads, writes = attend_cached(name, cache, op, query, (q, k, v), masks_for)
        if cache is not None and sources:
            advancing = cache._store.advancing(x.device, x.data.shape[-2])
            writes = [*advancing, *cache._store.remembering(sources, (k, v))]
        projected = self.out_proj(wrap(ops.join_heads(emit, heads), query._tape))
        result: T = query._pass_on(name, projected._value)
        if cache is not None:
            commit([*writes, cache._owning(self)])
        return result

    def __repr__(self) -> str:
        width, keys, values = self._widths()
        own = f", kdim={keys}, vdim={values}" if self.in_proj_weight is None else ""
        shared = f", num_kv_heads={self._num_heads // self._sharing}" * (self._sharing > 1)
        return f"MultiHeadAttention({width}, {self._num_heads}{shared}{own})"

    def _shares(self, count: int) -> list[int]:
        """The rows or heads of the queries, the keys and the values, from the first's."""
        return [count, *[count // self._sharing] * 2]

    def _weights(self) -> list[Any]:
        if self.in_proj_weight is None:
            return [self.q_proj_weight, self.k_proj_weight, self.v_proj_weight]
        return [self.in_proj_weight]

    def _widths(self) -> Shape:
        """Of the query, the key and the value."""
        widths = tuple([each.shape[-1] for each in self._weights()])
        return widths if widths[1:] else widths * 3

    def _starts(self) -> Starts:
        weights = [(each, uniform(_glorot(each.shape))) for each in self._weights()]
        return [*weights, (self.in_proj_bias, filled(0)), (self.out_proj.bias, filled(0))]

    def _projection(self, query: Core[Any, Any, Any], widths: Shape) -> list[list[Value]]:
        """The weight, whole or in three parts, and any bias."""
        name, width = "MultiHeadAttention", widths[0]
        parameters = [[query._untaped(name, each) for each in self._weights()]]
        rows = self._shares(width)
        for each, shape in zip(
            parameters[0], zip(rows if parameters[0][1:] else [sum(rows)], widths)
        ):
            rules.retyped(f"{name}'s projection", each.data.shape, shape)
        if self.in_proj_bias is not None:
            parameters.append([query._untaped(name, self.in_proj_bias)])
            rules.retyped(f"{name}'s projection", self.in_proj_bias.shape, (sum(rows),))
        return parameters

    def _cross(self, emit: Emit, inputs: list[Value], parameters: list[list[Value]]) -> list[Value]:
        """The heads of each input, by its own part of the projection."""
        rows, heads = self._shares(inputs[0].data.shape[-1]), self._shares(self._num_heads)
        thirds = [parts if parts[1:] else split(emit, parts[0], rows, 0) for parts in parameters]
        return [
            ops.split_heads(emit, linear(emit, x, *third, may_round=may_round()), [count])[0]
            for x, third, count in zip(inputs, zip(*thirds), heads)
        ]


def dropping(
    name: str, dropout: float, is_training: bool, rng: Seed | None = None
) -> ops.Dropping | None:
    """Applies dropout, if there is any to apply."""
    probability, source = read_setting(name, "dropout", dropout, SHARE), generator(name, rng)
    if not (probability and is_training):
        return None

    def draw(device: Backend) -> Value:
        # A fixed seed gives each block of queries a fixed seed of its own.
        seed = rng if rng is None or rng is source else int(source.integers(1 << 63))
        return draw_key(name, seed, device)

    return ops.Dropping(probability, draw)


def _glorot(shape: Sequence[int]) -> float:
    """The number of inputs for which the usual bound is sqrt(6 / (inputs + outputs))."""
    return sum(shape) / 6


def _sources(
    name: str, query: Core[Any, Any, Any], key: object, value: object, widths: Shape
) -> list[Value]:
    """What the keys and the values are made from, unless both are made from the query."""
    k = query._value if key is None else query._untaped(name, key)
    v = k if value is None else query._untaped(name, value)
    if key is None:
        sequences.check_default_source(name, "key", k.data.shape, widths[1])
    else:
        sequences.check_source(name, "key", k.data.shape, query.shape, UNKNOWN, widths[1])
    if value is None:
        sequences.check_default_source(name, "value", v.data.shape, widths[2])
    else:
        keys = k.data.shape[-2]
        sequences.check_source(name, "value", v.data.shape, query.shape, keys, widths[2])
    return [] if key is None and value is None else [k, v]


def _masks(
    name: str,
    emit: Emit,
    query: Core[Any, Any, Any],
    mask: Mask,
    key_mask: KeyMask,
    rows: Shape,
    keys: int,
) -> list[Value]:
    masks, scores = [], (*rows, keys)
    if mask is not None:
        dtype = tensor_argument(name, mask).dtype
        if dtype not in (Bool, query.dtype):
            raise sequences.wrong_mask_type(name, dtype.__name__, name_of(query._value.data.dtype))
        given = query._untaped(name, mask, dtype)
        sequences.check_mask(name, "mask", mask.shape, scores[:-2], scores[-2:])
        if are_same(mask.shape[-1:], (1,)):
            given = broadcast_to(emit, given, (*mask.shape[:-1], scores[-1]), name)
        masks.append(given)
    if key_mask is not None:
        kept = query._untaped(name, key_mask, Bool)
        sequences.check_mask(name, "key_mask", key_mask.shape, scores[:-2], scores[-1:])
        masks.append(reshape(emit, kept, (*key_mask.shape[:-1], 1, scores[-1])))
    return masks
