"""What all optimizers share: finding gradients, and changing all parameters or none."""

from __future__ import annotations

import math
import numbers
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

from dfpy._autodiff.cell import Cell, arrays_of, commit
from dfpy._autodiff.value import Value
from dfpy._devices.interface import Call
from dfpy._dtypes import computing_type
from dfpy._errors import ArgumentError, OperandError, UnusedParametersError
from dfpy._expressions.program import Program
from dfpy._tensor.gradients import Gradients
from dfpy._tensor.state import State
from dfpy._tensor.tensor import Tensor
from dfpy._tensor.types import NoneTape
from dfpy.nn import Module

_Trained: TypeAlias = Module | Tensor[Any, NoneTape, Any]
Parameters: TypeAlias = _Trained | Iterable[_Trained]


class _Slot:
    """One parameter, and what the optimizer remembers of it."""

    def __init__(self, name: str, parameter: State) -> None:
        self.name = name
        self.parameter = parameter
        self.steps = Cell(0)
        self.moments: list[Cell[Value]] = []

    def plan(self, program: Program, gradient: Value, numbers: Sequence[float]) -> list[Call]:
        """The writes that make one update."""
        device, steps = gradient.device, self.steps.value
        if not steps:
            shape, dtype = gradient.data.shape, computing_type(gradient.data.dtype)
            self.moments = [
                Cell(Value(device.full(shape, 0, dtype), device)) for _ in program.outputs[1:]
            ]
        state, reusable = arrays_of((self.parameter._cell, *self.moments))
        outputs, fill = device.plan_update(program, state, (gradient.data, *numbers), reusable)
        writes = [fill, self.parameter._write(outputs[0]), self.steps.write(steps + 1)]
        if outputs is not state:
            writes += [
                cell.write(Value(new, device)) for cell, new in zip(self.moments, outputs[1:])
            ]
        return writes


class Optimizer(ABC):
    """The base of the optimizers. An update is one fused pass over each parameter."""

    def __init__(self, parameters: Parameters, lr: float) -> None:
        self._slots = _find_parameters(type(self).__name__, parameters)
        self._lr = Cell(self._setting("lr", lr))

    @property
    def lr(self) -> float:
        """The learning rate. It can be set between updates."""
        return self._lr.value

    @lr.setter
    def lr(self, lr: float) -> None:
        self._lr.value = self._setting("lr", lr)

    def update(self, grads: Gradients, *, allow_unused: bool = False) -> None:
        """Take one step. If this raises, no parameter has changed.

        A parameter with no gradient is an error, unless `allow_unused` says to leave it as it is.
        """
        name = type(self).__name__ + ".update"
        if not isinstance(grads, Gradients):
            raise OperandError(
                f"{name}: expected Gradients, got {type(grads).__name__}. Pass loss.backward()."
            )
        found = [grads._find(name, slot.parameter._value.node, slot.name) for slot in self._slots]
        if None in found and not allow_unused:
            unused = [slot.name for slot, g in zip(self._slots, found, strict=True) if g is None]
            raise UnusedParametersError(
                f"{name}: there is no gradient for {', '.join(unused)}, so nothing was updated. "
                "Check that they reach the loss and that wrt= includes them, or pass "
                "allow_unused=True to leave them as they are."
            )
        writes: list[Call] = []
        program = self._program()
        numbers_at: dict[int, Sequence[float]] = {}
        for slot, gradient in zip(self._slots, found):
            if gradient is not None:
                step = slot.steps.value + 1
                if step not in numbers_at:
                    given, first = self._numbers(step), len(program.outputs) + 1
                    numbers_at[step] = [given[at - first] for at in program.reads[first:]]
                writes += slot.plan(program, gradient, numbers_at[step])
        commit(writes)

    @abstractmethod
    def _program(self) -> Program:
        """From the parameter, its moments, its gradient and `_numbers`: the first two anew."""

    @abstractmethod
    def _numbers(self, step: int) -> Sequence[float]:
        """The program's numbers for a parameter's `step`th update, counting from 1."""

    def _setting(self, keyword: str, given: object, below: float = math.inf) -> float:
        if not isinstance(given, numbers.Real) or not 0 <= float(given) < below:
            limit = "finite" if below == math.inf else f"below {below}"
            raise ArgumentError(
                f"{type(self).__name__}: {keyword} is {given!r}. It must be 0 or more, and {limit}."
            )
        return float(given)


def _find_parameters(operation: str, given: object) -> list[_Slot]:
    is_collection = isinstance(given, Iterable) and not isinstance(given, Module | str)
    items: list[object] = list(given) if isinstance(given, Iterable) and is_collection else [given]
    slots: dict[int, _Slot] = {}
    for position, item in enumerate(items):
        if isinstance(item, Module):
            prefix = f"{position}." if is_collection else ""
            named = {prefix + name: p for name, p in item.named_parameters().items()}
        else:
            named = {f"parameter {position}": item}
        for name, parameter in named.items():
            if not isinstance(parameter, State) or not parameter._is_parameter:
                raise OperandError(
                    f"{operation}: got a {type(parameter).__name__} that is not a parameter. "
                    "Pass a module, or tensors made with nn.parameter(t)."
                )
            slots.setdefault(parameter._serial, _Slot(name, parameter))
    if not slots:
        raise ArgumentError(
            f"{operation}: there are no parameters to train. "
            "Keep layers, or tensors made with nn.parameter(t), in the module's attributes."
        )
    return list(slots.values())
