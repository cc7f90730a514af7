"""Weighted means over the ranks, of gradients and of numbers."""

from __future__ import annotations

import math
import numbers
from collections.abc import Mapping
from typing import Any, Final, overload

from dfpy._core.dispatch import check_not_traced, current_tracer, is_under_vmap
from dfpy._core.primitive import as_constant
from dfpy._core.provenance import tick
from dfpy._core.value import Value
from dfpy._dtypes import F64, WIDE
from dfpy._errors import ArgumentError, OperandError, ShapeError, TransformError
from dfpy._ops.checks import raise_if_any
from dfpy._ops.elementwise import nary
from dfpy._ops.rows import dense
from dfpy._ops.views import astype
from dfpy._spec.settings import read_setting
from dfpy._tensor.core import Core, as_element
from dfpy._tensor.gradients import Gradients, store_of
from dfpy._tensor.ranks import Tensor0D
from dfpy._tensor.state import State
from dfpy._tensor.types import NoneTape, Scalar
from dfpy.distributed._exchange import OPERATION, Model, exchanged, shares_of, traced
from dfpy.distributed._group import Group
from dfpy.distributed._launch import current_group
from dfpy.optim._groups import Parameters, find_parameters

_GIVES_NO_MEAN: Final = nary("average", lambda weight: ~((weight > 0) & (weight < math.inf)))


@overload
def average(
    grads: Gradients, /, *, wrt: Parameters, weight: Scalar | Tensor0D[NoneTape, Any]
) -> Gradients: ...
@overload
def average(number: Scalar, /, *, weight: Scalar | Tensor0D[NoneTape, Any]) -> float: ...
def average(
    given: Gradients | Scalar,
    /,
    *,
    wrt: Parameters | None = None,
    weight: Scalar | Tensor0D[NoneTape, Any],
) -> Gradients | float:
    """The mean over the ranks of a number, or of the gradients for `wrt`, the same on each rank.

    `weight` is how many terms this rank's own mean has, such as `len(x)`. With 0, what the rank
    passes is ignored, even NaN. Every rank must call this. Gradients may be averaged inside `jit`.
    """
    is_store, tracer = isinstance(given, Gradients), current_tracer()
    if tracer is not None and not (is_store and tracer.runs_kernels):
        check_not_traced("average", "Return the number from the function, and average it outside.")
    with current_group().meeting(OPERATION if is_store else "average(number)") as group:
        if isinstance(given, Gradients) and wrt is not None:
            count = _number(weight) if tracer is None else _traced_weight(weight)
            return _mean_gradients(group, given, find_parameters("average", wrt), count)
        if not isinstance(given, numbers.Real) or wrt is not None:
            raise OperandError(
                f"average: got {type(given).__name__} {'without' if wrt is None else 'with'} wrt=. "
                "Call average(grads, wrt=model, weight=n) or average(loss.item(), weight=n)."
            )
        pairs = group.agree({}, (_number(weight), as_element("average", given, F64._numpy)))
        shares = shares_of([each for each, _ in pairs])
        return sum(share * number for share, (_, number) in zip(shares, pairs) if share)


def _number(weight: object) -> float:
    number = _scalar(weight).to_host().item() if isinstance(weight, Core) else weight
    return read_setting("average", "weight", number)


def _traced_weight(weight: object) -> Value | float:
    return _scalar(weight) if isinstance(weight, Core) else _number(weight)


def _scalar(weight: Core[Any, Any, Any]) -> Value:
    if shape := weight._value.data.shape:
        raise ShapeError(f"average: weight has shape {shape}. Pass a number, or a Tensor0D.")
    return astype(as_constant, weight._value, WIDE)


def _mean_gradients(
    group: Group, grads: Gradients, parameters: Mapping[str, State], weight: Value | float
) -> Gradients:
    if not parameters:
        raise ArgumentError("average: wrt= has no parameters. Pass the model that is trained.")
    values, found, entries = [], [], []
    for name in sorted(parameters):
        value, is_frozen = parameters[name]._value, parameters[name]._is_frozen
        values.append(value)
        found.append(None if is_frozen else grads._find("average", value.node, name))
        entries.append((name, is_frozen, value.data.shape, value.data.dtype, value.device.name))
    if group.size == 1:
        _check_only_weight(weight)
    elif is_under_vmap():
        raise TransformError("average: it cannot be inside vmap. Average what vmap returns.")
    else:
        model = Model(next(iter(parameters.values()))._serial, tuple(entries))
        own = [each and dense(each) for each in found]
        if isinstance(weight, float) and current_tracer() is None:
            found = [*exchanged(group, model, values, own, weight)]
        else:
            found = [*traced(model, values, own, weight)]
    means = {value.node: mean for value, mean in zip(values, found) if value.node and mean}
    return store_of(means, grads._untaped_paths, tick())


def _check_only_weight(weight: Value | float) -> None:
    if isinstance(weight, Value):
        problem = "average: the only rank's weight is not a finite number above 0. Skip the batch."
        raise_if_any(as_constant(_GIVES_NO_MEAN, weight), ArgumentError(problem))
    else:
        shares_of([weight])
