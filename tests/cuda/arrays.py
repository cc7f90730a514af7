"""The real CuPy's arrays, over host memory.

CuPy works out shapes, strides, views and who keeps what alive, none of which needs a driver.
These subclasses replace only what does: allocation, copies and DLPack.
Fresh memory holds NaN, and has a guard on each side.
"""

import ctypes
import re
import sys
from functools import partial
from types import SimpleNamespace

import cupy
import numpy as np
from numpy.lib.stride_tricks import as_strided

from tests.cuda.state import state

_GUARD = 256
_FRESH = 0xFF


class Memory(cupy.cuda.UnownedMemory):
    def __init__(self, size):
        if state.used[state.current] + size > state.limit:
            raise cupy.cuda.memory.OutOfMemoryError(size, state.used[state.current], state.limit)
        self._bytes = np.full(size + 3 * _GUARD, _FRESH, np.uint8)
        self._start = _GUARD + -self._bytes.ctypes.data % _GUARD
        address = self._bytes.ctypes.data + self._start if size else 0
        super().__init__(address, size, None, state.current)
        state.used[self.device_id] += size

    def __del__(self, used=state.used):
        used[self.device_id] -= self.size

    @property
    def _root(self):
        return self

    def check_guards(self):
        guards = (
            self._bytes[: self._start].tobytes() + self._bytes[self._start + self.size :].tobytes()
        )
        assert not guards.strip(bytes([_FRESH])), "a kernel wrote out of bounds"


class UnownedMemory(cupy.cuda.UnownedMemory):
    def __init__(self, ptr, size, owner, device_id):
        super().__init__(ptr, size, owner, device_id)
        self._root = owner.data.mem._root


class MemoryPointer(cupy.cuda.MemoryPointer):
    def check_current(self):
        assert self.device_id == state.current, "the memory is not on the current GPU"

    def _copy(self, kind, target, source, size):
        self.check_current()
        assert state.captured() is None, "a graph would keep this copy's addresses"
        state.counts[kind] += 1
        ctypes.memmove(target, source, size)

    def copy_from_host_async(self, mem, size):
        self._copy("uploads", self.ptr, mem, size)

    def copy_to_host_async(self, mem, size):
        self._copy("downloads", mem, self.ptr, size)

    def copy_from_device_async(self, src, size):
        self._copy("peer copies", self.ptr, src.ptr, size)

    def memset_async(self, value, size):
        self.check_current()
        ctypes.memset(self.ptr, value, size)


def _allocate(size):
    return cupy.cuda.MemoryPointer(Memory(size), 0)


class ndarray(cupy.ndarray):
    def __new__(cls, *arguments, **options):
        with cupy.cuda.using_allocator(_allocate):
            return super().__new__(cls, *arguments, **options)

    @property
    def data(self):
        """CuPy gives a slice a pointer of its own class, whose copies call the driver."""
        pointer = super().data
        return MemoryPointer(pointer.mem, pointer.ptr - pointer.mem.ptr)

    def __repr__(self):
        return repr(on_host(self))

    def __dlpack_device__(self):
        return 2, self.data.device_id

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        if dl_device == (1, 0):
            if copy is False:
                raise ValueError("cannot export to the host without a copy")
            state.counts["downloads"] += 1
            return on_host(self).copy().__dlpack__(max_version=max_version)
        if copy or dl_device not in (None, self.__dlpack_device__()):
            raise BufferError("unsupported request")
        return SimpleNamespace(array=self)


def _refuse(*arguments, **options):
    raise AssertionError("this would run a kernel of CuPy's own, or wait for the GPU")


# Where there is a real GPU, CuPy's own routines would hand it addresses of the host.
_HARMLESS = {"__array__", "__array_finalize__", "__getitem__", "__len__"}
_HARMLESS |= {"reshape", "swapaxes", "transpose", "view"}
for _name in set(dir(cupy.ndarray)) - {*dir(object), *vars(ndarray), *_HARMLESS}:
    if callable(getattr(cupy.ndarray, _name)) and not re.match("_[a-z]", _name):
        setattr(ndarray, _name, _refuse)


def views_only():
    """In this block, CuPy cannot make a result of its own, as a reshape that copies would."""
    return cupy.cuda.using_allocator(_refuse)


def on_host(array):
    """A NumPy array over the same addresses. It keeps nothing alive."""
    first = (ctypes.c_char * array.itemsize).from_address(array.data.ptr or 8)
    return as_strided(np.frombuffer(first, array.dtype), array.shape, array.strides)


def from_dlpack(array):
    assert array.__dlpack_device__() == (2, state.current)
    shared = array.__dlpack__(stream=state.streams[state.current] or 1, max_version=(1, 0)).array
    memory = UnownedMemory(shared.data.ptr, shared.nbytes, shared, state.current)
    return ndarray(shared.shape, shared.dtype, MemoryPointer(memory, 0), shared.strides)


def asarray(host):
    """For tests to make another library's arrays."""
    array = ndarray(host.shape, host.dtype)
    on_host(array)[...] = host
    return array


def _routine(compute, dtype=None):
    """One of CuPy's, by NumPy. It takes its result's memory from the current allocator."""

    def routine(array, **options):
        array.data.check_current()
        kind, allocator = np.dtype(dtype or array.dtype), cupy.cuda.get_allocator()
        allocate = _allocate if allocator is _refuse else allocator
        result = ndarray(array.shape, kind, allocate(array.size * kind.itemsize))
        source, target = on_host(array), on_host(result)
        state.counts["launches"] += 1
        state.queue(
            np.errstate(all="ignore")(lambda: np.copyto(target, compute(source, **options)))
        )
        return result

    return routine


def alloc_pinned_memory(size):
    host = np.full(size, _FRESH, np.uint8)
    memory = SimpleNamespace(ptr=host.ctypes.data, size=size, owner=host)
    return cupy.cuda.PinnedMemoryPointer(memory, 0)


# These load when anything looks into them, as torch._dynamo does, and then need the real `cupy`.
LAZY_MODULES = [
    name
    for name, module in sys.modules.items()
    if name.startswith("cupy") and type(module).__name__ == "_LazyModule"
]
# What the stand-in has as `cupy.*`, and as `cupy.cuda.*`.
NAMES = {each.__name__: each for each in (ndarray, asarray, from_dlpack, cupy.broadcast_to)}
CUDA_NAMES = {each.__name__: each for each in (MemoryPointer, UnownedMemory, alloc_pinned_memory)}
NAMES |= {"argsort": _routine(partial(np.argsort, kind="stable"), np.int64)}
NAMES |= {"cumsum": _routine(np.cumsum), "cumprod": _routine(np.cumprod)}
CUDA_NAMES |= {name: getattr(cupy.cuda, name) for name in ("get_allocator", "using_allocator")}
