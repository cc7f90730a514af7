"""Batch norm, by the batch's statistics or by given ones."""

from typing import NamedTuple

from dfpy._autodiff.op import Emit
from dfpy._autodiff.value import Number, Value
from dfpy._devices.interface.reductions import Standard
from dfpy._dtypes import F64
from dfpy._expressions.nodes import sqrt
from dfpy._ops.elementwise import nary
from dfpy._ops.reductions import Axes
from dfpy._ops.standardizing import filled, standardize
from dfpy._ops.views import cast, widened

_WIDE = F64._numpy

_OVER_ROOT = nary("batch_norm", lambda weight, variance, eps: weight / sqrt(variance + eps))
_MOVED_BIAS = nary("batch_norm", lambda bias, fixed, mean, weight: bias + (fixed - mean) * weight)


class BatchNormed(NamedTuple):
    result: Value
    # The batch's own, for each channel: F64 constants. The variance has no correction.
    mean: Value
    variance: Value


def batch_norm(
    emit: Emit, x: Value, eps: float, weight: Value | None, bias: Value | None
) -> BatchNormed:
    """By the batch's statistics."""
    axes, wide = _beside_channels(x), widened(emit, x)
    moments = x.device.moments(wide.data, axes, eps, centred=True)
    standard = Standard(axes, *moments[:3], True, owns_mean=True, owns_inverse=True)
    result = cast(emit, standardize(emit, "batch_norm", standard, wide, weight, bias), x.data.dtype)
    return BatchNormed(result, Value(moments.mean, x.device), Value(moments.variance, x.device))


def batch_norm_by(
    emit: Emit,
    x: Value,
    mean: Value,
    variance: Value,
    eps: float,
    weight: Value | None,
    bias: Value | None,
) -> Value:
    """By given statistics, which get their gradients too."""
    device, channels = x.device, mean.data.shape
    zeros, ones = filled(device, channels, 0), filled(device, channels, 1)
    mean, variance, weight, bias = (
        cast(emit, each, _WIDE) for each in (mean, variance, weight or ones, bias or zeros)
    )
    weight = emit(_OVER_ROOT, weight, variance, Number(eps, device))
    # The kernel subtracts the mean as a constant. This adds 0, and carries the mean's gradient.
    bias = emit(_MOVED_BIAS, bias, Value(mean.data, device), mean, weight)
    fixed = mean.data, zeros.data, ones.data
    standard = Standard(_beside_channels(x), *fixed, True, owns_mean=False, owns_inverse=False)
    wide = widened(emit, x)
    return cast(emit, standardize(emit, "batch_norm", standard, wide, weight, bias), x.data.dtype)


def _beside_channels(x: Value) -> Axes:
    return (0, *range(2, x.data.ndim))
