"""Programs evaluated at each element, on a GPU."""

from collections.abc import Sequence
from typing import Final

from dfpy._devices.cuda.layouts import forms_of
from dfpy._devices.cuda.plans import plan_map
from dfpy._devices.cuda.storage import CudaStorage
from dfpy._devices.interface import Array, Call
from dfpy._dtypes import computing_type
from dfpy._expressions.nodes import inputs
from dfpy._expressions.program import Program

_REPLACE: Final = Program(inputs(2)[1], also_reads=[0])


class CudaPointwise(CudaStorage):
    """In place of a number, an operand may be an F64 array with no axes."""

    def plan_update(
        self, program: Program, state: list[Array], others: Sequence[Array | float], reusable: bool
    ) -> tuple[Sequence[Array], Call]:
        gpu, shape, dtype = self._gpu, state[0].shape, computing_type(state[0].dtype)
        outputs = state if reusable else [self.empty(shape, array.dtype) for array in state]
        arguments = (*state, *others, *outputs)
        plan = plan_map(gpu, program, shape, dtype, True, *forms_of(gpu.array_type, arguments))
        return outputs, gpu.launching(*plan, *arguments, self._faults.record)

    def replacement(self, state: Array, new: Array) -> Array:
        (result,), (fill, *arguments) = self.plan_update(_REPLACE, [state], [new], False)
        fill(*arguments)
        return result
