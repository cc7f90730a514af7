"""Random numbers, on the CPU."""

import math
from functools import cache

from dfpy._devices.array_module.random import GAMMA_TRIES, dropout_settings
from dfpy._devices.cpu import abi
from dfpy._devices.cpu.plans import COMPILED_TYPES
from dfpy._devices.cpu.stages import launcher
from dfpy._devices.cpu.storage import CpuStorage
from dfpy._devices.interface import Array, Shape, StorageType
from dfpy._devices.interface.random import Distribution
from dfpy._dtypes import F32, F64
from dfpy._expressions.nodes import Expr, as_expr, inputs, log, sqrt
from dfpy._expressions.program import Program


class CpuRandom(CpuStorage):
    def random(
        self, distribution: Distribution, shape: Shape, dtype: StorageType, key: Array
    ) -> Array:
        is_compiled = dtype.char in COMPILED_TYPES
        if math.prod(shape) <= self._small or (distribution == "uniform" and not is_compiled):
            return super().random(distribution, shape, dtype, key)
        if not is_compiled:
            return self.copy(self.random(distribution, shape, F32._numpy, key), dtype)
        out = self.empty(shape, dtype)
        self._draw(abi.NORMAL if distribution == "normal" else abi.UNIFORM, key, out, out)
        return out

    def dropout(self, array: Array, probability: float, key: Array) -> Array:
        if array.size <= self._small and not self._planner:  # the kernel gives the very same bits
            return super().dropout(array, probability, key)
        if array.dtype.char not in COMPILED_TYPES:
            wide = self.copy(array, F32._numpy)
            return self.copy(self.dropout(wide, probability, key), array.dtype)
        out = self.empty(array.shape, array.dtype)
        self._draw(abi.DROPOUT, key, self.contiguous(array), out, *dropout_settings(probability))
        return out

    def log_gamma_samples(self, concentration: Array, key: Array) -> Array:
        planner = self._planner or self._start()
        out = self.copy(concentration, F64._numpy)
        first = launcher(planner, "random.log_gamma", out.dtype, 64 * out.size)
        planner.launch(*first, key, GAMMA_TRIES, out.size, out)
        return out

    def _draw(
        self, kind: int, key: Array, source: Array, out: Array, least: int = 0, scale: float = 1.0
    ) -> None:
        planner, dtype = self._planner or self._start(), out.dtype
        loop: Array | None = key  # only normal numbers need one
        if kind == abi.NORMAL:
            loop = planner.vector_loop(_box_muller(dtype), dtype, (dtype,) * 4)
        first = launcher(planner, "random.run", dtype, 2 * out.size)
        planner.launch(*first, kind, key, loop, least, scale, out.size, source, out)


@cache
def _box_muller(dtype: StorageType) -> Program:
    """Two normal numbers from two uniform ones in (0, 1]."""
    u, v = inputs(2)
    half_angle = math.pi * (v - 0.5)

    def taylor(first_power: int) -> Expr:
        square, total = half_angle * half_angle, as_expr(0)
        for k in reversed(range(12 if dtype == F64._numpy else 7)):
            total = total * square + (-1) ** k / math.factorial(2 * k + first_power)
        return total

    radius, cosine, sine = sqrt(-2 * log(u)), taylor(0), half_angle * taylor(1)
    return Program(radius * ((cosine - sine) * (cosine + sine)), radius * (2 * sine * cosine))
