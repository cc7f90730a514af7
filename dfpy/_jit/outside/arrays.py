"""Notices a change in the numbers of a NumPy array, a PyTorch tensor or any other buffer."""

import array
import sys
from collections.abc import Callable
from functools import partial
from typing import Any, Final, final

import numpy as np

from dfpy._core.device import Array
from dfpy._tensor.conversion import exportable

MOST_BYTES: Final = 1 << 24  # beyond this, comparing at every call would cost more than jit gains
LAYOUT_NAMES: Final = {"shape", "dtype", "ndim", "size", "device"}


def is_array(given: object) -> bool:
    """Of any library but dfpy, and one that can be written to."""
    kind = type(given)
    if issubclass(kind, np.ndarray | bytearray | array.array | memoryview):
        return True
    is_immutable = issubclass(kind, np.generic) or kind.__module__.startswith("jax")
    return hasattr(kind, "__array__") and not is_immutable


def why_not_watched(given: Any) -> str:
    try:
        numbers = _numbers(given)
    except (TypeError, ValueError, RuntimeError):
        return "an array that is not on the CPU"
    if numbers.dtype.hasobject:
        return "an array of objects"
    if numbers.nbytes > MOST_BYTES and not is_frozen(numbers):
        return "an array too large to compare at each call, unless its flags.writeable is False"
    return ""


def is_frozen(given: object) -> bool:
    while isinstance(given, np.ndarray) and not given.flags.writeable:
        given = given.base
    return given is None or type(given) is bytes or (type(given) is memoryview and given.readonly)


@final
class ArrayWatch:
    def __init__(self, given: Any, label: str) -> None:
        self.label = label
        self._read: Callable[[], Array] = partial(_numbers, given)
        numbers = self._read()
        self._layout, self._bytes = (numbers.shape, numbers.dtype), bytearray(numbers.tobytes())

    def is_unchanged(self) -> bool:
        numbers = self._read()
        return (numbers.shape, numbers.dtype) == self._layout and self._bytes == _raw(numbers)


def _numbers(given: Any) -> Array:
    if issubclass(type(given), getattr(sys.modules.get("torch"), "Tensor", ())):
        given = exportable(given)
    return np.asarray(given)


def _raw(numbers: Array) -> memoryview:
    return np.ascontiguousarray(numbers).reshape(-1).view(np.uint8).data
