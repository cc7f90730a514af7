"""One GPU as CuPy presents it: memory, copies and launches, all on CuPy's current stream.

Whichever GPU is CuPy's current one is still so after each call.
"""

import itertools
import math
import operator
import sys
import threading
from collections import deque
from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager
from itertools import starmap
from typing import Any, Final, final

import numpy as np

from dfpy._backends.cuda import compiler
from dfpy._backends.cuda.compiler import THREADS, source_of
from dfpy._core.device import DO_NOTHING, Array, Call, Shape
from dfpy._dtypes import I64, StorageType
from dfpy._errors import DfpyError, OutOfMemoryError

# Every kernel loops over whatever work is left beyond so many blocks.
MOST_BLOCKS = 1 << 20
# CuPy keeps page-locked memory for reuse, so an upload of more bytes than this waits instead.
MOST_STAGED = 1 << 27
_BLOCK: Final = (THREADS,)
BYTE: Final = np.dtype(np.uint8)

# CuPy's handle on a kernel. It passes an int as i64, a float as double, None as a null pointer,
# and a NumPy array of one element as a struct.
Kernel = Any


@final
class Gpu:
    def __init__(self, cupy: Any, index: int) -> None:
        self.cupy, self.index = cupy, index
        self.array_type: Callable[[Shape, StorageType], Array] = cupy.ndarray
        self._current = cupy.cuda.runtime.getDevice
        self.capability = int(cupy.cuda.Device(index).compute_capability)
        self._target = compiler.target_for(cupy.cuda.nvrtc, self.capability)
        self._modules: dict[str, Any] = {}
        self._kernels: dict[tuple[object, ...], Kernel] = {}
        self._in_flight: deque[tuple[Any, object]] = deque()
        self._in_flight_lock = threading.Lock()

    def selected(self) -> AbstractContextManager[object]:
        context: AbstractContextManager[object] = self.cupy.cuda.Device(self.index)
        return context

    def empty(self, shape: Shape, dtype: StorageType) -> Array:
        try:
            if math.prod(shape) * dtype.itemsize > sys.maxsize // 2:  # CuPy's count would wrap
                raise MemoryError
            if self._current() == self.index:
                return self.array_type(shape, dtype)
            with self.selected():
                return self.array_type(shape, dtype)
        except MemoryError as error:
            raise OutOfMemoryError(
                f"cuda:{self.index} has no room for a tensor of shape {shape}, which takes "
                f"{math.prod(shape) * dtype.itemsize:,} bytes. Use smaller batches, or keep fewer "
                "tensors and tapes alive."
            ) from error

    def empty_cache(self) -> None:
        with self.selected():
            self.wait()
            self.cupy.get_default_memory_pool().free_all_blocks()
            self.cupy.get_default_pinned_memory_pool().free_all_blocks()

    def kernel(self, files: str, name: str, **types: StorageType) -> Kernel:
        key = files, name, *types.values()
        if key not in self._kernels:
            self._kernels[key] = self.load(source_of(files, **types), name)
        return self._kernels[key]

    def load(self, source: str, name: str) -> Kernel:
        with self.selected():
            if source not in self._modules:
                module = self.cupy.cuda.Module()
                module.load(compiler.cached_binary(self.cupy.cuda.nvrtc, source, self._target))
                self._modules[source] = module
            return self._modules[source].get_function(name)

    def launch(self, kernel: Kernel, threads: int, *arguments: object) -> None:
        if not threads:
            return
        if self._current() == self.index:
            kernel(_grid(threads), _BLOCK, arguments)
        else:
            with self.selected():
                kernel(_grid(threads), _BLOCK, arguments)

    def launching(self, kernel: Kernel, threads: int, *arguments: object) -> Call:
        """`launch`, for later, as a call that runs no Python code."""
        call, current = (kernel, _grid(threads), _BLOCK, arguments), self._current()
        if not threads:
            return DO_NOTHING
        if current == self.index:
            return call
        select = self.cupy.cuda.runtime.setDevice
        return deque, starmap(operator.call, [(select, self.index), call, (select, current)]), 0

    def upload(self, host: Array, dtype: StorageType) -> Array:
        result: Any = self.empty(host.shape, dtype)
        with self.selected(), np.errstate(all="ignore"):
            if result.nbytes > MOST_STAGED:
                staged = np.asarray(host, dtype, order="C")
                result.data.copy_from_host_async(staged.ctypes.data, result.nbytes)
                self.wait()
            elif result.size:
                pinned = self.cupy.cuda.alloc_pinned_memory(result.nbytes)
                np.frombuffer(pinned, dtype, result.size).reshape(host.shape)[...] = host
                result.data.copy_from_host_async(pinned.ptr, result.nbytes)
                self.keep_until_done(pinned)
        uploaded: Array = result
        return uploaded

    def download(self, *arrays: Any) -> list[Array]:
        """Host copies of contiguous arrays, once the stream's work is done."""
        copies = [np.empty(array.shape, array.dtype) for array in arrays]
        with self.selected():
            for array, copy in zip(arrays, copies):
                if copy.size:
                    array.data.copy_to_host_async(copy.ctypes.data, copy.nbytes)
            self.wait()
        return copies

    def wait(self) -> None:
        with self.selected():
            self.cupy.cuda.get_current_stream().synchronize()
        self._release_done()

    def keep_until_done(self, memory: object) -> None:
        """For memory that queued work reads, and whose owner knows nothing of our stream."""
        with self.selected():
            self._in_flight.append((self.cupy.cuda.get_current_stream().record(), memory))
        self._release_done()

    def _release_done(self) -> None:
        with self._in_flight_lock:
            while self._in_flight and self._in_flight[0][0].done:
                self._in_flight.popleft()


def _grid(threads: int) -> tuple[int]:
    return (min(-(-threads // THREADS), MOST_BLOCKS),)


@final
class Faults:
    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        # The site, or 0 for none; the index; and which coordinate it is.
        self.record: Any = gpu.empty((3,), I64._numpy)
        self._sites: dict[tuple[Any, ...], int] = {}
        self._numbers = itertools.count(1)
        self._clear()

    def site(self, refuse: Callable[..., None], *details: Hashable) -> int:
        """What a kernel reports for a read to call `refuse(*details, index, coordinate)`."""
        key = refuse, *details
        return self._sites.get(key) or self._sites.setdefault(key, next(self._numbers))

    def read(self, *arrays: Array) -> list[Array]:
        """Host copies of contiguous arrays, unless a fault is pending."""
        if not self._sites:
            return self._gpu.download(*arrays)
        *copies, record = self._gpu.download(*arrays, self.record)
        site, index, coordinate = record.tolist()
        if site:
            self._clear()
            refuse, *details = next(key for key, n in list(self._sites.items()) if n == site)
            try:
                refuse(*details, index, coordinate)
            except DfpyError as error:
                raise type(error)(
                    f"{error} The GPU found this after that call had returned, and has skipped "
                    "every update since. To find the call, run it inside df.detect_anomaly()."
                ) from None
        return copies

    def _clear(self) -> None:
        with self._gpu.selected():
            self.record.data.memset_async(0, self.record.nbytes)
        self._gpu.wait()  # the next kernel may be on another stream
