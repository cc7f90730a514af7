"""Elementary functions without branches or calls, so that they fill whole vector registers.

Each reduces its argument to a short interval and sums a Taylor series there, cut where the next
term is below a quarter of the rounding error.
"""

import math
from collections.abc import Sequence
from typing import Final, NamedTuple

from dfpy._devices.cpu.codegen.lanes import Lanes


class _Format(NamedTuple):
    fraction_bits: int
    bias: int
    exp_terms: int
    log_terms: int

    @property
    def shifter(self) -> float:
        """Adding this rounds a float to an integer, which then stands in the lowest bits."""
        return 1.5 * (1 << self.fraction_bits)


_FORMATS: Final = {32: _Format(23, 127, 7, 4), 64: _Format(52, 1023, 13, 10)}

# ln 2 in two parts. The first is short, so its product with any exponent is exact.
_LN2_HEAD: Final = {32: 0.693359375, 64: float.fromhex("0x1.62e42fee00000p-1")}
_LN2_TAIL: Final = {32: math.log(2) - 0.693359375, 64: 1.9082149292705877e-10}


def _polynomial(x: Lanes, coefficients: Sequence[float]) -> Lanes:
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total.times_plus(x, coefficient)
    return total


def _power_of_two(shifted: Lanes) -> Lanes:
    """2 to the integer that `shifted` holds in its lowest bits."""
    layout = _FORMATS[shifted.bits]
    return shifted.on_bits(("add", layout.bias), ("shl", layout.fraction_bits))


def _split_exponential(x: Lanes) -> tuple[Lanes, Lanes]:
    """An integer n and a small p with exp(x) = 2^n (1 + p)."""
    layout = _FORMATS[x.bits]
    n = x.times_plus(1 / math.log(2), layout.shifter) - layout.shifter
    r = n.times_plus(-_LN2_TAIL[x.bits], n.times_plus(-_LN2_HEAD[x.bits], x))
    series = [1 / math.factorial(k) for k in range(2, layout.exp_terms + 1)]
    return n, (r * r).times_plus(_polynomial(r, series), r)


def exp(x: Lanes) -> Lanes:
    layout = _FORMATS[x.bits]
    limit = (layout.bias + layout.fraction_bits + 2) * math.log(2)
    x = x.replace(x > limit, limit)
    n, p = _split_exponential(x.replace(x < -limit, -limit))
    # 2^n is applied in halves, since it may be out of range when the result is not.
    half = n.times_plus(0.5, layout.shifter)
    rest = n - (half - layout.shifter) + layout.shifter
    first = _power_of_two(half)
    return p.times_plus(first, first) * _power_of_two(rest)


def tanh(x: Lanes) -> Lanes:
    size = x.intrinsic("fabs")
    size = size.replace(size > 20, 20)  # from here on the result rounds to 1
    n, p = _split_exponential(size + size)
    scale = _power_of_two(n + _FORMATS[x.bits].shifter)
    growth = p.times_plus(scale, scale - 1)  # exp(2|x|) - 1, with no cancellation near 0
    return (growth / (growth + 2)).intrinsic("copysign", x)


def log(x: Lanes) -> Lanes:
    layout = _FORMATS[x.bits]
    unit = float(1 << layout.fraction_bits)
    is_subnormal = x < 2.0 ** (1 - layout.bias)
    normal = x.replace(is_subnormal, x * unit)

    # normal = 2^n m, with m between sqrt(1/2) and sqrt(2).
    low = x.like(math.sqrt(0.5))
    moved = normal.on_bits(("sub", low), ("add", x.like(1)))
    m = moved.on_bits(("and_", (1 << layout.fraction_bits) - 1), ("add", low))
    n = moved.on_bits(("lshr", layout.fraction_bits), ("or_", x.like(unit))) - (unit + layout.bias)
    n = n.replace(is_subnormal, n - layout.fraction_bits)

    # log m = 2 atanh s = 2s + s * tail, and 2s = f - s f keeps the leading term exact.
    f = m - 1
    s = f / (f + 2)
    tail = s * s * _polynomial(s * s, [2 / (2 * k + 3) for k in range(layout.log_terms)])
    correction = s.times_plus(tail - f, n * _LN2_TAIL[x.bits])
    result = n.times_plus(_LN2_HEAD[x.bits], f + correction)

    is_ordinary = (x > 0).emit("and_", x < math.inf)
    special = x.replace(x < 0, math.nan).replace(x.compare("==", 0), -math.inf)
    return special.replace(is_ordinary, result)
