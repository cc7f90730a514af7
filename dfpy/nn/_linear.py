"""The fully connected layer."""

from __future__ import annotations

from typing import Any, Generic, cast, overload

from dfpy._core.device import Device
from dfpy._core.precision import may_round
from dfpy._dtypes import F32
from dfpy._ops.matmul import linear
from dfpy._spec import rules
from dfpy._spec.axes import check_sizes, read_sizes
from dfpy._tensor.core import tensor_argument
from dfpy._tensor.ranks import Tensor1D, Tensor2D, Tensor3D, Tensor4D, Tensor5D, Tensor6D
from dfpy._tensor.types import H2, A, B, C, D, E, F, In, NoneTape, Out, Seed, SizeOf, Unranked
from dfpy.nn._initial import Starts, by_fan_in, uniform_parameters
from dfpy.nn._module import Module
from dfpy.nn._ranks import TakesMore


class Linear(Module, Generic[In, Out, E]):
    """`x @ weight.T + bias` over the last axis of `x`.

    Both start uniform within ±1/sqrt(in_features), as in PyTorch.
    """

    weight: Tensor2D[Out, In, NoneTape, E]
    """A row for each output."""
    bias: Tensor1D[Out, NoneTape, E]
    """`None` in a layer made with `bias=False`."""

    def __init__(
        self,
        in_features: SizeOf[In],
        out_features: SizeOf[Out],
        bias: bool = True,
        *,
        rng: Seed | None = None,
        dtype: type[E] = F32,  # type: ignore[assignment]
        device: str | Device = "cpu",
    ) -> None:
        inputs, outputs = read_sizes("Linear", (in_features, out_features))
        check_sizes("Linear", (inputs, outputs))
        draw = uniform_parameters("Linear", inputs, rng, dtype, device)
        self.weight = draw(outputs, inputs)
        self.bias = draw(outputs) if bias else cast("Any", None)

    @overload
    def __call__(self, x: Tensor1D[In, H2, E], /) -> Tensor1D[Out, H2, E]: ...
    @overload
    def __call__(self, x: Tensor2D[A, In, H2, E], /) -> Tensor2D[A, Out, H2, E]: ...
    @overload
    def __call__(self, x: Tensor3D[A, B, In, H2, E], /) -> Tensor3D[A, B, Out, H2, E]: ...
    @overload
    def __call__(self, x: Tensor4D[A, B, C, In, H2, E], /) -> Tensor4D[A, B, C, Out, H2, E]: ...
    @overload
    def __call__(
        self: TakesMore, x: Tensor5D[A, B, C, D, In, H2, E], /
    ) -> Tensor5D[A, B, C, D, Out, H2, E]: ...
    @overload
    def __call__(
        self: TakesMore, x: Tensor6D[A, B, C, D, F, In, H2, E], /
    ) -> Tensor6D[A, B, C, D, F, Out, H2, E]: ...
    @overload
    def __call__(self: TakesMore, x: Unranked, /) -> Any: ...
    def __call__(self, x: Any, /) -> Any:
        tensor = tensor_argument("Linear", x)
        emit = tensor._own("Linear")
        operands = [tensor._untaped("Linear", self.weight)]
        x, (outputs, inputs) = tensor._value, operands[0].data.shape
        if x.data.shape[-1:] != (inputs,):
            rules.linear(x.data.shape, inputs, outputs)
        if self.bias is not None:
            operands.append(tensor._untaped("Linear", self.bias))
            if operands[1].data.shape != (outputs,):
                rules.retyped("Linear.bias", operands[1].data.shape, (outputs,))
        return tensor._pass_on("Linear", linear(emit, x, *operands, may_round=may_round()))

    def _starts(self) -> Starts:
        return by_fan_in(self.weight, self.bias)

    def __repr__(self) -> str:
        outputs, inputs = self.weight.shape
        return f"Linear({inputs}, {outputs}{', bias=False' if self.bias is None else ''})"
