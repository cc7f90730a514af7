"""Layers that standardise their input, and then scale and shift it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Generic, cast, overload

from dfpy._core.device import Call, Device
from dfpy._core.primitive import Layout, as_constant
from dfpy._core.state import commit
from dfpy._core.value import Number, Value
from dfpy._dtypes import F32, I64, WIDE, info
from dfpy._expressions.nodes import inputs, where
from dfpy._expressions.program import Program
from dfpy._ops import views
from dfpy._ops.channel_norms import batch_norm, batch_norm_by, group_norm
from dfpy._ops.elementwise import Map
from dfpy._ops.pointwise import ADD
from dfpy._ops.updates import replacement
from dfpy._spec import rules
from dfpy._spec.axes import whole_number
from dfpy._spec.convolution import check_groups
from dfpy._spec.layers import batch_norm_axis, check_group_norm, check_last_axis
from dfpy._spec.settings import SHARE, read_setting
from dfpy._tensor.core import tensor_argument
from dfpy._tensor.ranks import Tensor0D, Tensor1D, Tensor2D, Tensor3D, Tensor4D, Tensor5D, Tensor6D
from dfpy._tensor.state import State, buffer
from dfpy._tensor.statistics import Statistic, make_statistic, new_statistic
from dfpy._tensor.types import H2, A, B, C, D, E, F, In, NoneTape, SizeOf, Unranked
from dfpy.nn._initial import Starts, filled, filled_parameter, read_width
from dfpy.nn._module import Module
from dfpy.nn._ranks import TakesMore

_ABSENT: Any = None


def _blending() -> Program:
    """The next running mean and variance. One bad batch must not spoil a channel's for ever."""
    *olds, mean, variance, keep, share, other_share, largest = inputs(8)
    blends = keep * olds[0] + share * mean, keep * olds[1] + other_share * variance
    are_finite = (abs(blends[0]) <= largest) & (blends[1] <= largest)
    return Program(*[where(are_finite, new, old) for new, old in zip(blends, olds)])


_BLENDING = _blending()


class _Norm(Module, Generic[In, E]):
    weight: Tensor1D[In, NoneTape, E]
    """Starts as ones. `None` in a layer made without the affine map."""

    def _start(self, width: object, affine: bool, dtype: type[E], device: str | Device) -> None:
        self._width = read_width(type(self).__name__, width, dtype)
        self.weight = self._vector(affine, 1, dtype, device)

    def _vector(self, is_wanted: bool, value: float, dtype: type[E], device: str | Device) -> Any:
        return filled_parameter(self._width, value, dtype, device) if is_wanted else None

    def _starts(self) -> Starts:
        numbers = {"weight": 1, "bias": 0}
        numbers |= {"running_mean": 0, "running_var": 1, "num_batches_tracked": 0}
        return [(getattr(self, name, None), filled(number)) for name, number in numbers.items()]

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._width})"


class _LastAxisNorm(_Norm[In, E]):
    @overload
    def __call__(self, x: Tensor1D[In, H2, E], /) -> Tensor1D[In, H2, E]: ...
    @overload
    def __call__(self, x: Tensor2D[A, In, H2, E], /) -> Tensor2D[A, In, H2, E]: ...
    @overload
    def __call__(self, x: Tensor3D[A, B, In, H2, E], /) -> Tensor3D[A, B, In, H2, E]: ...
    @overload
    def __call__(self, x: Tensor4D[A, B, C, In, H2, E], /) -> Tensor4D[A, B, C, In, H2, E]: ...
    @overload
    def __call__(
        self: TakesMore, x: Tensor5D[A, B, C, D, In, H2, E], /
    ) -> Tensor5D[A, B, C, D, In, H2, E]: ...
    @overload
    def __call__(
        self: TakesMore, x: Tensor6D[A, B, C, D, F, In, H2, E], /
    ) -> Tensor6D[A, B, C, D, F, In, H2, E]: ...
    @overload
    def __call__(self: TakesMore, x: Unranked, /) -> Any: ...
    def __call__(self, x: Any, /) -> Any:
        name = type(self).__name__
        check_last_axis(name, tensor_argument(name, x).shape, self._width)
        return self._normalized(x)

    def _normalized(self, x: Any) -> Any:
        raise NotImplementedError


