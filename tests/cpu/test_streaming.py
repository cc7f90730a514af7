"""Results so large that they are written past the cache."""

import numpy as np
import pytest

import dfpy as df
from tests.helpers import tensor


@pytest.mark.parametrize("dtype", [df.F16, df.F32, df.F64])
def test_values_and_gradients(dtype, rng):
    a, b = rng.integers(-9, 9, (2, 2053, 2053), np.int8)
    x, y = tensor(a, dtype), tensor(b, dtype)
    product = x.trace() * y.T
    assert np.array_equal(product.numpy(), a * b.T)
    assert np.array_equal(product.sum().backward()[y].numpy(), a.T)
