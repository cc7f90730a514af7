"""Evenly spaced numbers."""

import numbers
from typing import Any, SupportsIndex, overload

import numpy as np

from dfpy import _refusals
from dfpy._autodiff.op import as_constant
from dfpy._autodiff.value import Number, Value, leaf
from dfpy._devices import resolve
from dfpy._devices.interface import Device
from dfpy._dtypes import F32, I64, DType, to_numpy
from dfpy._errors import OperandError
from dfpy._ops.pointwise import MAXIMUM, MINIMUM
from dfpy._shapes.pieces import range_length
from dfpy._tensor.core import as_element, wrap
from dfpy._tensor.ranks import Tensor1D
from dfpy._tensor.types import E2, NoneTape, Scalar


@overload
def arange(  # type: ignore[overload-overlap]
    start: SupportsIndex,
    /,
    stop: SupportsIndex | None = None,
    step: SupportsIndex = 1,
    *,
    dtype: None = None,
    device: str | Device = "cpu",
) -> Tensor1D[Any, NoneTape, I64]: ...
@overload
def arange(
    start: Scalar,
    /,
    stop: Scalar | None = None,
    step: Scalar = 1,
    *,
    dtype: None = None,
    device: str | Device = "cpu",
) -> Tensor1D[Any, NoneTape, F32]: ...
@overload
def arange(
    start: Scalar,
    /,
    stop: Scalar | None = None,
    step: Scalar = 1,
    *,
    dtype: type[E2],
    device: str | Device = "cpu",
) -> Tensor1D[Any, NoneTape, E2]: ...
def arange(
    start: object,
    /,
    stop: object = None,
    step: object = 1,
    *,
    dtype: type[DType] | None = None,
    device: str | Device = "cpu",
) -> Any:
    """The numbers from `start` up to but not including `stop`; with one argument, from 0 up to it.

    They are `I64` if every argument is an integer, and otherwise `F32`, unless `dtype` says.
    """
    given = (0, start, step) if stop is None else (start, stop, step)
    for number in given:
        if not isinstance(number, numbers.Real):
            raise OperandError(
                f"arange: expected numbers, got {type(number).__name__}. "
                "Pass ints or floats; .item() reads a tensor's."
            )
    are_whole = all(isinstance(number, numbers.Integral) for number in given)
    storage = to_numpy("arange", (I64 if are_whole else F32) if dtype is None else dtype)
    if storage.kind == "b":
        raise _refusals.needs_floats("arange", "Bool")
    first, last, stride = (
        as_element("arange", number, I64._numpy if are_whole else storage) for number in given
    )
    backend = resolve("arange", device)
    length = range_length(first, last, stride)
    data = backend.arange(first, stride, length, storage)
    if storage.kind == "f" and length > 1:
        with np.errstate(over="ignore"):
            start_as, end_as, stop_as = np.array(
                [first, first + stride * (length - 1), last], storage
            )
        if end_as == stop_as != start_as:  # the type is too coarse to tell them apart
            limit = Number(float(np.nextafter(stop_as, start_as)), backend)
            data = as_constant(MINIMUM if stride > 0 else MAXIMUM, Value(data, backend), limit).data
    return wrap(leaf(data, backend))
