"""Pointwise values and derivatives over the whole range of floats, and long sums."""

import itertools

import mpmath
import numpy as np
import pytest
from scipy import special

import dfpy as df
from dfpy._ops.pointwise import POWERS
from tests.helpers import FLOATS, PLAIN, tensor, ulps
from tests.ops.records import RECORDS
from tests.ops.records.curve import ARRAYS, EXACT, Curve

CURVES = [record for record in RECORDS if isinstance(record, Curve)]
SPECIAL = [0, -0.0, np.inf, -np.inf, np.nan]
pytestmark = pytest.mark.usefixtures("quiet_numpy")


@pytest.fixture
def quiet_numpy():
    with np.errstate(all="ignore"):
        yield


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def value_and_slopes(function, arrays, dtype, device="cpu"):
    first, *others = operands = [tensor(array, dtype, device) for array in arrays]
    y = function(first.trace(), *others)
    grads = y.fork().sum().backward()
    return y.numpy(), *(grads[operand].numpy() for operand in operands)


def landmarks(record, kind):
    """Each branch point and each end of the range, with both signs and two neighbours a side."""
    limits = np.finfo(kind)
    points = np.array([*record.branch_points, 1, limits.tiny, limits.max], kind)
    patterns = points.view(f"i{points.itemsize}")[:, None] + np.arange(-2, 3, dtype=np.int8)
    points = patterns.view(kind).ravel()
    points = points[np.isfinite(points)]
    return np.concatenate([points, -points])


def in_float64(record, x):
    """The value and the slope."""
    exact = [np.array(f(ARRAYS, x), float) for f in (record.value, record.slope)]
    for end, limits in zip((-np.inf, np.inf), record.limits):
        for array, limit in zip(exact, limits):
            array[x == end] = limit
    return exact


def in_mpmath(function, *arrays):
    """The nearest float64s, and by how many ulp the true values exceed them. NaN if not real."""
    nearest, excess = np.full((2, len(arrays[0])), np.nan)
    with mpmath.workprec(120):
        for i, point in enumerate(zip(*arrays)):
            try:
                exact = mpmath.mpf(function(*map(mpmath.mpf, point)))
            except (TypeError, ZeroDivisionError):
                continue
            nearest[i] = exact
            excess[i] = (exact - nearest[i]) / np.spacing(abs(nearest[i]))
    return nearest, np.nan_to_num(excess)


def assert_within(bound, points, actual, exact, excess=0, near_zero=False):
    errors = ulps(actual, exact)
    is_off = np.isfinite(errors) & (errors > 0)
    errors = np.where(is_off, abs(np.copysign(errors, actual - exact) - excess), errors)
    of_one = abs(actual - exact) / np.finfo(actual.dtype).eps
    errors = np.where(near_zero, np.fmin(errors, of_one), errors)
    errors[(abs(exact) < np.finfo(actual.dtype).tiny) & (actual == 0)] = 0  # they may be flushed
    worst = errors.argmax()
    assert errors[worst] <= bound, (points[worst], actual[worst], exact[worst])


@pytest.mark.parametrize(
    ("stride", "on"), [(4099, "cpu"), (65537, PLAIN), slow(521, "cpu")], ids=str
)
@pytest.mark.parametrize("record", CURVES, ids=str)
def test_float32_is_within_four_ulp(record, stride, on):
    patterns = np.arange(0, 2**32, stride, dtype=np.uint32).view(np.float32)
    points = np.concatenate([patterns, landmarks(record, np.float32), np.float32(SPECIAL)])
    x = points.astype(float)
    value, slope = value_and_slopes(record.run, [points], df.F32, on)
    exact_value, exact_slope = in_float64(record, x)
    assert_within(4, x, value, exact_value, near_zero=record.near_zero(x))
    assert_within(4, x, slope, exact_slope, near_zero=record.near_flat(x))


def samples(record, count, rng):
    ranges = [10 ** rng.uniform(-323, 308, count), 10 ** rng.uniform(-18, 12, count)]
    ranges += [rng.uniform(0, end, count) for end in (1, 3, 10, 40, 760)]
    points = np.concatenate(ranges) * rng.choice([-1, 1], count * len(ranges))
    return np.concatenate([points, landmarks(record, np.float64)])


@pytest.mark.parametrize("count", [60, slow(1500)])
@pytest.mark.parametrize("record", [r for r in CURVES if not r.matches_scipy], ids=str)
def test_float64_is_within_four_ulp(record, count, rng):
    x = samples(record, count, rng)
    found = [value_and_slopes(record.run, [x], df.F64, on) for on in ("cpu", PLAIN)]
    checks = [(record.value, record.near_zero), (record.slope, record.near_flat)]
    for results, (function, near_zero) in zip(zip(*found), checks):
        exact, excess = in_mpmath(lambda point, f=function: f(EXACT, point), x)
        is_pole = np.isnan(exact) & np.isinf(results[0])
        for actual in results:
            assert_within(4, x, np.where(is_pole, np.nan, actual), exact, excess, near_zero(x))


@pytest.mark.parametrize("record", CURVES, ids=str)
def test_float64_has_the_right_special_values(record):
    x = np.array(SPECIAL)
    for actual, exact in zip(value_and_slopes(record.run, [x], df.F64), in_float64(record, x)):
        assert_within(4, x, actual, exact)


