"""Batch norm, by the batch's statistics or by given ones."""

from collections.abc import Sequence
from typing import NamedTuple, final

from dfpy._autodiff.builder import Builder, Wire
from dfpy._autodiff.op import Emit
from dfpy._autodiff.value import Number, Value
from dfpy._devices.interface.reductions import Standard
from dfpy._dtypes import WIDE
from dfpy._expressions.nodes import sqrt
from dfpy._ops import forms
from dfpy._ops.elementwise import nary
from dfpy._ops.reductions import Axes
from dfpy._ops.standardizing import Standardize, filled, standardize
from dfpy._ops.views import cast, widened

_OVER_ROOT = nary("batch_norm", lambda weight, variance, eps: weight / sqrt(variance + eps))
_MOVED_BIAS = nary("batch_norm", lambda bias, fixed, mean, weight: bias + (fixed - mean) * weight)


class BatchNormed(NamedTuple):
    result: Value
    # The batch's own, for each channel: F64 constants. The variance has no correction.
    mean: Value
    variance: Value


@final
class _ByStatistics(Standardize):
    """`given` has the weight, bias, mean and variance that its operands were made from."""

    def __init__(self, standard: Standard, given: Sequence[Value], eps: float) -> None:
        self.name, self.standard, self.given, self.eps = "batch_norm", standard, given, eps

    def to_onnx(self, graph: Builder, operands: Sequence[Wire]) -> Wire:
        x = operands[0]
        if x.dtype == WIDE or not forms.is_single_positive(self.eps):  # a float32 attribute
            return super().to_onnx(graph, operands)
        given = [graph.cast(graph.wire(each.data), x.dtype) for each in self.given]
        return graph.node("BatchNormalization", x, *given, epsilon=self.eps)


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
    given = weight or ones, bias or zeros, mean, variance
    weight, bias, mean, variance = (cast(emit, each, WIDE) for each in given)
    weight = emit(_OVER_ROOT, weight, variance, Number(eps, device))
    # The kernel subtracts the mean as a constant. This adds 0, and carries the mean's gradient.
    bias = emit(_MOVED_BIAS, bias, Value(mean.data, device), mean, weight)
    fixed = mean.data, zeros.data, ones.data
    standard = Standard(_beside_channels(x), *fixed, True, owns_mean=False, owns_inverse=False)
    result = emit(_ByStatistics(standard, given, eps), widened(emit, x), weight, bias)
    return cast(emit, result, x.data.dtype)


def _beside_channels(x: Value) -> Axes:
    return (0, *range(2, x.data.ndim))
