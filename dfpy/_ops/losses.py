"""Losses that are a mean of pointwise terms."""

import math

from dfpy._core.device import Axes
from dfpy._core.primitive import Emit, Primitive, as_constant
from dfpy._core.value import Number, Operand, Value
from dfpy._expressions.functions.logistic import minus_magnitude, sigmoid, softplus
from dfpy._expressions.nodes import Expr, equal, log, sqrt, where
from dfpy._ops.elementwise import nary, unary
from dfpy._ops.pointwise import SQUARED_ERROR
from dfpy._ops.reductions import Reduce, broadcast_along, mean, reduce_sum
from dfpy._ops.softmax import SMOOTHED, softmax
from dfpy._ops.views import astype, widened
from dfpy._spec.formulas import larger


def _huber(a: Expr, b: Expr, delta: Expr) -> Expr:
    gap = a - b
    return where(abs(gap) < delta, 0.5 * gap * gap, delta * (abs(gap) - 0.5 * delta))


def _smooth_l1(a: Expr, b: Expr, beta: Expr) -> Expr:
    gap = a - b
    return where(abs(gap) < beta, 0.5 * gap * (gap / beta), abs(gap) - 0.5 * beta)


def _weighted(probability: Expr, x: Expr) -> Expr:
    """What never happens costs nothing, even if `x` is infinite."""
    return where(equal(probability, 0), 0, probability * x)


def _to_binary_entropy(g: Expr, y: Expr, x: Expr, target: Expr) -> tuple[Expr, Expr]:
    tail = sigmoid(minus_magnitude(x))  # sigmoid(x) - target would cancel for a large x
    return g * where(x < 0, tail - target, (1 - target) - tail), -g * x


ABSOLUTE_ERROR = nary("mae", lambda a, b: abs(a - b))
HUBER = nary("huber", _huber)
SMOOTH_L1 = nary("smooth_l1", _smooth_l1)
BINARY_ENTROPY = nary(
    "binary_cross_entropy_with_logits",
    lambda x, target: _weighted(where(x < 0, target, 1 - target), abs(x)) + softplus(-abs(x)),
    _to_binary_entropy,
)
ENTROPY = nary(
    "cross_entropy",
    lambda log_p, target: _weighted(target, -log_p),
    lambda g, y, log_p, target: (-g * target, -g * log_p),
)
DIVERGENCE = nary(
    "kl_div",
    lambda log_p, target: _weighted(target, log(target) - log_p),
    lambda g, y, log_p, target: (
        -g * target,
        where(equal(target, 0), 0, g * (log(target) - log_p + 1)),
    ),
)

_UNIT = unary("rmse", lambda largest: where((largest > 0) & (largest < math.inf), largest, 1))
_SQUARE_IN_UNITS = nary("rmse", lambda a, b, unit: ((a - b) / unit) ** 2)
_ROOT = nary("rmse", lambda square, unit: where(equal(square, 0), 0, sqrt(square) * unit))


def mean_of(emit: Emit, term: Primitive, a: Value, b: Value, *settings: float) -> Value:
    """The mean of `term(a, b, *settings)` over all elements."""
    numbers = [Number(setting, a.device) for setting in settings]
    terms = emit(term, widened(emit, a), widened(emit, b), *numbers)
    return astype(emit, mean(emit, terms, _all_axes(a)), a.data.dtype)


def root_mean_squared_error(emit: Emit, a: Value, b: Value) -> Value:
    """Errors are measured in units of the largest, so that no square overflows or vanishes."""
    if not a.data.size:
        return mean_of(emit, SQUARED_ERROR, a, b)
    dtype, axes, a, b = a.data.dtype, _all_axes(a), widened(emit, a), widened(emit, b)
    largest = as_constant(Reduce("max", axes), as_constant(ABSOLUTE_ERROR, a, b))
    unit = as_constant(_UNIT, largest)
    squares = emit(_SQUARE_IN_UNITS, a, b, broadcast_along(as_constant, unit, a.data.shape, axes))
    return astype(emit, emit(_ROOT, mean(emit, squares, axes), unit), dtype)


def mean_over_rows(
    emit: Emit, term: Primitive, logits: Value, target: Value, smoothing: float = 0.0
) -> Value:
    """`term(log_softmax(logits), target)`, summed over the last axis and averaged over the rest."""
    *rows, last = _all_axes(logits)
    target = widened(emit, target)
    if smoothing:
        floor = smoothing / larger(logits.data.shape[last], 1)
        shares: list[Operand] = [Number(each, logits.device) for each in (smoothing, floor)]
        target = emit(SMOOTHED, target, *shares)
    terms = emit(term, softmax(emit, widened(emit, logits), last, log=True), target)
    return astype(
        emit, mean(emit, reduce_sum(emit, terms, (last,)), tuple(rows)), logits.data.dtype
    )


def _all_axes(x: Value) -> Axes:
    return tuple(range(x.data.ndim))
