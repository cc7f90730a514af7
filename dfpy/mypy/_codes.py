"""The plugin's error codes. docs/typing.md explains each."""

from typing import Final

from mypy.errorcodes import ErrorCode

SHAPE: Final = ErrorCode("shape", "Check the ranks, sizes and axes of tensors", "dfpy")
DTYPE: Final = ErrorCode("dtype", "Check the element types of tensors", "dfpy")
TAPE: Final = ErrorCode("tape", "Check which tensors own a tape", "dfpy")
