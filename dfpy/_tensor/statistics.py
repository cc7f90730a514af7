"""Buffers of running statistics, which are held in F32 where they are shown in F16."""

from __future__ import annotations

from typing import Any, Self, cast

from dfpy._autodiff.op import off_tape
from dfpy._autodiff.value import Value
from dfpy._devices.interface import StorageType
from dfpy._dtypes import F16, F32, computing_type
from dfpy._ops import views
from dfpy._tensor.ranks import Tensor1D
from dfpy._tensor.state import State, _new_state


class Statistic(State, Tensor1D[Any, Any, Any]):
    __slots__ = ()

    def _copy(self, dtype: StorageType | None = None) -> Self:
        shown = self._value.data.dtype if dtype is None else dtype
        return cast("Self", new_statistic(self._cell.value, shown))

    def __reduce__(self) -> tuple[object, ...]:
        return new_statistic, (self._cell.value, self._value.data.dtype)


class _HalfStatistic(Statistic):
    """A variance overflows F16 once the values pass 256, and a small momentum is rounded away."""

    __slots__ = ()

    @property
    def _value(self) -> Value:  # type: ignore[override]
        return views.cast(off_tape, self._cell.value, F16._numpy)


def new_statistic(value: Value, shown: StorageType) -> Any:
    state = _new_state(value, False, dtype=computing_type(shown))
    state.__class__ = _HalfStatistic if shown == F16._numpy else Statistic
    return state


def make_statistic(buffer: State) -> None:
    """Turn a plain buffer into one where it is, so that whatever else holds it keeps it."""
    value = buffer._cell.value
    is_half = value.data.dtype == F16._numpy
    if is_half:
        buffer._cell.value = buffer._holding(
            value.device.copy(value.data, F32._numpy), value.device
        )
    buffer.__class__ = _HalfStatistic if is_half else Statistic
