"""Checks of the numbers that tune an operation."""

import math
import numbers
import sys

from dfpy._errors import ArgumentError


def read_setting(operation: str, name: str, given: object, most: float = math.inf) -> float:
    """A finite number from 0 to `most`."""
    if (
        isinstance(given, (float, int, numbers.Real))
        and not given < 0
        and given <= min(most, sys.float_info.max)
    ):
        return float(given)
    allowed = f"from 0 to {most}" if most < math.inf else "that is finite and not negative"
    raise ArgumentError(f"{operation}: got {name}={given!r}. Pass a number {allowed}.")
