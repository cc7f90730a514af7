"""Random numbers, on the CPU."""

import math

from dfpy._devices.array_module.random import GAMMA_TRIES, box_muller, dropout_settings
from dfpy._devices.cpu import abi
from dfpy._devices.cpu.plans import COMPILED_TYPES, ELEMENT_GRAIN, SMALL, is_for_kernel
from dfpy._devices.cpu.storage import CpuStorage
from dfpy._devices.interface import Array, Shape, StorageType
from dfpy._devices.interface.random import Distribution
from dfpy._dtypes import F32, F64


class CpuRandom(CpuStorage):
    def random(
        self, distribution: Distribution, shape: Shape, dtype: StorageType, key: Array
    ) -> Array:
        is_compiled = dtype.char in COMPILED_TYPES
        if math.prod(shape) <= SMALL or (distribution == "uniform" and not is_compiled):
            return super().random(distribution, shape, dtype, key)
        if not is_compiled:
            return self.copy(self.random(distribution, shape, F32._numpy, key), dtype)
        out = self.empty(shape, dtype)
        self._draw(abi.NORMAL if distribution == "normal" else abi.UNIFORM, key, out, out)
        return out

    def dropout(self, array: Array, probability: float, key: Array) -> Array:
        if array.size > SMALL and array.dtype.char not in COMPILED_TYPES:
            wide = self.copy(array, F32._numpy)
            return self.copy(self.dropout(wide, probability, key), array.dtype)
        if not is_for_kernel(array):
            return super().dropout(array, probability, key)
        out = self.empty(array.shape, array.dtype)
        self._draw(abi.DROPOUT, key, self.contiguous(array), out, *dropout_settings(probability))
        return out

    def log_gamma_samples(self, concentration: Array, key: Array) -> Array:
        planner = self._planner or self._start()
        out = self.copy(concentration, F64._numpy)
        tasks = planner.tasks(64 * out.size // ELEMENT_GRAIN)
        planner.launch(planner.kernel("random.log_gamma"), tasks, key, GAMMA_TRIES, out.size, out)
        return out

    def _draw(
        self, kind: int, key: Array, source: Array, out: Array, least: int = 0, scale: float = 1.0
    ) -> None:
        planner, dtype = self._planner or self._start(), out.dtype
        loop: Array | None = key  # only normal numbers need one
        if kind == abi.NORMAL:
            loop = planner.vector_loop(box_muller(dtype), dtype, (dtype,) * 4)
        kernel = planner.kernel("random.run", dtype.name)
        tasks = planner.tasks(2 * out.size // ELEMENT_GRAIN)
        planner.launch(kernel, tasks, kind, key, loop, least, scale, out.size, source, out)
