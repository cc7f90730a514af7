"""Sums and broadcasts between the GPUs of several processes, queued on CuPy's current stream."""

import importlib
from typing import Any, final

from dfpy._backends.cuda.device import CudaDevice
from dfpy._core.device import Array
from dfpy._dtypes import WIDE
from dfpy._errors import DeviceError


@final
class Nccl:
    """Arrays are flat and contiguous, and are changed in place."""

    def __init__(self, operation: str, device: CudaDevice) -> None:
        self._device, self._gpu = device, device.gpu
        self._nccl: Any = importlib.import_module("cupy.cuda.nccl")
        if not self._nccl.available:
            raise DeviceError(
                f"{operation}: GPUs exchange tensors through NCCL, which CuPy cannot load. Run "
                "`pip install nvidia-nccl-cu13`, or nvidia-nccl-cu12 for CUDA 12."
            )
        # Unlike its index, this does not depend on which GPUs a process is shown.
        self.bus: str = self._gpu.cupy.cuda.Device(self._gpu.index).pci_bus_id

    def new_ticket(self) -> bytes:
        """What one process makes, and all of them pass to `connect`."""
        with self._gpu.selected():
            ticket: bytes = self._nccl.get_unique_id()
        return ticket

    def connect(self, ticket: bytes, rank: int, ranks: int) -> None:
        with self._gpu.selected():
            self._communicator = self._nccl.NcclCommunicator(ranks, ticket, rank)

    def sum(self, array: Array) -> None:
        nccl, at = self._nccl, self._device.address(array)
        kind = nccl.NCCL_FLOAT64 if array.dtype == WIDE else nccl.NCCL_FLOAT32
        with self._gpu.selected():
            self._communicator.allReduce(at, at, array.size, kind, nccl.NCCL_SUM, self._stream())

    def broadcast(self, array: Array) -> None:
        kind, at = self._nccl.NCCL_UINT8, self._device.address(array)
        with self._gpu.selected():
            self._communicator.broadcast(at, at, array.nbytes, kind, 0, self._stream())

    def _stream(self) -> int:
        stream: int = self._gpu.cupy.cuda.get_current_stream().ptr
        return stream
