"""The types that primitives take and give."""

from types import EllipsisType
from typing import Any, Final, Literal, TypeAlias

import numpy as np

# A NumPy array, or another library's with the same attributes. Never a NumPy scalar.
Array: TypeAlias = np.ndarray[tuple[int, ...], np.dtype[Any]]
StorageType: TypeAlias = np.dtype[Any]
Shape: TypeAlias = tuple[int, ...]
Index: TypeAlias = tuple[int | slice | EllipsisType | None, ...]
# A function and its arguments. It cannot fail and runs no Python code, so no signal interrupts it.
Call: TypeAlias = tuple[Any, ...]
DO_NOTHING: Final[Call] = (tuple,)

Reduction: TypeAlias = Literal["sum", "mean", "max", "min"]
