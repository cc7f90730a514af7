"""Joining arrays, and picking from them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from dfpy._devices.interface.arrays import Array, StorageType


class Indexing(ABC):
    @abstractmethod
    def concat(self, arrays: Sequence[Array], axis: int) -> Array: ...

    @abstractmethod
    def take(self, array: Array, positions: Array, axis: int) -> Array:
        """The slices at a vector of positions. One out of range raises `OutOfRangeError`."""

    @abstractmethod
    def scatter_add(self, slices: Array, positions: Array, axis: int, size: int) -> Array:
        """The adjoint of `take` from an axis of `size`."""

    @abstractmethod
    def one_hot(self, labels: Array, classes: int, dtype: StorageType) -> Array: ...