class LayerNorm(_LastAxisNorm[In, E]):
    """(x - mean) / sqrt(var + eps) * weight + bias, over the last axis."""

    bias: Tensor1D[In, NoneTape, E]
    """Starts as zeros. `None` with `bias=False` or `elementwise_affine=False`."""
    eps: float
    """Added to the variance. It can be set."""

    def __init__(
        self,
        normalized_shape: SizeOf[In],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        *,
        dtype: type[E] = F32,  # type: ignore[assignment]
        device: str | Device = "cpu",
    ) -> None:
        self._start(normalized_shape, elementwise_affine, dtype, device)
        self.bias = self._vector(elementwise_affine and bias, 0, dtype, device)
        self.eps = read_setting("LayerNorm", "eps", eps)

    def _normalized(self, x: Any) -> Any:
        return x.normalize(eps=self.eps, weight=self.weight, bias=self.bias)


class RMSNorm(_LastAxisNorm[In, E]):
    """x / sqrt(mean(x²) + eps) * weight, over the last axis.

    As in PyTorch, `eps` defaults to the machine epsilon of F32, or of F64 for F64 input.
    """

    eps: float | None
    """Added to the mean square. It can be set."""

    def __init__(
        self,
        normalized_shape: SizeOf[In],
        eps: float | None = None,
        elementwise_affine: bool = True,
        *,
        dtype: type[E] = F32,  # type: ignore[assignment]
        device: str | Device = "cpu",
    ) -> None:
        self._start(normalized_shape, elementwise_affine, dtype, device)
        self.eps = None if eps is None else read_setting("RMSNorm", "eps", eps)

    def _normalized(self, x: Any) -> Any:
        return x.rms_normalize(eps=self.eps, weight=self.weight)


class GroupNorm(_Norm[In, E]):
    """Standardises each group of channels in each sample, and then scales and shifts each channel.

    It takes (N, C), (N, C, L) or (N, C, H, W), and acts the same in training and evaluation.
    """

    bias: Tensor1D[In, NoneTape, E]
    """Starts as zeros. `None` with `bias=False` or `affine=False`."""
    eps: float
    """Added to the variance. It can be set."""

    def __init__(
        self,
        num_groups: int,
        num_channels: SizeOf[In],
        eps: float = 1e-5,
        affine: bool = True,
        *,
        bias: bool = True,
        dtype: type[E] = F32,  # type: ignore[assignment]
        device: str | Device = "cpu",
    ) -> None:
        self._start(num_channels, affine, dtype, device)
        self._groups = whole_number("GroupNorm", "num_groups", num_groups)
        check_groups("GroupNorm", self._groups, self._width)
        self.bias = self._vector(affine and bias, 0, dtype, device)
        self.eps = read_setting("GroupNorm", "eps", eps)

    @overload
    def __call__(self, x: Tensor2D[A, In, H2, E], /) -> Tensor2D[A, In, H2, E]: ...
    @overload
    def __call__(self, x: Tensor3D[A, In, B, H2, E], /) -> Tensor3D[A, In, B, H2, E]: ...
    @overload
    def __call__(self, x: Tensor4D[A, In, B, C, H2, E], /) -> Tensor4D[A, In, B, C, H2, E]: ...
    @overload
    def __call__(
        self: TakesMore, x: Tensor5D[A, In, B, C, D, H2, E], /
    ) -> Tensor5D[A, In, B, C, D, H2, E]: ...
    @overload
    def __call__(
        self: TakesMore, x: Tensor6D[A, In, B, C, D, F, H2, E], /
    ) -> Tensor6D[A, In, B, C, D, F, H2, E]: ...
    def __call__(self, x: Any, /) -> Any:
        name = "GroupNorm"
        emit, batch = tensor_argument(name, x)._own(name), x._floats(name)
        shape, eps = batch.data.shape, read_setting(name, "eps", self.eps)
        check_group_norm(shape, self._width)
        state = x._optional(name, weight=self.weight, bias=self.bias)
        rules.along_axes(name, shape, (1,), {key: v.data.shape for key, v in state.items()})
        result = group_norm(emit, batch, self._groups, eps, state.get("weight"), state.get("bias"))
        return x._pass_on(name, result)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._groups}, {self._width})"


