"""Runs one program twice, with and without `df.jit`, and counts how often its Python runs."""

import inspect
import sys
from collections import Counter

import numpy as np

import dfpy as df


def plain(result):
    if isinstance(result, df.Tensor):
        return result.numpy().round(4).tolist()
    if isinstance(result, dict):
        return {key: plain(each) for key, each in result.items()}
    return [plain(each) for each in result] if isinstance(result, list | tuple) else result


def outcome(program, jit):
    """`program(jit)` yields what it observes."""
    df.seed(0)
    return [plain(each) for each in program(jit)]


def runs_of(program):
    """How often the Python of its jitted functions ran, once its results match the eager ones."""
    codes, calls, earlier = set(), Counter(), sys.getprofile()

    def jit(f):
        function = getattr(f, "func", f)
        codes.add(
            inspect.unwrap(function if inspect.isroutine(function) else function.__call__).__code__
        )
        return df.jit(f)

    expected = outcome(program, lambda f: f)
    sys.setprofile(lambda frame, event, _: event == "call" and calls.update([frame.f_code]))
    try:
        actual = outcome(program, jit)
    finally:
        sys.setprofile(earlier)
    assert expected
    np.testing.assert_equal(actual, expected)
    return sum(calls[code] for code in codes)


def programs_in(namespace, prefix):
    return {name: each for name, each in namespace.items() if name.startswith(prefix)}
