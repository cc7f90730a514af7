"""Matrix products, on the CPU."""

import math
from typing import Final

from dfpy._devices.cpu.plans import (
    COMPILED_TYPES,
    ELEMENT_GRAIN,
    NOTHING,
    Plan,
    Planner,
    remembered,
)
from dfpy._devices.cpu.storage import CpuStorage
from dfpy._devices.interface import Array, Shape, StorageType
from dfpy._dtypes import F16, F32

PRODUCT_GRAIN: Final = 1 << 19


class CpuProducts(CpuStorage):
    def matmul(
        self,
        left: Array,
        right: Array,
        transposed: tuple[bool, bool] = (False, False),
        bias: Array | None = None,
    ) -> Array:
        dtype, columns = left.dtype, right.shape[-1 - transposed[1]]
        if left.size * columns <= self._small_product:
            return super().matmul(left, right, transposed, bias)
        if dtype.char not in COMPILED_TYPES:
            a, b = self.copy(left, F32._numpy), self.copy(right, F32._numpy)
            offsets = None if bias is None else self.copy(bias, F32._numpy)
            return self.copy(self.matmul(a, b, transposed, offsets), F16._numpy)
        planner = self._planner or self._start()
        offsets = NOTHING if bias is None else self.contiguous(bias)
        rows = left.shape[transposed[0] - 2]
        if left.ndim == 2 and (rows == 1 or (columns == 1 and bias is None)):
            vector, matrix = (left, right) if rows == 1 else (right, left)
            if transposed[1] if rows == 1 else not transposed[0]:
                matrix = matrix.T
            if dtype.itemsize in matrix.strides:
                allocate, arguments = _vector_product_plan(
                    planner, (rows, columns), matrix.size, dtype
                )
                out = allocate()
                planner.launch(*arguments, self.contiguous(vector), matrix, out, offsets)
                return out
        allocate, arguments = _product_plan(planner, left.shape, right.shape, transposed, dtype)
        out = allocate()
        planner.launch(*arguments, left, right, out, offsets)
        return out


@remembered
def _product_plan(
    planner: Planner, left: Shape, right: Shape, transposed: tuple[bool, bool], dtype: StorageType
) -> Plan:
    rows, columns = left[transposed[0] - 2], right[-1 - transposed[1]]
    tasks = planner.tasks(math.prod(left) * columns // PRODUCT_GRAIN)
    allocate = planner.allocator((*left[:-2], rows, columns), dtype)
    return Plan(allocate, (planner.kernel("matmul.multiply", dtype.name), tasks, *transposed))


@remembered
def _vector_product_plan(planner: Planner, shape: Shape, elements: int, dtype: StorageType) -> Plan:
    tasks = planner.tasks(elements // (4 * ELEMENT_GRAIN))
    return Plan(
        planner.allocator(shape, dtype), (planner.kernel("matvec.multiply", dtype.name), tasks)
    )
