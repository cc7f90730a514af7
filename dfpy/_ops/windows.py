"""Convolution, pooling and resampling."""

from collections.abc import Sequence
from typing import Final, NamedTuple, final

from dfpy._autodiff.builder import Builder, Wire
from dfpy._autodiff.op import Emit, Op
from dfpy._autodiff.value import Operand, Value
from dfpy._devices.interface import Array, Backend, Shape
from dfpy._ops import forms
from dfpy._ops.reductions import total
from dfpy._ops.resampling_forms import resampled
from dfpy._ops.views import cast, reshape, widened
from dfpy._shapes.resampling import Resampling
from dfpy._shapes.windows import Window

_ROLES: Final = ("images", "weight", "outputs")


class _Form(NamedTuple):
    """What a convolution and its adjoints share."""

    name: str
    window: Window
    groups: int
    images_shape: Shape


@final
class _Convolution(Op):
    """One of images, weight and outputs from the other two, in that order, plus an optional bias.

    The three are derivatives of one trilinear form, so each one's gradients are the other two.
    """

    def __init__(self, gives: str, form: _Form) -> None:
        self.name, self.gives, self.form = form.name, gives, form

    def forward(self, device: Backend, operands: Sequence[Array]) -> Array:
        first, second = operands[:2]
        bias = operands[2] if len(operands) == 3 else None
        _, window, groups, shape = self.form
        if self.gives == "outputs":
            return device.convolve(first, second, bias, window, groups)
        if self.gives == "weight":
            return device.convolve_to_weight(first, second, window, groups)
        return device.convolve_to_images(second, first, bias, window, groups, shape)

    def save(self, operands: Sequence[Operand], result: Value) -> Sequence[Operand]:
        return operands[:2]

    def backward(
        self, emit: Emit, upstream: Value, saved: Sequence[Value], wanted: tuple[bool, ...]
    ) -> Sequence[Value | None]:
        taken = [role for role in _ROLES if role != self.gives]
        known = {self.gives: upstream, **dict(zip(taken, saved))}

        def gradient(of: str) -> Value:
            if of == "bias":
                return _channel_totals(emit, upstream)
            op = _Convolution(of, self.form)
            return emit(op, *[known[role] for role in _ROLES if role != of])

        roles = [*taken, "bias"]
        return [gradient(role) if is_wanted else None for role, is_wanted in zip(roles, wanted)]

    def to_onnx(self, graph: Builder, operands: Sequence[Wire]) -> Wire:
        _, window, groups, shape = self.form
        settings = {**forms.window_settings(window, shape), "group": groups}
        if self.gives == "outputs":
            return graph.node("Conv", *operands, gives=None, **settings)
        weight, x, *bias = operands
        down, across = window.axes(shape)
        # How far the last window reaches beyond the result, or falls short of its end.
        over = [
            (count - 1) * axis.stride + axis.span - axis.before - axis.size
            for count, axis in zip(x.shape[2:], (down, across))
        ]
        # ONNX Runtime's output padding is below the stride, so whole strides are added to x.
        more = [max(-each, 0) // stride for each, stride in zip(over, window.stride)]
        if any(more):
            x = graph.node("Pad", x, [0] * 6 + more)
            over = [each + n * stride for each, n, stride in zip(over, more, window.stride)]
        settings["pads"] = (down.before, across.before, *[max(each, 0) for each in over])
        settings["output_padding"] = tuple([max(-each, 0) for each in over])
        return graph.node("ConvTranspose", x, weight, *bias, gives=None, **settings)


class _Pick(Op):
    """Reads the winners of pooling or, as its own adjoint, adds them into zeros."""

    def __init__(self, name: str, images_shape: Shape, *, is_adjoint: bool = False) -> None:
        self.name, self.images_shape, self.is_adjoint = name, images_shape, is_adjoint

    def forward(self, device: Backend, operands: Sequence[Array]) -> Array:
        array, winners = operands
        if self.is_adjoint:
            return device.place_pixels(array, winners, self.images_shape)
        return device.pick_pixels(array, winners)

    def save(self, operands: Sequence[Operand], result: Value) -> Operand:
        return operands[1]

    def backward(
        self, emit: Emit, upstream: Value, saved: Value, wanted: tuple[bool, ...]
    ) -> Sequence[Value | None]:
        adjoint = _Pick(self.name, self.images_shape, is_adjoint=not self.is_adjoint)
        return emit(adjoint, upstream, saved), None


@final
class _Pool(_Pick):
    """Reads winners that are its images' own."""

    is_adjoint = False

    def __init__(self, name: str, images_shape: Shape, window: Window, sign: int) -> None:
        self.name, self.images_shape, self.window, self.sign = name, images_shape, window, sign

    def to_onnx(self, graph: Builder, operands: Sequence[Wire]) -> Wire:
        largest = forms.max_pool(graph, operands[0], self.window, self.sign)
        return largest if self.sign > 0 else graph.node("Neg", largest)


@final
class _Resample(Op):
    def __init__(self, name: str, axis: int, resampling: Resampling) -> None:
        self.name, self.axis, self.resampling = name, axis, resampling

    def forward(self, device: Backend, operands: Sequence[Array]) -> Array:
        return device.resample(operands[0], self.axis, self.resampling)

    def backward(
        self, emit: Emit, upstream: Value, saved: None, wanted: tuple[bool, ...]
    ) -> Sequence[Value]:
        adjoint = self.resampling._replace(is_adjoint=not self.resampling.is_adjoint)
        return (emit(_Resample(self.name, self.axis, adjoint), upstream),)

    def to_onnx(self, graph: Builder, operands: Sequence[Wire]) -> Wire:
        return resampled(graph, operands[0], self.axis, self.resampling)


def convolve(
    emit: Emit, name: str, window: Window, groups: int, x: Value, weight: Value, *bias: Value
) -> Value:
    if len(window.kernel) == 1:
        lines = [reshape(emit, v, (*v.data.shape[:-1], 1, v.data.shape[-1])) for v in (x, weight)]
        result = convolve(emit, name, window.over_one_line(), groups, *lines, *bias)
        return reshape(emit, result, (*result.data.shape[:-2], result.data.shape[-1]))
    images = reshape(emit, x, _batched(x.data.shape))
    op = _Convolution("outputs", _Form(name, window, groups, images.data.shape))
    result = emit(op, images, weight, *bias)
    return reshape(emit, result, result.data.shape[-x.data.ndim :])


def convolve_transposed(
    emit: Emit, window: Window, groups: int, shape: Shape, x: Value, weight: Value, *bias: Value
) -> Value:
    """`shape` is the result's."""
    op = _Convolution("images", _Form("conv_transpose2d", window, groups, _batched(shape)))
    return reshape(emit, emit(op, weight, reshape(emit, x, _batched(x.data.shape)), *bias), shape)


def winners(x: Value, window: Window, sign: int) -> Value:
    """Where in its plane each window's first largest `sign * x` is. The result is a batch."""
    images = x.device.reshape(x.data, _batched(x.data.shape))
    return Value(x.device.pool_winners(images, window, sign), x.device)


def extreme_pool(emit: Emit, name: str, x: Value, window: Window, sign: int) -> Value:
    """The first winner in each window takes all of its gradient."""
    images = reshape(emit, x, _batched(x.data.shape))
    op = _Pool(name, images.data.shape, window, sign)
    result = emit(op, images, winners(images, window, sign))
    return reshape(emit, result, result.data.shape[-x.data.ndim :])


def average_pool(emit: Emit, name: str, x: Value, window: Window) -> Value:
    down, across = (
        Resampling("average", axis.size, axis.windows, (axis.kernel, axis.stride, axis.before))
        for axis in window.axes(x.data.shape)
    )
    return resample(emit, name, x, down, across)


def resample(emit: Emit, name: str, x: Value, down: Resampling, across: Resampling) -> Value:
    passes = [(x.data.ndim - 2, down), (x.data.ndim - 1, across)]
    if down.after > down.before:  # the pass along the lines is the slower, so it gets fewer
        passes.reverse()
    result = widened(emit, x)
    for axis, resampling in passes:
        result = emit(_Resample(name, axis, resampling), result)
    return cast(emit, result, x.data.dtype)


def _channel_totals(emit: Emit, images: Value) -> Value:
    """In two sums, since devices are fastest over adjacent axes."""
    wide = widened(emit, images)
    return cast(emit, total(emit, total(emit, wide, (2, 3)), (0,)), images.data.dtype)


def _batched(shape: Shape) -> Shape:
    return (1, *shape)[-4:]
