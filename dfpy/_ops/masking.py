"""Keeps an infinity or NaN from the queries that are masked from it.

A weight of 0 would not, since 0 times NaN is NaN. So attention runs on operands with zeros in their
place, and they are put back in the results of the queries that see them.
"""

import math
from collections.abc import Sequence
from typing import Final, final

import numpy as np

from dfpy._core.primitive import Emit, as_constant
from dfpy._core.value import Value
from dfpy._dtypes import MASK
from dfpy._expressions.nodes import Expr, equal, is_finite, where
from dfpy._ops.elementwise import nary, unary
from dfpy._ops.indexing import concat, split
from dfpy._ops.matmul import matmul
from dfpy._ops.reductions import broadcast_along, broadcast_to, mean
from dfpy._ops.views import Slice, astype, full, reshape, swap_axes


def _is_spared(row: Expr, column: Expr) -> Expr:
    """`row` is NaN if it sees such a query or key, else 1 if it sees such a value, else 0."""
    return equal(row, 0) | (equal(row, 1) & is_finite(column))


FINITE_OR_ZERO: Final = unary("attention", lambda x: where(is_finite(x), x, 0), lambda g, y, x: g)
SCALED_OR_ZERO: Final = nary(
    "attention",
    lambda x, scale: where(is_finite(x), x * scale, 0),
    lambda g, y, x, scale: (g * scale, 0),
)
_KEPT: Final = nary("attention", lambda x, keep: where(keep > 0, x, 0))
_IS_BAD: Final = unary("attention", lambda x: where(is_finite(x), 0, 1))
_IS_OPEN: Final = unary("attention", lambda bias: where(equal(bias, -math.inf), 0, 1))
_ROW: Final = nary(
    "attention",
    lambda keys, bad_keys, bad_values, query: where(
        (bad_keys > 0) | ((keys > 0) & ~is_finite(query)), math.nan, where(bad_values > 0, 1, 0)
    ),
)
# A result that is not finite sends NaN back, unless the loss ignores it.
_RESTORED: Final = nary(
    "attention",
    lambda result, row, column: where(_is_spared(row, column), result, row * column),
    lambda g, y, result, row, column: (
        g * where(equal(g, 0) | _is_spared(row, column), 1, math.nan),
        0,
        0,
    ),
)


@final
class NonFinite:
    """Where the operands of one attention are not finite. Each is (..., length, width).

    A mean is finite exactly if all its terms are, so means stand for whole rows and columns.
    """

    def __init__(self, query: Value, key: Value, value: Value, key_masks: Sequence[Value]) -> None:
        """Each of `key_masks` is (..., 1, keys)."""
        (*batch, keys, _), last, device = key.data.shape, key.data.ndim - 1, key.device
        row, dtype = (*batch, 1, keys), key.data.dtype
        # For each key: that it is there, that it is not finite, and that its value is not.
        flags = [full(device, row, 1, dtype)]
        for each in (key, value):
            flags.append(reshape(as_constant, as_constant(_IS_BAD, _means(each, last)), row))
        self._flags = concat(as_constant, flags, last - 1)
        for mask in key_masks:
            keep = _as_numbers(mask, key)
            self._flags = as_constant(_KEPT, self._flags, _like(keep, self._flags))
            value = as_constant(_KEPT, value, _like(swap_axes(as_constant, keep, -2, -1), value))
        self._queries = reshape(as_constant, _means(query, last), (*batch, 1, query.data.shape[-2]))
        self._columns = _means(value, last - 1)

    def restored(self, emit: Emit, result: Value, start: int, masks: Sequence[Value]) -> Value:
        """The `result` for the queries from `start` on. Each of `masks` is (..., queries, keys)."""
        shape, last, flags = result.data.shape, result.data.ndim - 1, self._flags
        if masks:
            allowed, *others = [_as_numbers(mask, result) for mask in masks]
            for other in others:
                both = np.broadcast_shapes(allowed.data.shape, other.data.shape)
                allowed = as_constant(
                    _KEPT, *[broadcast_to(as_constant, x, both) for x in (allowed, other)]
                )
            flags = _columns_of(flags, 0, allowed.data.shape[-1])
            if allowed.data.ndim > 2:
                allowed = broadcast_to(
                    as_constant, allowed, (*shape[:-2], *allowed.data.shape[-2:])
                )
            seen = matmul(as_constant, flags, swap_axes(as_constant, allowed, -2, -1))
        else:
            seen = broadcast_along(
                as_constant, _means(flags, last), (*shape[:-2], 3, shape[-2]), (last,)
            )
        queries = _columns_of(self._queries, start, start + shape[-2])
        rows = as_constant(_ROW, *split(as_constant, seen, [1] * 3, last - 1), queries)
        rows = broadcast_to(as_constant, swap_axes(as_constant, rows, -2, -1), shape)
        return emit(
            _RESTORED, result, rows, broadcast_along(as_constant, self._columns, shape, (last - 1,))
        )


def _means(x: Value, axis: int) -> Value:
    return mean(as_constant, x, (axis,))


def _as_numbers(mask: Value, like: Value) -> Value:
    """1 where it lets a query see a key, and otherwise 0."""
    if mask.data.dtype == MASK:
        return astype(as_constant, mask, like.data.dtype)
    return as_constant(_IS_OPEN, mask)


def _columns_of(x: Value, start: int, stop: int) -> Value:
    return as_constant(Slice(x.data.shape, (..., slice(start, stop))), x)


def _like(x: Value, other: Value) -> Value:
    return broadcast_to(as_constant, x, other.data.shape)
