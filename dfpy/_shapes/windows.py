"""Shape rules of convolution and pooling, over the last two axes of (N, C, H, W) or (C, H, W)."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

from dfpy._errors import ShapeError
from dfpy._shapes.axes import check_sizes, whole_number
from dfpy._shapes.sizes import UNKNOWN, Dim, Dims, Symbolic, differ, show

Pair: TypeAlias = int | tuple[int, int]
Padding: TypeAlias = Pair | tuple[int, int, int, int] | Literal["valid", "full", "same"]


class Axis(NamedTuple):
    """How the window moves along one axis of an image of known size."""

    size: int
    kernel: int
    stride: int
    dilation: int
    before: int  # padding
    after: int

    @property
    def span(self) -> int:
        return self.dilation * (self.kernel - 1) + 1

    @property
    def windows(self) -> int:
        return (self.size + self.before + self.after - self.span) // self.stride + 1


class Window(NamedTuple):
    """Checked settings, for the height and then the width. Only the plugin's hold symbols."""

    kernel: tuple[Any, ...]
    stride: tuple[Any, ...]
    dilation: tuple[Any, ...]
    padding: tuple[Any, ...] | str  # top, bottom, left, right; or "same" or "full"

    def axes(self, shape: Sequence[int]) -> Iterator[Axis]:
        return (self._axis(number, size) for number, size in enumerate(shape[-2:]))

    def _axis(self, number: int, size: int) -> Axis:
        bare = Axis(size, self.kernel[number], self.stride[number], self.dilation[number], 0, 0)
        if self.padding == "full":
            return bare._replace(before=bare.span - 1, after=bare.span - 1)
        if isinstance(self.padding, str):
            # "same": the odd pixel goes at the bottom and the right.
            total = max(0, (-(-size // bare.stride) - 1) * bare.stride + bare.span - size)
            return bare._replace(before=total // 2, after=total - total // 2)
        return bare._replace(before=self.padding[2 * number], after=self.padding[2 * number + 1])

    def output_size(self, operation: str, number: int, size: Dim) -> Dim:
        stride = self.stride[number]
        if self.padding == "same" and isinstance(stride, int) and not isinstance(size, int):
            return size // stride
        padding = () if isinstance(self.padding, str) else self.padding[2 * number : 2 * number + 2]
        settings = self.kernel[number], stride, self.dilation[number], *padding
        if not all(isinstance(setting, int) for setting in settings):
            return size if self.padding == "same" and stride == 1 else UNKNOWN
        if isinstance(size, Symbolic):
            # A multiple of the stride has as many windows as strides, if a size of 0 would have 0.
            return size // stride if self._axis(number, 0).windows == 0 else UNKNOWN
        axis = self._axis(number, size)
        if axis.windows < 1:
            raise ShapeError(
                f"{operation}: the kernel spans {axis.span} pixels, and the padded image's "
                f"{('height', 'width')[number]} is {size + axis.before + axis.after}. "
                "Use a smaller kernel, more padding or a larger image."
            )
        return axis.windows


def read_window(
    operation: str, kernel: object, stride: object, padding: object, dilation: object = 1
) -> Window:
    named = {"kernel_size": kernel, "stride": stride, "dilation": dilation}
    kernels, strides, dilations = (_numbers(operation, n, v, least=1) for n, v in named.items())
    if not isinstance(padding, str):
        sides = _numbers(operation, "padding", padding, least=0, counts=(2, 4))
        sides = sides if len(sides) == 4 else (sides[0], sides[0], sides[1], sides[1])
        return Window(kernels, strides, dilations, sides)
    if padding not in ("valid", "full", "same"):
        raise ShapeError(
            f'{operation}: there is no padding {padding!r}. Use numbers, "valid", "full" or "same".'
        )
    return Window(kernels, strides, dilations, (0,) * 4 if padding == "valid" else padding)


def _numbers(
    operation: str, name: str, given: object, least: int, counts: tuple[int, ...] = (2,)
) -> Dims:
    items = given if isinstance(given, tuple | list) else (given, given)
    numbers = tuple(
        n if isinstance(n, Symbolic) else whole_number(operation, name, n) for n in items
    )
    if len(numbers) not in counts or any(isinstance(n, int) and n < least for n in numbers):
        raise ShapeError(
            f"{operation}: {name} is {given}. Pass a number of {least} or more, or "
            f"{' or '.join(map(str, counts))} of them."
        )
    return numbers


def check_groups(operation: str, groups: Dim, *channels: Dim) -> None:
    numbers = [count for count in channels if isinstance(count, int)]
    if isinstance(groups, int) and (groups < 1 or any(count % groups for count in numbers)):
        raise ShapeError(
            f"{operation}: cannot share {' and '.join(map(str, channels))} channels among {groups} "
            "groups. The number of groups must divide the channels."
        )


def convolution(operation: str, shape: Dims, takes: Dim, gives: Dim, window: Window) -> Dims:
    """`takes` and `gives` are numbers of channels."""
    if len(shape) not in (3, 4) or differ(shape[-3], takes):
        raise ShapeError(
            f"{operation} takes (N, {takes}, H, W) or ({takes}, H, W), got {show(shape)}. "
            "Images are NCHW: match the channels, or move them there with permute."
        )
    result = (*shape[:-3], gives, *_image_sizes(operation, shape, window))
    check_sizes(operation, result)
    return result


def convolution_weight(weight: Dims, bias: Dims | None, groups: Dim) -> None:
    if len(weight) != 4:
        raise ShapeError(
            f"conv2d: the weight has shape {show(weight)}. It must be "
            "(out_channels, in_channels / groups, height, width)."
        )
    check_groups("conv2d", groups, weight[0])
    if bias is not None and (len(bias) != 1 or differ(bias[0], weight[0])):
        raise ShapeError(
            f"conv2d: the bias has shape {show(bias)}. It must be ({weight[0]},), "
            "one number for each output channel."
        )


def pooling(operation: str, shape: Dims, window: Window) -> Dims:
    if len(shape) not in (3, 4):
        raise ShapeError(
            f"{operation} takes (N, C, H, W) or (C, H, W), got {show(shape)}. "
            "Add the missing axes with reshape."
        )
    sides = () if isinstance(window.padding, str) else window.padding
    kernels = [kernel for kernel in window.kernel for _ in range(2)]
    if 0 in shape[-2:] or any(
        isinstance(side, int) and isinstance(kernel, int) and side >= kernel
        for side, kernel in zip(sides, kernels)
    ):
        raise ShapeError(
            f"{operation}: a window on {show(shape)} would hold nothing but padding. "
            "Use padding smaller than the kernel, on an image that is not empty."
        )
    return (*shape[:-2], *_image_sizes(operation, shape, window))


def _image_sizes(operation: str, shape: Dims, window: Window) -> Dims:
    return tuple(window.output_size(operation, n, size) for n, size in enumerate(shape[-2:]))
