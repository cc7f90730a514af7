"""Evenly spaced numbers."""

import math
import numbers
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, SupportsIndex, overload

import numpy as np

from dfpy._backends import resolve
from dfpy._core.device import Device
from dfpy._core.primitive import as_constant
from dfpy._core.value import Number
from dfpy._dtypes import F32, FLOATS, I64, INTEGERS, MASK, DType, to_numpy
from dfpy._errors import OperandError
from dfpy._ops.pointwise import MAXIMUM, MINIMUM
from dfpy._ops.views import Arange
from dfpy._spec import errors
from dfpy._spec.formulas import DynamicInt
from dfpy._spec.indexing import range_length
from dfpy._tensor.core import as_element, fresh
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
    if storage == MASK:
        raise errors.needs_floats("arange", "Bool")
    first, last, stride = (
        as_element("arange", number, I64._numpy if are_whole else storage) for number in given
    )
    backend = resolve("arange", device)
    length = range_length(first, last, stride)
    if not are_whole and DynamicInt in map(type, given):
        length = _with_formula(length, given)
    if storage in INTEGERS and length:
        for end in (first, first + stride * (length - 1)):
            as_element("arange", end, storage)
    result = as_constant(Arange(length, storage), Number(first, backend), Number(stride, backend))
    if storage in FLOATS and type(length) is int and length > 1:
        with np.errstate(over="ignore"):
            start_as, end_as, stop_as = np.array(
                [first, first + stride * (length - 1), last], float
            ).astype(storage)
        if end_as == stop_as != start_as:  # the type is too coarse to tell them apart
            limit = Number(float(np.nextafter(stop_as, start_as)), backend)
            result = as_constant(MINIMUM if stride > 0 else MAXIMUM, result, limit)
    return fresh(result)


def _with_formula(length: int, given: Sequence[Any]) -> int:
    """For export: the same length, counted in whole numbers, which keep a size's formula."""
    exact = [x if isinstance(x, int) else Fraction(float(x)).limit_denominator(4096) for x in given]
    scale = math.lcm(*[each.denominator for each in exact])
    start, stop, step = (x * scale if isinstance(x, int) else int(x * scale) for x in exact)
    found = range_length(start, stop, step) if step else None
    return found if found is not None and int(found) == length else length
