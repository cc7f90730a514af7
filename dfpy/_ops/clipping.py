"""The array work of clipping gradients. None of it reads a number on the host."""

import math
import operator
from collections.abc import Iterable
from functools import reduce
from typing import Final

from dfpy._autodiff.value import Value
from dfpy._devices import CPU
from dfpy._dtypes import WIDE
from dfpy._expressions.nodes import inputs, sqrt, where
from dfpy._expressions.program import Program
from dfpy._ops.moving import moved

_x, _y = inputs(2)
_SQUARE: Final = Program(_x * _x)
# Adding up the squares of several stretches at once leaves that much less to write and to sum.
_FOLDS: Final = 8
_FOLDED_FROM: Final = 1 << 14
_FOLDED_SQUARES: Final = Program(reduce(operator.add, [x * x for x in inputs(_FOLDS)]))
_SUM: Final = Program(_x + _y)
_PRODUCT: Final = Program(_x * _y)
_CLIPPED: Final = Program(where(_x > _y, _y, where(_x < -_y, -_y, _x)))
# A factor of 0 for an infinite norm would turn the finite gradients into plausible zeros.
_FACTOR: Final = Program(where(_x < math.inf, where(sqrt(_x) > _y, _y / sqrt(_x), 1), math.nan))


def sum_of_squares(values: Iterable[Value]) -> Value:
    """An F64 scalar, on the first value's device."""
    total = None
    for value in values:
        part = _sum_of_squares(value)
        total = part if total is None else _mapped(_SUM, total, moved(part, total.device, WIDE))
    return total or Value(CPU.full((), 0, WIDE), CPU)


def shrinking_factor(squared_norm: Value, max_norm: float) -> Value:
    """What brings the norm down to `max_norm`: at most 1, or NaN if the norm is not finite."""
    return _mapped(_FACTOR, squared_norm, max_norm)


def scaled(value: Value, factor: Value) -> Value:
    """`value` times an F64 scalar."""
    device = value.device
    spread = device.broadcast(moved(factor, device, WIDE).data, value.data.shape)
    return _mapped(_PRODUCT, value, Value(spread, device))


def clipped(value: Value, limit: float) -> Value:
    """Each element within `limit` of 0. NaN stays NaN."""
    return _mapped(_CLIPPED, value, limit)


def _sum_of_squares(value: Value) -> Value:
    data, device = value.data, value.device
    program, parts = _SQUARE, [data]
    if data.size >= _FOLDED_FROM and data.size % _FOLDS == 0:
        rows = device.reshape(data, (_FOLDS, data.size // _FOLDS))
        program, parts = _FOLDED_SQUARES, [device.index(rows, (row,)) for row in range(_FOLDS)]
    (squares,) = device.map(program, parts, parts[0].shape, WIDE)
    return Value(device.reduce("sum", squares, tuple(range(squares.ndim))), device)


def _mapped(program: Program, value: Value, other: Value | float) -> Value:
    data, device = value.data, value.device
    operands = data, other.data if isinstance(other, Value) else other
    return Value(device.map(program, operands, data.shape, data.dtype)[0], device)
