"""Convolution, pooling and resampling, of NCHW images."""

from abc import ABC, abstractmethod

from dfpy._devices.interface.arrays import Array, Shape
from dfpy._shapes.resampling import Resampling
from dfpy._shapes.windows import Window


class Windows(ABC):
    @abstractmethod
    def convolve(
        self, images: Array, weight: Array, bias: Array | None, window: Window, groups: int
    ) -> Array:
        """The cross-correlation. With its two adjoints, it is closed under derivatives."""

    @abstractmethod
    def convolve_to_images(
        self,
        outputs: Array,
        weight: Array,
        bias: Array | None,
        window: Window,
        groups: int,
        shape: Shape,
    ) -> Array: ...

    @abstractmethod
    def convolve_to_weight(
        self, images: Array, outputs: Array, window: Window, groups: int
    ) -> Array: ...

    @abstractmethod
    def pool_winners(self, images: Array, window: Window, sign: int) -> Array:
        """Where in its plane each window's first NaN is, or else its first largest `sign * x`."""

    @abstractmethod
    def pick_pixels(self, images: Array, winners: Array) -> Array:
        """The pixels at positions that `pool_winners` gave. They are not checked."""

    @abstractmethod
    def place_pixels(self, pixels: Array, winners: Array, shape: Shape) -> Array:
        """The adjoint of `pick_pixels` from images of `shape`."""

    @abstractmethod
    def resample(self, array: Array, axis: int, resampling: Resampling) -> Array:
        """Weighted sums of the slices along an axis. The array is F32 or F64."""
