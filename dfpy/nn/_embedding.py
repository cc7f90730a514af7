"""A table of vectors."""

from __future__ import annotations

from typing import Any, Generic, overload

from dfpy import _refusals
from dfpy._devices.interface import Device
from dfpy._dtypes import F32, I64
from dfpy._errors import OutOfRangeError
from dfpy._shapes.axes import check_sizes, read_sizes
from dfpy._tensor.core import tensor_argument
from dfpy._tensor.ranks import Tensor0D, Tensor1D, Tensor2D, Tensor3D, Tensor4D
from dfpy._tensor.state import parameter
from dfpy._tensor.types import H2, A, B, C, E, In, NoneTape, Out, Seed, SizeOf
from dfpy.nn._initial import check_float_type
from dfpy.nn._module import Module


class Embedding(Module, Generic[In, Out, E]):
    """Looks up a row of `weight` for each id. Trace the ids to train it.

    The rows start standard normal, as in PyTorch.
    """

    weight: Tensor2D[In, Out, NoneTape, E]

    def __init__(
        self,
        num_embeddings: SizeOf[In],
        embedding_dim: SizeOf[Out],
        *,
        rng: Seed | None = None,
        dtype: type[E] = F32,  # type: ignore[assignment]
        device: str | Device = "cpu",
    ) -> None:
        check_sizes("Embedding", read_sizes("Embedding", (num_embeddings, embedding_dim)))
        check_float_type("Embedding", dtype)
        self.weight = parameter(
            Tensor2D.randn(num_embeddings, embedding_dim, rng=rng, dtype=dtype, device=device)
        )

    @overload
    def __call__(self, x: Tensor0D[H2, I64]) -> Tensor1D[Out, H2, E]: ...
    @overload
    def __call__(self, x: Tensor1D[A, H2, I64]) -> Tensor2D[A, Out, H2, E]: ...
    @overload
    def __call__(self, x: Tensor2D[A, B, H2, I64]) -> Tensor3D[A, B, Out, H2, E]: ...
    @overload
    def __call__(self, x: Tensor3D[A, B, C, H2, I64]) -> Tensor4D[A, B, C, Out, H2, E]: ...
    def __call__(self, x: Any) -> Any:
        ids = tensor_argument("Embedding", x)
        ids._own("Embedding")
        if ids.dtype is not I64:
            raise _refusals.needs_dtype("Embedding", "I64", ids.dtype.__name__)
        # Unlike take, a table has no end to count from: a negative id is a mistake.
        count, numbers = len(self.weight), ids._value.data
        for extreme in (numbers.min(), numbers.max()) if numbers.size else ():
            if not 0 <= extreme < count:
                raise OutOfRangeError(
                    f"Embedding: id {extreme} is out of range for {count} rows. "
                    f"Number the ids from 0 to {count - 1}, or make the table larger."
                )
        rows = self.weight.trace(on=x).take(x.ref)
        return ids._pass_on("Embedding", rows._value)

    def __repr__(self) -> str:
        return f"Embedding{self.weight.shape}"
