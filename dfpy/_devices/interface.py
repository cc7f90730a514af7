"""What a device must provide. Everything above this layer computes through these primitives."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from types import EllipsisType
from typing import Any, Literal, TypeAlias

import numpy as np

from dfpy._expressions.program import Program
from dfpy._shapes.windows import Window

# A NumPy array, or another library's with the same attributes. Never a NumPy scalar.
Array: TypeAlias = np.ndarray[tuple[int, ...], np.dtype[Any]]
StorageType: TypeAlias = np.dtype[Any]
Shape: TypeAlias = tuple[int, ...]
Index: TypeAlias = tuple[int | slice | EllipsisType | None, ...]
# A function and its arguments. It cannot fail and runs no Python code, so no signal interrupts it.
Call: TypeAlias = tuple[Any, ...]
Reduction: TypeAlias = Literal["sum", "mean", "max", "min"]


class Device(ABC):
    """Where a tensor's numbers are kept. A device equals its name: `x.device == "cpu"`."""

    name: str

    def __repr__(self) -> str:
        return self.name

    def __eq__(self, other: object) -> bool:
        return self is other or self.name == other

    def __hash__(self) -> int:
        return hash(self.name)

    @abstractmethod
    def empty_cache(self) -> None:
        """Give back the memory that is being kept for reuse."""


class Backend(Device):
    """A device's primitives.

    Callers have checked shapes and types. Arrays may have any strides, and only `plan_update`
    ever writes to one that it is given. No primitive warns about NaN or overflow.
    """

    # Making and moving

    @abstractmethod
    def from_host(self, array: Array, dtype: StorageType) -> Array:
        """A contiguous copy of a NumPy array."""

    @abstractmethod
    def to_host(self, array: Array) -> Array:
        """The numbers as a NumPy array, which may share their memory."""

    @abstractmethod
    def full(self, shape: Shape, value: float, dtype: StorageType) -> Array: ...

    @abstractmethod
    def random(
        self,
        distribution: Literal["normal", "uniform"],
        shape: Shape,
        dtype: StorageType,
        generator: "np.random.Generator",
    ) -> Array: ...

    @abstractmethod
    def copy(self, array: Array, dtype: StorageType) -> Array:
        """A contiguous copy, converted to `dtype`."""

    # Views

    @abstractmethod
    def reshape(self, array: Array, shape: Shape) -> Array: ...

    @abstractmethod
    def permute(self, array: Array, axes: tuple[int, ...]) -> Array: ...

    @abstractmethod
    def broadcast(self, array: Array, shape: Shape) -> Array:
        """Stretch axes of size 1 and add leading ones."""

    @abstractmethod
    def index(self, array: Array, index: Index) -> Array: ...

    @abstractmethod
    def place(self, arrays: Sequence[Array], indices: Sequence[Index], shape: Shape) -> Array:
        """Zeros of `shape`, with each array added at its index."""

    # Copies

    @abstractmethod
    def concat(self, arrays: Sequence[Array], axis: int) -> Array: ...

    @abstractmethod
    def take(self, array: Array, positions: Array, axis: int) -> Array:
        """The slices at a vector of positions. One out of range raises `OutOfRangeError`."""

    @abstractmethod
    def scatter_add(self, slices: Array, positions: Array, axis: int, size: int) -> Array:
        """The adjoint of `take` from an axis of `size`."""

    # Arithmetic

    @abstractmethod
    def map(
        self, program: Program, operands: Sequence[Array | float], shape: Shape, dtype: StorageType
    ) -> Sequence[Array]:
        """Evaluate `program` in `dtype` at each element. Array operands all have `shape`."""

    @abstractmethod
    def plan_update(
        self, program: Program, state: list[Array], others: Sequence[Array | float], reusable: bool
    ) -> tuple[Sequence[Array], Call]:
        """Prepare to replace the contiguous `state` by `program` of it and `others`.

        Returns the arrays that will hold the outputs, which are `state` itself only if it is
        `reusable`, and a call that fills them. All that can fail happens before this returns.
        """

    @abstractmethod
    def reduce(self, reduction: Reduction, array: Array, axes: tuple[int, ...]) -> Array:
        """Reduce and drop the sorted `axes`."""

    @abstractmethod
    def arg_reduce(self, reduction: Literal["max", "min"], array: Array, axis: int) -> Array: ...

    @abstractmethod
    def matmul(
        self,
        left: Array,
        right: Array,
        transposed: tuple[bool, bool] = (False, False),
        bias: Array | None = None,
    ) -> Array:
        """Products of matrices with equal batch axes, plus `bias` on every row."""

    @abstractmethod
    def convolve(self, images: Array, weight: Array, window: Window, groups: int) -> Array:
        """The cross-correlation of NCHW images. With its two adjoints, closed under derivatives."""

    @abstractmethod
    def convolve_to_images(
        self, outputs: Array, weight: Array, window: Window, groups: int, shape: Shape
    ) -> Array: ...

    @abstractmethod
    def convolve_to_weight(
        self, images: Array, outputs: Array, window: Window, groups: int
    ) -> Array: ...

    @abstractmethod
    def pool_winners(self, images: Array, window: Window) -> Array:
        """Where each window's first maximum is, as a position among all the images' elements."""

    @abstractmethod
    def softmax(self, array: Array, *, log: bool) -> Array:
        """Along the last axis. A row of -inf has probabilities of 0."""

    @abstractmethod
    def one_hot(self, labels: Array, classes: int, dtype: StorageType) -> Array: ...

    @abstractmethod
    def cross_entropy(self, logits: Array, labels: Array) -> Array:
        """The mean over a matrix's rows. A label out of range raises `OutOfRangeError`."""

    @abstractmethod
    def cross_entropy_gradient(self, upstream: Array, logits: Array, labels: Array) -> Array: ...
