"""Convolution, on the CPU."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Final, NamedTuple

import numpy as np

from dfpy._devices.cpu import patches, winograd
from dfpy._devices.cpu.patches import Frame, View, Walk
from dfpy._devices.cpu.plans import ELEMENT_GRAIN, NOTHING, Planner, remembered
from dfpy._devices.cpu.products import PRODUCT_GRAIN
from dfpy._devices.cpu.storage import CpuStorage
from dfpy._devices.interface import Array, Shape, StorageType
from dfpy._dtypes import computing_type
from dfpy._shapes.windows import Window

_SLACK: Final = 64  # elements after a frame, which the stencil kernels may read and ignore
_MOST_PARTS: Final = 16
_PART_DEPTH: Final = 1024  # the shortest sum that is worth a part of its own
_PART_ELEMENTS: Final = 1 << 20  # of all parts together


class _Product(NamedTuple):
    arguments: tuple[object, ...]
    patches: View


class _Plan(NamedTuple):
    frame: Frame
    needs_copy: bool
    products: list[_Product]
    is_winograd: bool
    padding: tuple[int, int]  # above and to the left of the first window


class CpuConvolution(CpuStorage):
    """Each of the three is a product with a view of the windows, which are never copied out.

    Where Winograd's method pays it goes first, and that product runs only if it fails.
    """

    def convolve(
        self, images: Array, weight: Array, bias: Array | None, window: Window, groups: int
    ) -> Array:
        shape = (len(images), len(weight), *_grid(window, images.shape))
        if self._is_small(images.shape, weight.shape, shape):
            return super().convolve(images, weight, bias, window, groups)
        planner, dtype = self._planner or self._start(), computing_type(images.dtype)
        plan = _forward_plan(planner, images.shape, len(weight), window, groups, dtype, False)
        out = self.empty(shape, dtype)
        filters = _grouped(self._dense(weight), 0, groups).transpose(0, 2, 3, 4, 1)
        offsets = NOTHING if bias is None else self._dense(bias)
        launch, (windows,) = self._prepare(
            planner, images, plan, lambda fast: fast.convolve(filters[0], offsets, out, False)
        )
        arguments = plan.products[0].arguments
        launch(*arguments, windows, filters, _by_pixel(out, groups)[None], offsets)
        return self._as_type(out, images.dtype)

    def convolve_to_images(
        self,
        outputs: Array,
        weight: Array,
        bias: Array | None,
        window: Window,
        groups: int,
        shape: Shape,
    ) -> Array:
        if self._is_small(shape, weight.shape, outputs.shape):
            return super().convolve_to_images(outputs, weight, bias, window, groups, shape)
        planner, stored = self._planner or self._start(), outputs.dtype
        outputs, weight, dtype = self._dense(outputs), self._dense(weight), computing_type(stored)
        plan, phases = _adjoint_plan(planner, shape, outputs.shape, window, groups, dtype)
        out = self.empty(shape, dtype)
        filters = _grouped(weight, 0, groups).transpose(0, 1, 3, 4, 2)
        pixels = _by_pixel(out, groups)[None]
        offsets = NOTHING if bias is None else self._dense(bias)
        launch, views = self._prepare(
            planner, outputs, plan, lambda fast: fast.convolve(filters[0], offsets, out, True)
        )
        for product, windows, (down, across) in zip(plan.products, views, phases):
            taps = filters[..., down.taps, across.taps, :]
            reached = pixels[..., down.pixels, across.pixels, :]
            launch(*product.arguments, windows, taps, reached, offsets)
        settings = [
            n for axis in window.axes(shape) for n in (axis.stride, axis.dilation, axis.before)
        ]
        kernel = planner.kernel("nonfinite.transposed_convolution", dtype.name)
        planner.launch(kernel, 1, *settings, outputs, weight, offsets, out)
        return self._as_type(out, stored)

    def convolve_to_weight(
        self, images: Array, outputs: Array, window: Window, groups: int
    ) -> Array:
        shape = (outputs.shape[1], images.shape[1] // groups, *window.kernel)
        if self._is_small(images.shape, shape, outputs.shape):
            return super().convolve_to_weight(images, outputs, window, groups)
        planner, dtype = self._planner or self._start(), computing_type(images.dtype)
        plan = _forward_plan(planner, images.shape, shape[0], window, groups, dtype, True)
        # A small weight gives the threads too little to share, so its long sums are cut.
        depth = outputs.size // shape[0]
        parts = max(1, min(_MOST_PARTS, depth // _PART_DEPTH, _PART_ELEMENTS // math.prod(shape)))
        out, factors = self.empty((parts, *shape), dtype), self._dense(outputs)
        launch, (windows,) = self._prepare(
            planner, images, plan, lambda fast: fast.correlate(factors, out)
        )
        launch(
            *plan.products[0].arguments,
            windows.transpose(0, 4, 5, 6, 1, 2, 3),
            _by_pixel(factors, groups),
            _grouped(out, 1, groups).transpose(0, 1, 3, 4, 5, 2),
            NOTHING,
        )
        return self._as_type(self.reduce("sum", out, (0,)) if parts > 1 else out[0], images.dtype)

    def _prepare(
        self,
        planner: Planner,
        images: Array,
        plan: _Plan,
        attempt: Callable[[winograd.Winograd], None],
    ) -> tuple[Callable[..., None], list[Array]]:
        """Make the attempt, if the plan has one. Gives how to launch the products, and on what."""
        dtype, frame, launch = computing_type(images.dtype), plan.frame, planner.launch
        planes, size = math.prod(frame.shape[:2]), dtype.itemsize
        length = planes * frame.plane_step + _SLACK if plan.needs_copy else 0
        if plan.is_winograd:
            images = self._dense(images)
            buffer = self.empty((max(length, winograd.room(images.shape)),), dtype)
            fast = winograd.Winograd(planner, images, plan.padding, buffer)
            attempt(fast)
            launch = fast.launch_if_failed
        elif plan.needs_copy:
            buffer = self.empty((length,), dtype)
        if plan.needs_copy:
            strides = frame.plane_step * size, frame.shape[3] * size, size
            launch(
                planner.kernel("planes.pad", dtype.name),
                planner.tasks(length // ELEMENT_GRAIN),
                frame.top,
                frame.left,
                self._as_type(images, dtype),
                np.ndarray((planes, *frame.shape[2:]), dtype, buffer, 0, strides),
            )
        else:
            buffer = self._dense(images)
        # NumPy checks that each view lies within the buffer.
        views = [product.patches for product in plan.products]
        return launch, [np.ndarray(v.shape, dtype, buffer, v.offset, v.strides) for v in views]

    def _is_small(self, images: Shape, weight: Shape, outputs: Shape) -> bool:
        return 0 in images or math.prod(outputs) * math.prod(weight[1:]) <= self._small_product

    def _as_type(self, array: Array, dtype: StorageType) -> Array:
        return array if array.dtype == dtype else self.copy(array, dtype)

    def _dense(self, array: Array) -> Array:
        """Contiguous, and of a type that kernels are compiled for."""
        return self.contiguous(self._as_type(array, computing_type(array.dtype)))


_grid = remembered(Window.grid)


def _grouped(array: Array, axis: int, groups: int) -> Array:
    shape = array.shape
    return array.reshape(*shape[:axis], groups, shape[axis] // groups, *shape[axis + 1 :])


def _by_pixel(images: Array, groups: int) -> Array:
    """(groups, batch, height, width, channels of a group)."""
    return _grouped(images, 1, groups).transpose(1, 0, 3, 4, 2)


@remembered
def _forward_plan(
    planner: Planner,
    shape: Shape,
    channels: int,
    window: Window,
    groups: int,
    dtype: StorageType,
    gives_weight: bool,
) -> _Plan:
    walks = [[patches.forward_walk(axis)] for axis in window.axes(shape)]
    stencil = "stencil.correlate" if gives_weight else "stencil.convolve"
    return _plan(planner, shape, walks, channels, groups, dtype, stencil)


@remembered
def _adjoint_plan(
    planner: Planner, shape: Shape, outputs: Shape, window: Window, groups: int, dtype: StorageType
) -> tuple[_Plan, list[tuple[patches.Phase, patches.Phase]]]:
    down, across = map(patches.phases, window.axes(shape))
    walks = [[phase.walk for phase in along] for along in (down, across)]
    plan = _plan(planner, outputs, walks, shape[1], groups, dtype, "stencil.convolve")
    return plan, list(itertools.product(down, across))


def _plan(
    planner: Planner,
    shape: Shape,
    walks: Sequence[Sequence[Walk]],
    channels: int,
    groups: int,
    dtype: StorageType,
    stencil: str,
) -> _Plan:
    """The products that give `channels` channels from each pair of walks over images of `shape`."""
    frame = patches.frame(shape, walks, dtype.itemsize)
    # A stencil works at every pixel, whatever the strides, and the other kernel on whole vectors.
    is_thin = channels // groups * walks[0][0].stride * walks[1][0].stride <= 4
    kernel = planner.kernel(stencil if is_thin else "contraction.multiply", dtype.name)
    products = []
    for down, across in itertools.product(*walks):
        view = patches.patches(frame, down, across, groups, dtype.itemsize)
        work = math.prod(view.shape) * max(8, channels // groups)
        products.append(_Product((kernel, planner.tasks(work // PRODUCT_GRAIN)), view))
    down, across = walks[0][0], walks[1][0]
    is_whole = len(products) == 1 and groups == 1
    is_winograd = is_whole and winograd.pays(shape, channels, down, across, dtype)
    padding = -down.reach[0], -across.reach[0]
    return _Plan(frame, is_thin or frame.shape != shape, products, is_winograd, padding)
