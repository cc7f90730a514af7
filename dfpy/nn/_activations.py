"""Pointwise functions as layers."""

from typing import Any, ClassVar, TypeVar

from dfpy._autodiff.op import Op
from dfpy._ops import pointwise
from dfpy._tensor.core import tensor_argument
from dfpy._tensor.tensor import Tensor
from dfpy._tensor.types import Tape
from dfpy.nn._module import Module

T = TypeVar("T", bound=Tensor[Any, Tape, Any])


class _Activation(Module):
    _op: ClassVar[Op]

    def __call__(self, x: T) -> T:
        tensor_argument(self._op.name, x)
        return x._apply(self._op)


class ReLU(_Activation):
    """max(x, 0) of each element."""

    _op = pointwise.RELU


class Tanh(_Activation):
    """The hyperbolic tangent of each element."""

    _op = pointwise.TANH


class Sigmoid(_Activation):
    """1 / (1 + exp(-x)) of each element."""

    _op = pointwise.SIGMOID
