"""Polynomials, and arithmetic in twice the working precision."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction

from dfpy._expressions.machine import Format, fma, multiply_add
from dfpy._expressions.nodes import Expr, Operand, as_expr, floor, not_equal, where


def polynomial(x: Expr, coefficients: Sequence[float]) -> Expr:
    """The coefficients begin with the constant."""
    total = as_expr(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = multiply_add(total, x, coefficient)
    return total


def series(
    form: Format, x: Expr, coefficient: Callable[[int], float], reach: float, weight: float
) -> Expr:
    """A power series for |x| up to `reach`, whose sum enters the result `weight` times.

    It is cut where the next term is below a quarter of the result's rounding error.
    """

    def matters(k: int) -> bool:
        return abs(coefficient(k)) * reach**k * weight > 2.0 ** -(form.precision + 2)

    return polynomial(x, [coefficient(k) for k in itertools.takewhile(matters, itertools.count())])


def nearest_whole(form: Format, x: Expr, factor: float) -> Expr:
    """The whole number nearest to a product that is far below `form.shifter`."""
    return multiply_add(x, factor, form.shifter) - form.shifter


def is_odd(n: Expr) -> Expr:
    """For a whole number."""
    return not_equal(floor(0.5 * n), 0.5 * n)


@dataclass(frozen=True, eq=False)
class Pair:
    """The sum of a float and a much smaller one."""

    high: Expr
    low: Expr

    @staticmethod
    def constant(form: Format, number: Fraction) -> Pair:
        return Pair(*map(as_expr, form.parts(number, 2)))

    @staticmethod
    def product(a: Expr, b: Operand) -> Pair:
        return Pair(a * b, fma(a, b, -(a * b)))

    @staticmethod
    def sum(a: Expr, b: Operand) -> Pair:
        total = a + b
        from_b = total - a
        return Pair(total, (a - (total - from_b)) + (b - from_b))

    @staticmethod
    def ordered_sum(larger: Expr, smaller: Expr) -> Pair:
        total = larger + smaller
        return Pair(total, (larger - total) + smaller)

    @staticmethod
    def where(condition: Expr, a: Pair, b: Pair) -> Pair:
        return Pair(where(condition, a.high, b.high), where(condition, a.low, b.low))

    def rounded(self) -> Expr:
        return self.high + self.low

    def scaled(self, power_of_two: float) -> Pair:
        return Pair(self.high * power_of_two, self.low * power_of_two)

    def plus_smaller(self, other: Pair) -> Pair:
        total = Pair.ordered_sum(self.high, other.high)
        return Pair(total.high, total.low + (self.low + other.low))

    def __add__(self, other: Pair) -> Pair:
        total = Pair.sum(self.high, other.high)
        return Pair(total.high, total.low + (self.low + other.low))

    def __mul__(self, other: Pair | Expr) -> Pair:
        high = other.high if isinstance(other, Pair) else other
        product = Pair.product(self.high, high)
        low = multiply_add(self.low, high, product.low)
        if isinstance(other, Pair):
            low = multiply_add(self.high, other.low, low)
        return Pair(product.high, low)

    def __truediv__(self, other: Pair) -> Pair:
        first = self.high / other.high
        left = multiply_add(-first, other.low, fma(-first, other.high, self.high) + self.low)
        return Pair(first, left / other.high)
