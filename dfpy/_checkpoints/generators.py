"""A NumPy generator's state, as I64 tensors."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping
from typing import Any, Final

import numpy as np

from dfpy._backends import CPU
from dfpy._checkpoints.saveable import Saveable
from dfpy._core.device import Call
from dfpy._core.value import Value
from dfpy._errors import CheckpointError

# NumPy indexes its buffers with these fields, and does not check them.
_LAST_POSITION: Final = {"pos": 624, "buffer_pos": 4}


class GeneratorState(Saveable):
    def __init__(self, generator: np.random.Generator) -> None:
        self._bits = generator.bit_generator

    def _saved(self) -> dict[str, Value]:
        saved = {}
        for name, table, key in _fields(self._bits.state):
            field = table[key]
            words = field if isinstance(field, np.ndarray) else divmod(field, 1 << 64)[::-1]
            saved[name] = Value(np.array(words, np.uint64).view(np.int64), CPU)
        return saved

    def _restoring(self, values: Mapping[str, Value]) -> list[Call]:
        values = self._completed(values)
        state = self._bits.state
        try:
            for name, table, key in _fields(state):
                words = values[name].data.view(np.uint64).tolist()
                if isinstance(table[key], np.ndarray):
                    table[key] = np.array(words, table[key].dtype)
                else:
                    table[key] = words[0] | words[1] << 64
                if key in _LAST_POSITION and table[key] > _LAST_POSITION[key]:
                    raise ValueError(f"{key} is {table[key]}")
            copy.deepcopy(self._bits).state = state  # a trial, since the write must not raise
        except (OverflowError, ValueError) as error:
            raise CheckpointError(
                f"load: a generator's state is not valid ({error}), so nothing was loaded. "
                "Use an earlier checkpoint, or leave the generator out."
            ) from None
        return [(setattr, self._bits, "state", state)]


def _fields(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any, str]]:
    """The name of each number or array, which starts with the algorithm's, and where it is."""
    prefix = prefix or table["bit_generator"]
    for key, field in table.items():
        if isinstance(field, dict):
            yield from _fields(field, f"{prefix}.{key}")
        elif not isinstance(field, str):
            yield f"{prefix}.{key}", table, key
