import numpy as np
import pytest

from dfpy._devices import CPU
from tests.helpers import PLAIN


@pytest.fixture(params=[CPU, PLAIN], ids=str)
def device(request):
    return request.param


@pytest.fixture
def rng():
    return np.random.default_rng(0)
