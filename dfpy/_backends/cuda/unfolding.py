"""Convolution as products with copies of the windows, a piece of bounded size at a time."""

import itertools
import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from dfpy._backends.cuda.device import CudaDevice
from dfpy._backends.cuda.gemm import multiply
from dfpy._backends.cuda.plans import struct
from dfpy._core.device import Array, Index, Shape
from dfpy._dtypes import StorageType, computing_type
from dfpy._spec.windows import Axis, Window

# The elements of a piece's columns or of its outputs, unless one window has more.
MOST_SCRATCH = 1 << 26


class Piece(NamedTuple):
    """Some of the windows of some of the images."""

    pixels: Index
    outputs: Index
    windows: Array  # the kernels' `Windows`, within those pixels
    grid: Shape  # of images and windows


def convolve(
    device: CudaDevice, window: Window, groups: int, images: Array, weight: Array, outputs: Array
) -> None:
    """In this file, the last array is written, and the products' operands have `weight`'s type."""
    filters, wide = _filters(device, weight, groups), computing_type(weight.dtype)
    for piece in _pieces(window, images.shape, len(weight)):
        sums = device.empty((len(weight), *piece.grid), wide)
        columns = _columns(device, piece, images, filters, weight.dtype)
        multiply(device, filters, columns, sums.reshape((*filters.shape[:2], columns.shape[2])))
        device.write(device.index(outputs, piece.outputs), sums.transpose((1, 0, 2, 3)))


def convolve_transposed(
    device: CudaDevice, window: Window, groups: int, outputs: Array, weight: Array, images: Array
) -> None:
    """`images` are contiguous, and of the type of the sums."""
    filters = _filters(device, weight, groups)
    pieces = list(_pieces(window, images.shape, len(weight)))
    if pieces[1:]:
        device.fill(images, 0)
    for piece in pieces:
        rows = _by_group(device, piece, outputs, groups, weight.dtype)
        columns = device.empty((groups, filters.shape[2], rows.shape[2]), images.dtype)
        multiply(device, filters, rows, columns, (True, False))
        target = device.index(images, piece.pixels)
        part = device.empty(target.shape, images.dtype) if pieces[1:] else images
        device.launch_each("windows", "fold", part.dtype, part.size, piece.windows, columns, part)
        if pieces[1:]:
            device.add(target, part)


def correlate(
    device: CudaDevice, window: Window, groups: int, images: Array, outputs: Array, sums: Array
) -> None:
    """The weight's gradient. Here the products' operands have the type of `images`."""
    filters = _filters(device, sums, groups)
    for number, piece in enumerate(_pieces(window, images.shape, len(sums))):
        rows = _by_group(device, piece, outputs, groups, images.dtype)
        columns = _columns(device, piece, images, filters, images.dtype)
        multiply(device, rows, columns, filters, (False, True), adds=number > 0)


@lru_cache(4096)
def whole_piece(window: Window, shape: Shape) -> Piece:
    axes = list(window.axes(shape))
    ranges = [range(count) for count in (shape[0], *[axis.windows for axis in axes])]
    return _piece(axes, shape[1], ranges, is_whole=True)


def _pieces(window: Window, shape: Shape, outputs: int) -> Iterator[Piece]:
    whole = whole_piece(window, shape)
    most = max(1, MOST_SCRATCH // max(shape[1] * math.prod(window.kernel), outputs, 1))
    if math.prod(whole.grid) <= most:
        yield whole
        return
    cuts: list[list[range]] = []
    for count in reversed(whole.grid):
        step, most = min(count, most), max(1, most // count)
        cuts.insert(0, [range(start, min(start + step, count)) for start in range(0, count, step)])
    axes = list(window.axes(shape))
    for ranges in itertools.product(*cuts):
        yield _piece(axes, shape[1], ranges, is_whole=False)


def _piece(axes: Sequence[Axis], channels: int, ranges: Sequence[range], is_whole: bool) -> Piece:
    batch, *places = [slice(each.start, each.stop) for each in ranges]
    fields, pixels = [len(ranges[0]), channels], []
    for axis, windows in zip(axes, ranges[1:]):
        first = windows.start * axis.stride - axis.before
        last = first + (len(windows) - 1) * axis.stride + axis.span
        start, stop = (
            (0, axis.size) if is_whole else [max(0, min(n, axis.size)) for n in (first, last)]
        )
        fields += stop - start, axis.kernel, axis.stride, axis.dilation, start - first, len(windows)
        pixels.append(slice(start, stop))
    grid = tuple(map(len, ranges))
    return Piece(
        (batch, slice(None), *pixels), (batch, slice(None), *places), struct(*fields), grid
    )


def _columns(
    device: CudaDevice, piece: Piece, images: Array, filters: Array, dtype: StorageType
) -> Array:
    """(groups, channels of a group times places in the kernel, images times windows)."""
    count = math.prod(piece.grid)
    columns = device.empty((len(filters), filters.shape[2], count), dtype)
    pixels = device.contiguous(device.as_type(device.index(images, piece.pixels), dtype))
    threads = images.shape[1] * count
    device.launch_each("windows", "unfold", dtype, threads, piece.windows, pixels, columns)
    return columns


def _filters(device: CudaDevice, weight: Array, groups: int) -> Array:
    return device.reshape(weight, (groups, len(weight) // groups, math.prod(weight.shape[1:])))


def _by_group(
    device: CudaDevice, piece: Piece, outputs: Array, groups: int, dtype: StorageType
) -> Array:
    rows = device.copy(device.index(outputs, piece.outputs).transpose((1, 0, 2, 3)), dtype)
    return rows.reshape((groups, len(rows) // groups, math.prod(piece.grid)))
