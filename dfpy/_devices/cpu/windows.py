"""Pooling and resampling, on the CPU."""

import math
from functools import lru_cache

from dfpy._devices.array_module.taps import compressed_rows
from dfpy._devices.cpu.convolution import CpuConvolution
from dfpy._devices.cpu.plans import ELEMENT_GRAIN, Plan, Planner, remembered
from dfpy._devices.interface import Array, Shape, StorageType
from dfpy._dtypes import I64
from dfpy._shapes.resampling import Resampling
from dfpy._shapes.windows import Window


class CpuWindows(CpuConvolution):
    def pool_winners(self, images: Array, window: Window, sign: int) -> Array:
        if not self._is_for_kernel(images):
            return super().pool_winners(images, window, sign)
        planner = self._planner or self._start()
        allocate, arguments = _winners_plan(planner, images.shape, window, sign, images.dtype)
        out = allocate()
        planner.launch(*arguments, self.contiguous(images), out)
        return out

    def pick_pixels(self, images: Array, winners: Array) -> Array:
        if not self._is_for_kernel(images):
            return super().pick_pixels(images, winners)
        out = self.empty(winners.shape, images.dtype)
        self._pick(False, self.contiguous(images), winners, out)
        return out

    def place_pixels(self, pixels: Array, winners: Array, shape: Shape) -> Array:
        if not self._is_for_kernel(pixels):
            return super().place_pixels(pixels, winners, shape)
        out = self.empty(shape, pixels.dtype)
        self._pick(True, out, winners, self.contiguous(pixels))
        return out

    def _pick(self, is_adjoint: bool, images: Array, winners: Array, pixels: Array) -> None:
        planner = self._planner or self._start()
        kernel = planner.kernel("planes.pick", images.dtype.name)
        tasks = planner.tasks(images.size // ELEMENT_GRAIN)
        planner.launch(kernel, tasks, is_adjoint, images, self.contiguous(winners), pixels)

    def resample(self, array: Array, axis: int, resampling: Resampling) -> Array:
        before, after = array.shape[:axis], array.shape[axis + 1 :]
        out = self.empty((*before, resampling.gives, *after), array.dtype)
        if not self._is_for_kernel(array) and not self._is_for_kernel(out):
            return super().resample(array, axis, resampling)
        planner = self._planner or self._start()
        slabs = math.prod(before), -1, math.prod(after)
        planner.launch(
            planner.kernel("planes.resample", array.dtype.name),
            planner.tasks((array.size + out.size) // ELEMENT_GRAIN),
            *_compressed_rows(resampling, array.dtype),
            self.contiguous(array).reshape(slabs),
            out.reshape(slabs),
        )
        return out


@remembered
def _winners_plan(
    planner: Planner, shape: Shape, window: Window, sign: int, dtype: StorageType
) -> Plan:
    out = (*shape[:2], *window.grid(shape))
    tasks = planner.tasks(math.prod(out) * math.prod(window.kernel) // ELEMENT_GRAIN)
    settings = [n for axis in window.axes(shape) for n in (axis.kernel, axis.stride, axis.before)]
    kernel = planner.kernel("planes.winners", dtype.name)
    return Plan(planner.allocator(out, I64._numpy), (kernel, tasks, sign, *settings))


@lru_cache(64)  # fewer than the plans, since each is as long as an image's side
def _compressed_rows(resampling: Resampling, dtype: StorageType) -> tuple[Array, Array, Array]:
    starts, sources, weights = compressed_rows(resampling)
    return starts, sources, weights.astype(dtype)
