"""Making, moving and viewing arrays."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from dfpy._devices.interface.arrays import Array, Index, Shape, StorageType
from dfpy._devices.interface.traits import gives_view, untraced


class Storage(ABC):
    @abstractmethod
    def from_host(self, array: Array, dtype: StorageType) -> Array:
        """A contiguous copy of a NumPy array."""

    @abstractmethod
    def to_host(self, array: Array) -> Array:
        """The numbers as a NumPy array, which may share their memory."""

    @abstractmethod
    def full(self, shape: Shape, value: float, dtype: StorageType) -> Array: ...

    @abstractmethod
    def arange(self, start: float, step: float, count: int, dtype: StorageType) -> Array:
        """`start + i * step`, worked out in 64 bits: as integers if both are."""

    @abstractmethod
    def copy(self, array: Array, dtype: StorageType) -> Array:
        """A contiguous copy, converted to `dtype`."""

    @gives_view
    @abstractmethod
    def reshape(self, array: Array, shape: Shape) -> Array: ...

    @gives_view
    @abstractmethod
    def permute(self, array: Array, axes: tuple[int, ...]) -> Array: ...

    @gives_view
    @abstractmethod
    def broadcast(self, array: Array, shape: Shape) -> Array:
        """Stretch axes of size 1 and add leading ones."""

    @gives_view
    @abstractmethod
    def index(self, array: Array, index: Index) -> Array: ...

    @abstractmethod
    def place(self, arrays: Sequence[Array], indices: Sequence[Index], shape: Shape) -> Array:
        """Zeros of `shape`, with each array added at its index."""

    @untraced
    @abstractmethod
    def contiguous(self, array: Array) -> Array:
        """The array itself, or a copy if its elements are not in row-major order."""

    @untraced
    @abstractmethod
    def address(self, array: Array) -> int: ...

    @untraced
    @abstractmethod
    def restride(self, array: Array, shape: Shape, strides: Shape, offset: int) -> Array:
        """Any view of a contiguous array, by strides and an offset in bytes."""
