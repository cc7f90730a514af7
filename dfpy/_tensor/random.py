"""The default random generator, and `rng=` as Scientific Python's SPEC 7 describes it."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from dfpy._core.device import Array, Backend
from dfpy._core.dispatch import check_not_traced, each_call
from dfpy._core.primitive import Layout, as_constant
from dfpy._core.value import Value
from dfpy._dtypes import I64
from dfpy._errors import ArgumentError
from dfpy._ops.random import KEY_WORDS, Distribution, Random
from dfpy._tensor.core import fresh
from dfpy._tensor.types import Seed

_default: "np.random.Generator | None" = None
_is_seeded = False


def seed(rng: Seed, /) -> None:
    """Seed the generator that is used wherever no `rng=` is given."""
    global _default, _is_seeded
    check_not_traced("seed", "Call it outside, or pass a number as rng= for fixed noise.")
    _default, _is_seeded = _make("seed", rng), True


def generator(operation: str, rng: Seed | None) -> "np.random.Generator":
    global _default
    if rng is not None:
        return _make(operation, rng)
    if _default is None:
        _default = np.random.default_rng()
    return _default


@dataclass(slots=True)
class Draw:
    """Gives all that one random operation takes from a generator, whatever the result's size."""

    operation: str
    rng: Seed | None
    device: Backend

    def __call__(self) -> tuple[list[Array], tuple[()]]:
        words = generator(self.operation, self.rng).integers(1 << 32, size=KEY_WORDS)
        return [self.device.from_host(words, I64._numpy)], ()


def draw_key(operation: str, rng: Seed | None, device: Backend) -> Value:
    return Value(each_call(device, Draw(operation, rng, device))[0][0], device)


def drawn(distribution: Distribution, layout: Layout, key: Value) -> Any:
    """A new tensor."""
    return fresh(as_constant(Random(distribution, layout), key))


def _make(operation: str, rng: Seed) -> "np.random.Generator":
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError):
        raise ArgumentError(
            f"{operation}: {rng!r} is no seed. Pass an int of 0 or more, or a NumPy Generator."
        ) from None


def _part_from_parent() -> None:
    """Unless the program chose a seed, forked children must not all draw the same numbers."""
    global _default
    if not _is_seeded:
        _default = None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_part_from_parent)
