"""Matrix products on a GPU."""

import math
from functools import lru_cache
from typing import Any, Final

from dfpy._devices.cuda.cublas import Cublas, Matrices
from dfpy._devices.cuda.layouts import axes_of, merged
from dfpy._devices.cuda.storage import CudaStorage
from dfpy._devices.interface import Array, Shape, StorageType
from dfpy._errors import ShapeError

_LARGEST: Final = 2**31 - 1  # cuBLAS counts in 32 bits


class CudaProducts(CudaStorage):
    def __init__(self, cupy: Any, index: int) -> None:
        super().__init__(cupy, index)
        self._cublas = Cublas(self._gpu)

    def matmul(
        self,
        left: Array,
        right: Array,
        transposed: tuple[bool, bool] = (False, False),
        bias: Array | None = None,
    ) -> Array:
        rows, inner = left.shape[:-3:-1] if transposed[0] else left.shape[-2:]
        batch, columns = left.shape[:-2], right.shape[-2 if transposed[1] else -1]
        shape, dtype = (*batch, rows, columns), left.dtype
        sizes = math.prod(batch), rows, inner, columns
        if bias is not None:
            result = self.copy(self.broadcast(bias, shape), dtype)
        else:
            result = self.empty(shape, dtype) if inner else self.full(shape, 0, dtype)
        if 0 in sizes:
            return result
        if max(sizes) > _LARGEST:
            raise ShapeError(
                f"matmul: cuBLAS takes sizes up to {_LARGEST}, and got {max(sizes)}. "
                "Split the operands along that axis."
            )
        left, of_left = self._for_cublas(left, transposed[0])
        right, of_right = self._for_cublas(right, transposed[1])
        addresses = self.address(left), self.address(right), self.address(result)
        self._cublas.multiply(
            sizes,
            addresses,
            of_left,
            of_right,
            dtype,
            adds=bias is not None,
            allow_tf32=self.allow_tf32,
        )
        return result

    def _for_cublas(self, array: Array, is_transposed: bool) -> tuple[Array, Matrices]:
        matrices = _matrices(array.shape, array.strides, array.dtype, is_transposed)
        if matrices is None:
            return self._for_cublas(self.copy(array, array.dtype), is_transposed)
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
