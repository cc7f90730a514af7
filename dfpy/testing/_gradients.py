"""Compares derivatives with finite differences."""

import copy
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import numpy as np

from dfpy._core.state import commit
from dfpy._dtypes import F64, Float
from dfpy._errors import ArgumentError, DTypeError, GradientCheckError
from dfpy._spec.settings import POSITIVE, read_count, read_setting
from dfpy._tensor.core import CLASS_OF_RANK, tensor_argument
from dfpy._tensor.ranks import Tensor0D
from dfpy._tensor.state import State
from dfpy._tensor.tensor import Tensor
from dfpy._tensor.types import NoneTape, OwnedTape, Seed
from dfpy._transforms import grad
from dfpy.nn._module import Contents, Module

_Numbers: TypeAlias = np.ndarray[Any, Any]
_Owner: TypeAlias = Module | Tensor[Any, NoneTape, Any]
_Scalar: TypeAlias = Callable[..., Tensor0D[OwnedTape, Any]]

_MOST_ELEMENTS = 32  # of a larger tensor, so many are checked singly, and all of them together


def check_gradients(
    f: Callable[..., Tensor[Any, OwnedTape, Any]],
    x: Tensor[Any, NoneTape, Any],
    /,
    *others: Tensor[Any, NoneTape, Any],
    wrt: _Owner | Iterable[_Owner] = (),
    order: int = 2,
    step: float = 1e-6,
    rtol: float = 1e-5,
    atol: float = 1e-7,
    rng: Seed = 0,
) -> None:
    """Compare the derivatives of `f(x.trace(), *others)` with finite differences, up to `order`.

    Every float argument is checked, with the parameters of `f` if it is a module and those in
    `wrt`. All must be `F64`. A mismatch raises `GradientCheckError`, which is an `AssertionError`.
    Parameters and buffers end with the values that they had.
    """
    order = read_count("check_gradients", "order", order)
    step = read_setting("check_gradients", "step", step, POSITIVE)
    rtol = read_setting("check_gradients", "rtol", rtol)
    atol = read_setting("check_gradients", "atol", atol)
    arguments = [tensor_argument("check_gradients", each) for each in (x, *others)]
    state = dict(Contents(f).state) if isinstance(f, Module) else {}
    for position, each in enumerate([wrt] if isinstance(wrt, Module | Tensor) else wrt):
        if isinstance(each, Module):
            state |= {f"wrt[{position}].{n}": s for n, s in Contents(each).state.items()}
        elif isinstance(each, State):
            state[f"wrt[{position}]"] = each
        else:
            raise ArgumentError(
                "check_gradients: wrt= takes parameters. Pass any other tensor as an argument of f."
            )
    checker = _Checker(arguments, state, step, rtol, atol, np.random.default_rng(rng))
    saved = [each._cell.write(each._value) for each in state.values()]
    try:
        loss = checker.weighted(f)
        for level in range(1, order + 1):
            checker.compare(loss, level)
            if not issubclass(x.dtype, Float):
                break  # a higher derivative is taken through x
            loss = checker.weighted(_gradient_of(loss))
    finally:
        commit(saved)


def _gradient_of(loss: _Scalar) -> Callable[..., Any]:
    return lambda x, *others: grad(lambda t: loss(t, *others), x)


class _Checker:
    def __init__(
        self,
        arguments: list[Any],
        state: dict[str, State],
        step: float,
        rtol: float,
        atol: float,
        rng: "np.random.Generator",
    ) -> None:
        self.arguments = [each.detach() for each in arguments]
        self.step, self.rtol, self.atol, self.rng = step, rtol, atol, rng
        self.targets = {
            f"argument {position}": each
            for position, each in enumerate(self.arguments)
            if issubclass(each.dtype, Float)
        } | {name: each for name, each in state.items() if each._is_parameter}
        if not self.targets:
            raise ArgumentError("check_gradients: there is no float argument and no parameter.")
        for name, each in self.targets.items():
            if each.dtype is not F64:
                raise DTypeError(
                    f"check_gradients: {name} is {each.dtype.__name__}, too coarse for finite "
                    "differences. Make it with dtype=df.F64."
                )

    def weighted(self, f: Callable[..., Any]) -> _Scalar:
        """A random mix of `f`'s results. In a plain sum, errors could cancel."""
        source = self.rng.spawn(1)[0]

        def loss(*arguments: Any) -> Any:
            y = tensor_argument("check_gradients", f(*arguments))
            y._floats("check_gradients")
            return (y * _like(y, copy.deepcopy(source).uniform(0.5, 1.5, y.shape))).sum()

        return loss

    def compare(self, loss: _Scalar, level: int) -> None:
        first, *others = self.arguments
        total = loss(first.trace(), *others)
        grads = total.backward()
        if loss(first.trace(), *others).item() != total.item():
            raise GradientCheckError(
                "check_gradients: two calls of f gave different results, or NaN. Give its random "
                'operations a fixed rng=, or set the module\'s mode to "eval".'
            )
        found = {n: grads[t].numpy() if t in grads else 0 for n, t in self.targets.items()}
        # What rounding alone may put into a difference of two losses.
        noise = 4 * float(np.spacing(abs(total.item()))) / self.step
        for name, target in self.targets.items():
            for place, direction in self._directions(target.shape):
                actual = float(np.sum(found[name] * direction))
                ahead, behind = (
                    self._moved(loss, target, distance * direction)
                    for distance in (self.step, -self.step)
                )
                expected = (ahead - behind) / (2 * self.step)
                if not abs(actual - expected) <= self.atol + noise + self.rtol * abs(expected):
                    raise GradientCheckError(
                        f"check_gradients: the derivative of order {level} in {name}, {place}, is "
                        f"{actual:.9g}, and finite differences give {expected:.9g}. Fix the "
                        "derivative, look for a detach(), or move the inputs away from any kink."
                    )

    def _directions(self, shape: tuple[int, ...]) -> Iterable[tuple[str, _Numbers]]:
        size = int(np.prod(shape))
        for position in sorted(self.rng.permutation(size)[:_MOST_ELEMENTS]):
            direction = np.zeros(shape)
            direction.flat[position] = 1
            yield f"at {[int(i) for i in np.unravel_index(position, shape)]}", direction
        if size > _MOST_ELEMENTS:
            yield "along a random direction", self.rng.standard_normal(shape) / size**0.5

    def _moved(self, loss: _Scalar, target: Any, offset: _Numbers) -> float:
        moved = _like(target, target.numpy() + offset)
        first, *others = (moved if each is target else each for each in self.arguments)
        if not isinstance(target, State):
            return float(loss(first.trace(), *others))
        undo = target._cell.write(target._value)
        target.assign(moved)
        result = float(loss(first.trace(), *others))
        commit([undo])
        return result


def _like(model: Any, numbers: object) -> Any:
    rank: Any = CLASS_OF_RANK[len(model.shape)]
    return rank.new(numbers, dtype=model.dtype, device=model.device)
