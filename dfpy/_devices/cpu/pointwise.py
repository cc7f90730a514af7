"""Programs evaluated at each element, on the CPU."""

import math
from collections.abc import Sequence
from itertools import repeat
from typing import Final

from dfpy._devices.cpu.plans import (
    ELEMENT_GRAIN,
    SMALL,
    Plan,
    Planner,
    remembered,
)
from dfpy._devices.cpu.storage import CpuStorage
from dfpy._devices.interface import Array, Call, Shape, StorageType
from dfpy._dtypes import Bool, computing_type
from dfpy._expressions.program import Program

# So many small pointwise operations earn their kernels.
SMALL_CALLS: Final = 1000


class CpuPointwise(CpuStorage):
    def map(
        self, program: Program, operands: Sequence[Array | float], shape: Shape, dtype: StorageType
    ) -> Sequence[Array]:
        planner = self._planner or self._start_for(program, shape, dtype)
        types = []
        for each in operands:
            types.append(getattr(each, "dtype", None))
        plan = planner and _plan(planner, program, shape, dtype, *types)
        if not planner or not plan:
            return super().map(program, operands, shape, dtype)
        allocate, arguments = plan
        outputs = [allocate()]
        while len(outputs) < len(program.outputs):
            outputs.append(allocate())
        planner.launch(*arguments, *operands, *outputs)
        return outputs

    def plan_update(
        self,
        program: Program,
        state: list[Array],
        others: Sequence[Array | float],
        reusable: bool,
    ) -> tuple[Sequence[Array], Call]:
        shape, dtype = state[0].shape, state[0].dtype
        planner = self._planner or self._start_for(program, shape, dtype)
        types = map(getattr, (*state, *others, *state), repeat("dtype"), repeat(None))
        plan = planner and _plan(planner, program, shape, dtype, *types)
        if not planner or not plan:
            return super().plan_update(program, state, others, reusable)
        outputs = state if reusable else [self.empty(shape, array.dtype) for array in state]
        return outputs, (planner.launch, *plan.arguments, *state, *others, *outputs)

    def _start_for(self, program: Program, shape: Shape, dtype: StorageType) -> Planner | None:
        # NumPy stands in only where it gives the very same bits as a kernel, since no result may
        # depend on what ran before.
        is_small = math.prod(shape) <= SMALL and program.is_exact
        if dtype.kind != "f" or (is_small and next(self._small_calls) < SMALL_CALLS):
            return None
        return self._start()


@remembered
def _plan(
    planner: Planner,
    program: Program,
    shape: Shape,
    dtype: StorageType,
    *operand_types: StorageType | None,
) -> Plan | None:
    """`operand_types` has `None` for a number, and may go on to the outputs' types."""
    if dtype.kind != "f" or 0 in shape:
        return None
    storage = Bool._numpy if program.gives_masks else dtype
    missing = len(program.reads) + len(program.outputs) - len(operand_types)
    size = math.prod(shape)
    streams = missing > 0 and size * storage.itemsize >= planner.streams_from
    types = operand_types + (storage,) * missing
    loop = planner.vector_loop(program, computing_type(dtype), types, streams)
    if loop is None:
        return None
    tasks = planner.tasks(size // ELEMENT_GRAIN)
    return Plan(
        planner.allocator(shape, storage), (planner.kernel("pointwise.run"), tasks, loop, size)
    )
