"""Gives a module's state new values: all of them, or none."""

from collections.abc import Mapping

import numpy as np

from dfpy._autodiff.cell import commit
from dfpy._devices.interface import Array
from dfpy._dtypes import name_of
from dfpy._errors import CheckpointError, DfpyError
from dfpy._tensor.conversion import read_numbers
from dfpy._tensor.state import State


def load(state: Mapping[str, State], values: Mapping[str, object]) -> None:
    if not isinstance(values, Mapping):
        raise CheckpointError(
            f"load_state_dict: got {type(values).__name__}. "
            "Pass a mapping from names to tensors or arrays, such as model.state_dict()."
        )
    problems = [f"missing: {name}" for name in state if name not in values]
    problems += [f"extra: {name}" for name in values if name not in state]
    accepted: dict[State, tuple[str, Array]] = {}
    for name, target in state.items():
        if name in values:
            try:
                array = _read(name, values[name], target._value.data)
            except DfpyError as error:
                problems.append(f"does not fit: {error}")
                continue
            twin, earlier = accepted.setdefault(target, (name, array))
            if earlier is not array and not np.array_equal(earlier, array, equal_nan=True):
                problems.append(f"conflicting: {twin} and {name} are one tensor, with two values")
    if problems:
        raise CheckpointError(
            "load_state_dict: the values do not fit the model, so nothing was loaded. Build the "
            "model as it was when they were saved, or mend these entries:\n  "
            + "\n  ".join(problems)
        )
    commit(
        target._write(target._value.device.from_host(array, target._value.data.dtype))
        for target, (_, array) in accepted.items()
    )


def _read(name: str, value: object, current: Array) -> Array:
    array = read_numbers(name, value, current.dtype)
    if array.shape != current.shape:
        raise CheckpointError(f"{name} has shape {array.shape}, and the model's is {current.shape}")
    if current.dtype.kind == "b" and array.dtype.kind != "b":
        raise CheckpointError(
            f"{name} is {array.dtype}, and the model's is {name_of(current.dtype)}"
        )
    if current.dtype.kind == "f" and not np.can_cast(array.dtype, current.dtype):
        largest = float(np.finfo(current.dtype).max)
        if (np.isfinite(array) & (abs(array) > largest)).any():
            raise CheckpointError(f"{name} has values too large for {name_of(current.dtype)}")
    return array
