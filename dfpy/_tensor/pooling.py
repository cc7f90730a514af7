"""Methods on images, which are (N, C, H, W) or (C, H, W)."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, cast, overload

from dfpy._core.primitive import as_constant
from dfpy._ops.convolution import as_batch
from dfpy._ops.pooling import MaxPoolIndices, average_pool, global_max_pool, max_pool, resample
from dfpy._ops.reductions import mean
from dfpy._ops.views import reshape
from dfpy._spec import windows as rules
from dfpy._spec.resampling import Interpolation, Scale, read_upsampling
from dfpy._spec.windows import Padding, Pair, Window
from dfpy._tensor.convolution import Convolutions
from dfpy._tensor.core import wrap
from dfpy._tensor.types import E2, H2, A, B, Dyn, E, H, NoneTape, S

if TYPE_CHECKING:
    from dfpy._dtypes import I64
    from dfpy._tensor.ranks import Tensor1D, Tensor2D, Tensor3D, Tensor4D
    from dfpy._tensor.tensor import Tensor


class Windows(Convolutions[S, H, E]):
    __slots__ = ()

    def avg_pool2d(
        self, kernel_size: Pair, stride: Pair | None = None, padding: Padding = 0
    ) -> Tensor[Any, H, E]:
        """The mean of each window, in which the padding counts as zeros."""
        name = "avg_pool2d"
        emit, window = self._own(name), self._pooling(name, kernel_size, stride, padding)
        return self._pass_on(name, average_pool(emit, name, self._value, window))

    def max_pool2d(
        self, kernel_size: Pair, stride: Pair | None = None, padding: Padding = 0
    ) -> Tensor[Any, H, E]:
        """The largest element of each window. `stride` is the kernel's size unless it is given.

        The padding never wins, and the first maximum takes all of a window's gradient.
        """
        return self._extreme_pool("max_pool2d", 1, kernel_size, stride, padding)

    def min_pool2d(
        self, kernel_size: Pair, stride: Pair | None = None, padding: Padding = 0
    ) -> Tensor[Any, H, E]:
        """The smallest element of each window, by the rules of `max_pool2d`."""
        return self._extreme_pool("min_pool2d", -1, kernel_size, stride, padding)

    @overload
    def max_pool2d_indices(
        self: Windows[tuple[A, Dyn, Dyn], H2, E2],
        kernel_size: Pair,
        stride: Pair | None = None,
        padding: Padding = 0,
    ) -> Tensor3D[A, Dyn, Dyn, NoneTape, I64]: ...
    @overload
    def max_pool2d_indices(
        self: Windows[tuple[A, B, Dyn, Dyn], H2, E2],
        kernel_size: Pair,
        stride: Pair | None = None,
        padding: Padding = 0,
    ) -> Tensor4D[A, B, Dyn, Dyn, NoneTape, I64]: ...
    @overload
    def max_pool2d_indices(
        self, kernel_size: Pair, stride: Pair | None = None, padding: Padding = 0
    ) -> Tensor[Any, NoneTape, I64]: ...
    def max_pool2d_indices(
        self, kernel_size: Pair, stride: Pair | None = None, padding: Padding = 0
    ) -> Tensor[Any, NoneTape, I64]:
        """Where each result of `max_pool2d` is in its own plane, as `row * width + column`."""
        window = self._pooling("max_pool2d_indices", kernel_size, stride, padding)
        found = as_constant(MaxPoolIndices(window, 1), as_batch(as_constant, self._value))
        return wrap(reshape(as_constant, found, found.data.shape[-self._value.data.ndim :]))

    @overload
    def global_avg_pool2d(self: Windows[tuple[A, Dyn, Dyn], H2, E2]) -> Tensor1D[A, H2, E2]: ...
    @overload
    def global_avg_pool2d(
        self: Windows[tuple[A, B, Dyn, Dyn], H2, E2],
    ) -> Tensor2D[A, B, H2, E2]: ...
    @overload
    def global_avg_pool2d(self) -> Tensor[Any, H, E]: ...
    def global_avg_pool2d(self) -> Tensor[Any, Any, Any]:
        """The mean of each plane. The last two axes are dropped."""
        name = "global_avg_pool2d"
        emit, x = self._own(name), self._floats(name)
        rank = len(rules.global_pooling(name, x.data.shape))
        return self._pass_on(name, mean(emit, x, (rank, rank + 1)))

    @overload
    def global_max_pool2d(self: Windows[tuple[A, Dyn, Dyn], H2, E2]) -> Tensor1D[A, H2, E2]: ...
    @overload
    def global_max_pool2d(
        self: Windows[tuple[A, B, Dyn, Dyn], H2, E2],
    ) -> Tensor2D[A, B, H2, E2]: ...
    @overload
    def global_max_pool2d(self) -> Tensor[Any, H, E]: ...
    def global_max_pool2d(self) -> Tensor[Any, Any, Any]:
        """The largest element of each plane. The first takes all of the gradient."""
        return self._global_extreme("global_max_pool2d", 1)

    @overload
    def global_min_pool2d(self: Windows[tuple[A, Dyn, Dyn], H2, E2]) -> Tensor1D[A, H2, E2]: ...
    @overload
    def global_min_pool2d(
        self: Windows[tuple[A, B, Dyn, Dyn], H2, E2],
    ) -> Tensor2D[A, B, H2, E2]: ...
    @overload
    def global_min_pool2d(self) -> Tensor[Any, H, E]: ...
    def global_min_pool2d(self) -> Tensor[Any, Any, Any]:
        """The smallest element of each plane. The first takes all of the gradient."""
        return self._global_extreme("global_min_pool2d", -1)

    def upsample(
        self,
        *,
        size: Pair | None = None,
        scale_factor: Scale | None = None,
        interpolation: Interpolation = "nearest",
        align_corners: bool = False,
    ) -> Tensor[Any, H, E]:
        """Resize the last two axes to `size`, or by `scale_factor`, as PyTorch's `interpolate`."""
        name = "upsample"
        emit, x = self._own(name), self._floats(name)
        upsampling = read_upsampling(name, size, scale_factor, interpolation, align_corners)
        shape = cast("tuple[int, ...]", upsampling.shape(name, x.data.shape))
        down, across = (upsampling.along(n, x.data.shape[n - 2], shape[n - 2]) for n in range(2))
        return self._pass_on(name, resample(emit, name, x, down, across))

    def _pooling(self, name: str, kernel: Pair, stride: Pair | None, padding: Padding) -> Window:
        shape = self._floats(name).data.shape
        window = rules.read_window(name, kernel, kernel if stride is None else stride, padding)
        rules.pooling(name, shape, window)
        return window

    def _extreme_pool(
        self, name: str, sign: int, kernel: Pair, stride: Pair | None, padding: Padding
    ) -> Tensor[Any, H, E]:
        emit, window = self._own(name), self._pooling(name, kernel, stride, padding)
        return self._pass_on(name, max_pool(emit, name, self._value, window, sign))

    def _global_extreme(self, name: str, sign: int) -> Tensor[Any, H, E]:
        emit, x = self._own(name), self._floats(name)
        rules.global_pooling(name, x.data.shape)
        return self._pass_on(name, global_max_pool(emit, name, x, "max" if sign > 0 else "min"))
