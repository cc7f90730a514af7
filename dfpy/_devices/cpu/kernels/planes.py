"""Padding, pooling and resampling, which treat each plane of a batch of images alike."""

from __future__ import annotations

from dfpy._devices.cpu.kernels.compiler import FloatArray, Floats, IntArray
from dfpy._devices.cpu.kernels.intrinsics import shift, words
from dfpy._devices.cpu.kernels.offsets import at, copy_lines, step
from dfpy._devices.cpu.kernels.runs import POOLED_PLANES, find_winners
from dfpy._devices.cpu.kernels.sharing import share


def pad(
    task: int, tasks: int, scratch: Floats, top: int, left: int, images: FloatArray, out: FloatArray
) -> None:
    """Copy NCHW images into zeros. `out` is (planes, height, width), each plane contiguous."""
    channels, area = images.shape[1], out.shape[1] * out.shape[2]
    first, last = share(out.shape[0], task, tasks, 1)
    for plane in range(first, last):
        source = at(at(images, 0, plane // channels), 1, plane % channels).data
        target = at(out, 0, plane).data
        for i in range(area):
            target[i] = 0
        copy_lines(
            source,
            (step(images, 2), step(images, 3)),
            shift(target, top * out.shape[2] + left),
            (out.shape[2], 1),
            images.shape[2],
            images.shape[3],
        )


def winners(
    task: int,
    tasks: int,
    scratch: Floats,
    sign: int,
    kernel_height: int,
    line_stride: int,
    above: int,
    kernel_width: int,
    pixel_stride: int,
    beside: int,
    images: FloatArray,
    out: IntArray,
) -> None:
    """Both arrays are contiguous and NCHW, and every window holds a pixel."""
    height, width, rows, columns = images.shape[2], images.shape[3], out.shape[2], out.shape[3]
    sources = words(shift(scratch, 8))
    targets = shift(sources, POOLED_PLANES)
    scratch[0] = sign
    first, last = share(images.shape[0] * images.shape[1], task, tasks, POOLED_PLANES)
    for plane in range(first, last, POOLED_PLANES):
        for lane in range(POOLED_PLANES):  # spare lanes repeat the last plane
            sources[lane] = min(plane + lane, last - 1) * height * width
            targets[lane] = min(plane + lane, last - 1) * rows * columns
        for row in range(rows):
            top = row * line_stride - above
            top, bottom = max(0, top), min(height, top + kernel_height)
            for column in range(columns):
                left = column * pixel_stride - beside
                left, right = max(0, left), min(width, left + kernel_width)
                find_winners(
                    scratch[0],
                    images.data,
                    sources,
                    top * width + left,
                    width,
                    bottom - top,
                    right - left,
                    shift(out.data, row * columns + column),
                    targets,
                )


def pick(
    task: int,
    tasks: int,
    scratch: Floats,
    is_adjoint: int,
    images: FloatArray,
    positions: IntArray,
    pixels: FloatArray,
) -> None:
    """Read `pixels` from `images`, or add them into zeros there. All are contiguous and NCHW."""
    area, count = images.shape[2] * images.shape[3], pixels.shape[2] * pixels.shape[3]
    first, last = share(images.shape[0] * images.shape[1], task, tasks, 1)
    for plane in range(first, last):
        image, values = shift(images.data, plane * area), shift(pixels.data, plane * count)
        places = shift(positions.data, plane * count)
        if is_adjoint:
            for i in range(area):
                image[i] = 0
            for i in range(count):
                image[places[i]] += values[i]
        else:
            for i in range(count):
                values[i] = image[places[i]]


def resample(
    task: int,
    tasks: int,
    scratch: Floats,
    starts: IntArray,
    sources: IntArray,
    weights: FloatArray,
    array: FloatArray,
    out: FloatArray,
) -> None:
    """A sparse matrix, by compressed rows, times the middle axis of a contiguous array."""
    size, count, inner = array.shape[1], out.shape[1], out.shape[2]
    first, last = share(out.shape[0], task, tasks, 1)
    for outer in range(first, last):
        given = shift(array.data, outer * size * inner)
        made = shift(out.data, outer * count * inner)
        for row in range(count):
            begin, end = starts.data[row], starts.data[row + 1]
            if inner == 1:
                total, k = 0.0, begin
                while k < end:
                    total += weights.data[k] * given[sources.data[k]]
                    k += 1
                made[row] = total
                continue
            totals = shift(made, row * inner)
            for i in range(inner):
                totals[i] = 0
            for k in range(begin, end):
                weight, line = weights.data[k], shift(given, sources.data[k] * inner)
                for i in range(inner):
                    totals[i] += weight * line[i]
