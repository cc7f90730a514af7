"""Plain numbers, such as a rate or a count, as entries of saved state."""

from collections.abc import Mapping

from dfpy._backends import CPU
from dfpy._core.value import Value
from dfpy._dtypes import F64, I64
from dfpy._errors import CheckpointError


def saved_number(number: float) -> Value:
    """An `int` is saved as I64, and a `float` as F64."""
    return Value(CPU.full((), number, (I64 if isinstance(number, int) else F64)._numpy), CPU)


def restored_number(values: Mapping[str, Value], name: str) -> float:
    """The entry `name`, which must be finite and 0 or more."""
    number: float = CPU.to_host(values[name].data).item()
    if not 0 <= number < float("inf"):
        raise CheckpointError(
            f"load: {name} is {number}, and must be finite and 0 or more, so nothing was loaded. "
            "Use another checkpoint."
        )
    return number


def restored_count(values: Mapping[str, Value], name: str) -> int:
    return int(restored_number(values, name))
