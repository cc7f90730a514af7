"""Joining arrays, and picking from them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from dfpy._devices.interface.arrays import Array, Shape, StorageType
from dfpy._devices.interface.traits import checks_indices


class Lookup(NamedTuple):
    """How an array of indices picks from a table.

    The indices' axes take the place of the `depth` axes from `axis` on. If `depth` is above 1,
    their last axis holds a coordinate for each. Elementwise indices have the picked shape instead.
    """

    operation: str
    table: Shape
    picked: Shape
    axis: int
    depth: int = 1
    is_elementwise: bool = False
    wraps: bool = True  # a negative index counts from the end
    padding: int | None = None  # an index that stands for zeros, in range or not


class Indexing(ABC):
    @abstractmethod
    def concat(self, arrays: Sequence[Array], axis: int) -> Array: ...

    @checks_indices
    @abstractmethod
    def gather(self, table: Array, indices: Array, lookup: Lookup) -> Array:
        """What the indices pick. One out of range raises `OutOfRangeError`."""

    @checks_indices
    @abstractmethod
    def scatter(self, picked: Array, indices: Array, lookup: Lookup) -> Array:
        """The adjoint of `gather`: a table of zeros, with `picked` added in row-major order."""

    @checks_indices
    @abstractmethod
    def one_hot(self, labels: Array, classes: int, dtype: StorageType) -> Array:
        """A new last axis, with 1 at each label. One out of range raises `OutOfRangeError`."""

    @abstractmethod
    def triangle(self, array: Array, diagonal: int, *, lower: bool) -> Array:
        """Each matrix with zeros on one side of `diagonal`, which is within or next to it."""

    def take(self, array: Array, positions: Array, axis: int) -> Array:
        """`gather` of the slices at a vector of positions."""
        picked = (*array.shape[:axis], len(positions), *array.shape[axis + 1 :])
        return self.gather(array, positions, Lookup("take", array.shape, picked, axis))

    def scatter_add(self, slices: Array, positions: Array, axis: int, size: int) -> Array:
        """The adjoint of `take` from an axis of `size`."""
        table = (*slices.shape[:axis], size, *slices.shape[axis + 1 :])
        return self.scatter(slices, positions, Lookup("scatter_add", table, slices.shape, axis))
