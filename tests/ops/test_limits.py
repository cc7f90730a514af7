"""Results at the limits of a type: near certainty, out of range, and at the end of a range."""

from fractions import Fraction

import mpmath
import numpy as np
import pytest

import dfpy as df
from dfpy import nn
from tests.helpers import FLOATS, tensor, ulps

each_way = pytest.mark.parametrize("wrap", [lambda f: f, df.jit], ids=["eager", "jit"])


@each_way
@pytest.mark.parametrize(("dtype", "gap"), [(df.F64, 40), (df.F64, 20), (df.F32, 20), (df.F32, 9)])
@pytest.mark.parametrize(("rows", "classes"), [(1, 3), (64, 40), (2, 3000)])
def test_a_confident_prediction_keeps_its_digits(rows, classes, dtype, gap, wrap, device):
    with mpmath.workdps(50):
        others = (classes - 1) * mpmath.exp(-gap)
        loss, doubt = float(mpmath.log1p(others)), float(others / (1 + others))
    x = tensor([[0] + [-gap] * (classes - 1)] * rows, dtype, device)
    labels = tensor([0] * rows, df.I64, device)
    hot = labels.one_hot(classes).astype(dtype)
    bound = 4 + classes**0.5  # for the functions, and for a sum over the classes
    for f, slope in [
        (lambda t: -t.log_softmax()[:, 0].mean(), -doubt / rows),
        (lambda t: nn.cross_entropy(t, labels), -doubt / rows),
        (lambda t: nn.cross_entropy(t, hot), -doubt / rows),
        (lambda t: t.logsumexp(axis=1).mean(), (1 - doubt) / rows),
    ]:
        assert ulps(wrap(f)(x).numpy(), loss) <= bound
        assert ulps(wrap(lambda t, f=f: df.grad(f, t))(x).numpy()[0, 0], slope) <= bound
        assert ulps(df.grad(f, x.trace()).numpy()[0, 0], slope) <= bound


@each_way
@pytest.mark.parametrize("dtype", FLOATS, ids=lambda dtype: dtype.__name__)
@pytest.mark.parametrize("repeats", [1, 500])
def test_a_cast_to_integers_saturates(dtype, repeats, wrap, device):
    largest, least = 2**63 - 1, -(2**63)
    cases = {np.inf: largest, -np.inf: least, np.nan: 0, 2.75: 2, -2.75: -2}
    if dtype is not df.F16:
        cases |= {1e30: largest, -1e30: least, 2.0**63: largest, -(2.0**63): least, 2.0**62: 2**62}
    x = tensor([*cases] * repeats, dtype, device)
    assert wrap(lambda t: t.astype(df.I64))(x).tolist() == [*cases.values()] * repeats


def test_a_range_has_the_length_that_its_decimals_say():
    for start in range(-12, 25, 3):
        for stop in range(start + 1, start + 14):
            for step in (1, 2, 3, 7):
                length = -((start - stop) // Fraction(step))
                for sign in (1, -1):
                    bounds = [sign * each / 10 for each in (start, stop, step)]
                    assert len(df.arange(*bounds, dtype=df.F64)) == length, bounds


@pytest.mark.parametrize(
    ("bounds", "dtype"),
    [
        ((2, 2.6, 0.2), df.F32),
        ((1, 1.3, 0.1), df.F64),
        ((0.3, -0.3, -0.2), df.F32),
        ((0, 1 + 1e-9, 0.5), df.F32),
        ((2040, 2050, 1.9), df.F16),
    ],
)
def test_a_range_never_includes_its_stop(bounds, dtype, device):
    start, stop, step = bounds
    numbers = df.arange(*bounds, dtype=dtype, device=device).numpy()
    assert numbers[0] == FLOATS[dtype](start)
    assert ((FLOATS[dtype](stop) - numbers) * step > 0).all()
    assert abs(stop - numbers[-1]) <= abs(step) * 1.1
