"""Takes tensors out of nested arguments and results, and puts others in their places."""

import copy
import weakref
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from types import MappingProxyType, SimpleNamespace
from typing import Any, Final, final

import numpy as np

from dfpy._checkpoints.saveable import Saveable
from dfpy._devices.interface import Device
from dfpy._errors import JitError
from dfpy._tensor.core import Core
from dfpy._tensor.gradients import Gradients
from dfpy._tensor.state import State
from dfpy.nn._holders import MAPPINGS, SEQUENCES, attributes_of
from dfpy.nn._module import Module

_BY_VALUE: Final = (int, str, bytes, type(None), np.integer, np.bool_, frozenset, range)
_BY_TEXT: Final = (float, complex, np.floating, slice)  # -0.0 equals 0.0, and NaN nothing
# What can change in these is read anew at every call, or has a guard of its own.
_SELF_CONTAINED: Final = (Saveable, State, Device, type)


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
    if isinstance(given, np.ndarray):
        raise JitError(
            "A jitted function was given a NumPy array, whose numbers it would read only once. "
            "Make the tensor outside, with Tensor2D.new(array) or the like, and pass that."
        )
    children = _children(given)
    if children is not None:
        return type(given), *[(key, describe(each, operands)) for key, each in children]
    whole = _value_or_identity(given)
    if type(whole) is not _Itself or isinstance(given, _SELF_CONTAINED):
        return whole
    return whole, *[(name, _value_or_identity(each)) for name, each in attributes_of(given)]


def _value_or_identity(given: object) -> object:
    if isinstance(given, _BY_VALUE):
        return type(given), given
    if isinstance(given, set):
        return set, frozenset(given)
    return repr(given) if isinstance(given, _BY_TEXT) else _Itself(given)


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
    if isinstance(given, MappingProxyType):
        return MappingProxyType(dict(items))
    result = copy.copy(given)
    for key, each in items:
        if isinstance(given, SEQUENCES + MAPPINGS):
            result[key] = each
        else:
            object.__setattr__(result, key, each)
    return result


def _children(given: Any) -> list[tuple[Any, Any]] | None:
    if isinstance(given, SEQUENCES):
        return list(enumerate(given))
    if isinstance(given, MAPPINGS):
        return list(given.items())
    if isinstance(given, SimpleNamespace):
        return list(vars(given).items())
    if is_dataclass(given) and not isinstance(given, type | Module):
        return [(each.name, getattr(given, each.name)) for each in fields(given)]
    return None
