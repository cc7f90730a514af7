"""The base class of layers and models, and how it finds their state."""

from __future__ import annotations

import copy
from collections import UserDict, deque
from collections.abc import Iterable, Mapping
from dataclasses import is_dataclass
from functools import cache
from types import MappingProxyType, MemberDescriptorType, SimpleNamespace
from typing import TYPE_CHECKING, Any, Final, Literal, Self, TypeAlias, get_args

import numpy as np

from dfpy._autodiff.cell import commit
from dfpy._autodiff.value import Value
from dfpy._checkpoints.saveable import AnyTensor, Saveable
from dfpy._devices import resolve
from dfpy._devices.interface import Call, Device
from dfpy._dtypes import Float
from dfpy._errors import ArgumentError, OperandError
from dfpy._tensor.core import Core
from dfpy._tensor.state import State
from dfpy.nn._initial import check_float_type
from dfpy.nn._table import table

Mode: TypeAlias = Literal["auto", "train", "eval"]

_PLAIN: Final = frozenset({int, float, bool, str, type(None)})


class Module(Saveable):
    """Subclass this and write `__call__`. There is no need to call `super().__init__()`.

    A module finds parameters, buffers and other modules in its attributes and dataclass fields,
    and in lists, tuples, dicts and dataclasses there. Their names are dotted paths, as in PyTorch.
    """

    _mode: Mode = "auto"

    if TYPE_CHECKING:  # so that the layers in a `list[nn.Module]` can be called

        def __call__(self, *args: Any, **kwargs: Any) -> Any: ...

    else:  # mypy would take this as leave to set any attribute

        def __setattr__(self, name, value):
            if isinstance(value, Core) and not isinstance(value, State):
                _check_not_state(self, name)
            object.__setattr__(self, name, value)

    @property
    def mode(self) -> Mode:
        """Whether layers that act differently in training do so. Setting it sets the children's.

        With `"auto"`, they train exactly when their input is on a tape begun by `trace()`.
        """
        return self._mode

    @mode.setter
    def mode(self, mode: Mode) -> None:
        if mode not in get_args(Mode):
            raise ArgumentError(f'There is no mode {mode!r}. Use "auto", "train" or "eval".')
        for _, module in _Contents(self).modules:
            vars(module)["_mode"] = mode

    def parameters(self) -> list[AnyTensor]:
        """Every parameter, once each."""
        return list(self.named_parameters().values())

    def named_parameters(self) -> dict[str, AnyTensor]:
        """Every parameter, under the first name that leads to it."""
        named: dict[str, AnyTensor] = {}
        seen = set()
        for name, state in _Contents(self).state.items():
            if state._is_parameter and state._serial not in seen:
                seen.add(state._serial)
                named[name] = state
        return named

    def freeze(self) -> Self:
        """Make optimizers leave these parameters alone. Gradient still flows through the layers."""
        return self._set_frozen(True)

    def unfreeze(self) -> Self:
        """Let these parameters be trained again."""
        return self._set_frozen(False)

    def to(self, device: str | Device) -> Self:
        """Move every parameter and buffer to `device`, in place: all of them, or none."""
        destination, state = resolve("to", device), dict.fromkeys(_Contents(self).state.values())
        commit(each._move(destination) for each in state if each.device is not destination)
        return self

    def astype(self, dtype: type[Float]) -> Module:
        """An independent copy whose float parameters and buffers are converted to `dtype`.

        With the plugin, mypy knows the copy's type.
        """
        check_float_type("astype", dtype)
        state = dict.fromkeys(_Contents(self).state.values())
        copies = {id(s): s._copy(dtype._numpy) for s in state if issubclass(s.dtype, Float)}
        return copy.deepcopy(self, copies)

    def __copy__(self) -> Self:
        return copy.deepcopy(self)  # a copy that shared its parameters would train the original

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"

    def __str__(self) -> str:
        """A table of the layers and their parameter counts."""
        contents = _Contents(self)
        layers = [
            (prefix, type(module).__name__ if id(module) in contents.parents else repr(module))
            for prefix, module in contents.modules
        ]
        return table(layers, {name: s for name, s in contents.state.items() if s._is_parameter})

    def _trains_on(self, x: Core[Any, Any, Any]) -> bool:
        """Whether a layer that acts differently in training does so for this input."""
        return x._is_training if self._mode == "auto" else self._mode == "train"

    def _set_frozen(self, is_frozen: bool) -> Self:
        parameters = [state for state in _Contents(self).state.values() if state._is_parameter]
        commit(write for parameter in parameters for write in parameter._freezing(is_frozen))
        return self

    def _saved(self) -> dict[str, Value]:
        return {name: state._value for name, state in _Contents(self).state.items()}

    def _restoring(self, values: Mapping[str, Value]) -> list[Call]:
        return [state._write(values[name].data) for name, state in _Contents(self).state.items()]

    def _generators(self) -> dict[str, np.random.Generator]:
        return {
            f"{prefix}{name}": item
            for prefix, module in _Contents(self).modules
            for name, item in _attributes_of(module)
            if isinstance(item, np.random.Generator)
        }

    def _ties(self) -> dict[str, str]:
        firsts: dict[State, str] = {}
        named = _Contents(self).state.items()
        return {name: firsts[s] for name, s in named if firsts.setdefault(s, name) != name}

    def _attributes(self) -> Iterable[tuple[object, object]]:
        """The name and value of whatever may hold state. A name of `None` adds no prefix."""
        return _attributes_of(self)


