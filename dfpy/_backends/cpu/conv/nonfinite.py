"""Corrects the results in which a kernel multiplied an infinity by a zero of its own making."""

from __future__ import annotations

import math

from dfpy._backends.cpu.compiler.translation import FloatArray, Floats, helper


def transposed_convolution(
    task: int,
    tasks: int,
    scratch: Floats,
    line_stride: int,
    line_dilation: int,
    above: int,
    pixel_stride: int,
    pixel_dilation: int,
    beside: int,
    outputs: FloatArray,
    weight: FloatArray,
    bias: FloatArray,
    images: FloatArray,
) -> None:
    """Works out each NaN of `images` again, from the windows that exist. All are contiguous.

    The product ran over `outputs` in a frame of zeros, which shows only if a weight is inf or NaN.
    """
    channels, height, width = images.shape[1], images.shape[2], images.shape[3]
    filters, inputs, down, across = (
        weight.shape[0],
        weight.shape[1],
        weight.shape[2],
        weight.shape[3],
    )
    rows, columns = outputs.shape[2], outputs.shape[3]
    pixels, weights = images.shape[0] * channels * height * width, filters * inputs * down * across
    if (pixels < weights and _are_finite(images.data, pixels)) or _are_finite(weight.data, weights):
        return
    share = filters // (channels // inputs)  # the filters of one group
    for at in range(pixels):
        if not math.isnan(images.data[at]):
            continue
        plane, y, x = at // (height * width), at // width % height, at % width
        image, channel = plane // channels, plane % channels
        total = bias.data[channel] if bias.rank else 0.0
        for tap in range(down * across):
            top = y + above - tap // across * line_dilation
            left = x + beside - tap % across * pixel_dilation
            row, column = top // line_stride, left // pixel_stride
            if top % line_stride or left % pixel_stride:
                continue
            if not (0 <= row < rows and 0 <= column < columns):
                continue
            for each in range(channel // inputs * share, (channel // inputs + 1) * share):
                factor = outputs.data[((image * filters + each) * rows + row) * columns + column]
                total += (
                    factor * weight.data[(each * inputs + channel % inputs) * down * across + tap]
                )
        images.data[at] = total


@helper
def _are_finite(values: Floats, count: int) -> bool:
    are_finite = True
    for at in range(count):
        are_finite &= values[at] - values[at] == 0
    return are_finite
