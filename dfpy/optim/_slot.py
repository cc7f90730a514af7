"""One parameter with its moments, and the array work of updating it."""

from collections.abc import Sequence
from typing import final

from dfpy._autodiff.anomaly import check_new_value, is_watching
from dfpy._autodiff.cell import Cell, arrays_of, commit
from dfpy._autodiff.value import Value
from dfpy._checkpoints.scalars import saved_number
from dfpy._devices.interface import Array, Backend, Call
from dfpy._dtypes import computing_type
from dfpy._expressions.program import Program
from dfpy._ops.moving import moved
from dfpy._tensor.state import State


def check_update(
    operation: str,
    subject: str,
    device: Backend,
    program: Program,
    state: list[Array],
    others: Sequence[Array | float],
) -> None:
    """Try it on new arrays, and raise `AnomalyError` if it makes a NaN."""
    outputs, fill = device.plan_update(program, state, others, False)
    commit([fill])
    for each in outputs:
        check_new_value(operation, subject, Value(each, device))


@final
class Slot:
    def __init__(self, name: str, parameter: State, moments: int) -> None:
        self.name = name
        self.parameter = parameter
        # Until the first update, each is an integer 0. A frozen parameter's never take memory.
        self.moments = [Cell(saved_number(0)) for _ in range(moments)]

    def plan(self, program: Program, gradient: Value, numbers: Sequence[float]) -> list[Call]:
        """The writes that make one update."""
        parameter, moments, device = self.parameter, self.moments, gradient.device
        if moments and (
            moments[0].value.data.dtype is not gradient.data.dtype
            or moments[0].value.device is not device
        ):
            self.fit_moments()
        state, reusable = arrays_of((parameter._cell, *moments))
        others: Sequence[Array | float] = (gradient.data, *numbers)
        if is_watching():
            check_update("update", f"{self.name} or its moments", device, program, state, others)
        outputs, fill = device.plan_update(program, state, others, reusable)
        writes = [fill, parameter._write(outputs[0])]
        if outputs is not state:
            writes += [cell.write(Value(new, device)) for cell, new in zip(moments, outputs[1:])]
        return writes

    def fitted(self, moment: Value) -> Value:
        """`moment` on the parameter's device, in its computing type, and with its shape."""
        like = self.parameter._value
        device, shape = like.device, like.data.shape
        moment = moved(moment, device, computing_type(like.data.dtype))
        if moment.data.shape == shape:
            return moment
        return Value(device.broadcast(moment.data, shape), device)

    def fit_moments(self) -> None:
        """This changes no number, so it can be done outside the update's commit."""
        for cell in reversed(self.moments):  # the first, which `plan` looks at, comes last
            new = self.fitted(cell.value)
            if new is not cell.value:
                cell.value = Value(new.device.copy(new.data, new.data.dtype), new.device)
