"""Work along axes. A group is the elements that one result of a reduction covers."""

import math
from abc import ABC, abstractmethod
from typing import Literal, NamedTuple

from dfpy._devices.interface.arrays import Array, Reduction, Shape


class Moments(NamedTuple):
    """Float64 arrays with an element for each group. None overflows unless its true value does."""

    mean: Array
    residual: Array  # what rounding took from the mean
    inverse: Array  # 1 / sqrt(variance + eps), or 0 where that root is
    variance: Array
    deviation: Array


class Standard(NamedTuple):
    """The map from x to (x - mean - residual) * inverse * weight + bias, in groups along `axes`."""

    axes: tuple[int, ...]
    mean: Array
    residual: Array
    inverse: Array
    # Weights and biases have an element for each group. Otherwise `axes` are the last ones, and
    # they have an element for each place in a group.
    weighs_groups: bool
    # Whether these are x's own moments, so that gradient flows through them.
    owns_mean: bool
    owns_inverse: bool

    def shared_axes(self, rank: int) -> Shape:
        """Those along which the weight and the bias repeat."""
        return self.axes if self.weighs_groups else tuple(range(rank - len(self.axes)))


def group_size(shape: Shape, axes: Shape) -> int:
    return math.prod([shape[axis] for axis in axes])


class Reductions(ABC):
    @abstractmethod
    def reduce(self, reduction: Reduction, array: Array, axes: tuple[int, ...]) -> Array:
        """Reduce and drop the sorted `axes`."""

    @abstractmethod
    def arg_reduce(self, reduction: Literal["max", "min"], array: Array, axis: int) -> Array: ...

    @abstractmethod
    def moments(self, array: Array, axes: tuple[int, ...], eps: float, *, centred: bool) -> Moments:
        """Of F32 or F64 groups. Unless they are `centred`, their means are taken to be 0."""

    @abstractmethod
    def standardize(self, standard: Standard, array: Array, weight: Array, bias: Array) -> Array:
        """The result has `array`'s type, whatever floats the weight and bias are."""

    @abstractmethod
    def normalize(
        self, array: Array, weight: Array, bias: Array, eps: float, *, centred: bool
    ) -> tuple[Array, Standard]:
        """`moments` and `standardize` together, along as many last axes as `weight` has."""

    @abstractmethod
    def standardize_gradients(
        self, standard: Standard, upstream: Array, array: Array, weight: Array
    ) -> tuple[Array, Array, Array]:
        """Those of the array, the weight and the bias. The last two are float64."""

    @abstractmethod
    def softmax(self, array: Array, *, log: bool) -> Array:
        """Along the last axis. A row of -inf has probabilities of 0."""

    @abstractmethod
    def softmax_gradient(self, upstream: Array, result: Array, *, log: bool) -> Array: ...
