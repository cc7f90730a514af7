"""Random numbers."""

from typing import Literal

import numpy as np

from dfpy._devices.array_module.storage import ArrayStorage, quiet
from dfpy._devices.interface import Array, Shape, StorageType
from dfpy._dtypes import computing_type


class ArrayRandom(ArrayStorage):
    def random(
        self,
        distribution: Literal["normal", "uniform"],
        shape: Shape,
        dtype: StorageType,
        generator: "np.random.Generator",
    ) -> Array:
        return self.from_host(draw(distribution, np.empty(shape, dtype), generator), dtype)


@quiet
def draw(
    distribution: Literal["normal", "uniform"], out: Array, generator: "np.random.Generator"
) -> Array:
    """Fill a NumPy array with random numbers."""
    dtype = computing_type(out.dtype)
    numbers = out if dtype == out.dtype else np.empty(out.shape, dtype)
    if distribution == "normal":
        generator.standard_normal(dtype=dtype, out=numbers)
    else:
        generator.random(dtype=dtype, out=numbers)
    if numbers is not out:
        if distribution == "uniform":  # rounding to nearest could give 1
            grain = np.finfo(out.dtype).epsneg
            numbers = np.floor(numbers / grain) * grain
        out[...] = numbers
    return out
