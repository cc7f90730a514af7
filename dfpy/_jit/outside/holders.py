"""One interface to all that holds Python objects: dicts, lists, sets, slots, cells and classes."""

from __future__ import annotations

import operator
import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from itertools import starmap
from types import CellType
from typing import Any, Final, NamedTuple, final

from dfpy._core.device import Call
from dfpy.nn._holders import MAPPINGS, SEQUENCES, slot_names

MISSING: Final = object()
# As keys of a sequence: all its items, and those to add at its end.
ALL: Final = object()
END: Final = object()


class Holder(ABC):
    def __init__(self, owner: Any) -> None:
        self.owner = owner

    @property
    def identity(self) -> tuple[type, int]:
        return type(self), id(self.owner)

    @abstractmethod
    def contents(self) -> dict[Any, Any]: ...

    @abstractmethod
    def reader(self, key: Any) -> Callable[[], Any]:
        """Gives the value, or `MISSING`. It is called at every step, so it runs no Python code."""

    @abstractmethod
    def write(self, key: Any, value: Any) -> Call:
        """`MISSING` deletes."""

    def views(self) -> list[Iterable[object]] | None:
        """If it has them, iterables that always show all it holds."""
        return None


class Place(NamedTuple):
    holder: Holder
    key: Any


@final
class Entries(Holder):
    """Of a mapping, which may be an object's or a module's `__dict__`."""

    def __init__(self, owner: Any, *, are_attributes: bool = False) -> None:
        super().__init__(owner)
        self.are_attributes = are_attributes and type(owner) is dict

    def contents(self) -> dict[Any, Any]:
        return dict.copy(self.owner) if isinstance(self.owner, dict) else dict(self.owner)

    def reader(self, key: Any) -> Callable[[], Any]:
        get = dict.get if isinstance(self.owner, dict) else type(self.owner).get
        return partial(get, self.owner, key, MISSING)

    def write(self, key: Any, value: Any) -> Call:
        if value is MISSING:
            return self.owner.pop, key, None
        return operator.setitem, self.owner, key, value

    def views(self) -> list[Iterable[object]]:
        return [self.owner.keys(), self.owner.values()]


@final
class Items(Holder):
    """Of a sequence or a set."""

    def contents(self) -> dict[Any, Any]:
        return dict(enumerate(list(self.owner)))

    def reader(self, key: Any) -> Callable[[], Any]:
        """It raises `IndexError` if the sequence has become too short."""
        return partial(operator.getitem, self.owner, key)

    def write(self, key: Any, value: Any) -> Call:
        owner = self.owner
        extend = owner.update if isinstance(owner, set) else owner.extend
        if key is ALL:
            return deque, starmap(operator.call, [(owner.clear,), (extend, value)]), 0
        return (extend, value) if key is END else (operator.setitem, owner, key, value)

    def views(self) -> list[Iterable[object]]:
        return [self.owner]


@final
class Slots(Holder):
    def contents(self) -> dict[Any, Any]:
        found = {}
        for name in slot_names(type(self.owner)):
            with suppress(AttributeError):
                found[name] = object.__getattribute__(self.owner, name)
        return found

    def reader(self, key: Any) -> Callable[[], Any]:
        return partial(getattr, self.owner, key, MISSING)

    def write(self, key: Any, value: Any) -> Call:
        return (
            (_delete, self.owner, key)
            if value is MISSING
            else (object.__setattr__, self.owner, key, value)
        )


@final
class Attributes(Holder):
    """Of a class, or of a `threading.local`, whose `__dict__` depends on who asks."""

    def contents(self) -> dict[Any, Any]:
        return dict(vars(self.owner))

    def reader(self, key: Any) -> Callable[[], Any]:
        if isinstance(self.owner, type):
            return partial(vars(self.owner).get, key, MISSING)
        return partial(getattr, self.owner, key, MISSING)

    def write(self, key: Any, value: Any) -> Call:
        return (_delete, self.owner, key) if value is MISSING else (setattr, self.owner, key, value)


@final
class Variable(Holder):
    """A closure's cell, whose one key is `cell_contents`."""

    owner: CellType

    def contents(self) -> dict[Any, Any]:
        try:
            return {"cell_contents": self.owner.cell_contents}
        except ValueError:
            return {}

    def reader(self, key: Any) -> Callable[[], Any]:
        """It raises `ValueError` if the variable has no value."""
        return partial(getattr, self.owner, key)

    def write(self, key: Any, value: Any) -> Call:
        return (delattr, self.owner, key) if value is MISSING else (setattr, self.owner, key, value)


@final
class Numbers(Holder):
    """Of a tensor that a trace left in a cache, which is given its real numbers afterwards."""

    def contents(self) -> dict[Any, Any]:
        return {}

    def reader(self, key: Any) -> Callable[[], Any]:
        return partial(getattr, self.owner, "_value")

    def write(self, key: Any, value: Any) -> Call:
        return setattr, self.owner, "_value", value._value


def _delete(owner: object, name: str) -> None:
    with suppress(AttributeError):
        delattr(owner, name)


def instance_dict(owner: object) -> dict[str, Any] | None:
    """Without running any `__getattr__`."""
    try:
        found = object.__getattribute__(owner, "__dict__")
    except AttributeError:
        return None
    return found if isinstance(found, dict) else None


def items_holder(owner: object) -> Holder | None:
    """`None` for anything but a container that can change."""
    kind = type(owner)
    if issubclass(kind, MAPPINGS):
        return Entries(owner)
    return (
        Items(owner)
        if issubclass(kind, (*SEQUENCES, set)) and not issubclass(kind, tuple)
        else None
    )


def attributes_holder(owner: object) -> Holder | None:
    if issubclass(type(owner), threading.local):
        return Attributes(owner)
    attributes = instance_dict(owner)
    return None if attributes is None else Entries(attributes, are_attributes=True)


def holders_of(owner: object) -> list[Holder]:
    """Of its items and attributes, in an order that depends only on its type."""
    kind: type = type(owner)
    found = [
        items_holder(owner),
        attributes_holder(owner),
        Slots(owner) if slot_names(kind) else None,
    ]
    return list({each.identity: each for each in found if each is not None}.values())
