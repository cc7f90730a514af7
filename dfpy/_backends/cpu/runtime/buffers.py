"""Reuse of large buffers, since a fresh one page-faults as it is first written."""

import ctypes
import itertools
import math
import os
import sys
import weakref
from collections import deque
from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import Any, Final, TypeAlias

import numpy as np

from dfpy._backends.cpu.runtime.limits import available_memory
from dfpy._core.device import Array, Shape
from dfpy._dtypes import StorageType
from dfpy._errors import OutOfMemoryError

Allocator: TypeAlias = Callable[[], Array]

POOLED_FROM: Final = 1 << 16  # below this, malloc reuses memory itself
CHECKED_FROM: Final = 1 << 26  # from here on, asking the system for its free memory is cheap
SPARE_BYTES: Final = 1 << 27  # idle memory that may stand beside a new allocation
FREE_LIST_BYTES: Final = 1 << 30  # idle memory of any one size
_CACHE_LINE: Final = 64
_PAGE: Final = 4096
_POPULATE_WRITE: Final = 23  # Linux's MADV_POPULATE_WRITE


class _Receipt(weakref.ref[Any]):
    """Carries a block back to its free list when the lease on it dies."""

    __slots__ = ("address", "block")
    address: int
    block: Array


class _FreeList:
    """The idle blocks of one size, the most recently used last."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.idle: deque[_Receipt] = deque(maxlen=FREE_LIST_BYTES // size)
        self.last_used = 0
        self.lease_type: Any = type("Lease", (ctypes.c_char * size,), {"__slots__": ("receipt",)})


class BufferPool:
    """Lends blocks of memory, and takes each back when nothing refers to it any more.

    An array is made over a lease, which every view, memoryview and DLPack capsule of it keeps
    alive. The return is `deque.append` called by a weak reference. That runs no Python code, so it
    needs no lock and cannot swallow a KeyboardInterrupt as a `__del__` could.
    """

    def __init__(self) -> None:
        self._free_lists: dict[int, _FreeList] = {}
        self._clock = itertools.count()
        self.allocator = lru_cache(4096)(self._allocator)

    def _allocator(self, shape: Shape, dtype: StorageType) -> Allocator:
        """A function that gives an uninitialised array each time that it is called."""
        size = math.prod(shape) * dtype.itemsize
        if size > sys.maxsize // 2:
            raise _out_of_memory(shape, size)
        if size < POOLED_FROM:
            return partial(np.empty, shape, dtype)
        rounded = _size_class(size)
        free_list = self._free_lists.get(rounded) or self._free_lists.setdefault(
            rounded, _FreeList(rounded)
        )
        return partial(self._lend, free_list, shape, dtype)

    def _lend(self, free_list: _FreeList, shape: Shape, dtype: StorageType) -> Array:
        free_list.last_used = next(self._clock)
        try:
            returned = free_list.idle.pop()
            block, address = returned.block, returned.address
        except IndexError:
            block, address = self._new_block(
                shape, math.prod(shape) * dtype.itemsize, free_list.size
            )
        lease = free_list.lease_type.from_address(address)
        receipt = lease.receipt = _Receipt(lease, free_list.idle.append)
        receipt.block, receipt.address = block, address
        return np.ndarray(shape, dtype, lease)

    def idle_bytes(self) -> int:
        return sum(
            free_list.size * len(free_list.idle) for free_list in list(self._free_lists.values())
        )

    def release(self, keep: int = 0) -> None:
        """Free idle blocks, the longest unused first, until at most `keep` bytes are left."""
        excess = self.idle_bytes() - keep
        for free_list in sorted(
            self._free_lists.copy().values(), key=lambda free_list: free_list.last_used
        ):
            while excess > 0:
                try:
                    free_list.idle.popleft()
                except IndexError:
                    break
                excess -= free_list.size

    def _new_block(self, shape: Shape, size: int, rounded: int) -> tuple[Array, int]:
        # Freeing as much as is taken keeps the pool from raising the program's peak.
        idle = self.idle_bytes()
        if idle > SPARE_BYTES:
            self.release(keep=max(SPARE_BYTES, idle - rounded))
        # Linux grants more than it has, and kills the process when the pages are touched.
        if size >= CHECKED_FROM and size > available_memory():
            self.release()
            if size > available_memory():
                raise _out_of_memory(shape, size)
        try:
            block = np.empty(rounded + _PAGE + _CACHE_LINE, np.uint8)
        except MemoryError:
            self.release()
            raise _out_of_memory(shape, size) from None
        # Blocks start at different places in a page, or a kernel's streams would share cache sets.
        stagger = next(self._clock) * 11 * _CACHE_LINE % _PAGE
        start = block.ctypes.data
        return block, start + -start % _CACHE_LINE + stagger


def populate(array: Array) -> None:
    """Ask for a contiguous array's pages at once, which is quicker than a fault for each."""
    if sys.platform == "linux" and array.nbytes >= POOLED_FROM:
        start = array.ctypes.data
        lead = start % os.sysconf("SC_PAGE_SIZE")
        _madvise()(start - lead, array.nbytes + lead, _POPULATE_WRITE)  # older kernels refuse


@cache
def _madvise() -> Any:
    signature = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)
    return signature(("madvise", ctypes.CDLL(None)))


def _size_class(size: int) -> int:
    """`size` rounded up to one of eight steps between two powers of two."""
    step = 1 << (size.bit_length() - 4)
    return -(-size // step) * step


def _out_of_memory(shape: Shape, size: int) -> OutOfMemoryError:
    return OutOfMemoryError(
        f"A tensor of shape {shape} needs {size >> 20:,} MiB, which does not fit in memory. "
        "Use smaller sizes or batches, or drop tensors that are no longer needed."
    )
