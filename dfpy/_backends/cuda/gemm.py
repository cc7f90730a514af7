"""Matrix products on a GPU. Those of 16-bit floats run on tensor cores, with F32 sums."""

import math
from functools import lru_cache
from typing import Any, Final, final

from dfpy._backends.cuda.cublas import Matrices
from dfpy._backends.cuda.device import CudaDevice, kernel_for, lowering_for
from dfpy._backends.cuda.plans import axes_of, merged
from dfpy._core.device import Array, Shape
from dfpy._core.primitive import Layout, Primitive, as_constant
from dfpy._core.value import Value
from dfpy._dtypes import BF16, F32, HALVES, StorageType
from dfpy._errors import ShapeError
from dfpy._ops.matmul import Matmul
from dfpy._ops.pointwise import ADD
from dfpy._ops.reductions import broadcast_to
from dfpy._ops.views import astype, swap_axes

_LARGEST: Final = 2**31 - 1  # cuBLAS counts in 32 bits
_ROUNDED_FROM: Final = 16  # rows, columns and terms; a thinner product only waits for memory


@final
class _Product(Primitive):
    """`op` with no bias, whose result may be wider than its operands."""

    op: Matmul
    dtype: StorageType

    name = "matmul"

    def infer(self, left: Layout, right: Layout) -> Layout:
        return Layout(self.op.infer(left, right).shape, self.dtype)


@kernel_for(Matmul)
def _matmul(op: Matmul, device: CudaDevice, left: Any, right: Any, *bias: Array) -> Array:
    shape, dtype = op.infer(left, right)
    result = (
        device.copy(device.broadcast(bias[0], shape), dtype) if bias else device.empty(shape, dtype)
    )
    if op.may_round and (narrow := _operands_type(op, device, left, right)) != dtype:
        left, right = (_converted(device, each, narrow) for each in (left, right))
    multiply(device, left, right, result, op.transposed, adds=bool(bias))
    return result


@lowering_for(Matmul)
def _lowered(op: Matmul, left: Any, right: Any, *bias: Value) -> Value | None:
    """Each operand is rounded once, by the pass that makes it. The next pass adds the bias."""
    dtype, emit = left.data.dtype, as_constant
    if dtype in HALVES:
        return None  # its sum would be rounded before the bias was added
    narrow, operands = _operands_type(op, left.device, left.data, right.data), []
    for x in (left, right):
        axis = -2 if _is_by_columns(x.data) else -1
        operands.append(
            swap_axes(emit, astype(emit, swap_axes(emit, x, axis, -1), narrow), axis, -1)
        )
    result = emit(_Product(op, dtype), *operands)
    return emit(ADD, result, broadcast_to(emit, bias[0], result.data.shape)) if bias else result


@kernel_for(_Product)
def _product(product: _Product, device: CudaDevice, left: Any, right: Any) -> Array:
    result = device.empty(*product.infer(left, right))
    multiply(device, left, right, result, product.op.transposed)
    return result


def operands_type(device: CudaDevice, dtype: StorageType, may_round: bool) -> StorageType:
    """What products of `dtype` take. Tensor cores have had bfloat16 since sm_80."""
    is_rounded = may_round and dtype == F32._numpy and device.gpu.capability >= 80
    return BF16._numpy if is_rounded else dtype


def multiply(
    device: CudaDevice,
    left: Array,
    right: Array,
    result: Array,
    transposed: tuple[bool, bool] = (False, False),
    *,
    scale: float = 1,
    adds: bool = False,
    allow_tf32: bool = False,
) -> None:
    """Writes or adds to `result`, whose rows are dense and whose batch axes merge into one."""
    shape, inner = result.shape, left.shape[-1 - transposed[0]]
    sizes = math.prod(shape[:-2]), shape[-2], inner, shape[-1]
    if 0 in sizes:
        return None if adds else device.fill(result, 0)
    if max(sizes) > _LARGEST:
        raise ShapeError(
            f"matmul: cuBLAS takes sizes up to {_LARGEST}, and got {max(sizes)}. "
            "Split the operands along that axis."
        )
    left, of_left = _for_cublas(device, left, transposed[0])
    right, of_right = _for_cublas(device, right, transposed[1])
    of_result = _matrices(shape, result.strides, result.dtype, False)
    assert of_result
    assert not of_result.is_column_major
    addresses = device.address(left), device.address(right), device.address(result)
    matrices, factors = (of_left, of_right, of_result), (scale, +adds)
    allow_tf32 = allow_tf32 or device.allow_tf32
    return device.cublas.multiply(sizes, matrices, addresses, factors, allow_tf32, device.empty)


def _operands_type(op: Matmul, device: CudaDevice, left: Array, right: Array) -> StorageType:
    is_thick = min(*left.shape[-2:], *right.shape[-2:]) >= _ROUNDED_FROM
    return operands_type(device, left.dtype, op.may_round and is_thick)


def _is_by_columns(matrices: Array) -> bool:
    return matrices.strides[-2] < matrices.strides[-1]


def _converted(device: CudaDevice, matrices: Array, dtype: StorageType) -> Array:
    """In the same order in memory."""
    if _is_by_columns(matrices):
        return device.copy(matrices.swapaxes(-1, -2), dtype).swapaxes(-1, -2)
    return device.copy(matrices, dtype)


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
            return Matrices(dtype, is_column_major != is_transposed, leading, stride)
    return None
