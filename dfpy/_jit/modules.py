"""What the modules that a function used held before it ran, and what it did to them."""

from __future__ import annotations

import weakref
from collections.abc import Iterable, Iterator
from dataclasses import is_dataclass
from itertools import chain, repeat
from operator import is_, setitem
from types import SimpleNamespace
from typing import Any, Final

from dfpy._devices.interface import Call
from dfpy._errors import JitError
from dfpy._jit.traced import Traced
from dfpy._jit.trees import is_data
from dfpy._tensor.core import Core
from dfpy.nn._holders import MAPPINGS, SEQUENCES, slot_names
from dfpy.nn._module import Module

_END: Final = (object(),)  # ends each holder, so that an item cannot pass for its neighbour's


class ModuleWatch:
    def __init__(self) -> None:
        self._used: dict[int, tuple[Module, _Snapshot]] = {}
        self._holders: list[Iterable[object]] = []
        self._held: list[object] = []

    def note(self, module: Module) -> None:
        if id(module) not in self._used:
            snapshot = _Snapshot()
            self._used[id(module)] = module, snapshot  # first, since looking at it comes back here
            snapshot.add(module)

    def close(self) -> list[Call]:
        """The writes that repeat the function's assignments to attributes."""
        used = [(weakref.ref(module), snapshot) for module, snapshot in self._used.values()]
        self._used = {}
        writes: list[Call] = []
        # Those that lived only inside the function are gone once no snapshot holds them.
        while any(module() is None for module, _ in used):
            used = [each for each in used if each[0]() is not None]
        for _, snapshot in used:
            self._holders += snapshot.holders
            self._held += snapshot.held
            writes += snapshot.assignments()
        for item in chain.from_iterable(self._holders):
            if isinstance(item, Core) and is_data(item) and isinstance(item._value.data, Traced):
                raise JitError(
                    "A jitted function kept a tensor in a module's attribute, where later calls "
                    "could not renew it. Return it, or assign() it to an nn.buffer."
                )
        return writes

    def is_unchanged(self) -> bool:
        return all(map(is_, chain.from_iterable(self._holders), self._held))


class _Snapshot:
    """Of one module and its containers. Its children are watched only if they are used."""

    def __init__(self) -> None:
        self.holders: list[Iterable[object]] = []  # live views
        self.held: list[object] = []
        self._attributes: list[tuple[dict[str, object], dict[str, object]]] = []
        self._seen: set[int] = set()

    def add(self, item: Any) -> None:
        holders: list[Iterable[object]]
        kind: type = type(item)
        if id(item) in self._seen:
            return
        if isinstance(item, (*SEQUENCES, set)):
            holders = [item]
        elif isinstance(item, MAPPINGS):
            holders = [item.values()]
        elif isinstance(item, Module | SimpleNamespace) or is_dataclass(kind):
            attributes, slots = getattr(item, "__dict__", {}), slot_names(kind)
            self._attributes.append((attributes, dict(attributes)))
            holders = [attributes.values(), *[_Slots(item, slots)] * bool(slots)]
        else:
            return
        self._seen.add(id(item))
        items = list(chain.from_iterable(holders))
        self.holders += *holders, _END
        self.held += *items, *_END
        for child in items:
            if not isinstance(child, Module):
                self.add(child)

    def assignments(self) -> list[Call]:
        return [
            (setitem, now, name, value)
            for now, before in self._attributes
            for name, value in now.items()
            if before.get(name, _END) is not value
        ]


class _Slots:
    def __init__(self, owner: object, names: list[str]) -> None:
        self._owner, self._names = owner, names

    def __iter__(self) -> Iterator[object]:
        return map(getattr, repeat(self._owner), self._names, repeat(None))
