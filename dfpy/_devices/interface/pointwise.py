"""Programs evaluated at each element."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from dfpy._devices.interface.arrays import Array, Call, Shape, StorageType
from dfpy._expressions.program import Program


class Pointwise(ABC):
    @abstractmethod
    def map(
        self, program: Program, operands: Sequence[Array | float], shape: Shape, dtype: StorageType
    ) -> Sequence[Array]:
        """Evaluate `program` in `dtype` at each element. Array operands all have `shape`."""

    @abstractmethod
    def plan_update(
        self, program: Program, state: list[Array], others: Sequence[Array | float], reusable: bool
    ) -> tuple[Sequence[Array], Call]:
        """Prepare to replace the contiguous `state` by `program` of it and `others`.

        Returns the arrays that will hold the outputs, which are `state` itself only if it is
        `reusable`, and a call that fills them. All that can fail happens before this returns.
        """
