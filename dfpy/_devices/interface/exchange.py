"""Handing numbers to state, to other devices and to other libraries. The defaults suit the host."""

import ctypes
from typing import Any, Final

import numpy as np

from dfpy._devices.interface.arrays import Array, StorageType
from dfpy._devices.interface.storage import Storage

# DLPack's kinds of device.
DLPACK_HOST: Final = 1
DLPACK_CUDA: Final = 2
# In a DLManagedTensorVersioned, the flags follow the version, the context and the deleter.
_VERSIONED: Final = b"dltensor_versioned"
_FLAGS_OFFSET: Final = 24
_IS_COPIED: Final = 2


class Exchange(Storage):
    def replacement(self, state: Array, new: Array) -> Array:
        """A copy of `new` in `state`'s type, or of `state` itself while an error is pending."""
        return self.copy(new, state.dtype)

    def from_device(self, source: Storage, array: Array, dtype: StorageType) -> Array:
        """A contiguous copy of another device's array."""
        return self.from_host(source.to_host(array), dtype)

    def adopt(self, foreign: Any, dtype: StorageType) -> Array | None:
        """A contiguous copy of a DLPack exporter, or `None` if it must come by way of the host."""
        return None

    def dlpack_device(self) -> tuple[int, int]:
        return DLPACK_HOST, 0

    def to_dlpack(self, array: Array, *, copy: bool, **request: Any) -> Any:
        """A capsule, for the other keywords of `__dlpack__`."""
        return (array.copy() if copy else read_only(array)).__dlpack__(**request)


def marked_as_copy(capsule: object) -> object:
    """NumPy and CuPy do not know that they got a copy. An unversioned capsule has no flags."""
    api, arguments = ctypes.pythonapi, (ctypes.py_object, ctypes.c_char_p)
    if ctypes.PYFUNCTYPE(ctypes.c_int, *arguments)(("PyCapsule_IsValid", api))(capsule, _VERSIONED):
        pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, *arguments)(("PyCapsule_GetPointer", api))
        flags = ctypes.c_uint64.from_address(pointer_of(capsule, _VERSIONED) + _FLAGS_OFFSET)
        flags.value |= _IS_COPIED
    return capsule


def read_only(array: Array) -> Array:
    """By way of a memoryview, so that the host's array cannot be made writable again."""
    return np.asarray(array.data.toreadonly())
