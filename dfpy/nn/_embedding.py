"""A table of vectors."""

from __future__ import annotations

from functools import partial
from typing import Any, Final, Generic, overload

from dfpy._core.device import Device
from dfpy._dtypes import F32, I32, I64
from dfpy._ops.indexing import Gather, Lookup
from dfpy._spec.axes import check_rank, check_sizes, read_sizes, whole_number
from dfpy._spec.views import check_position
from dfpy._tensor.core import tensor_argument, wrap
from dfpy._tensor.making import randn_like
from dfpy._tensor.ranges import arange
from dfpy._tensor.ranks import Tensor0D, Tensor1D, Tensor2D, Tensor3D, Tensor4D, Tensor5D, Tensor6D
from dfpy._tensor.types import H2, A, B, C, D, E, F, In, NoneTape, Out, Seed, SizeOf, Unranked
from dfpy.nn._initial import Starts, check_float_type, drawn_parameter
from dfpy.nn._module import Module
from dfpy.nn._ranks import TakesMore

# A table has no end to count from, so a negative id is a mistake.
_LOOKUP: Final = Lookup("Embedding", 0, wraps=False)


class Embedding(Module, Generic[In, Out, E]):
    """Looks up a row of `weight` for each id. Trace the ids to train it.

    The rows start standard normal, as in PyTorch. Row `padding_idx` starts as zeros, and gets no
    gradient.
    """

    weight: Tensor2D[In, Out, NoneTape, E]
    """A row for each id."""

    def __init__(
        self,
        num_embeddings: SizeOf[In],
        embedding_dim: SizeOf[Out],
        *,
        padding_idx: int | None = None,
        rng: Seed | None = None,
        dtype: type[E] = F32,  # type: ignore[assignment]
        device: str | Device = "cpu",
    ) -> None:
        shape = read_sizes("Embedding", (num_embeddings, embedding_dim))
        check_sizes("Embedding", shape)
        check_float_type("Embedding", dtype)
        if padding_idx is not None:
            padding_idx = whole_number("Embedding", "padding_idx", padding_idx)
            check_position("Embedding's padding_idx", shape, 0, padding_idx)
            padding_idx %= shape[0]
        self._padding_idx = padding_idx
        finish = partial(_padded, padding_idx)
        self.weight = drawn_parameter("Embedding", shape, rng, dtype, device, "normal", finish)

    def _starts(self) -> Starts:
        return [(self.weight, lambda weight: _padded(self._padding_idx, randn_like(weight)))]

    @overload
    def __call__(self, x: Tensor0D[H2, I64], /) -> Tensor1D[Out, H2, E]: ...
    @overload
    def __call__(self, x: Tensor1D[A, H2, I64], /) -> Tensor2D[A, Out, H2, E]: ...
    @overload
    def __call__(self, x: Tensor2D[A, B, H2, I64], /) -> Tensor3D[A, B, Out, H2, E]: ...
    @overload
    def __call__(self, x: Tensor3D[A, B, C, H2, I64], /) -> Tensor4D[A, B, C, Out, H2, E]: ...
    @overload
    def __call__(self: TakesMore, x: Tensor0D[H2, I32], /) -> Tensor1D[Out, H2, E]: ...
    @overload
    def __call__(self: TakesMore, x: Tensor1D[A, H2, I32], /) -> Tensor2D[A, Out, H2, E]: ...
    @overload
    def __call__(self: TakesMore, x: Tensor2D[A, B, H2, I32], /) -> Tensor3D[A, B, Out, H2, E]: ...
    @overload
    def __call__(
        self: TakesMore, x: Tensor3D[A, B, C, H2, I32], /
    ) -> Tensor4D[A, B, C, Out, H2, E]: ...
    @overload
    def __call__(
        self: TakesMore, x: Tensor4D[A, B, C, D, H2, I64] | Tensor4D[A, B, C, D, H2, I32], /
    ) -> Tensor5D[A, B, C, D, Out, H2, E]: ...
    @overload
    def __call__(
        self: TakesMore,
        x: Tensor5D[A, B, C, D, F, H2, I64] | Tensor5D[A, B, C, D, F, H2, I32],
        /,
    ) -> Tensor6D[A, B, C, D, F, Out, H2, E]: ...
    @overload
    def __call__(self: TakesMore, x: Unranked, /) -> Any: ...
    def __call__(self, x: Any, /) -> Any:
        ids = tensor_argument("Embedding", x)
        emit = ids._own("Embedding")
        positions = ids._indices("Embedding", wrap(ids._value))
        table = ids._untaped(
            "Embedding", self.weight, tensor_argument("Embedding", self.weight).dtype
        )
        check_rank("Embedding", (*positions.data.shape, *table.data.shape[1:]))
        return ids._pass_on("Embedding", emit(Gather(_LOOKUP, self._padding_idx), table, positions))

    def __repr__(self) -> str:
        count, width = self.weight.shape
        padding = "" if self._padding_idx is None else f", padding_idx={self._padding_idx}"
        return f"Embedding({count}, {width}{padding})"


def _padded(padding_idx: int | None, rows: Any) -> Any:
    if padding_idx is None:
        return rows
    is_kept = arange(len(rows), device=rows.device).ne(padding_idx)
    return rows.where(is_kept.broadcast(rows.shape[1], axis=1), 0)
