"""Views that present a convolution to the kernels as a product of matrices."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from dfpy._core.device import Shape
from dfpy._spec.windows import Axis


class Walk(NamedTuple):
    """Along one axis, window `w` meets tap `t` at pixel `start + w * stride + t * dilation`."""

    start: int
    windows: int
    stride: int
    taps: int
    dilation: int

    @property
    def reach(self) -> tuple[int, int]:
        """The first pixel that is met, and the one after the last."""
        span = max(0, self.taps - 1) * self.dilation
        last = self.start + (self.windows - 1) * self.stride + max(0, span)
        return self.start + min(0, span), last + 1


class Phase(NamedTuple):
    """Pixels a stride apart. The same taps reach them all, so they are a plain convolution."""

    pixels: slice
    taps: slice
    walk: Walk  # over the outputs


class Frame(NamedTuple):
    """Images with zeros around them, in a flat buffer."""

    shape: Shape
    top: int
    left: int
    plane_step: int


class View(NamedTuple):
    """In bytes, from the start of a contiguous buffer."""

    shape: Shape
    offset: int
    strides: tuple[int, ...]


def forward_walk(axis: Axis) -> Walk:
    return Walk(-axis.before, axis.windows, axis.stride, axis.kernel, axis.dilation)


def phases(axis: Axis) -> list[Phase]:
    common = math.gcd(axis.stride, axis.dilation)
    period = axis.stride // common
    first_taps = {
        (tap * axis.dilation - axis.before) % axis.stride: tap
        for tap in range(min(period, axis.kernel))
    }
    found = []
    for pixel in range(min(axis.stride, axis.size)):
        tap = first_taps.get(pixel, axis.kernel)
        taps = len(range(tap, axis.kernel, period))
        count = len(range(pixel, axis.size, axis.stride))
        start = (pixel + axis.before - tap * axis.dilation) // axis.stride if taps else 0
        walk = Walk(start, count, 1, taps, -(axis.dilation // common))
        found.append(Phase(slice(pixel, None, axis.stride), slice(tap, None, period), walk))
    return found


def frame(shape: Shape, walks: Sequence[Sequence[Walk]], item_size: int) -> Frame:
    """The least padding that holds all the walks down, and all those across."""
    margins, sizes = [], []
    for size, along in zip(shape[2:], walks):
        ends = [0, size, *itertools.chain(*(walk.reach for walk in along))]
        margins.append(-min(ends))
        sizes.append(max(ends) - min(ends))
    plane_step = math.prod(sizes)
    # Planes a large power of two apart would crowd into a few sets of the cache.
    if tuple(sizes) != shape[2:] and plane_step * item_size % 256 == 0:
        plane_step += 64 // item_size
    return Frame((*shape[:2], *sizes), margins[0], margins[1], plane_step)


def patches(of: Frame, down: Walk, across: Walk, groups: int, item_size: int) -> View:
    """(groups, batch, windows down and across, channels of a group, taps down and across)."""
    batch, channels, _, pitch = of.shape
    axes = (
        (groups, channels // groups * of.plane_step),
        (batch, channels * of.plane_step),
        (down.windows, down.stride * pitch),
        (across.windows, across.stride),
        (channels // groups, of.plane_step),
        (down.taps, down.dilation * pitch),
        (across.taps, across.dilation),
    )
    return View(
        tuple(count for count, _ in axes),
        ((of.top + down.start) * pitch + of.left + across.start) * item_size,
        tuple(step * item_size if count > 1 else 0 for count, step in axes),
    )
