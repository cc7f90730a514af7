"""The GPUs that tests run on: a real one where there is one, and the stand-in."""

import contextlib
from functools import cache

import pytest

import dfpy as df
from dfpy._backends import resolve
from tests.cuda import stand_in

REAL = pytest.param("cuda", marks=pytest.mark.gpu)


@cache
def why_no_gpu():
    try:
        resolve("tests", "cuda")
    except df.DeviceError as error:
        return str(error)
    return None


@contextlib.contextmanager
def opened(kind):
    """The first GPU of a kind: "cuda" or "stand-in". No test leaves an error pending on it."""
    if kind == "cuda" and why_no_gpu():
        pytest.skip(why_no_gpu())
    with stand_in.installed() if kind == "stand-in" else contextlib.nullcontext():
        device = resolve("tests", "cuda")
        yield device
        device.synchronize()


@contextlib.contextmanager
def raising_at_once(device):
    """So that tests which are written for every device see a bad index where they give it."""

    class Prompt(dict):
        def __missing__(self, kind):
            kernel = type(device).kernels[kind]

            def checked(op, on, *arguments):
                result = kernel(op, on, *arguments)
                if on is device:  # and not its twin, which records a graph
                    device.synchronize()
                return result

            return checked if kind.may_raise else kernel

    device.kernels = Prompt()
    try:
        yield device
    finally:
        del device.kernels
