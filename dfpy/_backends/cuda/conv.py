"""Convolution on a GPU."""

from typing import Any

from dfpy._backends.cuda import unfolding
from dfpy._backends.cuda.device import CudaDevice, kernel_for
from dfpy._backends.cuda.gemm import operands_type
from dfpy._core.device import Array
from dfpy._dtypes import StorageType, computing_type
from dfpy._ops.convolution import Conv, ConvBackwardInput, ConvBackwardWeight
from dfpy._ops.pointwise import ADD


@kernel_for(Conv, ConvBackwardInput)
def _conv(
    op: Conv | ConvBackwardInput, device: CudaDevice, x: Any, weight: Any, *bias: Array
) -> Array:
    sums = device.empty(op.infer(x, weight).shape, computing_type(x.dtype))
    weight = device.as_type(weight, operands_type(device, x.dtype, op.may_round))
    convolve = unfolding.convolve if type(op) is Conv else unfolding.convolve_transposed
    convolve(device, op.window, op.groups, x, weight, sums)
    return _finished(device, sums, x.dtype, *bias)


@kernel_for(ConvBackwardWeight)
def _weight_gradient(
    op: ConvBackwardWeight, device: CudaDevice, images: Any, outputs: Any
) -> Array:
    sums = device.empty(op.infer(images, outputs).shape, computing_type(images.dtype))
    narrow = device.as_type(images, operands_type(device, images.dtype, op.may_round))
    unfolding.correlate(device, op.window, op.groups, narrow, outputs, sums)
    return _finished(device, sums, images.dtype)


def _finished(device: CudaDevice, sums: Array, dtype: StorageType, *bias: Array) -> Array:
    if not bias:
        return device.as_type(sums, dtype)
    biases = device.spread(bias[0], sums.shape, (0, 2, 3))
    return device.map(ADD.program, [sums, biases], sums.shape, dtype)[0]
