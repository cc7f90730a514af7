"""L-BFGS."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from dfpy._backends import CPU
from dfpy._checkpoints.saveable import Saveable
from dfpy._checkpoints.scalars import restored_count, restored_number, saved_number
from dfpy._core.device import Array, Call, quiet
from dfpy._core.dispatch import check_not_traced
from dfpy._core.state import Cell, commit
from dfpy._core.value import Value
from dfpy._dtypes import WIDE
from dfpy._errors import CheckpointError, OperandError
from dfpy._sites import warn
from dfpy._spec.settings import bad_setting, read_count, read_setting
from dfpy._tensor.gradients import Gradients
from dfpy._tensor.ranks import Tensor0D
from dfpy._tensor.types import E2, NoneTape, OwnedTape, Tape
from dfpy.optim._groups import Parameters, trained_parameters
from dfpy.optim._line_search import Trial, first_finite, strong_wolfe
from dfpy.optim._objective import Objective, Point, dot, vector_type
from dfpy.optim._slot import Slot, summary


class _Pair(NamedTuple):
    """What one iteration showed of the Hessian."""

    move: Array
    change: Array  # of the gradient
    curvature: float  # their dot product


_History: TypeAlias = tuple[_Pair, ...]


class LBFGS(Saveable):
    """The limited-memory quasi-Newton method (Liu and Nocedal, 1989), for a loss with no noise.

    The settings are PyTorch's, except that it searches each line unless `line_search_fn` is `None`.
    Its history takes twice `history_size` copies of the parameters, in the host's memory.
    """

    def __init__(
        self,
        parameters: Parameters,
        /,
        lr: float = 1,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: Literal["strong_wolfe"] | None = "strong_wolfe",
    ) -> None:
        self._name = name = type(self).__name__
        self._slots = [Slot(*item, 0) for item in trained_parameters(name, parameters).items()]
        self._lr = Cell(read_setting(name, "lr", lr))
        self._max_iter = read_count(name, "max_iter", max_iter)
        most = self._max_iter * 5 // 4 if max_eval is None else max_eval
        self._max_eval = read_count(name, "max_eval", most)
        self._tolerance_grad = read_setting(name, "tolerance_grad", tolerance_grad)
        self._tolerance_change = read_setting(name, "tolerance_change", tolerance_change)
        self._history_size = read_count(name, "history_size", history_size)
        if line_search_fn not in ("strong_wolfe", None):
            raise bad_setting(name, "line_search_fn", line_search_fn, '"strong_wolfe" or None')
        self._searches = line_search_fn is not None
        self._history: Cell[_History] = Cell(())
        self._steps = Cell(0)

    @property
    def steps(self) -> int:
        """How many calls of `step` have returned."""
        return self._steps.value

    @property
    def lr(self) -> float:
        """The share of each quasi-Newton step that is tried first. It can be set."""
        return self._lr.value

    @lr.setter
    def lr(self, lr: float) -> None:
        self._lr.value = read_setting(self._name, "lr", lr)

    def step(
        self,
        closure: Callable[[], Tensor0D[OwnedTape, E2] | tuple[Tensor0D[Tape, E2], Gradients]],
        /,
        *,
        allow_unused: bool = False,
    ) -> Tensor0D[NoneTape, E2]:
        """Make up to `max_iter` iterations, and return the loss where they end.

        `closure` computes the loss from the parameters, and returns it on its tape, or together
        with its gradients. The search backs off from a point where those are not finite, or where
        the closure raises one of dfpy's errors. If this raises, no parameter has changed.
        """
        name = f"{self._name}.step"
        check_not_traced(
            name, "Call it outside, with a jitted closure that returns (loss, loss.backward())."
        )
        if not callable(closure):
            raise OperandError(
                f"{name}: got {type(closure).__name__}. Pass a function that computes the loss, "
                "as in lambda: nn.mse(model(x.trace()), y)."
            )
        cells: list[Cell[Any]] = [slot.parameter._cell for slot in self._slots]
        cells += self._history, self._steps
        undo = [cell.write(cell.value) for cell in cells]
        try:
            objective = Objective(name, self._slots, closure, allow_unused)
            point, history = self._descend(objective)
            objective.move_to(point.position)
            commit([self._history.write(history), self._steps.write(self.steps + 1)])
        except BaseException:
            commit(undo)
            raise
        loss: Tensor0D[NoneTape, E2] = point.tensor
        return loss

    def __repr__(self) -> str:
        settings = {"lr": self._lr.held, "max_iter": self._max_iter}
        settings["history_size"] = self._history_size
        return summary(self._name, settings, self._slots, self._steps.held)

    def _descend(self, objective: Objective) -> tuple[Point, _History]:
        point, history = objective.here(), self._history.value
        if not point.is_finite:
            self._warn(objective, "at the parameters' values")
            return point, history
        for _ in range(self._max_iter):
            if _largest(point.gradient) <= self._tolerance_grad:
                break
            tried = objective.evaluations - objective.failures
            new = self._searched(objective, point, history)
            if new is point and history:  # which may be that of another loss, or of far away
                new, history = self._searched(objective, point, ()), ()
            if new is point:
                if objective.failures and objective.evaluations - objective.failures == tried:
                    self._warn(objective, "at every point that was tried")
                break
            with np.errstate(all="ignore"):
                pair = _pair(new.position - point.position, new.gradient - point.gradient)
            if _is_convex(pair):
                history = (*history, pair)[-self._history_size :]
            progress, point = min(_largest(pair.move), abs(new.loss - point.loss)), new
            if progress <= self._tolerance_change or objective.evaluations >= self._max_eval:
                break
        return point, history

    def _searched(self, objective: Objective, point: Point, history: _History) -> Point:
        """The next point, or `point` itself if there is no better one."""
        direction = objective.confined(_direction(point.gradient, history))
        start = Trial(0.0, point.loss, dot(point.gradient, direction), point)
        if not -math.inf < start.slope < 0:
            return point
        distance = self.lr
        if not history:  # so nothing tells the scale of the parameters
            distance *= min(1, 1 / float(np.abs(point.gradient).sum(dtype=WIDE)))
        probe = objective.along(point.position, direction)
        if self._searches:
            resolution = self._tolerance_change / _largest(direction)
            found: Point = strong_wolfe(probe, start, distance, resolution).point
        else:
            found = first_finite(probe, start, distance).point
        return found

    def _warn(self, objective: Objective, place: str) -> None:
        warn(
            f"{self._name}.step: {objective.last_failure} {place}, so it went no further. "
            "Start elsewhere, or keep the parameters in range, as by training their logarithms."
        )

    def _saved(self) -> dict[str, Value]:
        history, size = self._history.value, sum(s.parameter._value.data.size for s in self._slots)
        state = {"LBFGS.updates": saved_number(self.steps), "lr": saved_number(self.lr)}
        state["pairs"] = saved_number(len(history))
        for at, name in enumerate(("moves", "changes")):
            rows = np.zeros((self._history_size, size), vector_type(self._slots))
            for row, pair in zip(rows, history):
                row[:] = pair[at]
            state[name] = Value(rows, CPU)
        return state

    def _restoring(self, values: Mapping[str, Value]) -> list[Call]:
        values = self._completed(values)
        count = restored_count(values, "pairs")
        rows = [map(np.copy, values[name].data[:count]) for name in ("moves", "changes")]
        history = tuple(map(_pair, *rows))
        if len(history) != count or not all(map(_is_convex, history)):
            raise CheckpointError(
                f"load: the history is not one that {self._name} keeps, so nothing was loaded. "
                "Use another checkpoint."
            )
        return [
            self._history.write(history),
            self._steps.write(restored_count(values, "LBFGS.updates")),
            self._lr.write(restored_number(values, "lr")),
        ]


def _pair(move: Array, change: Array) -> _Pair:
    return _Pair(move, change, dot(move, change))


def _is_convex(pair: _Pair) -> bool:
    """Only such pairs keep the estimate positive definite. The test holds at any scale."""
    lengths = math.sqrt(dot(pair.move, pair.move)) * math.sqrt(dot(pair.change, pair.change))
    return 0 < 1e-10 * lengths < pair.curvature < math.inf


@quiet
def _direction(gradient: Array, history: _History) -> Array:
    """Minus the gradient, times the estimate of the inverse Hessian: the two-loop recursion."""
    direction, shares = -gradient, []
    for move, change, curvature in reversed(history):
        shares.append(dot(move, direction) / curvature)
        direction -= shares[-1] * change
    if history:
        direction *= history[-1].curvature / dot(history[-1].change, history[-1].change)
    for move, change, curvature in history:
        direction += (shares.pop() - dot(change, direction) / curvature) * move
    return direction


def _largest(vector: Array) -> float:
    return float(np.abs(vector).max(initial=0))
