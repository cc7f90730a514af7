"""Learning rates as functions of the step."""

import pytest

import dfpy as df
from dfpy.optim import schedules


@pytest.mark.parametrize(
    ("schedule", "rates"),
    [
        (schedules.constant(2), [2, 2, 2]),
        (schedules.step(8, 2, 0.5), [8, 8, 4, 4, 2]),
        (schedules.exponential(8, 0.5), [8, 4, 2]),
        (schedules.linear(1, 2, end=5), [1, 3, 5, 5]),
        (schedules.cosine(5, 3, end=1), [5, 4, 2, 1, 1]),
        (schedules.warmup(3, schedules.linear(4, 2)), [1, 2, 3, 4, 2, 0, 0]),
        (schedules.warmup(0, 7), [7, 7]),
        (schedules.join([9, 8, lambda step: step, 7], [1, 1, 4]), [9, 0, 1, 2, 7]),
    ],
)
def test_rates(schedule, rates):
    assert [schedule(step) for step in range(len(rates))] == pytest.approx(rates, rel=1e-15, abs=0)


@pytest.mark.parametrize(
    ("call", "text"),
    [
        (lambda: schedules.cosine(1, 0), "cosine: steps is 0"),
        (lambda: schedules.cosine(100, 1e-3), "whole number"),
        (lambda: schedules.linear(1, 5, end=-1), "end is -1"),
        (lambda: schedules.warmup(5, "cosine"), "warmup: a rate"),
        (lambda: schedules.join([1, 2], []), "between each two"),
        (lambda: schedules.join([1, 2], 5), "between each two"),
        (lambda: schedules.join([1, 2, 3], [5, 4]), "5 or more"),
    ],
)
def test_bad_settings(call, text):
    with pytest.raises(df.ArgumentError, match=text):
        call()


def test_a_rate_that_overflows_is_infinite():
    assert schedules.exponential(0.1, 1.1)(10_000) == float("inf")
