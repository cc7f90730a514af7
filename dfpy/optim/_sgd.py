"""Stochastic gradient descent."""

from functools import cache

from dfpy._errors import ArgumentError
from dfpy._expressions.nodes import inputs
from dfpy._expressions.program import Program
from dfpy.optim._optimizer import Optimizer, Parameters


class SGD(Optimizer):
    """Gradient descent, optionally with momentum and an L2 penalty."""

    def __init__(
        self,
        parameters: Parameters,
        /,
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(parameters, lr)
        self._momentum = self._setting("momentum", momentum)
        self._dampening = self._setting("dampening", dampening)
        self._weight_decay = self._setting("weight_decay", weight_decay)
        if nesterov and (not momentum or dampening):
            raise ArgumentError("SGD: nesterov=True needs momentum above 0 and dampening of 0.")
        self._variant = bool(momentum), bool(nesterov), bool(weight_decay), bool(maximize)

    def _program(self) -> Program:
        return _update(*self._variant)

    def _numbers(self, step: int) -> tuple[float, ...]:
        gain = 1.0 if step == 1 else 1 - self._dampening  # the first velocity is the gradient
        return self.lr, self._weight_decay, self._momentum, gain


@cache
def _update(has_momentum: bool, nesterov: bool, decays: bool, maximize: bool) -> Program:
    p, *velocities, g, lr, weight_decay, momentum, gain = inputs(6 + has_momentum)
    g = -g if maximize else g
    g = g + weight_decay * p if decays else g
    if not has_momentum:
        return Program(p - lr * g)
    velocity = momentum * velocities[0] + gain * g
    return Program(p - lr * (g + momentum * velocity if nesterov else velocity), velocity)
