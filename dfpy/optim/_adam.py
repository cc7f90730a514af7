"""Adam."""

import math
from functools import cache

from dfpy._errors import ArgumentError
from dfpy._expressions.nodes import inputs, sqrt, where
from dfpy._expressions.program import Program
from dfpy.optim._optimizer import Optimizer, Parameters


class Adam(Optimizer):
    """Steps scaled by running averages of the gradient and its square (Kingma and Ba, 2015).

    `weight_decay` is an L2 penalty, added to the gradient.
    """

    def __init__(
        self,
        parameters: Parameters,
        /,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(parameters, lr)
        if not isinstance(betas, tuple | list) or len(betas) != 2:
            raise ArgumentError(f"Adam: betas is {betas!r}. Pass two numbers, like (0.9, 0.999).")
        self._betas = [self._setting("each of betas", beta, below=1) for beta in betas]
        self._eps = self._setting("eps", eps)
        self._weight_decay = self._setting("weight_decay", weight_decay)
        self._variant = bool(amsgrad), bool(weight_decay), bool(maximize)

    def _program(self) -> Program:
        return _update(*self._variant)

    def _numbers(self, step: int) -> tuple[float, ...]:
        first, second = self._betas
        # Both bias corrections are folded into the rate and eps, which saves a division.
        correction = math.sqrt(1 - second**step)
        rate = self._lr.value * correction / (1 - first**step)
        return rate, self._eps * correction, 1 - first, second, 1 - second, self._weight_decay


@cache
def _update(amsgrad: bool, decays: bool, maximize: bool) -> Program:
    p, mean, square, *peaks, g, rate, eps, gain1, beta2, gain2, weight_decay = inputs(10 + amsgrad)
    g = -g if maximize else g
    g = g + weight_decay * p if decays else g
    mean = mean + gain1 * (g - mean)
    square = beta2 * square + gain2 * g * g
    peaks = [where(peak > square, peak, square) for peak in peaks]
    return Program(
        p - rate * mean / (sqrt(peaks[0] if peaks else square) + eps), mean, square, *peaks
    )
