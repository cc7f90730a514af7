"""The GPUs that tests run on: a real one where there is one, and the stand-in."""

import contextlib
from functools import cache

import pytest

import dfpy as df
from dfpy._devices import resolve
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

    class Prompt(type(device)):
        pass

    def checked(primitive):
        def call(self, *arguments, **settings):
            result = primitive(self, *arguments, **settings)
            if self is device:  # and not its twin, which records a graph
                device.synchronize()
            return result

        return call

    for name in ("gather", "scatter", "one_hot", "cross_entropy"):
        setattr(Prompt, name, checked(getattr(Prompt, name)))
    device.__class__ = Prompt
    try:
        yield device
    finally:
        device.__class__ = Prompt.__base__
