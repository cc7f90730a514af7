"""Methods on images, which are (N, C, H, W) or (C, H, W)."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from dfpy._ops import windows
from dfpy._shapes import windows as rules
from dfpy._shapes.axes import whole_number
from dfpy._shapes.windows import Padding, Pair
from dfpy._tensor.core import Core
from dfpy._tensor.types import E, H, NoneTape, S

if TYPE_CHECKING:
    from dfpy._tensor.tensor import Tensor


class Windows(Core[S, H, E]):
    __slots__ = ()

    def conv2d(
        self,
        weight: Tensor[Any, NoneTape, E],
        bias: Tensor[Any, NoneTape, E] | None = None,
        *,
        stride: Pair = 1,
        padding: Padding = 0,
        dilation: Pair = 1,
        groups: int = 1,
    ) -> Tensor[Any, H, E]:
        """The cross-correlation with `weight`, of shape (out, in / groups, height, width).

        `padding` is one number, (height, width), (top, bottom, left, right), `"valid"` (none),
        `"full"` (the kernel's span less 1), or `"same"` (ceil(size / stride) outputs).
        """
        emit, x = self._own("conv2d"), self._floats("conv2d")
        filters = self._untaped("conv2d", weight)
        offsets = None if bias is None else self._untaped("conv2d", bias)
        groups, shape = whole_number("conv2d", "groups", groups), filters.data.shape
        rules.convolution_weight(shape, offsets and offsets.data.shape, groups)
        window = rules.read_window("conv2d", shape[2:], stride, padding, dilation)
        rules.convolution("conv2d", x.data.shape, shape[1] * groups, shape[0], window)
        return self._pass_on("conv2d", windows.convolve(emit, x, filters, offsets, window, groups))

    def max_pool2d(
        self, kernel_size: Pair, stride: Pair | None = None, padding: Padding = 0
    ) -> Tensor[Any, H, E]:
        """The largest element of each window. `stride` is the kernel's size unless it is given.

        The padding never wins, and the first winner takes all of a window's gradient.
        """
        emit, x = self._own("max_pool2d"), self._floats("max_pool2d")
        stride = kernel_size if stride is None else stride
        window = rules.read_window("max_pool2d", kernel_size, stride, padding)
        rules.pooling("max_pool2d", x.data.shape, window)
        return self._pass_on("max_pool2d", windows.max_pool(emit, x, window))
