"""Element types. The classes serve as type arguments and as the values of `dtype=`."""

from typing import Any, ClassVar, Final

import numpy as np

from dfpy._errors import DTypeError


class DType:
    """The base of the element types."""

    _numpy: ClassVar[np.dtype[Any]]


class Float(DType):
    """The base of the element types that can have a gradient."""


class F16(Float):
    """16-bit floats. The CPU computes with them in 32 bits and rounds each result."""

    _numpy = np.dtype(np.float16)


class F32(Float):
    """32-bit floats, the default."""

    _numpy = np.dtype(np.float32)


class F64(Float):
    """64-bit floats."""

    _numpy = np.dtype(np.float64)


class I64(DType):
    """64-bit integers, for labels and indices."""

    _numpy = np.dtype(np.int64)


class Bool(DType):
    """Truth values, for masks."""

    _numpy = np.dtype(np.bool_)


WIDE: Final = F64._numpy  # for sums and moments: the square of any F32 is within its range
_BY_NUMPY: dict[np.dtype[Any], type[DType]] = {d._numpy: d for d in (F16, F32, F64, I64, Bool)}


def from_numpy(dtype: np.dtype[Any]) -> type[DType]:
    return _BY_NUMPY[dtype]


def name_of(dtype: np.dtype[Any]) -> str:
    return _BY_NUMPY[dtype].__name__


def to_numpy(operation: str, dtype: object) -> np.dtype[Any]:
    """The storage type for a user's `dtype=` argument."""
    if isinstance(dtype, type) and issubclass(dtype, DType) and hasattr(dtype, "_numpy"):
        return dtype._numpy
    raise DTypeError(
        f"{operation}: {dtype!r} is not an element type. "
        "Pass one of df.F32, df.F64, df.F16, df.I64 or df.Bool."
    )


def computing_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The type in which arithmetic on `dtype` is done."""
    return F32._numpy if dtype == F16._numpy else dtype
