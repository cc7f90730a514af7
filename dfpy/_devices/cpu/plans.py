"""How each kernel is launched for given shapes. Plans are cached, since training repeats them."""

import math
from functools import lru_cache
from typing import Final, NamedTuple

from dfpy._devices.cpu import abi
from dfpy._devices.cpu.buffers import Allocator, BufferPool
from dfpy._devices.cpu.native import ThreadPool, kernel, vector_loop
from dfpy._devices.interface import Array, Reduction, Shape, StorageType
from dfpy._dtypes import Bool, computing_type
from dfpy._expressions.nodes import exp, inputs
from dfpy._expressions.program import Program

# The work that is worth handing to another thread: some ten microseconds of it.
_ELEMENT_GRAIN: Final = 1 << 14
_PRODUCT_GRAIN: Final = 1 << 19
# Long reductions are cut into chunks of about this many elements.
_CHUNK: Final = 1 << 16

_REMEMBERED: Final = 4096
_REDUCTIONS: Final = {"sum": abi.SUM, "mean": abi.SUM, "max": abi.MAX, "min": abi.MIN}
_EXP: Final = Program(exp(*inputs(1)))


class Plan(NamedTuple):
    allocate: Allocator  # for the result
    arguments: tuple[object, ...]  # the launch's first ones: all that follow from shapes


class Planner:
    def __init__(self, buffers: BufferPool) -> None:
        self._allocator = buffers.allocator
        threads = ThreadPool()
        self.launch, self._tasks = threads.launch, threads.tasks
        remember = lru_cache(_REMEMBERED)
        self.pointwise = remember(self._pointwise)
        self.reduction = remember(self._reduction)
        self.product = remember(self._product)
        self.vector_product = remember(self._vector_product)
        self.softmax = remember(self._softmax)

    def _pointwise(
        self, program: Program, shape: Shape, dtype: StorageType, *operand_types: StorageType | None
    ) -> Plan | None:
        """`operand_types` has `None` for a number, and may go on to the outputs' types."""
        storage = Bool._numpy if program.gives_masks else dtype
        missing = len(program.reads) + len(program.outputs) - len(operand_types)
        loop = vector_loop(program, computing_type(dtype), operand_types + (storage,) * missing)
        if loop is None:
            return None
        size = math.prod(shape)
        tasks = self._tasks(size // _ELEMENT_GRAIN)
        return Plan(self._allocator(shape, storage), (kernel("pointwise.run"), tasks, loop, size))

    def _reduction(
        self, reduction: Reduction, shape: Shape, axes: tuple[int, ...], dtype: StorageType
    ) -> tuple[Plan, Shape | None, float]:
        """Also the shape of the partial results, if there are any, and what divides the total."""
        before, after = shape[: axes[0]], shape[axes[-1] + 1 :]
        outer, inner = math.prod(before), math.prod(after)
        length = math.prod(shape) // (outer * inner)
        chunks = max(1, min(length * inner // _CHUNK, length // 256))
        divisor = float(length if reduction == "mean" else 1)
        tasks = self._tasks(math.prod(shape) // (2 * _ELEMENT_GRAIN))
        sizes = _REDUCTIONS[reduction], outer, length, inner, chunks, divisor
        plan = Plan(
            self._allocator(before + after, dtype),
            (kernel("reduce.run", dtype.name), tasks, *sizes),
        )
        return plan, (outer, chunks, inner) if chunks > 1 else None, divisor

    def _product(
        self, left: Shape, right: Shape, transposed: tuple[bool, bool], dtype: StorageType
    ) -> Plan:
        rows, columns = left[transposed[0] - 2], right[-1 - transposed[1]]
        tasks = self._tasks(math.prod(left) * columns // _PRODUCT_GRAIN)
        allocate = self._allocator((*left[:-2], rows, columns), dtype)
        return Plan(allocate, (kernel("matmul.multiply", dtype.name), tasks, *transposed))

    def _vector_product(self, shape: Shape, elements: int, dtype: StorageType) -> Plan:
        tasks = self._tasks(elements // (4 * _ELEMENT_GRAIN))
        return Plan(self._allocator(shape, dtype), (kernel("matvec.multiply", dtype.name), tasks))

    def _softmax(self, kind: int, shape: Shape, dtype: StorageType) -> Plan:
        loop: Array | None = vector_loop(_EXP, dtype, (dtype, dtype))
        tasks = self._tasks(2 * math.prod(shape) // _ELEMENT_GRAIN)
        allocate = self._allocator(shape[:-1] if kind == abi.LOSSES else shape, dtype)
        rows = math.prod(shape[:-1])
        return Plan(allocate, (kernel("softmax.run", dtype.name), tasks, kind, loop, rows))
