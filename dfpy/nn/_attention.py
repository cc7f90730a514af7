"""Attention, as a function and as a layer with several heads."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Generic, TypeAlias, TypeVar

from dfpy._core.device import Device, Shape
from dfpy._core.primitive import Emit
from dfpy._core.value import Value
from dfpy._dtypes import F32, Bool, name_of
from dfpy._ops import attention as ops
from dfpy._ops import random as sampling
from dfpy._ops.indexing import concat, split
from dfpy._ops.matmul import linear
from dfpy._ops.views import reshape
from dfpy._spec import rules, sequences
from dfpy._spec.axes import check_sizes, read_sizes
from dfpy._spec.settings import SHARE, read_count, read_setting
from dfpy._spec.sizes import UNKNOWN
from dfpy._tensor.core import Core, tensor_argument, wrap
from dfpy._tensor.random import draw_key, generator
from dfpy._tensor.ranks import Tensor1D, Tensor2D
from dfpy._tensor.tensor import Tensor
from dfpy._tensor.types import E2, E, In, NoneTape, Seed, SizeOf, Tape
from dfpy.nn._cache import KeyValueCache, check_cache
from dfpy.nn._initial import filled_parameter, uniform_parameters
from dfpy.nn._linear import Linear
from dfpy.nn._module import Module

T = TypeVar("T", bound=Tensor[Any, Tape, Any])
Mask: TypeAlias = Tensor[Any, NoneTape, Any] | None
KeyMask: TypeAlias = Tensor[Any, NoneTape, Bool] | None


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
) -> Any:
    """softmax(scale * query @ key.T) @ value, for operands of shape (..., length, width).

    A query attends to a key where `mask` and `key_mask` are true; a float `mask` is added to the
    scores. A query with no key left gives zeros. `scale` is 1 / sqrt(width) by default. `dropout`,
    `rng` and `training` act on the weights as in `x.dropout`. With the plugin, mypy knows the
    result's type.
    """
    name = "attention"
    emit = tensor_argument(name, query)._own(name)
    q, k, v = query._floats(name), query._untaped(name, key), query._untaped(name, value)
    sequences.attention(q.data.shape, k.data.shape, v.data.shape)
    masks = _masks(name, emit, query, mask, key_mask, (*q.data.shape[:-1], k.data.shape[-2]))
    if scale is not None:
        scale = read_setting(name, "scale", scale)
    drop = dropping(name, dropout, query._is_training if training is None else training, rng)
    return query._pass_on(name, ops.Attention(causal, drop, scale)(emit, q, k, v, *masks))


class MultiHeadAttention(Module, Generic[In, E]):
    """Projects queries, keys and values, attends in each head, and projects the joined results.

    Parameters have the names, layouts and first values of PyTorch's `MultiheadAttention`.
    """

    in_proj_weight: Tensor2D[Any, In, NoneTape, E]
    """The projections of queries, keys and values, one above another."""
    in_proj_bias: Tensor1D[Any, NoneTape, E]
    """`None` in a layer made with `bias=False`."""
    out_proj: Linear[In, In, E]
    """Projects the joined heads."""
    dropout: float
    """The probability of dropping an attention weight in training. It can be set."""

    def __init__(
        self,
        embed_dim: SizeOf[In],
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        *,
        rng: Seed | None = None,
        dtype: type[E] = F32,  # type: ignore[assignment]
        device: str | Device = "cpu",
    ) -> None:
        name = "MultiHeadAttention"
        (width,) = read_sizes(name, (embed_dim,))
        self._num_heads = read_count(name, "num_heads", num_heads)
        check_sizes(name, (width,))
        sequences.check_heads(name, width, self._num_heads)
        self.dropout = read_setting(name, "dropout", dropout, SHARE)
        source = generator(name, rng)
        # Glorot's bound is sqrt(6 / (inputs + outputs)).
        draw = uniform_parameters(name, (width + 3 * width) / 6, source, dtype, device)

        def zeros(size: int) -> Any:
            return filled_parameter(size, 0, dtype, device) if bias else None

        self.in_proj_weight, self.in_proj_bias = draw(3 * width, width), zeros(3 * width)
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
        sequences.check_sequence(name, x.data.shape, self.in_proj_weight.shape[-1])
        parameters, sources = self._projection(query), _sources(name, query, key, value)
        check_cache(self, cache)
        held = [] if cache is None else [query._matching(name, v) for v in cache._recall(sources)]
        if sources:
            q, k, v = self._cross(emit, [x] if held else [x, *sources], parameters) + held
        else:
            q, k, v = self._continued(emit, x, parameters, held)

        masks = _masks(name, emit, query, mask, key_mask, (*q.data.shape[:-1], k.data.shape[-2]))
        drop = dropping(name, self.dropout, self._trains_on(query))
        heads = ops.Attention(causal, drop)(emit, q, k, v, *masks)
        projected = self.out_proj(wrap(ops.join_heads(emit, heads), query._tape))
        result: T = query._pass_on(name, projected._value)
        if cache is not None:
            cache._values, cache._sources = (k, v), sources
            cache._advance(self, x.data.shape[-2])
        return result

    def __repr__(self) -> str:
        return f"MultiHeadAttention({self.in_proj_weight.shape[1]}, {self._num_heads})"

    def _projection(self, query: Core[Any, Any, Any]) -> list[Value]:
        """The weight, and any bias."""
        name, width = "MultiHeadAttention", query.shape[-1]
        parameters = [query._untaped(name, self.in_proj_weight)]
        if self.in_proj_bias is not None:
            parameters.append(query._untaped(name, self.in_proj_bias))
        for each, shape in zip(parameters, [(3 * width, width), (3 * width,)]):
            rules.retyped(f"{name}'s projection", each.data.shape, shape)
        return parameters

    def _cross(self, emit: Emit, inputs: list[Value], parameters: list[Value]) -> list[Value]:
        """The heads of each input, by its own third of the projection."""
        thirds = zip(*[split(emit, each, [len(each.data) // 3] * 3, 0) for each in parameters])
        return [
            ops.split_heads(emit, linear(emit, x, *third), 1, self._num_heads)[0]
            for x, third in zip(inputs, thirds)
        ]

    def _continued(
        self, emit: Emit, x: Value, parameters: list[Value], past: list[Value]
    ) -> list[Value]:
        """The heads' queries, keys and values by one product, after any past keys and values."""
        q, *new = ops.split_heads(emit, linear(emit, x, *parameters), 3, self._num_heads)
        if past:
            cached, batch = past[0].data.shape[:-3], x.data.shape[:-2]
            sequences.check_cached_batch("MultiHeadAttention", cached, batch)
            new = [concat(emit, pair, len(batch) + 1, "KeyValueCache") for pair in zip(past, new)]
        return [q, *new]


