"""Gives each of several processes on one machine a GPU of its own."""

import importlib
from typing import Any

from dfpy._devices.cuda.device import CudaDevice, cuda_device


def claim_gpu(number: int) -> CudaDevice | None:
    """The GPU of this machine's `number`th process, if there is any. No other GPU is touched."""
    try:
        cupy: Any = importlib.import_module("cupy")
        count = cupy.cuda.runtime.getDeviceCount()
    except (ImportError, RuntimeError):
        return None
    if not count:
        return None
    # A scheduler may show each process only its own GPU.
    index = number % count
    # Each call goes back to the current GPU when it is done, and would take memory there.
    cupy.cuda.runtime.setDevice(index)
    return cuda_device("distributed.device", index)
