"""Work along axes."""

from abc import ABC, abstractmethod
from typing import Literal

from dfpy._devices.interface.arrays import Array, Reduction


class Reductions(ABC):
    @abstractmethod
    def reduce(self, reduction: Reduction, array: Array, axes: tuple[int, ...]) -> Array:
        """Reduce and drop the sorted `axes`."""

    @abstractmethod
    def arg_reduce(self, reduction: Literal["max", "min"], array: Array, axis: int) -> Array: ...

    @abstractmethod
    def softmax(self, array: Array, *, log: bool) -> Array:
        """Along the last axis. A row of -inf has probabilities of 0."""
