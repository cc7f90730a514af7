"""The CUDA device, and finding the GPUs."""

import importlib
import threading
from typing import Any, Final

from dfpy._devices.cuda.indexing import CudaIndexing
from dfpy._devices.cuda.moments import CudaMoments
from dfpy._devices.cuda.products import CudaProducts
from dfpy._devices.cuda.random import CudaRandom
from dfpy._devices.cuda.windows import CudaWindows
from dfpy._errors import DeviceError, how_to_install

_INSTALL: Final = f"{how_to_install('cuda13')}, or with cuda12 if the driver is older than 580"


class CudaDevice(CudaIndexing, CudaMoments, CudaProducts, CudaWindows, CudaRandom):
    """Each primitive queues kernels and returns. Only reading waits for them."""

    def __eq__(self, other: object) -> bool:
        if isinstance(other, str):
            return self.name in (other, f"{other}:0")
        return other is self

    def __hash__(self) -> int:
        return hash(self.name)

    def __reduce__(self) -> tuple[object, ...]:
        return cuda_device, ("unpickling", self._gpu.index)


OPENED: dict[int, CudaDevice] = {}
_opening: Final = threading.Lock()


def cuda_device(operation: str, index: int) -> CudaDevice:
    with _opening:
        if index not in OPENED:
            OPENED[index] = _open(f"{operation}: cannot use cuda:{index}", index)
        return OPENED[index]


def _open(failure: str, index: int) -> CudaDevice:
    try:
        cupy: Any = importlib.import_module("cupy")
    except ImportError as error:
        raise DeviceError(f"{failure}, since CuPy cannot be imported. {_INSTALL}.") from error
    try:
        count = cupy.cuda.runtime.getDeviceCount()
    except RuntimeError as error:
        raise DeviceError(
            f"{failure}, since CUDA finds no GPU or no driver that is new enough ({error}). "
            'Install NVIDIA\'s driver and check nvidia-smi, or use "cpu" or "auto".'
        ) from error
    if index >= count:
        names = ", ".join(f'"cuda:{each}"' for each in range(count)) or '"cpu"'
        raise DeviceError(f"{failure}, since there is no such GPU. Use {names}.")
    try:
        return CudaDevice(cupy, index)
    except DeviceError as error:
        raise DeviceError(f"{failure}, since {error}") from None
    except (RuntimeError, OSError, ImportError) as error:
        raise DeviceError(
            f"{failure}, since the GPU, NVRTC or cuBLAS did not start ({error}). {_INSTALL}."
        ) from error
