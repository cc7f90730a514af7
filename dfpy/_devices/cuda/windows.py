"""Convolution, pooling and resampling on a GPU. A convolution is one product for each group."""

import math
from functools import cache, lru_cache

from dfpy._devices.array_module.taps import compressed_rows
from dfpy._devices.array_module.windows import rounding_once
from dfpy._devices.cuda.gpu import Gpu
from dfpy._devices.cuda.layouts import struct
from dfpy._devices.cuda.storage import SUM, CudaStorage
from dfpy._devices.interface import Array, Shape, StorageType
from dfpy._dtypes import I64
from dfpy._shapes.resampling import Resampling
from dfpy._shapes.windows import Window


class CudaWindows(CudaStorage):
    @rounding_once
    def convolve(
        self, images: Array, weight: Array, bias: Array | None, window: Window, groups: int
    ) -> Array:
        product = self.matmul(self._filters(weight, groups), self._columns(images, window, groups))
        by_channel = product.reshape((len(weight), len(images), *window.grid(images.shape)))
        outputs = self.permute(by_channel, (1, 0, 2, 3))
        if bias is None:
            return self.contiguous(outputs)
        biases = self._spread(bias, outputs.shape, (0, 2, 3))
        return self.map(SUM, [outputs, biases], outputs.shape, outputs.dtype)[0]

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
        filters, rows = self._filters(weight, groups), self._by_group(outputs, groups)
        columns = self.matmul(filters, rows, (True, False))
        images = self.empty(shape, outputs.dtype)
        biases = None if bias is None else self.contiguous(bias)
        arguments = _windows(window, shape), columns, biases
        self._launch_each("windows", "fold", images.dtype, images.size, *arguments, images)
        return images

    def convolve_to_weight(
        self, images: Array, outputs: Array, window: Window, groups: int
    ) -> Array:
        rows, columns = self._by_group(outputs, groups), self._columns(images, window, groups)
        shape = (outputs.shape[1], images.shape[1] // groups, *window.kernel)
        return self.matmul(rows, columns, (False, True)).reshape(shape)

    def pool_winners(self, images: Array, window: Window, sign: int) -> Array:
        winners = self.empty((*images.shape[:2], *window.grid(images.shape)), I64._numpy)
        arguments = _windows(window, images.shape), self.contiguous(images), sign, winners
        self._launch_each("windows", "pool_winners", images.dtype, winners.size, *arguments)
        return winners

    def pick_pixels(self, images: Array, winners: Array) -> Array:
        pixels, areas = self.empty(winners.shape, images.dtype), _areas(winners.shape, images.shape)
        arrays = self.contiguous(images), self.contiguous(winners), pixels
        self._launch_each("windows", "pick_pixels", images.dtype, pixels.size, *areas, *arrays)
        return pixels

    def place_pixels(self, pixels: Array, winners: Array, shape: Shape) -> Array:
        chains = self.full(shape, -1, I64._numpy), self.empty(winners.shape, I64._numpy)
        arguments = *_areas(winners.shape, shape), self.contiguous(winners), *chains
        self._launch_each("windows", "chain_winners", pixels.dtype, winners.size, *arguments)
        images = self.empty(shape, pixels.dtype)
        arrays = self.contiguous(pixels), *chains, images
        self._launch_each("windows", "place_pixels", images.dtype, images.size, *arrays)
        return images

    def resample(self, array: Array, axis: int, resampling: Resampling) -> Array:
        before, size, after = array.shape[:axis], array.shape[axis], array.shape[axis + 1 :]
        result = self.empty((*before, resampling.gives, *after), array.dtype)
        sizes = size, resampling.gives, math.prod(after)
        arrays = self.contiguous(array), *_taps(self._gpu, resampling, array.dtype), result
        self._launch_each("slices", "resample", array.dtype, result.size, *sizes, *arrays)
        return result

    def _columns(self, images: Array, window: Window, groups: int) -> Array:
        """(groups, channels of a group times places in the kernel, batch times windows)."""
        batch, channels = images.shape[:2]
        width = batch * math.prod(window.grid(images.shape))
        shape = groups, channels // groups * math.prod(window.kernel), width
        columns = self.empty(shape, images.dtype)
        arguments = _windows(window, images.shape), self.contiguous(images), columns
        self._launch_each("windows", "unfold", images.dtype, channels * width, *arguments)
        return columns

    def _filters(self, weight: Array, groups: int) -> Array:
        return self.reshape(weight, (groups, len(weight) // groups, math.prod(weight.shape[1:])))

    def _by_group(self, outputs: Array, groups: int) -> Array:
        batch, channels, height, width = outputs.shape
        shape = groups, channels // groups, batch * height * width
        return self.reshape(self.permute(outputs, (1, 0, 2, 3)), shape)


def _areas(*shapes: Shape) -> list[int]:
    return [shape[2] * shape[3] for shape in shapes]


@lru_cache(4096)
def _windows(window: Window, shape: Shape) -> Array:
    fields = [
        (axis.size, axis.kernel, axis.stride, axis.dilation, axis.before, axis.windows)
        for axis in window.axes(shape)
    ]
    return struct(*shape[:2], *fields[0], *fields[1])


@cache  # never dropped, since a captured graph may hold their addresses
def _taps(gpu: Gpu, resampling: Resampling, dtype: StorageType) -> tuple[Array, ...]:
    starts, sources, weights = compressed_rows(resampling)
    tables = (
        gpu.upload(starts, I64._numpy),
        gpu.upload(sources, I64._numpy),
        gpu.upload(weights, dtype),
    )
    gpu.wait()  # only this once, since they may next be used on another stream
    return tables
