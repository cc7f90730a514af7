"""Methods that apply a function to each element."""

from typing import Self, cast

from dfpy._autodiff.op import Op
from dfpy._ops import pointwise
from dfpy._tensor.core import Core
from dfpy._tensor.types import E, H, S


class Pointwise(Core[S, H, E]):
    __slots__ = ()

    def __neg__(self) -> Self:
        return self._apply_to_numbers(pointwise.NEGATIVE)

    def __abs__(self) -> Self:
        return self.abs()

    def abs(self) -> Self:
        """|x|, with slope 0 at 0."""
        return self._apply_to_numbers(pointwise.ABS)

    def square(self) -> Self:
        """x²."""
        return self._apply_to_numbers(pointwise.SQUARE)

    def sqrt(self) -> Self:
        """The square root; NaN below 0."""
        return self._apply(pointwise.SQRT)

    def exp(self) -> Self:
        """e to the x."""
        return self._apply(pointwise.EXP)

    def log(self) -> Self:
        """The natural logarithm; -inf at 0 and NaN below."""
        return self._apply(pointwise.LOG)

    def tanh(self) -> Self:
        """The hyperbolic tangent."""
        return self._apply(pointwise.TANH)

    def sigmoid(self) -> Self:
        """1 / (1 + exp(-x))."""
        return self._apply(pointwise.SIGMOID)

    def relu(self) -> Self:
        """max(x, 0), with slope 0 at 0. NaN stays NaN."""
        return self._apply(pointwise.RELU)

    def _apply_to_numbers(self, op: Op) -> Self:
        emit = self._own(op.name)
        return cast("Self", self._pass_on(op.name, emit(op, self._numbers(op.name))))
