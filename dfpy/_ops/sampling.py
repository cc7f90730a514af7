"""Dropout, and gamma samples with their derivatives.

A standard gamma sample x = exp(y) of concentration a keeps its quantile as a moves. With psi the
digamma function, differentiating that condition gives

    dy/da = the integral of (y - psi(a) + s) exp(a s - x (exp(s) - 1)) ds

from 0 to either infinity. We go toward the nearer tail, where the integrand only decays.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import Final, TypeAlias, final

import numpy as np

from dfpy._autodiff.op import Emit, Op, as_constant
from dfpy._autodiff.value import Number, Operand, Value
from dfpy._devices.interface import Array, Backend
from dfpy._dtypes import WIDE
from dfpy._expressions.functions.gamma import digamma
from dfpy._expressions.nodes import Expr, exp, inputs, log, sqrt, tanh, where
from dfpy._expressions.program import Program
from dfpy._ops.elementwise import nary, unary
from dfpy._ops.pointwise import MUL
from dfpy._ops.views import cast

Powers: TypeAlias = tuple[tuple[int, int], ...]


# The trapezoidal rule in t, for s = unit * exp(t - exp(-t)).
_NODES: Final = 64
_FIRST_NODE: Final = -3.5  # where s is below 1e-15 units
_DECAY: Final = 50  # the last node is where the exponent has fallen below minus this
_TERMS_AT_ONCE: Final = 1 << 16
_HUGE: Final = 1e10


@final
class Dropout(Op):
    """A diagonal map, so it is its own gradient. The mask is made again from the key."""

    name = "dropout"

    def __init__(self, probability: float, key: Array) -> None:
        self.probability, self.key = probability, key

    def forward(self, device: Backend, operands: Sequence[Array]) -> Array:
        return device.dropout(operands[0], self.probability, self.key)

    def backward(
        self, emit: Emit, upstream: Value, saved: None, wanted: tuple[bool, ...]
    ) -> Sequence[Value]:
        return (emit(self, upstream),)


def _is_far(a: Expr, y: Expr) -> Expr:
    """Where the sample is 0 in every float type, or too near `a` for the integral to resolve."""
    return (y < -1e4) | (a > _HUGE)


def _slope(a: Expr, y: Expr, psi: Expr, plain: Expr, first: Expr) -> Expr:
    is_huge = a > _HUGE  # x is a + z sqrt(a) there, for a normal z
    limit = (exp(-where(is_huge, y, 0)) + 1 / where(is_huge, a, 1)) / 2
    return where(is_huge, limit, where(_is_far(a, y), 0, (y - psi) * plain + first))


_NEAR_CONCENTRATION = nary("sample_gamma", lambda a, y: where(_is_far(a, y), 1, a))
_NEAR_LOG = nary("sample_gamma", lambda a, y: where(_is_far(a, y), 0, y))
_DIGAMMA = unary("sample_gamma", digamma)
_SLOPE = nary("gradient of sample_gamma", _slope)
_TIMES_LESS = nary("gradient of sample_gamma", lambda same, m, higher: m * same - higher)
_SCALED = nary("sample_gamma", lambda y, scale: exp(y) * scale * where(scale < 0, math.nan, 1))


@cache
def _nodes() -> Program:
    """From a and y: x, the signed unit of s, and the step in t."""
    a, y = inputs(2)
    x = exp(y)
    # Bounds on where the exponent reaches -_DECAY: e^s - 1 is at least s + s^2/2 above 0, and
    # at least 2s / (2 - s) below.
    above = 2 * _DECAY / (x - a + sqrt((x - a) * (x - a) + 2 * _DECAY * x))
    b = 2 * (a - x) - _DECAY
    root = sqrt(b * b + 8 * _DECAY * a)
    below = where(b > 0, 4 * _DECAY / (b + root), (root - b) / (2 * a))
    goes_up = (x >= a) & (x >= 1)
    reach = where(goes_up, above, below)
    unit = where(reach < 32, reach / 32, 1)
    step = (log(reach / unit) - _FIRST_NODE) / (_NODES - 1)
    return Program(x, where(goes_up, unit, -unit), step)


@cache
def _terms(powers: Powers) -> Program:
    a, x, unit, step, node = inputs(5)
    t = _FIRST_NODE + node * step
    s = unit * exp(t - exp(-t))
    growth = x * (tanh(s / 2) * (exp(s) + 1))  # x (e^s - 1), with no cancellation near 0
    term = exp(a * s - growth) * (s * (1 + exp(-t)) * step)
    return Program(*[math.prod([s] * k + [growth] * m, start=term) for k, m in powers])


def _integrate(device: Backend, a: Array, y: Array, powers: Powers) -> list[Array]:
    """For each (k, m), the integral of s^k w^m exp(a s - w), where w = x (e^s - 1)."""
    shape, size, program = a.shape, a.size, _terms(powers)
    a, y = device.reshape(a, (size,)), device.reshape(y, (size,))
    columns = [a, *device.map(_nodes(), [a, y], (size,), WIDE)]
    nodes = device.from_host(np.arange(_NODES).reshape(-1, 1), WIDE)
    width, blocks = _TERMS_AT_ONCE // _NODES, []
    for start in range(0, max(size, 1), width):
        parts = [device.index(each, (slice(start, start + width),)) for each in columns]
        grid = (_NODES, parts[0].size)
        terms = device.map(
            program, [device.broadcast(p, grid) for p in (*parts, nodes)], grid, WIDE
        )
        blocks.append([device.reduce("sum", each, (0,)) for each in terms])
    return [device.reshape(device.concat(sums, 0), shape) for sums in zip(*blocks)]


@final
class _TailIntegral(Op):
    """One of the integrals that `_integrate` gives. Its derivatives are others of them."""

    name = "gradient of sample_gamma"

    def __init__(self, k: int, m: int) -> None:
        self.k, self.m = k, m

    def forward(self, device: Backend, operands: Sequence[Array]) -> Array:
        return _integrate(device, operands[0], operands[1], ((self.k, self.m),))[0]

    def save(self, operands: Sequence[Operand], result: Value) -> Sequence[Operand]:
        return operands

    def backward(
        self, emit: Emit, upstream: Value, saved: Sequence[Value], wanted: tuple[bool, ...]
    ) -> Sequence[Value]:
        k, m = self.k, self.m
        in_a = emit(_TailIntegral(k + 1, m), *saved)
        higher = emit(_TailIntegral(k, m + 1), *saved)
        # w is proportional to exp(y).
        same = emit(_TailIntegral(k, m), *saved) if m else higher
        in_y = emit(_TIMES_LESS, same, Number(float(m), upstream.device), higher)
        return emit(MUL, upstream, in_a), emit(MUL, upstream, in_y)


@final
class _LogGammaSample(Op):
    name = "sample_gamma"

    def __init__(self, key: Array) -> None:
        self.key = key

    def forward(self, device: Backend, operands: Sequence[Array]) -> Array:
        return device.log_gamma_samples(operands[0], self.key)

    def save(self, operands: Sequence[Operand], result: Value) -> Sequence[Operand]:
        return operands[0], result

    def backward(
        self, emit: Emit, upstream: Value, saved: Sequence[Value], wanted: tuple[bool, ...]
    ) -> Sequence[Value]:
        a, y = emit(_NEAR_CONCENTRATION, *saved), emit(_NEAR_LOG, *saved)
        powers = (0, 0), (1, 0)
        if emit is as_constant:
            integrals = [Value(i, a.device) for i in _integrate(a.device, a.data, y.data, powers)]
        else:
            integrals = [emit(_TailIntegral(k, m), a, y) for k, m in powers]
        return (emit(MUL, upstream, emit(_SLOPE, *saved, emit(_DIGAMMA, a), *integrals)),)


def sample_gamma(emit: Emit, concentration: Value, scale: Operand, key: Array) -> Value:
    wide_scale = cast(emit, scale, WIDE) if isinstance(scale, Value) else scale
    logs = emit(_LogGammaSample(key), cast(emit, concentration, WIDE))
    return cast(emit, emit(_SCALED, logs, wide_scale), concentration.data.dtype)
