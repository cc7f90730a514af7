"""Launches convolutions of 3 by 3 taps that take 16 products for 4 outputs, in place of 36."""

import math
from typing import Final

import numpy as np

from dfpy._backends.cpu.conv.patches import Walk
from dfpy._backends.cpu.runtime.abi import CHANNELS, POINTS, SLAB
from dfpy._backends.cpu.runtime.plans import ELEMENT_GRAIN, PRODUCT_GRAIN, Planner
from dfpy._core.device import Array, Shape
from dfpy._dtypes import StorageType

_FILTER_ELEMENTS: Final = 1 << 20  # that are in the new basis at a time
_MOST_CHANNELS: Final = _FILTER_ELEMENTS // (POINTS * CHANNELS)
_SHORTEST_SIDE: Final = 4  # so that every tap meets pixels, and no exact zero becomes a rounding
# Measured.
_FEWEST_CHANNELS: Final = 32
_TILE_COST: Final = 20  # in products, with its changes of basis
_WEIGHT_COST: Final = 48  # of changing the weight's basis, in tiles


def pays(images: Shape, columns: int, down: Walk, across: Walk, dtype: StorageType) -> bool:
    """Whether it applies, and the products saved outweigh the changes of basis."""
    batch, channels, *size = images
    tiles = batch * math.ceil(down.windows / 2) * math.ceil(across.windows / 2)
    return (
        dtype == np.float32
        and all((w.taps, w.stride, abs(w.dilation)) == (3, 1, 1) for w in (down, across))
        and min(channels, columns) >= _FEWEST_CHANNELS
        and channels <= _MOST_CHANNELS
        and min(*size, down.windows, across.windows) >= _SHORTEST_SIDE
        and _TILE_COST * (tiles + _WEIGHT_COST) < 9 * batch * down.windows * across.windows
    )


def room(images: Shape) -> int:
    """The elements that `Winograd` needs for its copy of the images."""
    batch, channels, height, width = images
    return _round_up(channels, SLAB) * (batch * height * width + 1)


class Winograd:
    """One convolution over contiguous F32 images, with `padding` above and to their left."""

    def __init__(
        self, planner: Planner, images: Array, padding: tuple[int, ...], buffer: Array
    ) -> None:
        self._planner, self._padding = planner, padding
        self._failed = planner.allocator((1,), np.dtype(np.int64))()
        batch, _, height, width = images.shape
        slabs = buffer[: room(images.shape)].reshape(-1, batch * height * width + 1, SLAB)
        self._images = slabs[:, 1:].reshape(-1, batch, height, width, SLAB)
        grains = images.size // ELEMENT_GRAIN
        self._launch(
            "conv.winograd.interleave", grains, self._failed, _by_pixel(images), self._images
        )

    def convolve(self, taps: Array, bias: Array, out: Array, is_flipped: bool) -> None:
        """`taps` is (channels, 3, 3, columns)."""
        channels, columns = len(taps), out.shape[1]
        most = min(columns, _FILTER_ELEMENTS // (POINTS * channels * CHANNELS) * CHANNELS)
        filters = self._planner.allocator(
            (_round_up(most, CHANNELS), POINTS, channels), out.dtype
        )()
        for first in range(0, columns, most):
            some = slice(first, first + most)
            self._launch(
                "conv.winograd.spread_taps",
                filters.size // ELEMENT_GRAIN,
                is_flipped,
                taps[..., some],
                filters,
            )
            outputs = _by_pixel(out[:, some])
            self._launch(
                "conv.winograd.convolve",
                4 * outputs.size * channels // PRODUCT_GRAIN,
                *(self._failed, channels, *self._padding, self._images),
                *(filters, outputs, bias[some] if bias.ndim else bias),
            )

    def correlate(self, outputs: Array, out: Array) -> None:
        """`out` is the weight's gradient, after an axis for the parts of its sum."""
        grains = 4 * outputs.size * out.shape[2] // PRODUCT_GRAIN
        arrays = self._images, _by_pixel(outputs), out
        self._launch("conv.winograd.correlate", grains, self._failed, *self._padding, *arrays)

    def launch_if_failed(self, kernel: int, tasks: int, *arguments: object) -> None:
        """Launch a kernel only if a result was huge or NaN. Python never learns which."""
        planner = self._planner
        guard = planner.kernel("conv.winograd.if_failed", "float32")
        planner.launch(guard, tasks, self._failed, kernel, *arguments)

    def _launch(self, name: str, grains: int, *arguments: object) -> None:
        planner = self._planner
        kernel = planner.kernel(name, "float32")
        planner.launch(kernel, planner.tasks(grains), *arguments)


def _by_pixel(images: Array) -> Array:
    return images.transpose(0, 2, 3, 1)


def _round_up(count: int, unit: int) -> int:
    return math.ceil(count / unit) * unit
