"""Settings that are a number, or a schedule that gives one for each step."""

from collections.abc import Callable
from typing import TypeAlias

from dfpy._spec.settings import NOT_NEGATIVE, Range, read_setting

Schedule: TypeAlias = Callable[[int], float]
"""Any function from the step, which counts the updates so far, to a number."""


def setting_or_schedule(
    operation: str, keyword: str, given: float | Schedule, allowed: Range = NOT_NEGATIVE
) -> float | Schedule:
    return given if callable(given) else read_setting(operation, keyword, given, allowed)


def setting_at(
    operation: str, keyword: str, given: float | Schedule, step: int, allowed: Range = NOT_NEGATIVE
) -> float:
    """A number that was checked when it was given, or what a schedule gives now."""
    if callable(given):
        return read_setting(operation, f"{keyword} at step {step}", given(step), allowed)
    return given
