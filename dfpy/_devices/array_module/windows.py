"""Convolution, pooling and resampling."""

import math
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from dfpy._devices.array_module import columns
from dfpy._devices.array_module.storage import ArrayStorage, quiet
from dfpy._devices.array_module.taps import resampling_taps
from dfpy._devices.interface import Array, Shape
from dfpy._dtypes import I64, computing_type
from dfpy._shapes.resampling import Resampling
from dfpy._shapes.windows import Window

F = TypeVar("F", bound=Callable[..., Array])


def rounding_once(primitive: F) -> F:
    """For a primitive that takes several steps, each of which would round F16."""

    @wraps(primitive)
    def in_computing_type(device: ArrayStorage, first: Array, *others: Any) -> Array:
        wide = computing_type(first.dtype)
        if wide == first.dtype:
            return primitive(device, first, *others)
        operands = [device.copy(x, wide) if hasattr(x, "dtype") else x for x in (first, *others)]
        return device.copy(primitive(device, *operands), first.dtype)

    return cast("F", in_computing_type)


class ArrayWindows(ArrayStorage):
    @rounding_once
    def convolve(
        self, images: Array, weight: Array, bias: Array | None, window: Window, groups: int
    ) -> Array:
        return _add_bias(columns.convolve(self, images, weight, window, groups), bias)

    @rounding_once
    def convolve_to_images(
        self,
        outputs: Array,
        weight: Array,
        bias: Array | None,
        window: Window,
        groups: int,
        shape: Shape,
    ) -> Array:
        images = columns.convolve_to_images(self, outputs, weight, window, groups, shape)
        return _add_bias(images, bias)

    @rounding_once
    def convolve_to_weight(
        self, images: Array, outputs: Array, window: Window, groups: int
    ) -> Array:
        return columns.convolve_to_weight(self, images, outputs, window, groups)

    @quiet
    def pool_winners(self, images: Array, window: Window, sign: int) -> Array:
        xp, (height, width) = self._xp, images.shape[2:]
        shape = (*images.shape[:2], *window.grid(images.shape))
        best, winners = self.full(shape, 0, images.dtype), self.full(shape, -1, I64._numpy)
        positions = xp.arange(height * width).reshape(height, width)
        for _, pixels, windows in columns.taps(window, images.shape):
            value, so_far = sign * images[pixels], best[windows]
            # The padding never wins, even over -inf.
            wins = (winners[windows] < 0) | (~(value <= so_far) & (so_far == so_far))
            xp.copyto(so_far, value, where=wins)
            xp.copyto(winners[windows], positions[pixels], where=wins)
        return winners

    def pick_pixels(self, images: Array, winners: Array) -> Array:
        positions = self._among_all(winners, images.shape)
        return self.take(self.reshape(images, (images.size,)), positions, 0).reshape(winners.shape)

    def place_pixels(self, pixels: Array, winners: Array, shape: Shape) -> Array:
        values, positions = self.reshape(pixels, (pixels.size,)), self._among_all(winners, shape)
        return self.scatter_add(values, positions, 0, math.prod(shape)).reshape(shape)

    def _among_all(self, winners: Array, shape: Shape) -> Array:
        batch, channels, height, width = shape
        planes = self._xp.arange(batch * channels).reshape(batch, channels, 1, 1)
        positions: Array = winners + planes * (height * width)
        return positions.reshape(winners.size)

    @quiet
    def resample(self, array: Array, axis: int, resampling: Resampling) -> Array:
        targets, sources, weights = resampling_taps(resampling)
        terms = self.take(array, self.from_host(sources, I64._numpy), axis)
        terms *= self.from_host(weights, array.dtype).reshape(-1, *[1] * (array.ndim - axis - 1))
        return self.scatter_add(terms, self.from_host(targets, I64._numpy), axis, resampling.gives)


@quiet
def _add_bias(fresh: Array, bias: Array | None) -> Array:
    if bias is not None:
        fresh += bias[:, None, None]
    return fresh
