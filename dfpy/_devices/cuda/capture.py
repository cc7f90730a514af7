"""Records primitives as a CUDA graph, with memory that stays the graph's own."""

import math
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Final, final

import numpy as np

from dfpy._devices.cuda.device import CudaDevice
from dfpy._devices.interface import Array, Backend, Call, Shape, StorageType
from dfpy._devices.interface.arrays import DO_NOTHING

_BYTE: Final = np.dtype(np.uint8)


def _references(blocks: list[Any]) -> list[int]:
    return list(map(sys.getrefcount, blocks))


_UNUSED: Final = _references([object()])[0]


def setting_of(device: CudaDevice) -> tuple[int, bool]:
    """What a graph is good for, beside the addresses that it was given."""
    with selected(device):
        return device._gpu.cupy.cuda.get_current_stream().ptr, device.allow_tf32


def selected(device: CudaDevice) -> AbstractContextManager[object]:
    return device._gpu.selected()


def copying(target: Any, source: Any) -> Call:
    """Queues a copy between contiguous arrays of the selected GPU."""
    if not target.size:
        return DO_NOTHING
    return target.data.copy_from_device_async, source.data, target.nbytes


@final
class Capture:
    """`launch` queues all that `work` asked of its device, on the current stream."""

    def __init__(self, device: CudaDevice, work: Callable[[Backend], None]) -> None:
        self._device, cuda = device, device._gpu.cupy.cuda
        self._blocks: dict[int, list[Array]] = {}
        recorder = object.__new__(type(device))
        vars(recorder).update(vars(device), empty=self._empty)
        with selected(device):
            self._home, stream = cuda.get_current_stream(), cuda.Stream(non_blocking=True)
            try:
                with stream:
                    stream.begin_capture()
                    try:
                        work(recorder)
                    finally:
                        graph = stream.end_capture()
            finally:
                # Leaving a `with` block forgets a stream that was chosen by `use()`.
                if cuda.get_current_stream().ptr != self._home.ptr:
                    self._home.use()
        self.launch: Call = (graph.launch,)

    def _empty(self, shape: Shape, dtype: StorageType) -> Array:
        """A block is used again within the graph, but never returns to CuPy's pool before it."""
        size = math.prod(shape) * dtype.itemsize
        blocks = self._blocks.setdefault(size, [])
        if _UNUSED not in _references(blocks):
            with self._home:  # the pool keeps each stream's memory apart
                blocks.append(self._device.empty((size,), _BYTE))
        block = blocks[_references(blocks).index(_UNUSED)]
        return self._device.reinterpret(block, shape, dtype)