@pytest.mark.parametrize("record", [r for r in CURVES if r.matches_scipy], ids=str)
def test_the_gamma_family_matches_scipy_in_float64(record, device, rng):
    """To 64 ulp: on both sides, reflection subtracts terms as large as log 2^52."""
    x = samples(record, 2000, rng)
    found = value_and_slopes(record.run, [x], df.F64, device)
    for actual, exact, near in zip(
        found, in_float64(record, x), (record.near_zero, record.near_flat)
    ):
        assert_within(64, x, actual, exact, near_zero=near(x))


@pytest.mark.parametrize("order", [1, 4, 11, slow(100)])
def test_other_orders_of_polygamma(order, rng):
    x = np.concatenate([rng.uniform(-6, 6, 12), 10 ** rng.uniform(0, 3, 12)]).astype(np.float32)
    exact, _ = in_mpmath(lambda point: mpmath.psi(order, point), x.astype(float))
    assert_within(4, x, tensor(x).polygamma(order).numpy(), exact)
    np.testing.assert_allclose(tensor(x, df.F64).polygamma(order).numpy(), exact, 1e-13)


BINARY = {
    "div": (lambda a, b: a / b, lambda m, a, b: 1 / b, lambda m, a, b: -a / (b * b)),
    "pow": (lambda a, b: a**b, lambda m, a, b: b * a ** (b - 1), lambda m, a, b: a**b * m.log(a)),
}


def operand_pairs(name, kind, count, rng):
    """Positive bases. The exponents put the power all over the range, and a little beyond."""
    limits = np.finfo(kind)
    low, high = np.log(float(limits.smallest_subnormal)), np.log(float(limits.max))
    anywhere = np.exp(rng.uniform(low, high, (2, count)))
    if name == "div":
        return (anywhere * rng.choice([-1, 1], (2, count))).astype(kind)
    close = 1 + rng.choice([-1, 1], count) * 10 ** rng.uniform(-limits.precision, -0.1, count)
    bases = np.concatenate([anywhere[0], rng.uniform(0.5, 2, count), close]).astype(kind)
    exponents = 1.05 * rng.uniform(low, high, len(bases)) / np.log(bases)
    modest = rng.uniform(-3, 3, count)
    return np.array([[*bases, *anywhere[1]], [*np.clip(exponents, -1e18, 1e18), *modest]], kind)


@pytest.mark.parametrize(
    ("dtype", "count"),
    [(df.F32, 50_000), (df.F64, 200), slow(df.F32, 2_000_000), slow(df.F64, 10_000)],
)
@pytest.mark.parametrize("name", BINARY)
def test_binary_operations_are_within_four_ulp(name, dtype, count, device, rng):
    operation, *slopes = BINARY[name]
    pairs = operand_pairs(name, FLOATS[dtype], count, rng).astype(float)
    found = value_and_slopes(operation, pairs, dtype, device)
    for actual, function in zip(found, [lambda m, a, b: operation(a, b), *slopes]):
        if dtype is df.F32:
            assert_within(4, pairs.T, actual, function(ARRAYS, *pairs))
        else:
            exact = in_mpmath(lambda a, b, f=function: f(EXACT, a, b), *pairs)
            assert_within(4, pairs.T, actual, *exact)


@pytest.mark.parametrize("dtype", [df.F32, df.F64])
def test_powers_have_the_special_cases_of_ieee_754(dtype, device):
    sizes = [0, 1e-40, 0.5, 1, 1.5, 2, 3, 2**24 - 1, 2**24 + 2, 3e38, np.inf, np.nan]
    values = np.array([*sizes, *np.negative(sizes)], FLOATS[dtype])
    a, b = np.array(list(itertools.product(values, values))).T
    actual = (tensor(a, dtype, device) ** tensor(b, dtype, device)).numpy()
    exact = np.power(a.astype(float), b.astype(float))
    assert_within(1, np.stack([a, b], 1), actual, exact)
    assert (np.signbit(actual) == np.signbit(exact))[~np.isnan(exact)].all()


@pytest.mark.parametrize("dtype", [df.F32, df.F64])
def test_a_power_that_is_a_whole_number_is_exact(dtype):
    pairs = [(a, b) for a in range(-300, 300) for b in range(25) if abs(a**b) <= 2**24]
    bases, exponents = (tensor(each, dtype) for each in zip(*pairs))
    assert (bases**exponents).tolist() == [a**b for a, b in pairs]


@pytest.mark.parametrize("exponent", [1 / 3, 0.1, -0.49, -2.7, 1.7, 4, -5, *POWERS])
def test_a_number_as_the_exponent_is_within_four_ulp(exponent):
    patterns = np.arange(0, 2**32, 65537, dtype=np.uint32).view(np.float32)
    x = np.concatenate([patterns, SPECIAL])
    value, slope = value_and_slopes(lambda base: base**exponent, [x], df.F32)
    rounded = np.full_like(x, np.float32(exponent))
    assert_within(4, x, value, x**rounded)
    inside = np.isfinite(x) & (x != 0)
    assert_within(4, x[inside], slope[inside], (rounded * x ** (rounded - 1))[inside])


@pytest.mark.parametrize("axis", [None, 0, 1])
@pytest.mark.parametrize("shape", [(2, 2_000_003), (2_000_003, 2), (1500, 2100)])
def test_long_reductions_stay_accurate(shape, axis, rng):
    data = rng.random(shape, np.float32) + np.float32(10)
    x, exact = tensor(data), data.astype(np.float64)
    for name in ("sum", "mean", "max", "min"):
        assert ulps(getattr(x, name)(axis).numpy(), getattr(exact, name)(axis)).max() <= 1
    np.testing.assert_allclose(x.logsumexp(axis).numpy(), special.logsumexp(exact, axis), 1e-6)
