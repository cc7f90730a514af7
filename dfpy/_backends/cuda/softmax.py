"""Softmax and cross entropy on a GPU. A team of threads takes each row."""

import math
from typing import Final

from dfpy._backends.cuda.device import CudaDevice, kernel_for
from dfpy._backends.cuda.plans import lanes_for
from dfpy._backends.cuda.reduce import folded, reduce
from dfpy._backends.cuda.rendering import Fold
from dfpy._core.device import Array
from dfpy._dtypes import INDEX, WIDE, computing_type
from dfpy._expressions.nodes import inputs, not_equal
from dfpy._expressions.program import Program
from dfpy._ops.reductions import Reduce
from dfpy._ops.softmax import (
    CrossEntropy,
    CrossEntropyBackward,
    Softmax,
    SoftmaxBackward,
    refuse_label,
)

_KEPT: Final = Fold(Program(not_equal(*inputs(2))))


@kernel_for(Softmax)
def _softmax(op: Softmax, device: CudaDevice, x: Array) -> Array:
    result = device.empty(x.shape, x.dtype)
    _launch_softmax(device, "softmax", x, int(op.name == "log_softmax"), result)
    return result


@kernel_for(SoftmaxBackward)
def _softmax_backward(op: SoftmaxBackward, device: CudaDevice, grad: Array, y: Array) -> Array:
    gradient = device.empty(y.shape, y.dtype)
    _launch_softmax(device, "softmax_gradient", grad, device.contiguous(y), int(op.log), gradient)
    return gradient


@kernel_for(CrossEntropy)
def _cross_entropy(op: CrossEntropy, device: CudaDevice, logits: Array, labels: Array) -> Array:
    losses, site = (
        device.empty(labels.shape, WIDE),
        device.faults.site(refuse_label, logits.shape[1]),
    )
    targets = _targets(device, labels, op)
    _launch_softmax(device, "losses", logits, *targets, device.faults.record, site, losses)
    if op.by_row:
        return device.as_type(losses, logits.dtype)
    return reduce(
        Reduce("mean" if op.ignored is None else "sum", (0,)), device, losses, logits.dtype
    )


@kernel_for(CrossEntropyBackward)
def _cross_entropy_backward(
    op: CrossEntropyBackward, device: CudaDevice, logits: Array, labels: Array, grad: Array
) -> Array:
    gradient, targets = device.empty(logits.shape, logits.dtype), _targets(device, labels, op)
    grads = int(op.by_row), device.contiguous(grad)
    _launch_softmax(device, "loss_gradient", logits, *targets, *grads, gradient)
    return gradient


def _targets(
    device: CudaDevice, labels: Array, op: CrossEntropy | CrossEntropyBackward
) -> tuple[object, ...]:
    kept = None
    if op.ignored is not None and op.by_row:
        kept = device.full((), 1, INDEX)  # which the kernels divide by
    elif op.ignored is not None:
        (kept,) = folded(device, _KEPT, [labels, op.ignored], (0,), INDEX, (INDEX,))
    return device.contiguous(labels), kept, op.ignored or 0, op.smoothing


def _launch_softmax(device: CudaDevice, name: str, array: Array, *arguments: object) -> None:
    kernel = device.gpu.kernel("teams softmax", name, S=array.dtype, T=computing_type(array.dtype))
    launch_rows(device, kernel, array, array.ndim - 1, *arguments)


def launch_rows(
    device: CudaDevice, kernel: object, array: Array, axis: int, *arguments: object
) -> None:
    """A row is the axes from `axis` on."""
    rows, columns = math.prod(array.shape[:axis]), math.prod(array.shape[axis:])
    lanes = lanes_for(columns, rows)
    device.gpu.launch(
        kernel, rows * lanes, lanes, rows, columns, device.contiguous(array), *arguments
    )
