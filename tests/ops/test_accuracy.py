"""Pointwise values and derivatives over the whole range of floats, and long sums."""

import mpmath
import numpy as np
import pytest
from scipy import special

import dfpy as df
from tests.helpers import tensor, ulps

# The function and its derivative, for NumPy in float64 or for mpmath.
FUNCTIONS = {
    "exp": (lambda m, x: m.exp(x), lambda m, x: m.exp(x)),
    "log": (lambda m, x: m.log(x), lambda m, x: 1 / x),
    "sqrt": (lambda m, x: m.sqrt(x), lambda m, x: 1 / (2 * m.sqrt(x))),
    "tanh": (lambda m, x: m.tanh(x), lambda m, x: 1 / m.cosh(x) ** 2),
    "sigmoid": (lambda m, x: 1 / (1 + m.exp(-x)), lambda m, x: 1 / (2 * m.cosh(x / 2)) ** 2),
    "square": (lambda m, x: x * x, lambda m, x: 2 * x),
}


def value_and_derivative(name, points, dtype):
    x = tensor(points, dtype)
    y = getattr(x.trace(), name)()
    return y.numpy(), y.sum().backward()[x].numpy()


def worst_error(actual, exact):
    is_subnormal = abs(exact) < np.finfo(actual.dtype).tiny  # these may be flushed to 0
    return np.where(is_subnormal & (actual == 0), 0, ulps(actual, exact)).max()


@pytest.mark.parametrize("stride", [4099, pytest.param(61, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_float32_is_within_four_ulp(name, stride):
    patterns = np.arange(0, 2**32, stride, dtype=np.uint32).view(np.float32)
    points = np.concatenate([patterns, np.float32([0, -0.0, 1, -1, np.inf, -np.inf, np.nan])])
    for actual, function in zip(value_and_derivative(name, points, df.F32), FUNCTIONS[name]):
        with np.errstate(all="ignore"):
            assert worst_error(actual, function(np, points.astype(np.float64))) <= 4


@pytest.mark.parametrize("name", FUNCTIONS)
def test_float64_is_within_four_ulp(name, rng):
    is_positive = name in ("log", "sqrt")
    wide = 10 ** rng.uniform(-320, 308 if is_positive else 2.87, 500)
    points = np.concatenate([wide, rng.uniform(0, 2, 1000), rng.uniform(0, 745, 500)])
    points *= 1 if is_positive else rng.choice([-1, 1], len(points))
    for actual, function in zip(value_and_derivative(name, points, df.F64), FUNCTIONS[name]):
        with mpmath.workprec(200):
            for point, result in zip(points, actual):
                exact = function(mpmath, mpmath.mpf(point))
                if np.isinf(float(exact)):
                    assert result == float(exact)
                else:
                    assert abs(mpmath.mpf(result) - exact) <= 4 * np.spacing(abs(float(exact))), (
                        point
                    )


@pytest.mark.parametrize("axis", [None, 0, 1])
@pytest.mark.parametrize("shape", [(2, 2_000_003), (2_000_003, 2), (1500, 2100)])
def test_long_reductions_stay_accurate(shape, axis, rng):
    data = rng.random(shape, np.float32) + np.float32(10)
    x, exact = tensor(data), data.astype(np.float64)
    for name in ("sum", "mean", "max", "min"):
        assert ulps(getattr(x, name)(axis).numpy(), getattr(exact, name)(axis)).max() <= 1
    np.testing.assert_allclose(x.logsumexp(axis).numpy(), special.logsumexp(exact, axis), 1e-6)


@pytest.mark.parametrize("exponent", [1 / 3, 0.1, -0.49, -2.7, 0.5, 1.7, 3])
def test_the_derivative_of_a_power_is_within_four_ulp(exponent, rng):
    x = tensor(10 ** rng.uniform(-30, 30, 5000))
    actual = (x.trace() ** exponent).sum().backward()[x].numpy()
    rounded = float(np.float32(exponent))
    assert worst_error(actual, rounded * x.numpy().astype(float) ** (rounded - 1)) <= 4
