"""Losses that are worth a pass of their own."""

from abc import ABC, abstractmethod

from dfpy._devices.interface.arrays import Array


class Losses(ABC):
    @abstractmethod
    def cross_entropy(self, logits: Array, labels: Array) -> Array:
        """The mean over a matrix's rows. A label out of range raises `OutOfRangeError`."""

    @abstractmethod
    def cross_entropy_gradient(self, upstream: Array, logits: Array, labels: Array) -> Array: ...
