"""The stand-in itself: that it notices what it is there to notice, and leaves CuPy as it was."""

import sys

import numpy as np
import pytest

from dfpy._backends import resolve
from dfpy._backends.cuda.compiler import source_of
from tests.cuda import stand_in

real = pytest.importorskip("cupy", reason="CuPy is not installed")
SINGLE = np.dtype(np.float32)


@pytest.fixture
def device(machine):
    return resolve("tests", "cuda")


@pytest.fixture
def poke(device):
    """Writes 1 at a position of an array."""
    source = source_of("") + "\nKERNEL poke(float* x, i64 n) { x[n] = 1; }"
    kernel = device.gpu.load(source, "poke")
    return lambda array, position: device.gpu.launch(kernel, 1, array, position)


def test_arrays_are_cupys_and_start_as_nan(device, poke):
    array = device.empty((3,), SINGLE)
    assert isinstance(array, real.ndarray)
    poke(array[1:], 0)
    np.testing.assert_equal(device.to_host(array), [np.nan, 1, np.nan])


@pytest.mark.parametrize("position", [-2, 2])
def test_a_write_out_of_bounds(position, device, poke):
    view = device.restride(device.empty((3,), SINGLE), (2,), (4,), 4)
    with pytest.raises(AssertionError, match="out of bounds"):
        poke(view, position)


def test_memory_of_another_gpu(poke):
    with pytest.raises(AssertionError, match="not on the current GPU"):
        poke(resolve("tests", "cuda:1").empty((3,), SINGLE)[1:], 0)


def test_freed_memory_in_a_graph(device, poke, machine):
    array = device.empty((3,), SINGLE)
    with (stream := stand_in.Stream()):
        stream.begin_capture()
        poke(array[1:], 0)
        graph = stream.end_capture()
    graph.launch()
    used = machine.used[0]
    del array
    assert machine.used[0] == used - 12
    with pytest.raises(AssertionError, match="freed memory"):
        graph.launch()


@pytest.mark.parametrize("use", [bool, lambda x: x + x, lambda x: x.fill(0), lambda x: x.get()])
def test_cupys_own_routines_are_refused(use, device):
    with pytest.raises(AssertionError, match="kernel of CuPy's own"):
        use(device.empty((1,), SINGLE))


def test_cupy_is_as_it_was_after_the_block():
    allocator = real.cuda.get_allocator()
    with stand_in.installed(), pytest.raises(AssertionError, match="kernel of CuPy's own"):
        real.ndarray((1,), SINGLE)
    assert (sys.modules["cupy"], real.cuda.get_allocator()) == (real, allocator)
