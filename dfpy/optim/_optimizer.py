"""What all optimizers share: finding gradients, counting, and changing all parameters or none."""

from __future__ import annotations

import operator
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, compress
from typing import Any, ClassVar, TypeAlias

from dfpy._checkpoints.saveable import Saveable
from dfpy._checkpoints.scalars import restored_count, restored_number, saved_number
from dfpy._core.device import Call
from dfpy._core.dispatch import Interpreter, current_tracer, interpreted_by
from dfpy._core.state import Cell, commit
from dfpy._core.value import Value
from dfpy._errors import CheckpointError, OperandError
from dfpy._expressions.program import Program
from dfpy._ops.rows import Rows
from dfpy._sites import warn
from dfpy._spec.settings import NOT_NEGATIVE, Range, read_setting
from dfpy._tensor.gradients import Gradients
from dfpy.optim._groups import Group, Parameters, Settings, settings_of, trained_parameters
from dfpy.optim._schedules import Schedule, setting_at, setting_or_schedule, shown, with_state
from dfpy.optim._slot import BY_ROWS, Slot, find_gradients, summary

# A parameter's program, and the plain numbers that it reads in one update.
_Step: TypeAlias = tuple[Program, Sequence[float]]
_numbers_of = operator.itemgetter(1)


class Optimizer(Saveable, ABC):
    """The base of the optimizers, for annotations. An update is one fused pass over each parameter.

    It cannot be made or subclassed directly. Write a rule of your own as a loop over
    `model.parameters()`, with `p.assign(p - lr * grads[p])`.
    """

    _tensors: ClassVar[int] = 1  # how many its program reads besides the state: the gradient

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if cls._program is Optimizer._program:
            raise OperandError(
                f"{cls.__name__}: Optimizer has no public way to add a rule. Subclass one of the "
                "optimizers, or loop over model.parameters() with p.assign(p - lr * grads[p])."
            )

    def __init__(
        self,
        parameters: Parameters,
        lr: float | Schedule,
        weight_decay: float,
        groups: Iterable[Group],
        moments: Sequence[str],
        **variant: bool,
    ) -> None:
        """`moments` and the true keywords of `variant` give the names of the saved state."""
        self._name = name = type(self).__name__
        named = trained_parameters(name, parameters)
        self._slots = [Slot(*item, len(moments)) for item in named.items()]
        self._settings = settings_of(name, named, groups)
        self._weight_decay = Cell(self._check("weight_decay", weight_decay))
        self._decays = Cell(self._weight_decay.value > 0)  # which chooses the program
        self._moment_names = moments
        self._variant = variant
        self._lr = Cell(setting_or_schedule(name, "lr", lr))
        self._updates = Cell(0)
        # Each parameter's own count, which stands still while it is frozen or unused.
        self._counts = Cell((0,) * len(named))

    @property
    def steps(self) -> int:
        """How many updates have been made. A schedule is called with this number."""
        return self._updates.value

    @property
    def lr(self) -> float:
        """The rate of the next update. Setting a number or a schedule replaces the earlier one."""
        return setting_at(self._name, "lr", self._lr.value, self._updates.value)

    @lr.setter
    def lr(self, lr: float | Schedule) -> None:
        self._lr.value = setting_or_schedule(self._name, "lr", lr)

    @property
    def weight_decay(self) -> float:
        """Of the parameters that no group gives their own. It can be set."""
        return self._weight_decay.value

    @weight_decay.setter
    def weight_decay(self, weight_decay: float) -> None:
        if self._is_made():
            number = self._check("weight_decay", weight_decay)
            commit([self._weight_decay.write(number), self._decays.write(number > 0)])

    def update(self, grads: Gradients, /, *, allow_unused: bool = False) -> None:
        """Take one step. If this raises, no parameter has changed.

        A frozen parameter is left as it is. Any other with no gradient is an error, unless
        `allow_unused` says to leave it too.
        """
        gradients = find_gradients(self._name + ".update", self._slots, grads, allow_unused)
        trained = [gradient is not None for gradient in gradients]
        tracer = current_tracer()
        steps, writes = self._advance(trained) if tracer is None else self._trace(tracer, trained)
        for (slot, gradient), step in zip(compress(zip(self._slots, gradients), trained), steps):
            writes += self._plan(slot, step, gradient)
        commit(writes)

    def __repr__(self) -> str:
        settings: dict[str, object] = {"lr": shown(self._lr.held, self._updates.held)}
        for name in ("betas", "alpha", "eps", "momentum", "dampening", "weight_decay"):
            if isinstance(cell := getattr(self, f"_{name}", None), Cell):
                settings[name] = cell.held
        settings |= {name: True for name, is_on in self._variant.items() if is_on}
        return summary(self._name, settings, self._slots, self._updates.held)

    def _plan(self, slot: Slot, step: _Step, gradient: Value | Rows) -> list[Call]:
        """The writes that update one parameter."""
        if isinstance(gradient, Rows):
            return slot.plan(step[0], (gradient.sums, gradient.places), step[1], BY_ROWS)
        return slot.plan(step[0], (gradient,), step[1])

    def _advance(self, trained: Sequence[bool]) -> tuple[list[_Step], list[Call]]:
        """The next update's step for each `trained` parameter, and the writes that count it.

        This is all of an update that differs from one to the next, and it touches no array.
        """
        lr, counts = self.lr, tuple(map(operator.add, self._counts.value, trained))
        keys = list(compress(zip(self._settings, counts), trained))
        known: dict[tuple[Settings, int], _Step] = {}
        for key in set(keys):
            (lr_scale, weight_decay), count = key
            weight_decay = self._weight_decay.value if weight_decay is None else weight_decay
            program = self._program(weight_decay > 0)
            given = self._numbers(lr * lr_scale, weight_decay, count)
            first = len(program.outputs) + self._tensors
            known[key] = program, [given[at - first] for at in program.reads[first:]]
        steps = list(map(known.__getitem__, keys))
        return steps, [self._counts.write(counts), self._updates.write(self._updates.value + 1)]

    def _trace(self, tracer: Interpreter, trained: list[bool]) -> tuple[list[_Step], list[Call]]:
        """`_advance`, for a compiled step, which works the numbers out anew at each call."""
        slots = list(compress(self._slots, trained))
        for slot in slots:
            interpreted_by(None, slot.fit_moments)
        _ = self._decays.value  # so that the trace holds only while this does
        latest: list[_Step] = []

        def source() -> tuple[list[float], list[Call]]:
            latest[:], writes = self._advance(trained)
            return list(chain.from_iterable(map(_numbers_of, latest))), writes

        numbers = iter(tracer.each_call(self._slots[0].parameter._value.device, source))
        return [(program, [next(numbers) for _ in given]) for program, given in latest], []

    @abstractmethod
    def _program(self, decays: bool) -> Program:
        """From the parameter, its moments, its gradient and `_numbers`: the first two anew."""

    @abstractmethod
    def _numbers(self, lr: float, weight_decay: float, step: int) -> Sequence[float]:
        """The program's numbers for a parameter's `step`th update, counting from 1."""

    def _check(self, keyword: str, given: object) -> float:
        return read_setting(self._name, keyword, given)

    def _is_made(self) -> bool:
        """A subclass may note a setting under its own name before it calls `__init__`."""
        return "_counts" in vars(self)

    def _set(self, name: str, given: object, allowed: Range = NOT_NEGATIVE) -> None:
        if self._is_made():
            getattr(self, f"_{name}").value = read_setting(self._name, name, given, allowed)

    def _set_momentum(self, momentum: float) -> None:
        if self._is_made() and momentum and "velocity" not in self._moment_names:
            warn(
                f"{self._name}: setting momentum has no effect, since it was made with none and so "
                "keeps no velocity. Make it with a momentum above 0, which can then be changed."
            )
        else:
            self._set("momentum", momentum)

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes)
        if "_weight_decay" in attributes:
            return
        # The first release pickled plain numbers, and a decay for each parameter.
        decays = [each.weight_decay for each in self._settings]
        usual = max(decays, key=decays.count)
        self._settings = [Settings(scale, None if x == usual else x) for scale, x in self._settings]
        vars(self).update(_weight_decay=Cell(usual), _decays=Cell(bool(usual)))
        for name in attributes.keys() & {"_betas", "_eps", "_alpha", "_momentum", "_dampening"}:
            number = attributes[name]
            vars(self)[name] = Cell(tuple(number) if name == "_betas" else number)

    @property
    def _updates_name(self) -> str:
        """It spells out the variant, so that the state of another one does not fit."""
        return ".".join([self._name, *filter(self._variant.get, self._variant), "updates"])

    def _saved(self) -> dict[str, Value]:
        lr = self._lr.value  # a schedule is not called: it may have no rate past the last step
        state = {
            self._updates_name: saved_number(self.steps),
            "lr": saved_number(0.0 if callable(lr) else lr),
            "lr_is_scheduled": saved_number(int(callable(lr))),
        }
        for slot, count in zip(self._slots, self._counts.value):
            state[f"{slot.name}.steps"] = saved_number(count)
            for name, cell in zip(self._moment_names, slot.moments):
                state[f"{slot.name}.{name}"] = slot.fitted(cell.value)
        for prefix, schedule in with_state(lr).items():
            state |= {prefix + name: value for name, value in schedule._saved().items()}
        return state

    def _restoring(self, values: Mapping[str, Value]) -> list[Call]:
        values = self._completed(values)
        counts = tuple(restored_count(values, f"{slot.name}.steps") for slot in self._slots)
        updates = restored_count(values, self._updates_name)
        writes = [self._counts.write(counts), self._updates.write(updates)]
        if not restored_count(values, "lr_is_scheduled"):
            writes.append(self._lr.write(restored_number(values, "lr")))
        elif not callable(self._lr.value):
            raise CheckpointError(
                f"load: the saved {self._name} followed a schedule, and this one has a fixed rate, "
                "so nothing was loaded. A schedule is code and is not saved: pass it as lr= again."
            )
        for slot in self._slots:
            for name, cell in zip(self._moment_names, slot.moments):
                writes.append(cell.write(values[f"{slot.name}.{name}"]))
        for prefix, schedule in with_state(self._lr.value).items():
            writes += schedule._restoring({n: values[prefix + n] for n in schedule._saved()})
        return writes
