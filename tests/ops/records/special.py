import math

import numpy as np
from scipy import special

import dfpy as df
from tests.ops.records.curve import around, curve
from tests.ops.records.record import Refusal


def polygamma(order, x):
    """SciPy's, whose time grows with -x. So below 0, the poles' sum is written out and folded."""
    if order == 0:
        far = special.digamma(1 - x) - np.pi * _cotangent(x)
        return np.where(x < 0, np.where(x == np.rint(x), np.nan, far), special.digamma(x))
    c, sign = _cotangent(x), (-1) ** order
    poles = (1 + c * c) * {1: 1, 2: -2 * c, 3: 2 + 6 * c * c}[order] * np.pi ** (order + 1)
    positive = special.polygamma(order, np.where(x < 0, 1 - x, abs(x)))
    reflected = np.where(x == np.rint(x), -sign * np.inf, sign * positive + poles)
    return np.where(x < 0, np.where(x == -np.inf, np.nan, reflected), positive)


def _cotangent(x):
    r = x - np.rint(x)
    return np.sin(np.pi * (0.5 - abs(r))) / np.sin(np.pi * r)


def lgamma(x):
    return np.where(
        np.isinf(x), np.inf, np.where(abs(x) < 1e-300, -np.log(abs(x)), special.gammaln(x))
    )


def gamma_curve(name, order, code=None, **options):
    """`order` is -1 for lgamma."""

    def of_order(n):
        return np.errstate(all="ignore")(lambda m, x: lgamma(x) if n < 0 else polygamma(n, x))

    def near_zero(n):
        positive = {-1: around(1, 2), 0: around(1.46)}.get(n, lambda x: False)
        return lambda x: positive(x) | (x < -0.25)

    return curve(
        name,
        of_order(order),
        of_order(order + 1),
        *np.arange(0.5, 9, 0.5),
        code=code,
        near_zero=near_zero(order),
        near_flat=near_zero(order + 1),
        matches_scipy=True,
        sizes=(0.25, 0.75),
        **options,
    )


RECORDS = [
    curve(
        "erf",
        lambda m, x: m.erf(x),
        lambda m, x: 2 / m.sqrt(m.pi) * m.exp(-x * x),
        6,
        math.sqrt(87),
    ),
    gamma_curve("lgamma", -1),
    gamma_curve("digamma", 0),
    gamma_curve(
        "polygamma",
        2,
        "x.polygamma(order=2)",
        refusals=[
            Refusal("x.polygamma(-1)", df.ArgumentError, "polygamma: order is -1"),
            Refusal("x.polygamma(101)", df.ArgumentError, "from 0 to 100"),
            Refusal("x.polygamma(1.5)", df.ArgumentError, "a whole number", is_static=False),
        ],
    ),
]
