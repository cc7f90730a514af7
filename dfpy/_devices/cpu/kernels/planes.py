"""Padding, pooling and resampling, which treat each plane of a batch of images alike."""

from __future__ import annotations

from dfpy._devices.cpu.kernels.compiler import FloatArray, Floats, IntArray
from dfpy._devices.cpu.kernels.contests import WINDOWS, winners_across_planes, winners_along_lines
from dfpy._devices.cpu.kernels.intrinsics import shift, words
from dfpy._devices.cpu.kernels.offsets import at, clear, copy_lines, step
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
        clear(target, area)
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
    planes, area, count = images.shape[0] * images.shape[1], height * width, rows * columns
    down = height, kernel_height, line_stride, above
    across = width, kernel_width, pixel_stride, beside
    is_by_lines = pixel_stride <= 2 and 2 * columns > WINDOWS and area + kernel_width < 1 << 30
    together = 1 if is_by_lines else WINDOWS
    overhang = kernel_width + 2 * WINDOWS  # at most, of a vector beyond either end of a line
    sources = words(shift(scratch, 8))
    targets = shift(sources, WINDOWS)
    scratch[0] = sign
    first, last = share(planes, task, tasks, together)
    for plane in range(first, last, together):
        image, found = shift(images.data, plane * area), shift(out.data, plane * count)
        begin = end = 0
        if is_by_lines:
            # Leave out the rows that would read outside the images, or write another task's.
            end = rows - (plane == last - 1)
            while (
                begin < end and plane * area + max(0, begin * line_stride - above) * width < beside
            ):
                begin += 1
            while begin < end:
                bottom = min(height, (end - 1) * line_stride - above + kernel_height)
                if bottom * width + overhang <= (planes - plane) * area:
                    break
                end -= 1
            winners_along_lines(scratch[0], image, down, across, (begin, end), columns, found)
            if end - begin == rows:
                continue
        for lane in range(WINDOWS):  # spare lanes repeat the last plane
            other = min(lane, together - 1, last - 1 - plane)
            sources[lane], targets[lane] = other * area, other * count
        for row in range(rows):
            top = row * line_stride - above
            top, bottom = max(0, top), min(height, top + kernel_height)
            for column in range(0 if begin <= row < end else columns):
                left = column * pixel_stride - beside
                left, right = max(0, left), min(width, left + kernel_width)
                winners_across_planes(
                    scratch[0],
                    image,
                    sources,
                    top * width + left,
                    width,
                    bottom - top,
                    right - left,
                    shift(found, row * columns + column),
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
            clear(image, area)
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
            clear(totals, inner)
            for k in range(begin, end):
                weight, line = weights.data[k], shift(given, sources.data[k] * inner)
                for i in range(inner):
                    totals[i] += weight * line[i]
