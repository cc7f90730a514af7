"""Random numbers, on the CPU."""

from typing import Literal

import numpy as np

from dfpy._devices.array_module.random import draw
from dfpy._devices.cpu.storage import CpuStorage
from dfpy._devices.interface import Array, Shape, StorageType


class CpuRandom(CpuStorage):
    def random(
        self,
        distribution: Literal["normal", "uniform"],
        shape: Shape,
        dtype: StorageType,
        generator: "np.random.Generator",
    ) -> Array:
        return draw(distribution, self.empty(shape, dtype), generator)
