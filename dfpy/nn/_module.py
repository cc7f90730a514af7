"""The base class of layers and models, and how it finds their state."""

from __future__ import annotations

import copy
from collections import UserDict, deque
from collections.abc import Iterable, Mapping
from dataclasses import is_dataclass
from functools import cache
from types import MappingProxyType, MemberDescriptorType, SimpleNamespace
from typing import TYPE_CHECKING, Any, Final, Literal, Self, TypeAlias, get_args

from dfpy._errors import ArgumentError
from dfpy._tensor.state import State
from dfpy._tensor.tensor import Tensor
from dfpy._tensor.types import NoneTape
from dfpy.nn._loading import load

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

Mode: TypeAlias = Literal["auto", "train", "eval"]
AnyTensor: TypeAlias = Tensor[Any, NoneTape, Any]

_PLAIN: Final = frozenset({int, float, bool, str, type(None)})


class Module:
    """Subclass this and write `__call__`. There is no need to call `super().__init__()`.

    A module finds parameters, buffers and other modules in its attributes and dataclass fields,
    and in lists, tuples, dicts and dataclasses there. Their names are dotted paths, as in PyTorch.
    """

    _mode: Mode = "auto"

    if TYPE_CHECKING:  # so that the layers in a `list[nn.Module]` can be called

        def __call__(self, *args: Any, **kwargs: Any) -> Any: ...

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
        for module in _Contents(self).modules:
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

    def state_dict(self) -> dict[str, AnyTensor]:
        """Every parameter's and buffer's value, detached, under each name that leads to it."""
        return {name: state.detach() for name, state in _Contents(self).state.items()}

    def load_state_dict(self, values: Mapping[str, AnyTensor | ArrayLike]) -> None:
        """Give every parameter and buffer its value in `values`, converting between float types.

        If any is missing, extra or misshapen, `CheckpointError` lists them and nothing changes.
        """
        load(_Contents(self).state, values)

    def __copy__(self) -> Self:
        return copy.deepcopy(self)  # a copy that shared its parameters would train the original

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"

    def _attributes(self) -> Iterable[tuple[object, object]]:
        """The name and value of whatever may hold state. A name of `None` adds no prefix."""
        return _attributes_of(self)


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
        self.modules = [module]
        self._ancestors = {id(module)}  # so that a link back to a parent is not followed
        self._search("", module._attributes())

    def _search(self, prefix: str, items: Iterable[tuple[object, object]]) -> None:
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
                if isinstance(item, Module):
                    self.modules.append(item)
                self._ancestors.add(id(item))
                self._search(prefix if key is None else f"{prefix}{key}.", inside)
                self._ancestors.remove(id(item))
