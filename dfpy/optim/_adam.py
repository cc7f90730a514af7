"""Adam and AdamW."""

import math
from collections.abc import Iterable
from functools import cache
from typing import ClassVar

from dfpy._core.state import Cell
from dfpy._errors import ArgumentError
from dfpy._expressions.nodes import inputs, sqrt, where
from dfpy._expressions.program import Program
from dfpy._spec.settings import DECAY, read_setting
from dfpy.optim._groups import Group, Parameters
from dfpy.optim._optimizer import Optimizer
from dfpy.optim._schedules import Schedule


class Adam(Optimizer):
    """Steps scaled by running averages of the gradient and its square (Kingma and Ba, 2015).

    `weight_decay` is an L2 penalty, added to the gradient.
    """

    _is_decoupled: ClassVar[bool] = False

    def __init__(
        self,
        parameters: Parameters,
        /,
        lr: float | Schedule = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        groups: Iterable[Group] = (),
    ) -> None:
        moments = ["mean", "square", "peak"] if amsgrad else ["mean", "square"]
        variant = {"amsgrad": bool(amsgrad), "maximize": bool(maximize)}
        super().__init__(parameters, lr, weight_decay, groups, moments, **variant)
        self._betas = Cell(self._read_betas(betas))
        self._eps = Cell(self._check("eps", eps))

    @property
    def betas(self) -> tuple[float, float]:
        """The shares of the two averages that are kept. It can be set."""
        return self._betas.value

    @betas.setter
    def betas(self, betas: tuple[float, float]) -> None:
        if self._is_made():
            self._betas.value = self._read_betas(betas)

    @property
    def eps(self) -> float:
        """Added to the root by which a step is divided. It can be set."""
        return self._eps.value

    @eps.setter
    def eps(self, eps: float) -> None:
        self._set("eps", eps)

    def _read_betas(self, betas: object) -> tuple[float, float]:
        if not isinstance(betas, tuple | list) or len(betas) != 2:
            raise ArgumentError(
                f"{self._name}: betas is {betas!r}. Pass two numbers, like (0.9, 0.999)."
            )
        first, second = (read_setting(self._name, "each of betas", beta, DECAY) for beta in betas)
        return first, second

    def _program(self, decays: bool) -> Program:
        return _update(decays, self._is_decoupled, **self._variant)

    def _numbers(self, lr: float, weight_decay: float, step: int) -> tuple[float, ...]:
        first, second = self._betas.value
        # Both bias corrections are folded into the rate and eps, which saves a division.
        correction = math.sqrt(1 - second**step)
        rate = lr * correction / (1 - first**step)
        decay = lr * weight_decay if self._is_decoupled else weight_decay
        return rate, self._eps.value * correction, 1 - first, second, 1 - second, decay


class AdamW(Adam):
    """Adam with decoupled weight decay (Loshchilov and Hutter, 2019).

    Each update takes `lr * weight_decay` of a parameter away, whatever its gradient.
    """

    _is_decoupled = True

    def __init__(
        self,
        parameters: Parameters,
        /,
        lr: float | Schedule = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        groups: Iterable[Group] = (),
    ) -> None:
        super().__init__(
            parameters, lr, betas, eps, weight_decay, amsgrad, maximize=maximize, groups=groups
        )


@cache
def _update(decays: bool, is_decoupled: bool, amsgrad: bool, maximize: bool) -> Program:
    p, mean, square, *peaks, g, rate, eps, gain1, beta2, gain2, decay = inputs(10 + amsgrad)
    g = -g if maximize else g
    g = g + decay * p if decays and not is_decoupled else g
    mean = mean + gain1 * (g - mean)
    square = beta2 * square + gain2 * g * g
    peaks = [where(peak > square, peak, square) for peak in peaks]
    change = rate * mean / (sqrt(peaks[0] if peaks else square) + eps)
    change = change + decay * p if decays and is_decoupled else change
    return Program(p - change, mean, square, *peaks)
