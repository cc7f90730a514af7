"""Constants that follow another value to its device and element type."""

from dfpy._autodiff.value import Value
from dfpy._devices.interface import Backend, StorageType


def moved(value: Value, device: Backend, dtype: StorageType) -> Value:
    """`value` itself if it already fits, and otherwise a contiguous copy with no gradient."""
    if value.device is not device:
        return Value(device.from_device(value.device, value.data, dtype), device)
    return value if value.data.dtype == dtype else Value(device.copy(value.data, dtype), device)
