"""What a checkpoint asks of a model, an optimizer or anything else with state."""

from collections.abc import Mapping

from dfpy._autodiff.value import Value
from dfpy._devices.interface import Call


class Saveable:
    def _saved(self) -> dict[str, Value]:
        """All the state, by name. Plain numbers are F64 or I64 scalars on the CPU."""
        raise NotImplementedError

    def _restoring(self, values: Mapping[str, Value]) -> list[Call]:
        """The writes that make `values` the state, or a `CheckpointError` if they cannot be.

        They match `_saved()` in names, shapes, types and devices, and nothing else refers to them.
        """
        raise NotImplementedError
