"""Convolution and pooling."""

from collections.abc import Sequence
from typing import Final, final

from dfpy._autodiff.op import Emit, Op
from dfpy._autodiff.value import Operand, Value
from dfpy._devices.interface import Array, Backend, Shape
from dfpy._ops.pieces import take
from dfpy._ops.pointwise import ADD
from dfpy._ops.views import reshape, spread
from dfpy._shapes.windows import Window

_ROLES: Final = ("images", "weight", "outputs")


@final
class _Convolution(Op):
    """One of images, weight and outputs from the other two, which come in that order.

    The three are derivatives of one trilinear form, so each one's gradients are the other two.
    """

    name = "conv2d"

    def __init__(self, gives: str, window: Window, groups: int, images_shape: Shape) -> None:
        self.gives, self.window, self.groups, self.images_shape = (
            gives,
            window,
            groups,
            images_shape,
        )

    def forward(self, device: Backend, operands: Sequence[Array]) -> Array:
        first, second = operands
        if self.gives == "outputs":
            return device.convolve(first, second, self.window, self.groups)
        if self.gives == "weight":
            return device.convolve_to_weight(first, second, self.window, self.groups)
        return device.convolve_to_images(second, first, self.window, self.groups, self.images_shape)

    def save(self, operands: Sequence[Operand], result: Value) -> Sequence[Operand]:
        return operands

    def backward(
        self, emit: Emit, upstream: Value, saved: Sequence[Value], wanted: tuple[bool, ...]
    ) -> Sequence[Value | None]:
        taken = [role for role in _ROLES if role != self.gives]
        known = {self.gives: upstream, **dict(zip(taken, saved))}

        def gradient(of: str) -> Value:
            op = _Convolution(of, self.window, self.groups, self.images_shape)
            return emit(op, *[known[role] for role in _ROLES if role != of])

        return [gradient(role) if is_wanted else None for role, is_wanted in zip(taken, wanted)]


def convolve(
    emit: Emit, x: Value, weight: Value, bias: Value | None, window: Window, groups: int
) -> Value:
    images = _as_batch(emit, x)
    result = emit(_Convolution("outputs", window, groups, images.data.shape), images, weight)
    if bias is not None:
        result = emit(ADD, result, spread(emit, bias, result.data.shape, (0, 2, 3)))
    return reshape(emit, result, result.data.shape[-x.data.ndim :])


def max_pool(emit: Emit, x: Value, window: Window) -> Value:
    """The first winner in each window takes all of its gradient."""
    images = _as_batch(emit, x)
    winners = Value(x.device.pool_winners(images.data, window), x.device)
    result = take(emit, reshape(emit, x, (x.data.size,)), winners, 0)
    return reshape(emit, result, result.data.shape[-x.data.ndim :])


def _as_batch(emit: Emit, x: Value) -> Value:
    return reshape(emit, x, (1, *x.data.shape)[-4:])
