"""Convolution and pooling."""

from dfpy._devices.array_module import columns
from dfpy._devices.array_module.storage import ArrayStorage
from dfpy._devices.interface import Array, Shape
from dfpy._shapes.windows import Window


class ArrayWindows(ArrayStorage):
    def convolve(self, images: Array, weight: Array, window: Window, groups: int) -> Array:
        return columns.convolve(self, images, weight, window, groups)

    def convolve_to_images(
        self, outputs: Array, weight: Array, window: Window, groups: int, shape: Shape
    ) -> Array:
        return columns.convolve_to_images(self, outputs, weight, window, groups, shape)

    def convolve_to_weight(
        self, images: Array, outputs: Array, window: Window, groups: int
    ) -> Array:
        return columns.convolve_to_weight(self, images, outputs, window, groups)

    def pool_winners(self, images: Array, window: Window) -> Array:
        return columns.pool_winners(self, self._xp, images, window)
