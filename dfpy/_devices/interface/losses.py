"""Losses that are worth a pass of their own."""

from abc import ABC, abstractmethod

from dfpy._devices.interface.arrays import Array
from dfpy._devices.interface.traits import checks_indices


class Losses(ABC):
    @checks_indices
    @abstractmethod
    def cross_entropy(
        self,
        logits: Array,
        labels: Array,
        *,
        ignore_index: int | None = None,
        label_smoothing: float = 0.0,
    ) -> Array:
        """The mean over a matrix's rows whose label is not `ignore_index`, or 0 if it is in all.

        `label_smoothing` is the share of each target that is spread over all classes. A label out
        of range raises `OutOfRangeError`.
        """

    @abstractmethod
    def cross_entropy_gradient(
        self,
        upstream: Array,
        logits: Array,
        labels: Array,
        *,
        ignore_index: int | None = None,
        label_smoothing: float = 0.0,
    ) -> Array: ...
