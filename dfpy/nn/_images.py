"""Layers for images, which are (N, C, H, W) or (C, H, W).

The kernel, stride, padding and dilation are type arguments, which the plugin fills in.
"""

from __future__ import annotations

import math
from typing import Any, Generic, cast, overload

from typing_extensions import TypeVar

from dfpy._devices.interface import Device
from dfpy._dtypes import F32
from dfpy._shapes import windows
from dfpy._shapes.axes import check_sizes, read_sizes
from dfpy._shapes.windows import Padding, Pair
from dfpy._tensor.core import tensor_argument
from dfpy._tensor.ranks import Tensor1D, Tensor2D, Tensor3D, Tensor4D
from dfpy._tensor.tensor import Tensor
from dfpy._tensor.types import E2, H2, A, B, Dyn, E, In, NoneTape, Out, Seed, SizeOf
from dfpy.nn._initial import uniform_parameters
from dfpy.nn._module import Module

Kernel = TypeVar("Kernel", default=Any, covariant=True)
Stride = TypeVar("Stride", default=Any, covariant=True)
Pad = TypeVar("Pad", default=Any, covariant=True)
Dilation = TypeVar("Dilation", default=Any, covariant=True)


class Conv2D(Module, Generic[In, Out, Kernel, Stride, Pad, Dilation, E]):
    """`x.conv2d(weight, bias, ...)`, with both parameters started as in PyTorch."""

    weight: Tensor4D[Out, Dyn, Dyn, Dyn, NoneTape, E]
    bias: Tensor1D[Out, NoneTape, E]
    """`None` in a layer made with `bias=False`."""

    def __init__(
        self,
        in_channels: SizeOf[In],
        out_channels: SizeOf[Out],
        kernel_size: Pair,
        stride: Pair = 1,
        padding: Padding = 0,
        dilation: Pair = 1,
        groups: int = 1,
        bias: bool = True,
        *,
        rng: Seed | None = None,
        dtype: type[E] = F32,  # type: ignore[assignment]
        device: str | Device = "cpu",
    ) -> None:
        inputs, outputs, groups = read_sizes("Conv2D", (in_channels, out_channels, groups))
        check_sizes("Conv2D", (inputs, outputs))
        windows.check_groups("Conv2D", groups, inputs, outputs)
        kernel = windows.read_window("Conv2D", kernel_size, stride, padding, dilation).kernel
        self._settings: Any = {
            "stride": stride,
            "padding": padding,
            "dilation": dilation,
            "groups": groups,
        }
        draw = uniform_parameters(
            "Conv2D", inputs // groups * math.prod(kernel), rng, dtype, device
        )
        self.weight = draw(outputs, inputs // groups, *kernel)
        self.bias = draw(outputs) if bias else cast("Any", None)

    @overload
    def __call__(self, x: Tensor3D[In, Dyn, Dyn, H2, E]) -> Tensor3D[Out, Dyn, Dyn, H2, E]: ...
    @overload
    def __call__(
        self, x: Tensor4D[A, In, Dyn, Dyn, H2, E]
    ) -> Tensor4D[A, Out, Dyn, Dyn, H2, E]: ...
    def __call__(self, x: Any) -> Any:
        tensor_argument("Conv2D", x)
        return x.conv2d(self.weight, self.bias, **self._settings)

    def __repr__(self) -> str:
        outputs, inputs, *kernel = self.weight.shape
        settings = ", ".join(f"{name}={value!r}" for name, value in self._settings.items())
        inputs *= self._settings["groups"]
        return f"Conv2D({inputs}, {outputs}, {tuple(kernel)}, {settings})"


class MaxPool2D(Module, Generic[Kernel, Stride, Pad]):
    """`x.max_pool2d(...)`."""

    def __init__(self, kernel_size: Pair, stride: Pair | None = None, padding: Padding = 0) -> None:
        self._settings = kernel_size, kernel_size if stride is None else stride, padding
        windows.read_window("MaxPool2D", *self._settings)

    @overload
    def __call__(self, x: Tensor3D[A, Dyn, Dyn, H2, E2]) -> Tensor3D[A, Dyn, Dyn, H2, E2]: ...
    @overload
    def __call__(self, x: Tensor4D[A, B, Dyn, Dyn, H2, E2]) -> Tensor4D[A, B, Dyn, Dyn, H2, E2]: ...
    def __call__(self, x: Any) -> Any:
        tensor_argument("MaxPool2D", x)
        return x.max_pool2d(*self._settings)

    def __repr__(self) -> str:
        return f"MaxPool2D{self._settings}"


class Flatten(Module):
    """Merges every axis but the first, the batch."""

    def __call__(self, x: Tensor[Any, H2, E2]) -> Tensor2D[Dyn, Dyn, H2, E2]:
        tensor_argument("Flatten", x)
        return cast("Tensor2D[Any, Any, H2, E2]", x.flatten(1))
