"""Random numbers."""

from abc import ABC, abstractmethod
from typing import Literal

import numpy as np

from dfpy._devices.interface.arrays import Array, Shape, StorageType


class Random(ABC):
    @abstractmethod
    def random(
        self,
        distribution: Literal["normal", "uniform"],
        shape: Shape,
        dtype: StorageType,
        generator: "np.random.Generator",
    ) -> Array: ...
