"""Dropout as a layer."""

from typing import Any, TypeVar

import numpy as np

from dfpy._spec.settings import SHARE, read_setting
from dfpy._tensor.core import tensor_argument
from dfpy._tensor.random import generator
from dfpy._tensor.tensor import Tensor
from dfpy._tensor.types import Seed
from dfpy.nn._module import Module

T = TypeVar("T", bound=Tensor[Any, Any, Any])


class Dropout(Module):
    """In training, makes each element 0 with probability `p`, and divides the others by 1 - p.

    Without `rng`, each call draws from the generator that `df.seed` seeds.
    """

    p: float
    """The probability of dropping an element. It can be set."""
    rng: "np.random.Generator | None"
    """The layer's own generator, if it has one. `df.save` keeps its state."""

    def __init__(self, p: float = 0.5, *, rng: Seed | None = None) -> None:
        self.p = read_setting("Dropout", "p", p, SHARE)
        self.rng = None if rng is None else generator("Dropout", rng)

    def __call__(self, x: T, /) -> T:
        training = self._trains_on(tensor_argument("Dropout", x))
        return x.dropout(self.p, rng=self.rng, training=training)

    def __repr__(self) -> str:
        return f"Dropout({self.p})"
