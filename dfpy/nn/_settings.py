"""Type arguments for the settings that decide a result's sizes. The plugin fills them in."""

from typing import Any

from typing_extensions import TypeVar

Kernel = TypeVar("Kernel", default=Any, covariant=True)
Stride = TypeVar("Stride", default=Any, covariant=True)
Pad = TypeVar("Pad", default=Any, covariant=True)
Dilation = TypeVar("Dilation", default=Any, covariant=True)
OutputPad = TypeVar("OutputPad", default=Any, covariant=True)
NewSize = TypeVar("NewSize", default=Any, covariant=True)
Factor = TypeVar("Factor", default=Any, covariant=True)
Axis = TypeVar("Axis", default=Any, covariant=True)
