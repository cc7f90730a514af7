"""Devices: where numbers are kept, and the primitives that compute on them."""

import re
from functools import cache

from dfpy._backends.cpu.device import CPU
from dfpy._core.device import Backend, Device
from dfpy._dtypes import DType
from dfpy._errors import DeviceError

__all__ = ["CPU", "resolve"]


def resolve(operation: str, device: "str | Device") -> Backend:
    """The device that a user's `device=` argument names."""
    if isinstance(device, Backend):
        return device
    if isinstance(device, str):
        if device == "cpu":
            return CPU
        if device == "auto":
            return _best_device()
        if named := re.fullmatch("cuda(?::([0-9]{1,9}))?", device):
            from dfpy._backends.cuda.device import cuda_device

            return cuda_device(operation, int(named[1] or 0))
    if isinstance(device, type) and issubclass(device, DType):
        raise DeviceError(
            f"{operation}: {device.__name__} is an element type, not a device. "
            f"Convert with .astype(df.{device.__name__})."
        )
    raise DeviceError(
        f'{operation}: there is no device {device!r}. Use "cpu", "cuda", "cuda:1" or "auto".'
    )


@cache
def _best_device() -> Backend:
    try:
        return resolve("auto", "cuda")
    except DeviceError:
        return CPU
