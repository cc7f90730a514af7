"""Lays out the images and the weight for `winograd`."""

from __future__ import annotations

from typing import Final

from dfpy._devices.cpu.kernels.compiler import FloatArray, Floats, IntArray
from dfpy._devices.cpu.kernels.intrinsics import shift, words
from dfpy._devices.cpu.kernels.offsets import at, clear, count_of, list_offsets, step
from dfpy._devices.cpu.kernels.panels import pack
from dfpy._devices.cpu.kernels.sharing import ceil_div, share
from dfpy._devices.cpu.kernels.tiles import panel_width
from dfpy._devices.cpu.kernels.transforms import from_taps
from dfpy._devices.cpu.kernels.vectors import lane_count
from dfpy._devices.cpu.winograd_layout import BAND, CHANNELS, POINTS

_PIXELS: Final = 1024  # that are listed at a time


def interleave(
    task: int, tasks: int, scratch: Floats, failed: IntArray, given: FloatArray, images: FloatArray
) -> None:
    """Cut NHWC images into bands of channels, each after a row of zeros. It clears `failed`."""
    offsets = words(scratch)
    if task == 0:
        failed.data[0] = 0
        for band in range(images.shape[0]):
            clear(shift(at(images, 0, band).data, -BAND), BAND)
    first, last = share(count_of(given, 0), task, tasks, BAND)
    for pixel in range(first, last, _PIXELS):
        count = min(_PIXELS, last - pixel)
        list_offsets(given, 0, pixel, count, offsets)
        for band in range(images.shape[0]):
            source, columns = at(given, 3, band * BAND).data, given.shape[3] - band * BAND
            rows = shift(at(images, 0, band).data, pixel * BAND)
            pack(source, offsets, count, step(given, 3), min(BAND, columns), rows, BAND)


def spread_taps(
    task: int, tasks: int, scratch: Floats, is_flipped: int, taps: FloatArray, out: FloatArray
) -> None:
    """From (channels, 3, 3, columns) to blocks of (points, panels, channels, columns)."""
    channels, columns, width = taps.shape[0], taps.shape[3], panel_width(scratch)
    panels, offsets = ceil_div(columns, width), words(shift(scratch, 9 * CHANNELS * width))
    corner, tap_step = (8 * width, -width) if is_flipped else (0, width)
    first, last = share(ceil_div(channels, CHANNELS) * panels, task, tasks, 1)
    for piece in range(first, last):
        channel, column = piece // panels * CHANNELS, piece % panels * width
        count, valid = min(CHANNELS, channels - channel), min(width, columns - column)
        list_offsets(taps, 0, 9 * channel, 9 * count, offsets)
        pack(at(taps, 3, column).data, offsets, 9 * count, step(taps, 3), valid, scratch, width)
        block, beside = divmod(column, CHANNELS)
        panel = shift(out.data, (block * channels + channel) * POINTS * CHANNELS + beside * count)
        for k in range(count):
            for j in range(0, valid, lane_count(scratch)):
                square = shift(scratch, 9 * k * width + corner + j)
                from_taps(square, tap_step, shift(panel, k * width + j), CHANNELS * count)
