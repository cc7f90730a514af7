"""Norms on a GPU, as sums and pointwise passes in F64, which `jit` fuses with their neighbours."""

from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any, Final

from dfpy._backends.cuda.device import CudaDevice, kernel_for, lowered_always, lowering_for
from dfpy._backends.cuda.reduce import Sums, sums
from dfpy._backends.cuda.rendering import Fold, in_double
from dfpy._backends.cuda.softmax import launch_rows
from dfpy._core.device import Array, Axes
from dfpy._core.primitive import Layout, as_constant
from dfpy._core.value import Number, Operand, Value
from dfpy._dtypes import WIDE
from dfpy._expressions.nodes import Expr, as_expr, inputs, substitute
from dfpy._expressions.program import Program
from dfpy._ops.channel_norms import GroupNorm, GroupNormBackward
from dfpy._ops.elementwise import Map
from dfpy._ops.moments import CentredSums, Moments, conclusion
from dfpy._ops.norms import LayerNorm, Norm, Standardize, StandardizeBackward
from dfpy._ops.reductions import broadcast_along, group_size
from dfpy._ops.views import Slice, reshape

_x, _mean, _residual, _inverse, _weight, _g, _total, _along, _share = map(in_double, inputs(9))
# In halves, since whole distances might overflow.
_half = Expr("wide_constant", number=0.5)
_score = (_half * _x - _half * _mean - _half * _residual) * (_inverse + _inverse)
_STANDARDIZED: Final = _score * _weight + in_double(inputs(6)[-1])
_in_group, _for_weights = (_g * _weight, _g * _weight * _score), (_g * _score, _g)
_IN_GROUP, _FOR_WEIGHTS, _BOTH = (
    Fold(Program(*terms, also_reads=range(6)))
    for terms in (_in_group, _for_weights, _in_group + _for_weights)
)
_WEIGHTED: Final = Fold(Program(*[each * inputs(3)[-1] for each in inputs(2)]))
_MOST_COPIES: Final = 1 << 29  # of an F32, whose sum in F64 is exact
_PROGRAMS: Final[dict[object, Program]] = {}


@cache
def _gradient(owns_mean: bool, owns_inverse: bool) -> Expr:
    gradient = _g * _weight
    gradient = gradient - _total * _share if owns_mean else gradient
    gradient = gradient - _score * (_along * _share) if owns_inverse else gradient
    return gradient * _inverse


@cache
def _distances() -> Fold:
    x, pivot, scale = inputs(3)
    distance = (0.5 * x - 0.5 * pivot) * (2 * scale)
    return Fold(Program(distance, distance * distance))


@lru_cache(256)
def _moments_of_singles(centred: bool, eps: float) -> Fold:
    """In one pass. A conclusion reads only sums, so the pivot is summed too."""
    (x, pivot), (pivots, total, squares, count) = inputs(2), inputs(4)
    given = pivots / count, as_expr(1), total, squares, count, as_expr(eps)
    finish = Program(*substitute(conclusion(centred).outputs, dict(enumerate(given))))
    return Fold(Program(pivot, x - pivot, (x - pivot) * (x - pivot)), "Sum", finish)


@kernel_for(CentredSums)
def _centred_sums(op: CentredSums, device: CudaDevice, x: Array, *centres: Array) -> Any:
    operands = [x, *[device.spread(each, x.shape, op.axes) for each in centres], 1.0][:3]
    return sums(Sums(op.name, _distances(), op.axes), device, *operands)


@lowered_always(Moments)
def _moments(op: Moments, x: Value) -> Sequence[Value]:
    shape, emit = x.data.shape, as_constant
    if x.data.dtype == WIDE or not 0 < group_size(shape, op.axes) <= _MOST_COPIES:
        return op.decompose(emit, x)
    pivot: Operand = Number(0.0, x.device)
    if op.centred:
        first = tuple([0 if axis in op.axes else slice(None) for axis in range(len(shape))])
        pivot = broadcast_along(emit, emit(Slice(shape, first), x), shape, op.axes)
    return emit(Sums(op.name, _moments_of_singles(op.centred, op.eps), op.axes), x, pivot)


@lowered_always(Standardize)
def _standardize(
    op: Standardize, x: Value, weight: Value, bias: Value, *statistics: Value
) -> Value:
    shared = op.norm.shared_axes(x.data.ndim)
    operands = *_spread(x, op.norm.axes, *statistics), *_spread(x, shared, weight, bias)
    return _each(_STANDARDIZED, x, *operands)


