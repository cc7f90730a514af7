"""Making, moving and viewing arrays on a GPU. No kernel of CuPy's own is ever run."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Final

import numpy as np
from numpy.lib.stride_tricks import as_strided

from dfpy._devices.array_module import ArrayModuleDevice
from dfpy._devices.cuda.faults import Faults
from dfpy._devices.cuda.gpu import Gpu
from dfpy._devices.cuda.layouts import forms_of
from dfpy._devices.cuda.plans import plan_map
from dfpy._devices.cuda.sources import C_TYPES
from dfpy._devices.interface import Array, Index, Shape, StorageType
from dfpy._devices.interface.exchange import DLPACK_CUDA
from dfpy._devices.interface.storage import Storage
from dfpy._dtypes import F64, I64, computing_type
from dfpy._expressions.nodes import inputs
from dfpy._expressions.program import Program

_x, _y = inputs(2)
IDENTITY: Final = Program(_x)
SUM: Final = Program(_x + _y)
_FARTHEST: Final = 1 << 62


class CudaStorage(ArrayModuleDevice):
    def __init__(self, cupy: Any, index: int) -> None:
        super().__init__(f"cuda:{index}", cupy)
        self._gpu = Gpu(cupy, index)
        self._faults = Faults(self._gpu)

    def empty(self, shape: Shape, dtype: StorageType) -> Array:
        return self._gpu.empty(shape, dtype)

    def empty_cache(self) -> None:
        self._gpu.empty_cache()

    def synchronize(self) -> None:
        self._faults.read()

    def from_host(self, array: Array, dtype: StorageType) -> Array:
        return self._gpu.upload(array, dtype)

    def to_host(self, array: Array) -> Array:
        return self._faults.read(self.contiguous(array))[0]

    def from_device(self, source: Storage, array: Array, dtype: StorageType) -> Array:
        if not isinstance(source, CudaStorage):
            return super().from_device(source, array, dtype)
        dense: Any = source.copy(array, dtype) if array.dtype != dtype else source.contiguous(array)
        result = self.empty(array.shape, dtype)
        source.synchronize()  # a fault must not get past the GPU that knows of it
        if result.size:
            with self._gpu.selected():
                _pointer(result).copy_from_device_async(dense.data, result.nbytes)
            self._gpu.keep_until_done(dense)
        return result

    def adopt(self, foreign: Any, dtype: StorageType) -> Array | None:
        if tuple(foreign.__dlpack_device__()) != self.dlpack_device():
            return None
        with self._gpu.selected():
            array = self._xp.from_dlpack(foreign)
        # Only the host can tell whether floats are whole.
        if array.dtype not in C_TYPES or (dtype.kind == "i" and array.dtype.kind == "f"):
            return None
        result = self.copy(array, dtype)
        self._gpu.keep_until_done(array)
        return result

    def dlpack_device(self) -> tuple[int, int]:
        return DLPACK_CUDA, self._gpu.index

    def to_dlpack(self, array: Array, *, copy: bool, **request: Any) -> Any:
        exported = self.copy(array, array.dtype) if copy else array
        self.synchronize()
        with self._gpu.selected():
            return exported.__dlpack__(copy=None if copy else False, **request)

    def full(self, shape: Shape, value: float, dtype: StorageType) -> Array:
        result = self.empty(shape, dtype)
        self._evaluate(IDENTITY, [value], [result], np.dtype(type(value)))
        return result

    def arange(self, start: float, step: float, count: int, dtype: StorageType) -> Array:
        wide = I64._numpy
        if isinstance(start, float) or isinstance(step, float):
            start, step, wide = float(start), float(step), F64._numpy
        result = self.empty((count,), dtype)
        kernel = self._gpu.kernel("arange", "arange", S=dtype, T=wide)
        self._gpu.launch(kernel, count, count, start, step, result)
        return result

    def reshape(self, array: Array, shape: Shape) -> Array:
        if array.flags.c_contiguous:
            return array.reshape(shape)
        strides = _strides_of_view(array.shape, array.strides, array.dtype, shape)
        if strides is None:
            return self.copy(array, array.dtype).reshape(shape)
        return self.restride(array, shape, strides, 0)

    def index(self, array: Array, index: Index) -> Array:
        try:
            return super().index(array, index)
        except OverflowError:  # unlike NumPy, CuPy does not clip a slice to 64 bits
            return super().index(array, tuple(map(_clipped, index)))

    def address(self, array: Array) -> int:
        address: int = _pointer(array).ptr
        return address

    def restride(self, array: Array, shape: Shape, strides: Shape, offset: int) -> Array:
        return self.reinterpret(array, shape, array.dtype, strides, offset)

    def reinterpret(
        self,
        array: Array,
        shape: Shape,
        dtype: StorageType,
        strides: Shape | None = None,
        offset: int = 0,
    ) -> Array:
        # The view must refer to `array` itself, or an update would take that to be unshared.
        cuda = self._xp.cuda
        memory = cuda.UnownedMemory(self.address(array), array.nbytes, array, self._gpu.index)
        pointer = cuda.MemoryPointer(memory, offset if memory.ptr else 0)
        view: Array = self._xp.ndarray(shape, dtype, pointer, strides)
        return view

    def _write(self, target: Array, source: Array) -> None:
        dtype = I64._numpy if source.dtype.kind in "iu" else computing_type(source.dtype)
        self._evaluate(IDENTITY, [source], [target], dtype)

    def _add(self, target: Array, source: Array) -> None:
        self._evaluate(SUM, [target, source], [target], computing_type(target.dtype))

    def _evaluate(
        self,
        program: Program,
        operands: Sequence[Array | float],
        outputs: Sequence[Array],
        dtype: StorageType,
    ) -> None:
        """Evaluate in `dtype`, whatever the types and strides of the operands and the outputs."""
        gpu, arguments = self._gpu, (*operands, *outputs)
        forms = forms_of(gpu.array_type, arguments)
        gpu.launch(*plan_map(gpu, program, outputs[0].shape, dtype, False, *forms), *arguments)

    def _launch_each(
        self, files: str, name: str, dtype: StorageType, count: int, *arguments: object
    ) -> None:
        """A kernel for `dtype` that takes `count`, and has a thread for each."""
        kernel = self._gpu.kernel(files, name, S=dtype, T=computing_type(dtype))
        self._gpu.launch(kernel, count, count, *arguments)

    def _spread(self, array: Array, shape: Shape, axes: Shape) -> Array:
        """A view of `shape` that repeats `array` along the new `axes`."""
        index = tuple([None if axis in axes else slice(None) for axis in range(len(shape))])
        return self.broadcast(self.index(array, index), shape)


def _pointer(array: Any) -> Any:
    return array.data


@lru_cache(4096)
def _strides_of_view(old: Shape, strides: Shape, dtype: StorageType, new: Shape) -> Shape | None:
    """NumPy works them out, on an array that is never read."""
    try:
        return as_strided(np.empty(1, dtype), old, strides).reshape(new, copy=False).strides
    except ValueError:
        return None


def _clipped(part: Any) -> Any:
    if not isinstance(part, slice):
        return part
    return slice(
        *[n and max(-_FARTHEST, min(n, _FARTHEST)) for n in (part.start, part.stop, part.step)]
    )
