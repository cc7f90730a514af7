"""Transformer layers and stacks of them, with PyTorch's names for their parts."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar, Generic, TypeAlias, cast

from dfpy._devices.interface import Device
from dfpy._dtypes import F32
from dfpy._shapes import sequences
from dfpy._shapes.axes import check_sizes, read_sizes
from dfpy._shapes.sizes import UNKNOWN
from dfpy._tensor.core import tensor_argument
from dfpy._tensor.random import generator
from dfpy._tensor.settings import read_setting
from dfpy._tensor.tensor import Tensor
from dfpy._tensor.types import E, In, NoneTape, Seed, SizeOf
from dfpy.nn._activations import ReLU
from dfpy.nn._attention import KeyMask, Mask, MultiHeadAttention, T
from dfpy.nn._cache import KeyValueCache, check_cache, drafts
from dfpy.nn._containers import _check_layer
from dfpy.nn._linear import Linear
from dfpy.nn._module import Module
from dfpy.nn._norms import LayerNorm

Caches: TypeAlias = Sequence[KeyValueCache | None]
Options: TypeAlias = dict[str, Any]


class _Transformer(Module, ABC, Generic[In, E]):
    """A layer or a stack: checks the call, and moves the tape and the cache once it succeeds."""

    _width: int

    @abstractmethod
    def _transform(self, x: Any, options: Options, caches: Caches) -> Any: ...

    @abstractmethod
    def _cache_count(self) -> int: ...

    def _run(self, x: T, cache: KeyValueCache | None, **options: Any) -> T:
        name = type(self).__name__
        tensor_argument(name, x)._own(name)
        sequences.check_sequence(name, x._floats(name).data.shape, self._width)
        if "memory" in options:
            memory = x._untaped(name, options["memory"])
            sequences.check_source(name, "memory", memory.data.shape, x.shape, UNKNOWN)
        check_cache(self, cache)
        caches = drafts(cache, self._cache_count())
        result = x._pass_on(name, self._transform(x.fork(), options, caches)._value)
        if cache is not None:
            cache._parts = cast("Sequence[KeyValueCache]", caches)
            cache._advance(self, x.shape[-2])
        return cast("T", result)


class _Encoding(_Transformer[In, E]):
    def __call__(
        self,
        x: T,
        *,
        mask: Mask = None,
        key_mask: KeyMask = None,
        causal: bool = False,
        cache: KeyValueCache | None = None,
    ) -> T:
        """`x` is (length, width) or (batch, length, width). The rest is for its self-attention."""
        return self._run(x, cache, mask=mask, key_mask=key_mask, causal=causal)


class _Decoding(_Transformer[In, E]):
    def __call__(
        self,
        x: T,
        memory: Tensor[Any, NoneTape, E],
        *,
        mask: Mask = None,
        key_mask: KeyMask = None,
        causal: bool = True,
        memory_mask: Mask = None,
        memory_key_mask: KeyMask = None,
        cache: KeyValueCache | None = None,
    ) -> T:
        """`x` attends to itself, causally by default, and then to `memory`."""
        own = {"mask": mask, "key_mask": key_mask, "causal": causal}
        return self._run(
            x, cache, **own, memory=memory, memory_mask=memory_mask, memory_key_mask=memory_key_mask
        )


class _Layer(_Transformer[In, E]):
    def __init__(
        self,
        d_model: SizeOf[In],
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        *,
        activation: Callable[[Any], Any] | None = None,
        layer_norm_eps: float = 1e-5,
        norm_first: bool = False,
        bias: bool = True,
        rng: Seed | None = None,
        dtype: type[E] = F32,  # type: ignore[assignment]
        device: str | Device = "cpu",
    ) -> None:
        name = type(self).__name__
        width, heads, hidden = read_sizes(name, (d_model, nhead, dim_feedforward))
        check_sizes(name, (width, hidden))
        sequences.check_heads(name, width, heads)
        if activation is not None:
            _check_layer(f"{name}: the activation", activation)
        self._width, self.norm_first = width, norm_first
        self.dropout = read_setting(name, "dropout", dropout, most=1)

        drawn: Options = {"rng": generator(name, rng), "dtype": dtype, "device": device}
        attend: Any = partial(MultiHeadAttention, width, heads, dropout, bias, **drawn)
        norm = partial(LayerNorm, width, eps=layer_norm_eps, bias=bias, dtype=dtype, device=device)
        self.self_attn: MultiHeadAttention[In, E] = attend()
        if isinstance(self, _Decoding):
            self.multihead_attn: MultiHeadAttention[In, E] = attend()
        self.linear1: Linear[In, Any, E] = Linear(d_model, hidden, bias, **drawn)
        self.activation: Callable[[Any], Any] = ReLU() if activation is None else activation
        self.linear2: Linear[Any, In, E] = Linear(hidden, d_model, bias, **drawn)
        self.norm1: Module = norm()
        self.norm2: Module = norm()
        if isinstance(self, _Decoding):
            self.norm3: Module = norm()

    def _residual(self, x: Any, norm: Module, branch: Callable[[Any], Any]) -> Any:
        if self.norm_first:
            return self._drop(branch(norm(x.fork()))) + x.ref
        return norm(self._drop(branch(x.fork())) + x.ref)

    def _feed_forward(self, x: Any) -> Any:
        return self.linear2(self._drop(self.activation(self.linear1(x))))

    def _drop(self, x: Any) -> Any:
        return x.dropout(self.dropout, training=True) if self.dropout and self._trains_on(x) else x


class TransformerEncoderLayer(_Layer[In, E], _Encoding[In, E]):
    """Self-attention and a feed-forward network, each with a residual connection and a norm.

    The norm follows the sum, or with `norm_first` starts the branch. `activation` is a layer or a
    function, and ReLU by default.
    """

    def _cache_count(self) -> int:
        return 1

    def _transform(self, x: Any, options: Options, caches: Caches) -> Any:
        x = self._residual(x, self.norm1, partial(self.self_attn, **options, cache=caches[0]))
        return self._residual(x, self.norm2, self._feed_forward)


class TransformerDecoderLayer(_Layer[In, E], _Decoding[In, E]):
    """An encoder layer that also attends to a memory, between its other two steps."""

    def _cache_count(self) -> int:
        return 2

    def _transform(self, x: Any, options: Options, caches: Caches) -> Any:
        own = {name: options[name] for name in ("mask", "key_mask", "causal")}
        other = {name: options[f"memory_{name}"] for name in ("mask", "key_mask")}
        x = self._residual(x, self.norm1, partial(self.self_attn, **own, cache=caches[0]))
        recall = partial(self.multihead_attn, key=options["memory"], **other, cache=caches[1])
        return self._residual(self._residual(x, self.norm2, recall), self.norm3, self._feed_forward)


class _Stack(_Transformer[In, E]):
    _layer: ClassVar[Callable[..., Module]]

    def __init__(
        self,
        d_model: SizeOf[In],
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        *,
        num_layers: int,
        final_norm: bool = False,
        activation: Callable[[Any], Any] | None = None,
        layer_norm_eps: float = 1e-5,
        norm_first: bool = False,
        bias: bool = True,
        rng: Seed | None = None,
        dtype: type[E] = F32,  # type: ignore[assignment]
        device: str | Device = "cpu",
    ) -> None:
        name = type(self).__name__
        self._width, heads, count = read_sizes(name, (d_model, nhead, num_layers))
        sequences.check_heads(name, self._width, heads)
        sequences.check_positive(name, "num_layers", count)
        shared: Options = {"bias": bias, "dtype": dtype, "device": device}
        own = {"layer_norm_eps": layer_norm_eps, "norm_first": norm_first, **shared}
        make = partial(type(self)._layer, d_model, nhead, dim_feedforward, dropout, **own)
        source = generator(name, rng)
        self.layers = [make(activation=copy.deepcopy(activation), rng=source) for _ in range(count)]
        self.norm: Module | None = None
        if final_norm:
            self.norm = LayerNorm(d_model, eps=layer_norm_eps, **shared)

    def _cache_count(self) -> int:
        return len(self.layers)

    def _transform(self, x: Any, options: Options, caches: Caches) -> Any:
        for layer, cache in zip(self.layers, caches, strict=True):
            x = layer(x, **options, cache=cache)
        return x if self.norm is None else self.norm(x)


class TransformerEncoder(_Stack[In, E], _Encoding[In, E]):
    """`num_layers` encoder layers, each with its own first weights, and perhaps a final norm.

    Called with `causal=True`, it is the body of a GPT.
    """

    _layer = TransformerEncoderLayer


class TransformerDecoder(_Stack[In, E], _Decoding[In, E]):
    """`num_layers` decoder layers, each with its own first weights, and perhaps a final norm."""

    _layer = TransformerDecoderLayer