class _BatchNorm(_Norm[In, E]):
    _name: str

    bias: Tensor1D[In, NoneTape, E]
    """Starts as zeros. `None` with `affine=False`."""
    running_mean: Tensor1D[In, NoneTape, E]
    """Each channel's mean. Like the other buffers, `None` with `track_running_stats=False`."""
    running_var: Tensor1D[In, NoneTape, E]
    """Each channel's unbiased variance."""
    num_batches_tracked: Tensor0D[NoneTape, I64]
    """How many batches the running statistics have taken in."""
    eps: float
    """Added to the variance. It can be set."""
    momentum: float
    """The share of each batch in the running statistics. It can be set."""

    def __init__(
        self,
        num_features: SizeOf[In],
        eps: float = 1e-5,
        momentum: float = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        *,
        dtype: type[E] = F32,  # type: ignore[assignment]
        device: str | Device = "cpu",
    ) -> None:
        self._start(num_features, affine, dtype, device)
        self.bias = self._vector(affine, 0, dtype, device)
        self.eps = read_setting(self._name, "eps", eps)
        self.momentum = read_setting(self._name, "momentum", momentum, SHARE)
        self.running_mean = self.running_var = self.num_batches_tracked = _ABSENT
        if track_running_stats:
            zeros = Tensor1D.zeros(num_features, dtype=dtype, device=device)._value
            ones = Tensor1D.ones(num_features, dtype=dtype, device=device)._value
            self.running_mean = new_statistic(zeros, dtype._numpy)
            self.running_var = new_statistic(ones, dtype._numpy)
            self.num_batches_tracked = buffer(Tensor0D.zeros(dtype=I64, device=device))

    def _normalized(self, x: Any) -> Any:
        name = self._name
        emit, batch = tensor_argument(name, x)._own(name), x._floats(name)
        shape, eps = batch.data.shape, read_setting(name, "eps", self.eps)
        if batch_norm_axis(name, shape, self._width) == 0:
            batch = views.reshape(emit, batch, (1, *shape))
        state = x._optional(
            name, weight=self.weight, bias=self.bias, mean=self.running_mean, var=self.running_var
        )
        is_tracking, affine = "mean" in state, (state.get("weight"), state.get("bias"))
        if is_tracking and self._trains_on(x):
            del state["mean"], state["var"]
        rules.batch_norm(name, batch.data.shape, {key: v.data.shape for key, v in state.items()})
        writes: list[Call] = []
        if "mean" in state:
            mean, variance = map(_as_held, (self.running_mean, self.running_var))
            result = batch_norm_by(emit, batch, mean, variance, eps, *affine)
        else:
            result, *moments = batch_norm(emit, batch, eps, *affine)
            if is_tracking and batch.data.size:
                writes = self._tracking(moments, batch.data.size // self._width)
        y = x._pass_on(name, views.reshape(emit, result, shape))
        commit(writes)
        return y

    def _tracking(self, moments: Sequence[Value], samples: int) -> list[Call]:
        """The writes that take a batch into the running statistics."""
        device, count = moments[0].device, cast("State", self.num_batches_tracked)
        momentum = read_setting(self._name, "momentum", self.momentum, SHARE)

        states = cast("list[State]", [self.running_mean, self.running_var])
        olds = [state._cell.value for state in states]
        largest = min(info(old.data.dtype).highest for old in olds)
        numbers = 1 - momentum, momentum, momentum * samples / (samples - 1), largest
        blending = Map(_BLENDING, Layout(olds[0].data.shape, WIDE))
        news = as_constant(blending, *olds, *moments, *[Number(float(x), device) for x in numbers])
        counted = as_constant(ADD, count._value, Number(1, device))
        changes = zip([count, *states], [count._value, *olds], [counted, *news])
        return [state._write(replacement(old, new)) for state, old, new in changes]

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes)
        for state in (self.running_mean, self.running_var):  # the first release's are plain buffers
            if isinstance(state, State) and not (
                state._is_parameter or isinstance(state, Statistic)
            ):
                make_statistic(state)


def _as_held(statistic: Any) -> Value:
    value: Value = statistic._cell.value if isinstance(statistic, State) else statistic._value
    return value


class BatchNorm1D(_BatchNorm[In, E]):
    """Standardises each channel of (N, C) or (N, C, L), and then scales and shifts it.

    In training it uses the batch's statistics, and moves its running ones `momentum` of the way
    towards them. Otherwise it uses the running ones.
    """

    _name = "BatchNorm1D"

    @overload
    def __call__(self, x: Tensor2D[A, In, H2, E], /) -> Tensor2D[A, In, H2, E]: ...
    @overload
    def __call__(self, x: Tensor3D[A, In, B, H2, E], /) -> Tensor3D[A, In, B, H2, E]: ...
    def __call__(self, x: Any, /) -> Any:
        return self._normalized(x)


class BatchNorm2D(_BatchNorm[In, E]):
    """Like `BatchNorm1D`, for images: (N, C, H, W), or (C, H, W) as a batch of one."""

    _name = "BatchNorm2D"

    @overload
    def __call__(self, x: Tensor3D[In, B, C, H2, E], /) -> Tensor3D[In, B, C, H2, E]: ...
    @overload
    def __call__(self, x: Tensor4D[A, In, B, C, H2, E], /) -> Tensor4D[A, In, B, C, H2, E]: ...
    def __call__(self, x: Any, /) -> Any:
        return self._normalized(x)
