"""Finds the operation, and the user's line, at which a NaN first appears."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Final

import numpy as np

from dfpy._core.dispatch import check_not_traced
from dfpy._core.value import Abstract, Value
from dfpy._dtypes import FLOATS
from dfpy._errors import AnomalyError
from dfpy._sites import Site, users_site

_watching: Final = ContextVar("watching", default=False)
is_watching: Final = _watching.get


@contextmanager
def detect_anomaly(enabled: bool = True) -> Iterator[None]:
    """In this block, the first NaN raises `AnomalyError`, which names its operation and line.

    Put both the forward and the backward pass inside. Every result is read, so it is slow.
    """
    if enabled:
        check_not_traced(
            "detect_anomaly", "Put the block around the call, which then runs eagerly."
        )
    token = _watching.set(enabled)
    try:
        yield
    finally:
        _watching.reset(token)


def check_result(operation: str, operand: Value, result: Value) -> None:
    if _has_nan(result):
        cause = (
            "Its input already held one, which came from outside this block."
            if _has_nan(operand)
            else "Check its operands for values outside its domain, infinities and NaN."
        )
        raise AnomalyError(f"{operation}: the result holds NaN. {cause}\n{users_site()}")


def check_gradient(step: str, site: Site | None, gradient: Value) -> None:
    """`step` is the name of the recorded operation, which may be part of a public one."""
    if _has_nan(gradient):
        place = site or "To see its line, put the forward pass inside detect_anomaly() too."
        raise AnomalyError(
            f"{(site and site.operation) or step}: the backward pass gives NaN here. Check for an "
            f"infinite slope, as of sqrt at 0, even where a mask later drops the result.\n{place}"
        )


def check_new_value(operation: str, subject: str, value: Value) -> None:
    """For work that is no operation on a tensor, before it changes anything."""
    if _has_nan(value):
        raise AnomalyError(
            f"{operation}: {subject} would hold NaN, so nothing was changed. Check for infinite "
            f"gradients or weights, and for an eps of 0.\n{users_site()}"
        )


def _has_nan(value: Value) -> bool:
    is_known = value.data.dtype in FLOATS and not isinstance(value.data, Abstract)
    return is_known and bool(np.isnan(value.to_host()).any())