def dropping(
    name: str, dropout: float, is_training: bool, rng: Seed | None = None
) -> Callable[[Emit, Value], Value] | None:
    """Applies dropout, if there is any to apply."""
    probability, source = read_setting(name, "dropout", dropout, SHARE), generator(name, rng)
    if not (probability and is_training):
        return None

    def drop(emit: Emit, x: Value) -> Value:
        # A fixed seed gives each block of queries a fixed seed of its own.
        seed = rng if rng is None or rng is source else int(source.integers(1 << 63))
        return emit(sampling.Dropout(probability), x, draw_key(name, seed, x.device))

    return drop


def _sources(name: str, query: Core[Any, Any, Any], key: object, value: object) -> list[Value]:
    """What the keys and the values are made from, unless both are made from the query."""
    if key is None and value is None:
        return []
    k = query._value if key is None else query._untaped(name, key)
    v = k if value is None else query._untaped(name, value)
    sequences.check_source(name, "key", k.data.shape, query.shape, UNKNOWN)
    sequences.check_source(name, "value", v.data.shape, query.shape, k.data.shape[-2])
    return [k, v]


def _masks(
    name: str, emit: Emit, query: Core[Any, Any, Any], mask: Mask, key_mask: KeyMask, scores: Shape
) -> list[Value]:
    masks = []
    if mask is not None:
        dtype = tensor_argument(name, mask).dtype
        if dtype not in (Bool, query.dtype):
            raise sequences.wrong_mask_type(name, dtype.__name__, name_of(query._value.data.dtype))
        masks.append(query._untaped(name, mask, dtype))
        sequences.check_mask(name, "mask", mask.shape, scores[:-2], scores[-2:])
    if key_mask is not None:
        kept = query._untaped(name, key_mask, Bool)
        sequences.check_mask(name, "key_mask", key_mask.shape, scores[:-2], scores[-1:])
        masks.append(reshape(emit, kept, (*key_mask.shape[:-1], 1, scores[-1])))
    return masks
