"""Devices: where numbers are kept, and the primitives that compute on them."""

from dfpy._devices.cpu.device import CPU
from dfpy._devices.interface import Backend, Device
from dfpy._errors import DeviceError

__all__ = ["CPU", "resolve"]


def resolve(operation: str, device: "str | Device") -> Backend:
    """The device that a user's `device=` argument names."""
    if isinstance(device, Backend):
        return device
    if isinstance(device, str):
        if device in ("cpu", "auto"):
            return CPU
        if device.partition(":")[0] == "cuda":
            raise DeviceError(
                f'{operation}: this version of dfpy has no CUDA device. Use "cpu" or "auto".'
            )
    raise DeviceError(f'{operation}: there is no device {device!r}. Use "cpu" or "auto".')
