"""Convolution and pooling."""

from abc import ABC, abstractmethod

from dfpy._devices.interface.arrays import Array, Shape
from dfpy._shapes.windows import Window


class Windows(ABC):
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
