"""Matrix products on a GPU."""

import math
from functools import lru_cache
from typing import Any, Final

from dfpy._backends.cuda.cublas import Matrices
from dfpy._backends.cuda.device import CudaDevice, kernel_for
from dfpy._backends.cuda.plans import axes_of, merged
from dfpy._core.device import Array, Shape
from dfpy._dtypes import StorageType
from dfpy._errors import ShapeError
from dfpy._ops.matmul import Matmul

_LARGEST: Final = 2**31 - 1  # cuBLAS counts in 32 bits


@kernel_for(Matmul)
def _matmul(op: Matmul, device: CudaDevice, left: Any, right: Any, *bias: Array) -> Array:
    (shape, dtype), inner = op.infer(left, right), left.shape[-1 - op.transposed[0]]
    sizes = math.prod(shape[:-2]), shape[-2], inner, shape[-1]
    if bias:
        result = device.copy(device.broadcast(bias[0], shape), dtype)
    else:
        result = device.empty(shape, dtype) if inner else device.full(shape, 0, dtype)
    if 0 in sizes:
        return result
    if max(sizes) > _LARGEST:
        raise ShapeError(
            f"matmul: cuBLAS takes sizes up to {_LARGEST}, and got {max(sizes)}. "
            "Split the operands along that axis."
        )
    left, of_left = _for_cublas(device, left, op.transposed[0])
    right, of_right = _for_cublas(device, right, op.transposed[1])
    addresses = device.address(left), device.address(right), device.address(result)
    device.cublas.multiply(
        sizes, addresses, of_left, of_right, dtype, adds=bool(bias), allow_tf32=device.allow_tf32
    )
    return result


def _for_cublas(device: CudaDevice, array: Array, is_transposed: bool) -> tuple[Array, Matrices]:
    matrices = _matrices(array.shape, array.strides, array.dtype, is_transposed)
    if matrices is None:
        return _for_cublas(device, device.copy(array, array.dtype), is_transposed)
    return array, matrices


@lru_cache(4096)
def _matrices(
    shape: Shape, strides: Shape, dtype: StorageType, is_transposed: bool
) -> Matrices | None:
    """`None` for a layout that cuBLAS cannot read."""
    *batch, down, across = axes_of(shape, [(dtype, strides)])
    batch = merged(batch)
    stride = batch[0].strides[0] if batch else 0
    if len(batch) > 1 or stride < 0:
        return None
    for is_column_major, outer, inner in ((False, down, across), (True, across, down)):
        leading = outer.strides[0] if outer.size > 1 else inner.size
        if (inner.size == 1 or inner.strides[0] == 1) and inner.size <= leading <= _LARGEST:
            return Matrices(is_column_major != is_transposed, leading, stride)
    return None
