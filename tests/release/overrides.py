"""Subclasses that were written for release 2843493, and passed mypy then. They must still."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar, assert_type, overload

import numpy as np
from numpy.typing import ArrayLike

from dfpy import (
    I64,
    NoneTape,
    Tape,
    Tensor,
    Tensor0D,
    Tensor1D,
    Tensor2D,
    Tensor3D,
    Tensor4D,
    nn,
    optim,
)

FilePath: TypeAlias = str | os.PathLike[str]
Values: TypeAlias = Mapping[str, Tensor[Any, NoneTape, Any] | ArrayLike]
Target: TypeAlias = str | tuple[str, Callable[[np.ndarray[Any, Any]], ArrayLike]]
Targets: TypeAlias = Target | Sequence[Target] | None
Rename: TypeAlias = Mapping[str, Targets] | Callable[[str], Targets]
A = TypeVar("A", bound=int)
B = TypeVar("B", bound=int)
C = TypeVar("C", bound=int)
In = TypeVar("In", bound=int)
Out = TypeVar("Out", bound=int)
H = TypeVar("H", bound=Tape)


class Exact(nn.Module):
    def load(self, path: FilePath, /, *, rename: Rename | None = None) -> None:
        return super().load(path, rename=rename)

    def load_state_dict(self, values: Values, /, *, rename: Rename | None = None) -> None:
        return super().load_state_dict(values, rename=rename)


class Forwarding(optim.Optimizer):
    def load(self, *args: Any, **kwargs: Any) -> None:
        super().load(*args, **kwargs)


class WithItsOwnStrict(nn.Module):
    def load_state_dict(
        self, values: Values, /, *, rename: Rename | None = None, strict: bool = True
    ) -> None:
        super().load_state_dict(values if strict else {**self.state_dict(), **values})


class Logging:
    def load(self, path: FilePath, /, *, rename: Rename | None = None) -> None:
        print(path)


class Mixed(Logging, nn.Module):
    pass


class Stateless(nn.LSTM):
    def __call__(self, x: Any, /, state: Any = None) -> Any:
        return super().__call__(x)


class Forgetful(nn.GRU):
    def __call__(self, x: Any, /, state: Any = None) -> Any:
        return super().__call__(x)


class DoubledLinear(nn.Linear[In, Out]):
    @overload
    def __call__(self, x: Tensor1D[In, H], /) -> Tensor1D[Out, H]: ...
    @overload
    def __call__(self, x: Tensor2D[A, In, H], /) -> Tensor2D[A, Out, H]: ...
    @overload
    def __call__(self, x: Tensor3D[A, B, In, H], /) -> Tensor3D[A, B, Out, H]: ...
    @overload
    def __call__(self, x: Tensor4D[A, B, C, In, H], /) -> Tensor4D[A, B, C, Out, H]: ...
    def __call__(self, x: Any, /) -> Any:
        return super().__call__(x) * 2


class DoubledEmbedding(nn.Embedding[In, Out]):
    @overload
    def __call__(self, x: Tensor0D[H, I64], /) -> Tensor1D[Out, H]: ...
    @overload
    def __call__(self, x: Tensor1D[A, H, I64], /) -> Tensor2D[A, Out, H]: ...
    @overload
    def __call__(self, x: Tensor2D[A, B, H, I64], /) -> Tensor3D[A, B, Out, H]: ...
    @overload
    def __call__(self, x: Tensor3D[A, B, C, H, I64], /) -> Tensor4D[A, B, C, Out, H]: ...
    def __call__(self, x: Any, /) -> Any:
        return super().__call__(x) * 2


class DoubledLayerNorm(nn.LayerNorm[In]):
    @overload
    def __call__(self, x: Tensor1D[In, H], /) -> Tensor1D[In, H]: ...
    @overload
    def __call__(self, x: Tensor2D[A, In, H], /) -> Tensor2D[A, In, H]: ...
    @overload
    def __call__(self, x: Tensor3D[A, B, In, H], /) -> Tensor3D[A, B, In, H]: ...
    @overload
    def __call__(self, x: Tensor4D[A, B, C, In, H], /) -> Tensor4D[A, B, C, In, H]: ...
    def __call__(self, x: Any, /) -> Any:
        return super().__call__(x) * 2


class DoubledGroupNorm(nn.GroupNorm[In]):
    @overload
    def __call__(self, x: Tensor2D[A, In, H], /) -> Tensor2D[A, In, H]: ...
    @overload
    def __call__(self, x: Tensor3D[A, In, B, H], /) -> Tensor3D[A, In, B, H]: ...
    @overload
    def __call__(self, x: Tensor4D[A, In, B, C, H], /) -> Tensor4D[A, In, B, C, H]: ...
    def __call__(self, x: Any, /) -> Any:
        return super().__call__(x) * 2


def use(model: nn.Module, exact: Exact) -> Callable[[str], None]:
    assert_type(model.load("model.npz"), None)
    assert_type(exact.load("model.npz", rename=str.lower), None)
    return model.load