@lowered_always(StandardizeBackward)
def _standardize_backward(
    op: StandardizeBackward, grad: Value, x: Value, weight: Value, *statistics: Value
) -> Sequence[Value]:
    norm, axes, shared = op.norm, op.norm.axes, op.norm.shared_axes(x.data.ndim)
    operands = x, *_spread(x, axes, *statistics), *_spread(x, shared, weight), grad
    if norm.weighs_groups:
        *in_group, of_weight, of_bias = as_constant(Sums(op.name, _BOTH, axes), *operands)
    else:
        in_group = [*as_constant(Sums(op.name, _IN_GROUP, axes), *operands)]
        of_weight, of_bias = as_constant(Sums(op.name, _FOR_WEIGHTS, shared), *operands)
    return _of_x(norm, operands, in_group), of_weight, of_bias


@lowering_for(LayerNorm)
def _lowered_layer_norm(op: LayerNorm, x: Value, weight: Value, bias: Value) -> Sequence[Value]:
    return op.decompose(as_constant, x, weight, bias)


@kernel_for(LayerNorm)
def _layer_norm(op: LayerNorm, device: CudaDevice, x: Array, weight: Array, bias: Array) -> Any:
    if x.dtype == WIDE:
        return op.compute(device, x, weight, bias)
    first, result = x.ndim - weight.ndim, device.empty(x.shape, x.dtype)
    statistics = [device.empty(x.shape[:first], WIDE) for _ in range(3)]
    kernel = device.gpu.kernel("teams normalize", "normalize", W=weight.dtype, B=bias.dtype)
    settings = device.contiguous(weight), device.contiguous(bias), float(op.eps), int(op.centred)
    launch_rows(device, kernel, x, first, *settings, result, *statistics)
    return result, *statistics


@lowered_always(GroupNorm)
def _group_norm(op: GroupNorm, given: Value, weight: Value, bias: Value) -> Sequence[Value]:
    x, within, places = _in_groups(given, op.groups)
    statistics = as_constant(Moments(within, op.eps, True), x)[:3]
    vectors = [reshape(as_constant, each, x.data.shape[1:3]) for each in (weight, bias)]
    operands = *_spread(x, within, *statistics), *_spread(x, (0, *places), *vectors)
    return reshape(as_constant, _each(_STANDARDIZED, x, *operands), given.data.shape), *statistics


@lowered_always(GroupNormBackward)
def _group_norm_backward(
    op: GroupNormBackward, grad: Value, given: Value, weight: Value, *statistics: Value
) -> Sequence[Value]:
    (x, within, places), emit = _in_groups(given, statistics[0].data.shape[1]), as_constant
    weight, grad = reshape(emit, weight, x.data.shape[1:3]), reshape(emit, grad, x.data.shape)
    operands = x, *_spread(x, within, *statistics), *_spread(x, (0, *places), weight), grad
    shares = emit(Sums(op.name, _FOR_WEIGHTS, places), *operands)
    in_group = emit(
        Sums(op.name, _WEIGHTED, (2,)), *shares[::-1], *_spread(shares[0], (0,), weight)
    )
    of_x = _of_x(Norm(op.name, within, False, True, True), operands, in_group)
    shape = given.data.shape
    return reshape(emit, of_x, shape), *[reshape(emit, each, shape[:2]) for each in shares]


def _in_groups(x: Value, groups: int) -> tuple[Value, Axes, Axes]:
    """A view with an axis of groups; the axes within a group; and those within a channel."""
    batch, channels, *places = x.data.shape
    within = tuple(range(2, 3 + len(places)))
    return reshape(as_constant, x, (batch, groups, channels // groups, *places)), within, within[1:]


def _of_x(norm: Norm, operands: Sequence[Value], in_group: Sequence[Value]) -> Value:
    x = operands[0]
    share = Number(1 / max(group_size(x.data.shape, norm.axes), 1), x.device)
    formula = _gradient(norm.owns_mean, norm.owns_inverse)
    return _each(formula, *operands, *_spread(x, norm.axes, *in_group), share)


def _spread(x: Value, axes: Axes, *values: Value) -> list[Value]:
    return [broadcast_along(as_constant, each, x.data.shape, axes) for each in values]


def _each(formula: Expr, x: Value, *others: Operand) -> Value:
    """The result is laid out as `x`, which is the formula's first input."""
    key = formula.text, x.data.dtype
    if key not in _PROGRAMS:
        stored = formula if x.data.dtype == WIDE else Expr("narrow", formula)
        _PROGRAMS[key] = Program(stored, also_reads=range(1 + len(others)))
    return as_constant(Map(_PROGRAMS[key], Layout(x.data.shape, x.data.dtype)), x, *others)[0]
