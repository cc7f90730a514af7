import pytest

from dfpy._backends.cuda import plans
from tests.cuda import gpus, stand_in


@pytest.fixture(params=[gpus.REAL, "stand-in"])
def gpu(request):
    with gpus.opened(request.param) as device:
        yield device


@pytest.fixture(params=[gpus.REAL, pytest.param("stand-in", marks=pytest.mark.slow)])
def slow_gpu(request):
    """For tests that take the emulator long."""
    with gpus.opened(request.param) as device:
        yield device


@pytest.fixture
def as_if_large(monkeypatch):
    """Small arrays get the kernels that are compiled for one layout."""
    monkeypatch.setattr(plans, "LARGE", 1)
    _forget_plans()
    yield
    _forget_plans()


def _forget_plans():
    plans.plan_map.cache_clear()
    plans.plan_fold.cache_clear()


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
