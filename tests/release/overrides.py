"""Subclasses that were written for release 2843493, and passed mypy then. They must still."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias, assert_type

import numpy as np
from numpy.typing import ArrayLike

from dfpy import NoneTape, Tensor, nn, optim

FilePath: TypeAlias = str | os.PathLike[str]
Values: TypeAlias = Mapping[str, Tensor[Any, NoneTape, Any] | ArrayLike]
Target: TypeAlias = str | tuple[str, Callable[[np.ndarray[Any, Any]], ArrayLike]]
Targets: TypeAlias = Target | Sequence[Target] | None
Rename: TypeAlias = Mapping[str, Targets] | Callable[[str], Targets]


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


def use(model: nn.Module, exact: Exact) -> Callable[[str], None]:
    assert_type(model.load("model.npz"), None)
    assert_type(exact.load("model.npz", rename=str.lower), None)
    return model.load
