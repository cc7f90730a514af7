import pytest

from tests.cuda import gpus, stand_in


@pytest.fixture(params=[gpus.REAL, "stand-in"])
def gpu(request):
    with gpus.opened(request.param) as device:
        yield device


@pytest.fixture
def cupy(gpu):
    return gpu.gpu.cupy


@pytest.fixture
def machine():
    """The stand-in's state, with "cuda" meaning its GPUs."""
    with gpus.opened("stand-in"):
        limit = stand_in.state.limit
        stand_in.state.counts.clear()
        yield stand_in.state
        stand_in.state.limit = limit
