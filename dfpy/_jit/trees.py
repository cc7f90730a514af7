"""Takes tensors out of nested arguments and results, and puts others in their places."""

import copy
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import fields, is_dataclass
from types import SimpleNamespace
from typing import Any, Final, final

import numpy as np

from dfpy._errors import JitError
from dfpy._tensor.core import Core
from dfpy._tensor.gradients import Gradients
from dfpy._tensor.state import State
from dfpy.nn import Module

_BY_VALUE: Final = (int, str, bytes, type(None), np.integer, np.bool_, frozenset, range)


@final
class _Itself:
    """Equal only for the very same object, which it keeps alive only if it must."""

    def __init__(self, given: object) -> None:
        self._name, self._id = type(given).__name__, id(given)
        try:
            self.get: Callable[[], object] = weakref.ref(given)
        except TypeError:
            self.get = lambda: given

    def __hash__(self) -> int:
        return self._id

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Itself) and other._id == self._id and other.get() is self.get()

    def __repr__(self) -> str:
        return f"<{self._name} at {self._id:#x}>"


def is_alive(description: object) -> bool:
    """Whether all the objects that it stands for still exist."""
    if isinstance(description, tuple):
        return all(map(is_alive, description))
    return not isinstance(description, _Itself) or description.get() is not None


def is_data(given: object) -> bool:
    """A tensor or gradients. State is not: it is read from its cell, however it is reached."""
    return isinstance(given, Core | Gradients) and not isinstance(given, State)


def describe(given: Any, operands: list[Any]) -> object:
    """All but the tensors and gradients, which are added to `operands`."""
    if is_data(given):
        operands.append(given)
        return ...
    if isinstance(given, _BY_VALUE):
        return type(given), given
    if isinstance(given, float | complex | np.floating | slice):
        return repr(given)  # -0.0 equals 0.0, and NaN nothing
    if isinstance(given, np.ndarray):
        raise JitError(
            "A jitted function was given a NumPy array, whose numbers it would read only once. "
            "Make the tensor outside, with Tensor2D.new(array) or the like, and pass that."
        )
    children = _children(given)
    if children is None:
        return _Itself(given), *(() if callable(given) else _plain_attributes(given))
    return type(given), *[(key, describe(each, operands)) for key, each in children]


def _plain_attributes(given: object) -> Iterator[object]:
    """The numbers, strings and tensors of an object such as a configuration."""
    for name, each in getattr(given, "__dict__", {}).items():
        if is_data(each):
            yield name, _Itself(each)
        if isinstance(each, (float, *_BY_VALUE)):
            yield name, describe(each, [])


def rebuilt(given: Any, change: Callable[[Any], Any], is_leaf: Callable[[object], bool]) -> Any:
    """New containers, with `change` of each leaf, in the order in which `describe` meets them."""
    if is_leaf(given):
        return change(given)
    children = _children(given)
    if children is None:
        return given
    items = [(key, rebuilt(each, change, is_leaf)) for key, each in children]
    if isinstance(given, tuple):
        return tuple.__new__(type(given), [each for _, each in items])
    result = copy.copy(given)
    for key, each in items:
        if isinstance(result, list | dict | deque):
            result[key] = each
        else:
            object.__setattr__(result, key, each)
    return result


def _children(given: Any) -> list[tuple[Any, Any]] | None:
    if isinstance(given, list | tuple | deque):
        return list(enumerate(given))
    if isinstance(given, dict):
        return list(given.items())
    if isinstance(given, SimpleNamespace):
        return list(vars(given).items())
    if is_dataclass(given) and not isinstance(given, type | Module):
        return [(each.name, getattr(given, each.name)) for each in fields(given)]
    return None
