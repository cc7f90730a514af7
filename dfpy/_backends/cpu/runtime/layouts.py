"""Where the native code finds things inside Python objects, and a check that they are there."""

import ctypes
import struct
import sys
from typing import Final

import numpy as np

from dfpy._core.device import Array
from dfpy._errors import DeviceError

# Positions of words in an object. C extensions rely on the same layouts.
BODY: Final = object.__basicsize__ // 8  # a float's bits; an array's data, rank, shape and strides
TYPE: Final = BODY - 1
FIRST_ITEM: Final = tuple.__basicsize__ // 8


def check() -> None:
    """A kernel that read the wrong word would crash the process."""
    number, array = 1.5, np.empty((2, 3), np.float32)
    pair = number, array
    if not (
        sys.implementation.name == "cpython"
        and sys.maxsize > 1 << 32
        and [_words(id(each), TYPE, 1) for each in pair] == [[id(float)], [id(np.ndarray)]]
        and _words(id(number), BODY, 1) == [*struct.unpack("q", struct.pack("d", number))]
        and _words(id(pair), FIRST_ITEM, 2) == [id(number), id(array)]
        and _is_readable(array)
    ):
        raise DeviceError(
            f"dfpy's kernels cannot read the objects of this Python ({sys.version}) or NumPy "
            f"({np.__version__}). Use a 64-bit CPython that dfpy's README lists."
        )


def address(array: Array) -> int:
    """Of its data, ten times as quickly as NumPy tells it. Call it only after `check`."""
    return ctypes.c_int64.from_address(id(array) + 8 * BODY).value


def _is_readable(matrix: Array) -> bool:
    data, rank, shape, strides = _words(id(matrix), BODY, 4)
    if (data, rank % (1 << 32)) != (matrix.ctypes.data, 2):
        return False
    return (*_words(shape, 0, 2), *_words(strides, 0, 2)) == matrix.shape + matrix.strides


def _words(address: int, first: int, count: int) -> list[int]:
    return list((ctypes.c_int64 * count).from_address(address + 8 * first))
