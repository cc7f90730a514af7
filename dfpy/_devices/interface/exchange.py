"""Handing numbers to state, to other devices and to other libraries. The defaults suit the host."""

from typing import Any, Final

import numpy as np

from dfpy._devices.interface.arrays import Array, StorageType
from dfpy._devices.interface.storage import Storage

# DLPack's kinds of device.
DLPACK_HOST: Final = 1
DLPACK_CUDA: Final = 2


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


def read_only(array: Array) -> Array:
    """By way of a memoryview, so that the host's array cannot be made writable again."""
    return np.asarray(array.data.toreadonly())
