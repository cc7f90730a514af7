"""Reads users' data into arrays that convert without surprise, and amends what is exported."""

import ctypes
import numbers
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Final

import numpy as np

from dfpy._core.device import DLPACK_CUDA, Array, Backend
from dfpy._dtypes import INTEGERS, StorageType, info, name_of
from dfpy._errors import DfpyError, DTypeError
from dfpy._spec.rules import ragged

# From dlpack.h: offsets in a DLManagedTensorVersioned and in a DLTensor, a flag and a type's code.
_VERSIONED: Final = b"dltensor_versioned"
_FLAGS_AT, _TENSOR_AT, _TYPE_CODE_AT = 24, 32, 20
_IS_COPIED, _BFLOAT = 2, 4


def read_from_gpu(operation: str, data: Any, dtype: StorageType, device: Backend) -> Array | None:
    """A copy of an array that is on the GPU `device` already. `None` for any other data."""
    if device.dlpack_device()[0] != DLPACK_CUDA or not hasattr(data, "__dlpack_device__"):
        return None
    with _reading(operation, data):
        return device.adopt(exportable(data) if _is_from(data, "torch", "Tensor") else data, dtype)


def read_numbers(operation: str, data: Any, dtype: StorageType) -> Array:
    array = _as_array(operation, data)
    if array.dtype.kind == "O":
        array = _from_objects(operation, array)
    if array.dtype.kind == "V" and np.can_cast(array.dtype, np.float32):  # bfloat16, as JAX has it
        array = array.astype(np.float32)
    if array.dtype.kind not in "biuf":
        raise _not_numbers(operation, array.flat[0].item() if array.size else array.dtype)
    if dtype in INTEGERS and not np.can_cast(array.dtype, dtype):
        with np.errstate(all="ignore"):
            altered = array[
                (array.astype(dtype) != array) | (array >= np.float64(info(dtype).highest + 1))
            ]
        if array.dtype.kind == "f" and isinstance(data, list | tuple) and not altered.size:
            # An int beside floats may have been rounded.
            altered = array[abs(array) >= np.float64(2**53)]
        if altered.size:
            raise DTypeError(
                f"{operation}: {altered[0]} is not a value of {name_of(dtype)}. "
                "Round the data first, or use a wider type."
            )
    return array


def _as_array(operation: str, data: Any) -> Array:
    if isinstance(data, np.ndarray):
        if type(data) is not np.ndarray and np.ma.is_masked(data):
            raise DTypeError(f"{operation}: the array has masked elements. Use data.filled(value).")
        return np.asarray(data)
    with _reading(operation, data):
        if _is_from(data, "torch", "Tensor"):
            array: Array = exportable(data).numpy(force=True)
            return array
        if _is_from(data, "cupy", "ndarray"):  # its `__array__` always refuses
            return np.from_dlpack(data, device="cpu")
        if hasattr(data, "__dlpack__") and not hasattr(data, "__array__"):
            return np.from_dlpack(data)
        return np.asarray(data)


@contextmanager
def _reading(operation: str, data: Any) -> Iterator[None]:
    try:
        yield
    except DfpyError:
        raise
    except (ValueError, TypeError, RuntimeError, BufferError) as error:
        if "inhomogeneous" in str(error):
            raise ragged(operation) from None
        raise DTypeError(
            f"{operation}: cannot read this {type(data).__name__}, so convert it first: {error}"
        ) from error


def _is_from(data: Any, library: str, name: str) -> bool:
    return isinstance(data, getattr(sys.modules.get(library), name, ()))


def exportable(tensor: Any) -> Any:
    """PyTorch exports no tensor that needs a gradient, or has a float type that NumPy lacks.

    One that it has only marked as negated it would export through DLPack with the wrong sign.
    """
    is_narrow = tensor.is_floating_point() and tensor.element_size() < 4
    return (tensor.detach().float() if is_narrow else tensor.detach()).resolve_neg()


def _from_objects(operation: str, array: Array) -> Array:
    for item in array.flat:
        if isinstance(item, list | tuple | np.ndarray):
            raise ragged(operation)
        if not isinstance(item, numbers.Real | np.bool_):
            raise _not_numbers(operation, item)
    plain = np.array(array.tolist()).reshape(array.shape)
    try:
        return plain.astype(np.float64) if plain.dtype.kind == "O" else plain
    except OverflowError:
        raise DTypeError(f"{operation}: a number is too large for a float.") from None


def _not_numbers(operation: str, example: object) -> DTypeError:
    return DTypeError(
        f"{operation}: the data hold {example!r:.60}, which is not a real number. "
        "Pass nested lists or an array of numbers."
    )


def amended(capsule: object, *, is_copy: bool, is_bfloat: bool) -> object:
    """A DLPack capsule, with what NumPy and CuPy did not know when they made it."""
    api, arguments = ctypes.pythonapi, (ctypes.py_object, ctypes.c_char_p)
    is_valid = ctypes.PYFUNCTYPE(ctypes.c_int, *arguments)(("PyCapsule_IsValid", api))
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, *arguments)(("PyCapsule_GetPointer", api))
    is_versioned = is_valid(capsule, _VERSIONED)
    if not (is_versioned or is_bfloat):
        return capsule
    start = pointer_of(capsule, _VERSIONED if is_versioned else b"dltensor")
    if is_copy and is_versioned:  # an unversioned capsule has no flags
        ctypes.c_uint64.from_address(start + _FLAGS_AT).value |= _IS_COPIED
    if is_bfloat:
        ctypes.c_uint8.from_address(
            start + is_versioned * _TENSOR_AT + _TYPE_CODE_AT
        ).value = _BFLOAT
    return capsule
