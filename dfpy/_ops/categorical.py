"""Draws classes from logits, by inverting their distribution function."""

import math
from collections.abc import Callable
from typing import Final

from dfpy._core.primitive import Layout, as_constant
from dfpy._core.value import Number, Value
from dfpy._dtypes import WIDE
from dfpy._errors import ArgumentError
from dfpy._expressions.nodes import equal, exp, where
from dfpy._ops.checks import raise_if_any
from dfpy._ops.elementwise import nary, unary
from dfpy._ops.pointwise import MUL
from dfpy._ops.random import Random
from dfpy._ops.reductions import ArgReduce, Reduce, broadcast_along, reduce_sum
from dfpy._ops.scans import Cumsum
from dfpy._ops.sorting import topk
from dfpy._ops.views import astype, move_axis, widened

_NAME: Final = "sample_categorical"
_IS_HOPELESS: Final = unary(_NAME, lambda top: ~(top > -math.inf))
_WEIGHT: Final = nary(
    _NAME, lambda x, top, temperature: where(equal(x, top), 1, exp((x - top) / temperature))
)
_IF_AT_LEAST: Final = nary(_NAME, lambda weight, x, least: where(x >= least, weight, 0))
_IF_NEEDED: Final = nary(
    _NAME, lambda x, total, weight, enough: where(total - weight < enough, x, math.inf)
)
# A parallel sum need not stay level across a weight of 0, so those classes are ruled out.
_IF_POSSIBLE: Final = nary(_NAME, lambda total, weight: where(weight > 0, total, 0))
_IS_PAST: Final = nary(_NAME, lambda total, target: where(total > target, 1, 0))


def sample_categorical(
    logits: Value,
    axis: int,
    draw_key: Callable[[], Value],
    temperature: float,
    top_k: int | None,
    top_p: float,
) -> Value:
    emit, last, device = as_constant, logits.data.ndim - 1, logits.device
    given = widened(emit, move_axis(emit, logits, axis, last))
    shape, top = given.data.shape, astype(emit, emit(Reduce("max", (last,)), given), WIDE)
    problem = "a row of logits holds NaN, or only -inf. Leave some class possible in each."
    raise_if_any(emit(_IS_HOPELESS, top), ArgumentError(f"{_NAME}: {problem}"))
    if not temperature:
        return emit(ArgReduce("max", last), given)

    def along(each: Value, like: Value) -> Value:
        return broadcast_along(emit, each, like.data.shape, (last,))

    def weights_of(x: Value) -> Value:
        return emit(_WEIGHT, x, along(top, x), Number(temperature, device))

    rows = astype(emit, given, WIDE)
    weights, count = weights_of(rows), min(top_k or shape[-1], shape[-1])
    if count < shape[-1] or top_p < 1:  # each becomes a least logit, so that ties stay together
        best = astype(emit, topk(emit, given, count, last, True, _NAME)[0], WIDE)
        least = emit(Reduce("min", (last,)), best)
        weights = emit(_IF_AT_LEAST, weights, rows, along(least, rows))
    if top_p < 1:
        own, enough = (
            weights_of(best),
            emit(MUL, reduce_sum(emit, weights, (last,)), Number(top_p, device)),
        )
        needed = emit(_IF_NEEDED, best, emit(Cumsum(last), own), own, along(enough, own))
        least = emit(Reduce("min", (last,)), needed)
        weights = emit(_IF_AT_LEAST, weights, rows, along(least, rows))
    totals = emit(_IF_POSSIBLE, emit(Cumsum(last), weights), weights)
    uniform = emit(Random("uniform", Layout(shape[:-1], WIDE)), draw_key())
    target = emit(MUL, uniform, emit(Reduce("max", (last,)), totals))
    return emit(ArgReduce("max", last), emit(_IS_PAST, totals, along(target, totals)))
