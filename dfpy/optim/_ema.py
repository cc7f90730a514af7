"""A moving average of a model's weights."""

import copy
from collections.abc import Mapping
from typing import Any, Final, Generic, TypeVar, final

from dfpy._backends import CPU
from dfpy._checkpoints.saveable import Saveable
from dfpy._checkpoints.scalars import restored_count, saved_number
from dfpy._core.device import Call
from dfpy._core.dispatch import each_call
from dfpy._core.state import Cell, commit
from dfpy._core.value import Value
from dfpy._dtypes import FLOATS, HALVES, computing_type
from dfpy._errors import OperandError
from dfpy._expressions.nodes import equal, inputs, where
from dfpy._expressions.program import Program
from dfpy._ops.updates import plan_update, replacement
from dfpy._ops.views import moved
from dfpy._spec.settings import DECAY
from dfpy._spec.wording import counted
from dfpy._tensor.state import State
from dfpy.nn import Module
from dfpy.nn._module import Contents
from dfpy.optim._schedules import Schedule, setting_at, setting_or_schedule, shown

M = TypeVar("M", bound=Module, covariant=True)


def _blend(copies: int) -> Program:
    """The average is the last of its `copies`. The others are only written."""
    *_, average, latest, gain = inputs(copies + 2)
    # A gain of 1 copies exactly, and an infinity that stays, as in a mask, does not become NaN.
    is_copied = equal(gain, 1) | equal(average, latest)
    blended = where(is_copied, latest, average + gain * (latest - average))
    return Program(*[blended] * copies, also_reads=range(copies))


_BLENDS: Final = {copies: _blend(copies) for copies in (1, 2)}


@final
class _Average:
    """One parameter or buffer, and its twin in the averaged model."""

    def __init__(self, source: State, twin: State) -> None:
        self.source = source
        self.twin = twin
        # A 16-bit twin would round small changes away, so its average is also kept here, in F32.
        self.wide = Cell(saved_number(0))
        commit(self.holding(self._fitted(twin._cell.value)))

    def value(self) -> Value:
        """The average, on the source's device and in its computing type."""
        return self._fitted(self._cells()[-1].value)

    def holding(self, average: Value) -> list[Call]:
        """The writes that make `average`, which is like `value()`, the average."""
        device, dtype = average.device, self.source._cell.value.data.dtype
        shown = self.twin._holding(moved(average, device, dtype).data, device)
        wide = average if dtype in HALVES else saved_number(0)
        return [self.twin._cell.write(shown), self.wide.write(wide)]

    def plan(self, gain: float) -> list[Call]:
        """The writes that move the average this share of the way to the source."""
        latest, twin = self.source._cell.value, self.twin
        device, dtype = latest.device, latest.data.dtype
        if twin._cell.value.device is not device or twin._cell.value.data.dtype != dtype:
            commit(self.holding(self.value()))
        if dtype not in FLOATS:
            return [twin._write(replacement(twin._value, latest))]
        cells = self._cells()
        outputs, fill, _ = plan_update(
            "EMA.update", "an average", _BLENDS[len(cells)], cells, [latest], [gain]
        )
        writes = [fill, twin._write(outputs[0])]
        if len(cells) > 1:
            writes.append(self.wide.write(Value(outputs[1], device)))
        return writes

    def _cells(self) -> tuple[Cell[Value], ...]:
        cell = self.twin._cell
        return (cell, self.wide) if cell.value.data.dtype in HALVES else (cell,)

    def _fitted(self, average: Value) -> Value:
        like = self.source._cell.value
        return moved(average, like.device, computing_type(like.data.dtype))


class EMA(Saveable, Generic[M]):
    """An exponential moving average of a model's weights. Evaluate with `ema.model`.

    `decay` is a number, or a function of how many updates have been made. Buffers are copied,
    unless `use_buffers` says to average those of floats too.
    """

    def __init__(
        self, model: M, /, decay: float | Schedule = 0.999, *, use_buffers: bool = False
    ) -> None:
        if not isinstance(model, Module):
            raise OperandError(f"EMA: got {type(model).__name__}. Pass an nn.Module.")
        self._decay = Cell(setting_or_schedule("EMA", "decay", decay, DECAY))
        self._use_buffers = bool(use_buffers)
        self._model = copy.deepcopy(model)
        self._updates = Cell(0)
        twins, firsts = Contents(self._model).state, dict[int, tuple[str, State]]()
        for name, state in Contents(model).state.items():
            firsts.setdefault(state._serial, (name, state))
        self._averages = {name: _Average(state, twins[name]) for name, state in firsts.values()}

    @property
    def model(self) -> M:
        """A copy of the model, whose weights are the averages. Each `update` changes it."""
        return self._model

    @property
    def decay(self) -> float | Schedule:
        """As it was given. Setting it takes effect at the next update."""
        return self._decay.value

    @decay.setter
    def decay(self, decay: float | Schedule) -> None:
        self._decay.value = setting_or_schedule("EMA", "decay", decay, DECAY)

    def __repr__(self) -> str:
        decay, updates = shown(self._decay.held, self._updates.held), self._updates.held
        buffers = ", use_buffers=True" * self._use_buffers
        model = type(self._model).__name__
        return f"<EMA(decay={decay}{buffers}) of a {model}, after {counted(updates, 'update')}>"

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes)
        if not isinstance(attributes["_decay"], Cell):  # as the first release pickled it
            self._decay = Cell(attributes["_decay"])

    def update(self) -> None:
        """Move every average towards the model's weight, or none. The first update copies them."""
        first = next(iter(self._averages.values()), None)
        (gain,), counting = each_call(first.source._value.device if first else CPU, self._advance)
        writes = list(counting)
        for average in self._averages.values():
            is_averaged = self._use_buffers or average.source._is_parameter
            writes += average.plan(gain if is_averaged else 1.0)
        commit(writes)

    def _advance(self) -> tuple[list[float], list[Call]]:
        """The next update's only number, and the write that counts it."""
        updates = self._updates.value
        decay = setting_at("EMA", "decay", self._decay.value, updates, DECAY) if updates else 0.0
        return [1 - decay], [self._updates.write(updates + 1)]

    def _saved(self) -> dict[str, Value]:
        averages = {f"{name}.average": each.value() for name, each in self._averages.items()}
        return {self._updates_name: saved_number(self._updates.value), **averages}

    def _restoring(self, values: Mapping[str, Value]) -> list[Call]:
        values = self._completed(values)
        writes = [self._updates.write(restored_count(values, self._updates_name))]
        for name, average in self._averages.items():
            writes += average.holding(values[f"{name}.average"])
        return writes

    @property
    def _updates_name(self) -> str:
        return "EMA.use_buffers.updates" if self._use_buffers else "EMA.updates"
