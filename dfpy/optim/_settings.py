"""Checks on the numbers that configure training."""

import math
import numbers
import sys
from collections.abc import Callable

from dfpy._errors import ArgumentError


def setting(operation: str, keyword: str, given: object, below: float = math.inf) -> float:
    if (
        not isinstance(given, float | numbers.Real)
        or given < 0
        or not given < min(below, sys.float_info.max)
    ):
        limit = "finite" if below == math.inf else f"below {below}"
        raise ArgumentError(
            f"{operation}: {keyword} is {given!r}. It must be 0 or more, and {limit}."
        )
    return float(given)


def setting_or_schedule(
    operation: str, keyword: str, given: float | Callable[[int], float], below: float = math.inf
) -> float | Callable[[int], float]:
    return given if callable(given) else setting(operation, keyword, given, below)


def setting_at(
    operation: str,
    keyword: str,
    given: float | Callable[[int], float],
    step: int,
    below: float = math.inf,
) -> float:
    """A number that was checked when it was given, or what a schedule gives now."""
    if callable(given):
        return setting(operation, f"{keyword} at step {step}", given(step), below)
    return given


def step_count(operation: str, keyword: str, given: object, least: int = 1) -> int:
    if not isinstance(given, numbers.Integral) or int(given) < least:
        raise ArgumentError(
            f"{operation}: {keyword} is {given!r}. It must be a whole number, {least} or more."
        )
    return int(given)
