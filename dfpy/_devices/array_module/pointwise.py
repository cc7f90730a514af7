"""Programs evaluated at each element."""

from collections.abc import Sequence

from dfpy._devices.array_module.primitives import ArrayRenderer
from dfpy._devices.array_module.storage import ArrayStorage, quiet
from dfpy._devices.interface import Array, Call, Shape, StorageType
from dfpy._devices.interface.arrays import DO_NOTHING
from dfpy._dtypes import Bool, computing_type
from dfpy._expressions.program import Program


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
        return outputs, DO_NOTHING

    @quiet
    def _evaluate(
        self,
        program: Program,
        operands: Sequence[Array | float],
        outputs: Sequence[Array],
        dtype: StorageType,
    ) -> None:
        renderer = ArrayRenderer(self._xp, dtype)
        results = program.evaluate([renderer.load(operand) for operand in operands], renderer)
        for output, result in zip(outputs, results, strict=True):
            output[...] = result
