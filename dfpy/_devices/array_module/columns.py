"""Convolution from a device's other primitives: with every window as a column, a product."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from dfpy._devices.interface import Array, Backend, Shape
from dfpy._shapes.windows import Window

Region = tuple[Any, slice, slice]


def taps(window: Window, shape: Shape) -> Iterator[tuple[int, Region, Region]]:
    """For each place in the kernel: its number, the pixels that it meets, and their windows."""
    per_axis = []
    for axis in window.axes(shape):
        places = []
        for place in range(axis.kernel):
            offset = place * axis.dilation - axis.before
            first = max(0, -(offset // axis.stride))
            count = max(0, min(axis.windows, -((offset - axis.size) // axis.stride)) - first)
            start = first * axis.stride + offset
            pixels = slice(start, start + count * axis.stride, axis.stride)
            places.append((pixels, slice(first, first + count)))
        per_axis.append(places)
    for number, (rows, columns) in enumerate(itertools.product(*per_axis)):
        yield number, (..., rows[0], columns[0]), (..., rows[1], columns[1])


def _columns(device: Backend, images: Array, window: Window, groups: int) -> Array:
    """(batch, groups, channels of a group times places in the kernel, windows)."""
    (batch, channels, *_), grid = images.shape, window.grid(images.shape)
    places = math.prod(window.kernel)
    columns = device.full((batch, channels, places, *grid), 0, images.dtype)
    for number, pixels, windows in taps(window, images.shape):
        columns[:, :, number][windows] = images[pixels]
    return columns.reshape(batch, groups, channels // groups * places, math.prod(grid))


def _filters(device: Backend, weight: Array, groups: int, batch: int) -> Array:
    shape = (groups, len(weight) // groups, math.prod(weight.shape[1:]))
    return device.broadcast(device.reshape(weight, shape), (batch, *shape))


def _by_group(device: Backend, outputs: Array, groups: int) -> Array:
    batch, channels, height, width = outputs.shape
    return device.reshape(outputs, (batch, groups, channels // groups, height * width))


def convolve(device: Backend, images: Array, weight: Array, window: Window, groups: int) -> Array:
    filters = _filters(device, weight, groups, len(images))
    outputs = device.matmul(filters, _columns(device, images, window, groups))
    return outputs.reshape(len(images), len(weight), *window.grid(images.shape))


@np.errstate(all="ignore")
def convolve_to_images(
    device: Backend, outputs: Array, weight: Array, window: Window, groups: int, shape: Shape
) -> Array:
    filters = _filters(device, weight, groups, len(outputs))
    columns = device.matmul(filters, _by_group(device, outputs, groups), (True, False))
    columns = columns.reshape(*shape[:2], math.prod(window.kernel), *outputs.shape[2:])
    images = device.full(shape, 0, outputs.dtype)
    for number, pixels, windows in taps(window, shape):
        images[pixels] += columns[:, :, number][windows]
    return images


def convolve_to_weight(
    device: Backend, images: Array, outputs: Array, window: Window, groups: int
) -> Array:
    columns = _columns(device, images, window, groups)
    shares = device.matmul(_by_group(device, outputs, groups), columns, (False, True))
    shape = (outputs.shape[1], images.shape[1] // groups, *window.kernel)
    return device.reshape(device.reduce("sum", shares, (0,)), shape)
