"""A learning rate that falls when a metric stops improving."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any, Final, Literal, NamedTuple, final

from dfpy._checkpoints.saveable import Saveable
from dfpy._checkpoints.scalars import restored_count, restored_number, saved_number
from dfpy._core.device import Call
from dfpy._core.dispatch import check_not_traced
from dfpy._core.state import Cell
from dfpy._core.value import Value
from dfpy._spec import errors
from dfpy._spec.settings import DECAY, bad_setting, read_count, read_setting
from dfpy._tensor.core import Core
from dfpy._tensor.ranks import Tensor0D
from dfpy._tensor.types import Scalar, Tape

_NAME: Final = "Plateau"


class _Progress(NamedTuple):
    lr: float
    best: float
    stalled: int = 0  # how many metrics in a row have been no better
    resting: int = 0  # how many are still to be forgiven, after a fall


@final
class Plateau(Saveable):
    """`lr`, multiplied by `factor` once more than `patience` metrics in a row have not improved.

    Pass it as an optimizer's `lr=`, and call `step` with each metric. The settings are those of
    PyTorch's `ReduceLROnPlateau`. It is saved and loaded with its optimizer.
    """

    def __init__(
        self,
        lr: float,
        mode: Literal["min", "max"] = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: Literal["rel", "abs"] = "rel",
        cooldown: int = 0,
        min_lr: float = 0,
        eps: float = 1e-8,
    ) -> None:
        if mode not in ("min", "max"):
            raise bad_setting(_NAME, "mode", mode, '"min" or "max"')
        if threshold_mode not in ("rel", "abs"):
            raise bad_setting(_NAME, "threshold_mode", threshold_mode, '"rel" or "abs"')
        self._mode, self._is_relative = mode, threshold_mode == "rel"
        self._factor = read_setting(_NAME, "factor", factor, DECAY)
        self._patience = read_count(_NAME, "patience", patience, least=0)
        self._threshold = read_setting(_NAME, "threshold", threshold)
        self._cooldown = read_count(_NAME, "cooldown", cooldown, least=0)
        self._min_lr = read_setting(_NAME, "min_lr", min_lr)
        self._eps = read_setting(_NAME, "eps", eps)
        worst = math.inf if mode == "min" else -math.inf
        self._progress = Cell(_Progress(read_setting(_NAME, "lr", lr), worst))

    def __call__(self, step: int, /) -> float:
        return self._progress.value.lr

    def step(self, metric: Scalar | Tensor0D[Tape, Any], /) -> None:
        """Take in one more metric, such as an epoch's validation loss. NaN is no improvement."""
        check_not_traced("Plateau.step", "Return the metric, and call it outside.")
        if not isinstance(metric, Real | Core):
            raise errors.not_a_tensor("Plateau.step", type(metric).__name__, "a number")
        lr, best, stalled, resting = self._progress.value
        best, stalled = (new, 0) if self._beats(new := float(metric), best) else (best, stalled + 1)
        if resting:
            stalled, resting = 0, resting - 1
        if stalled > self._patience:
            lower = max(lr * self._factor, self._min_lr)
            lr, stalled, resting = lower if lr - lower > self._eps else lr, 0, self._cooldown
        self._progress.value = _Progress(lr, best, stalled, resting)

    def __repr__(self) -> str:
        lr, best, stalled, _ = self._progress.held
        settings = f"mode={self._mode!r}, factor={self._factor}, patience={self._patience}"
        return f"<Plateau(lr={lr:.6g}, {settings}), best {best:.6g}, stalled for {stalled}>"

    def _beats(self, metric: float, best: float) -> bool:
        # By the magnitude, or a negative metric that got slightly worse would count as better.
        is_scaled = self._is_relative and math.isfinite(best)
        margin = self._threshold * abs(best) if is_scaled else self._threshold
        return metric < best - margin if self._mode == "min" else metric > best + margin

    def _saved(self) -> dict[str, Value]:
        """The best metric is named by the mode, so that the other mode's state does not fit."""
        names = "lr", self._mode, "stalled", "resting"
        return dict(zip(names, map(saved_number, self._progress.value)))

    def _restoring(self, values: Mapping[str, Value]) -> list[Call]:
        values = self._completed(values)
        lr, best = restored_number(values, "lr"), values[self._mode].to_host().item()
        counts = restored_count(values, "stalled"), restored_count(values, "resting")
        return [self._progress.write(_Progress(lr, best, *counts))]
