"""Programs evaluated at each element."""

from collections.abc import Sequence
from typing import Any, Final

from dfpy._devices.array_module.storage import ArrayStorage, quiet
from dfpy._devices.interface import Array, Call, Shape, StorageType
from dfpy._dtypes import Bool, computing_type
from dfpy._expressions.program import Program

# The operations whose name in the expression language is not NumPy's.
_FUNCTION_NAMES: Final = {
    "and": "logical_and",
    "or": "logical_or",
    "xor": "logical_xor",
    "not": "logical_not",
    "pow": "power",
}


class ArrayPointwise(ArrayStorage):
    def map(
        self, program: Program, operands: Sequence[Array | float], shape: Shape, dtype: StorageType
    ) -> Sequence[Array]:
        storage = Bool._numpy if program.gives_masks else dtype
        outputs = [self.empty(shape, storage) for _ in program.outputs]
        self._evaluate(program, operands, outputs, computing_type(dtype))
        return outputs

    def plan_update(
        self, program: Program, state: list[Array], others: Sequence[Array | float], reusable: bool
    ) -> tuple[Sequence[Array], Call]:
        outputs = [self.empty(array.shape, array.dtype) for array in state]
        self._evaluate(program, [*state, *others], outputs, computing_type(state[0].dtype))
        return outputs, (tuple,)  # nothing is left to do

    @quiet
    def _evaluate(
        self,
        program: Program,
        operands: Sequence[Array | float],
        outputs: Sequence[Array],
        dtype: StorageType,
    ) -> None:
        xp = self._xp

        def load(operand: Array | float) -> Any:
            is_mask = getattr(operand, "dtype", None) is Bool._numpy
            return operand if is_mask else xp.asarray(operand, dtype)

        results = program.evaluate(
            [load(operand) for operand in operands],
            load,
            lambda name, arguments: getattr(xp, _FUNCTION_NAMES.get(name, name))(*arguments),
        )
        for output, result in zip(outputs, results, strict=True):
            output[...] = result
