"""The gamma family: Stirling's series, a recurrence to reach it, and reflection below 0."""

import math
from collections.abc import Sequence
from fractions import Fraction
from functools import cache
from typing import Final

from dfpy._expressions.arithmetic import polynomial, series
from dfpy._expressions.functions import fitted
from dfpy._expressions.functions.logarithm import log
from dfpy._expressions.functions.registry import FUNCTIONS, Function, function
from dfpy._expressions.functions.trigonometric import sine_tail
from dfpy._expressions.machine import Format, multiply_add, rarely
from dfpy._expressions.nodes import Expr, Operand, as_expr, equal, rint, where

_WIDE_PRECISION: Final = 36  # reflection subtracts terms that are far larger than the result
_STIRLING_FROM: Final = 7.5


@cache
def _bernoulli(k: int) -> Fraction:
    """B(2k) / (2k)!, by Euler's convolution."""
    if k == 1:
        return Fraction(1, 12)
    return -sum((_bernoulli(j) * _bernoulli(k - j) for j in range(1, k)), Fraction()) / (2 * k + 1)


def _stirling(form: Format, inverse: Expr, order: int, start: float) -> Expr:
    """The sum of B(2k) (2k + order - 1)! / (2k)! inverse^(2k - 2), over (order - 1)! if any."""
    lead = math.factorial(max(order - 1, 0))

    def coefficient(k: int) -> float:
        return float(_bernoulli(k + 1) * math.factorial(2 * k + order + 1) / lead)

    return series(form, inverse * inverse, coefficient, start**-2, start**-2)


def _sin_pi(form: Format, x: Expr) -> Expr:
    """For |x| up to 1/2."""
    r = math.pi * x
    return multiply_add(r * (r * r), sine_tail(form, r * r, (math.pi / 2) ** 2), r)


def _log_gamma(form: Format, x: Expr) -> Expr:
    """For x from -1/2 up. A small x is walked to 2 + t, so the zeros at 1 and 2 are exact."""
    n = rint(x)
    t = x - n
    product = where(n < 1, abs(x) * (1 + x), where(n < 2, x, 1))
    for k in range(2, int(_STIRLING_FROM)):
        product = product * where(n > k, t + k, 1)
    is_small = x < _STIRLING_FROM
    logarithm = log(where(is_small, product, x))
    near = t * polynomial(t, fitted.LOG_GAMMA[form.precision]) + where(n < 2, -logarithm, logarithm)
    rest = multiply_add(
        1 / x, _stirling(form, 1 / x, -1, _STIRLING_FROM), math.log(math.tau / math.e) / 2
    )
    return where(is_small, near, multiply_add(x - 0.5, logarithm - 1, rest))


@function(lambda g, y, x: g * digamma(x), _WIDE_PRECISION)
def lgamma(form: Format, x: Expr) -> Expr:
    is_reflected = x < -0.5
    direct = _log_gamma(form, where(is_reflected, -x, x))
    reflected = -log(abs(x * _sin_pi(form, x - rint(x))) / math.pi) - direct
    return rarely(is_reflected, where(equal(x, rint(x)), math.inf, reflected), direct)


def polygamma(x: Operand, order: int) -> Expr:
    return Expr("polygamma", x, number=order)


def digamma(x: Operand) -> Expr:
    return polygamma(x, 0)


def _times_power(factor: float, x: Expr, count: int) -> Expr:
    """The factor goes in first, as the power alone may underflow."""
    result = as_expr(factor)
    while count:
        if count % 2:
            result = result * x
        x, count = x * x, count // 2
    return result


def _positive_polygamma(form: Format, x: Expr, order: int) -> Expr:
    steps = form.precision // 6 + order // 2
    inverse = 1 / (x + steps)
    rest = inverse * multiply_add(
        inverse, _stirling(form, inverse, order, steps), max(order, 1) / 2
    )
    if order:
        total = _times_power(math.factorial(order - 1), inverse, order) * (1 + rest)
    else:
        total = rest - log(x + steps)
    for k in reversed(range(steps)):
        total = total + _times_power(math.factorial(order), 1 / (x + k if k else x), order + 1)
    return total if order % 2 else -total


def _cotangent_derivative(cotangent: Expr, order: int) -> Expr:
    """Each derivative of cot is a polynomial in it, odd or even, since cot' = -(1 + cot²)."""
    terms = [0, 1]
    for _ in range(order):
        slope = [k * term for k, term in enumerate(terms)][1:]
        terms = [-(a + b) for a, b in zip([*slope, 0, 0], [0, 0, *slope])]
    even = polynomial(cotangent * cotangent, [float(each) for each in terms[1 - order % 2 :: 2]])
    return even if order % 2 else cotangent * even


def _polygamma(form: Format, x: Expr, order: int = 0) -> Expr:
    is_reflected = x < 0
    direct = _positive_polygamma(form, where(is_reflected, 1 - x, abs(x) if order else x), order)
    r = x - rint(x)
    cotangent = _sin_pi(form, 0.5 - abs(r)) / _sin_pi(form, r)
    poles = math.pi ** (order + 1) * _cotangent_derivative(cotangent, order)
    reflected = (-direct if order % 2 else direct) - poles
    at_pole = math.nan if order == 0 else math.inf if order % 2 else -math.inf  # as in SciPy
    return rarely(is_reflected, where(equal(r, 0), at_pole, reflected), direct)


def _polygamma_rule(g: Expr, y: Expr, x: Expr) -> Sequence[Expr]:
    return [g * polygamma(x, int(y.number) + 1)]


FUNCTIONS["polygamma"] = Function(_polygamma, _polygamma_rule, _WIDE_PRECISION)