def _check_not_state(module: Module, name: str) -> None:
    """A plain tensor in its place would silently be neither trained nor saved."""
    held = dict(_attributes_of(module)).get(name)
    if isinstance(held, State):
        kind = "parameter" if held._is_parameter else "buffer"
        raise OperandError(
            f"{type(module).__name__}.{name} is a {kind}, and a plain tensor cannot replace it. "
            f"Give it a new value with .{name}.assign(t), or replace it with nn.{kind}(t)."
        )


def _attributes_of(owner: object) -> Iterable[tuple[object, object]]:
    kind: type = type(owner)
    slots, others = _slot_names(kind), getattr(owner, "__dict__", {}).items()
    if not slots:
        return others
    return [*[(name, getattr(owner, name)) for name in slots if hasattr(owner, name)], *others]


@cache
def _slot_names(kind: type) -> list[str]:
    return [
        name
        for base in reversed(kind.__mro__)
        for name, member in vars(base).items()
        if isinstance(member, MemberDescriptorType) and name != "__dict__"
    ]


class _Contents:
    """Everything that can be reached from a module."""

    def __init__(self, module: Module) -> None:
        self.state: dict[str, State] = {}
        self.modules = [("", module)]  # each with the prefix of its state's names
        self.parents: set[int] = set()  # the modules that hold others
        self._ancestors = {id(module)}  # so that a link back to a parent is not followed
        self._search("", module, module._attributes())

    def _search(self, prefix: str, owner: Module, items: Iterable[tuple[object, object]]) -> None:
        inside: Iterable[tuple[object, object]]
        for key, item in items:
            if type(item) in _PLAIN:
                continue
            if isinstance(item, State):
                name = f"{prefix}{key}"
                if self.state.setdefault(name, item) is not item:
                    raise ArgumentError(f"Two tensors have the name {name!r}. Rename one's key.")
                continue
            if isinstance(item, Module):
                inside = item._attributes()
            elif isinstance(item, list | tuple | deque):
                inside = enumerate(item)
            elif isinstance(item, dict | MappingProxyType | UserDict):
                inside = item.items()
            elif isinstance(item, SimpleNamespace) or (
                is_dataclass(item) and not isinstance(item, type)
            ):
                inside = _attributes_of(item)
            else:
                continue
            if id(item) not in self._ancestors:
                path = prefix if key is None else f"{prefix}{key}."
                if isinstance(item, Module):
                    self.modules.append((path, item))
                    self.parents.add(id(owner))
                self._ancestors.add(id(item))
                self._search(path, item if isinstance(item, Module) else owner, inside)
                self._ancestors.remove(id(item))
