import numpy as np
import pytest

from dfpy._backends import CPU
from tests.cuda import gpus
from tests.helpers import PLAIN


@pytest.fixture(
    params=[CPU, PLAIN, gpus.REAL, pytest.param("stand-in", marks=pytest.mark.slow)], ids=str
)
def device(request):
    if not isinstance(request.param, str):
        yield request.param
        return
    with gpus.opened(request.param) as gpu, gpus.raising_at_once(gpu):
        yield gpu


@pytest.fixture
def rng():
    return np.random.default_rng(0)
