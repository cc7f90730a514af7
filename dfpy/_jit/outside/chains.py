"""Follows a chain of attributes and items as Python would, but runs none of the user's code."""

from __future__ import annotations

import itertools
import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property, partial, partialmethod
from types import FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any, Final

import numpy as np

from dfpy._jit.outside import arrays, libraries
from dfpy._jit.outside.bytecode import Chain, Kind, Link, Use, text_of
from dfpy._jit.outside.findings import UNKNOWN, Findings
from dfpy._jit.outside.holders import (
    MISSING,
    Attributes,
    Entries,
    Items,
    Slots,
    attributes_holder,
    holders_of,
    instance_dict,
)
from dfpy._jit.outside.libraries import Reflection, users_classes
from dfpy._jit.outside.randomness import Randomness
from dfpy._jit.trees import is_value

_APPENDS: Final[dict[type, tuple[str, ...]]] = {
    list: ("append", "extend"),
    deque: ("append", "extend"),
    set: ("add",),
}


def constant(link: Link) -> object:
    return link.key if link.kind is Kind.CONSTANT else UNKNOWN


class Chains(Findings):
    """A *loose* chain starts at an unknown value, so it is tried on every escaped object."""

    def __init__(self, randomness: Randomness) -> None:
        super().__init__(randomness)
        self._records: list[tuple[Any, str]] = []  # the escaped objects that have attributes
        self._loose: set[tuple[Chain, Use]] = set()
        self._reflection = Reflection.NONE

    def _follow(
        self,
        value: Any,
        links: Sequence[Link],
        use: Use,
        label: str,
        key_of: Callable[[Link], object] = constant,
    ) -> None:
        for at, link in enumerate(links):
            if value is UNKNOWN:
                self._loosen(links[at:], use)
                return
            own_use, inner = use if at == len(links) - 1 else Use.READ, label + text_of([link])
            if link.item is not None and type(value) is dict:
                value = self._use(Entries(value), link.item, use, f"{label}[{link.item!r}]")
            elif link.kind is Kind.ATTRIBUTE:
                value = self._attribute(value, link.key, own_use, label, inner)
            else:
                value = self._item(value, key_of(link.key), own_use, label, inner)
            label = inner
        if use is Use.CALL_BARE and libraries.seeds_itself(value):
            self._randomness.may_seed_itself = True
        self._escape(value, label)

    def _item(self, owner: Any, key: Any, use: Use, label: str, inner: str) -> Any:
        kind = type(owner)
        if type(key) is int and kind is list and 0 <= key < len(owner):
            return self._use(Items(owner), key, use, inner)
        is_indexed = kind is tuple or (kind is np.ndarray and owner.ndim)
        if type(key) is int and is_indexed and -len(owner) <= key < len(owner):
            if kind is tuple:
                return owner[key]
            self._watch(owner[key, ...], inner, (id(owner), key))
            return None
        is_plain = issubclass(kind, dict) and kind.__module__ in ("builtins", "collections")
        if is_plain and type(key) in (int, str) and not users_classes(kind):
            is_defaulted = kind is not dict and key not in owner and use is not Use.ADD
            if not is_defaulted:
                return self._use(Entries(owner), key, use, inner)
        self._escape(owner, label)
        return UNKNOWN

    def _attribute(self, owner: Any, name: str, use: Use, label: str, inner: str) -> Any:
        kind = type(owner)
        if libraries.is_impure_method(owner, name) or name == "__subclasses__":
            self._refuse(f"it uses {inner}")
        if name in _APPENDS.get(kind, ()):
            self._usage(Items(owner), label).stores_any = True
            return None
        if is_value(owner) or (kind is np.ndarray and name in arrays.LAYOUT_NAMES):
            return None
        if name == "__dict__":
            self._reflect(Reflection.FIELDS)
        if issubclass(kind, type):
            return self._class_attribute(owner, name, use, label, inner)
        if issubclass(kind, ModuleType) and libraries.is_library_module(vars(owner)):
            self._load(owner, name, label)

        classes = users_classes(kind)
        if any(
            hook in vars(each) for each in classes for hook in ("__setattr__", "__getattribute__")
        ):
            self._escape(owner, label)
        defining = next((each for each in kind.__mro__ if name in vars(each)), None)
        member = MISSING if defining is None else vars(defining)[name]
        if type(member) is MemberDescriptorType and defining in classes:
            return self._use(Slots(owner), name, use, inner)
        holder = attributes_holder(owner)
        if holder is not None and not hasattr(type(member), "__set__"):
            value = self._use(holder, name, use, inner)
            if value is not UNKNOWN:
                return value
        if defining in classes:
            self._use(Attributes(defining), name, Use.READ, inner)
            return self._bound(member, owner, label)
        self._escape(owner, label)
        return UNKNOWN

    def _load(self, module: Any, name: str, label: str) -> None:
        """A name that a library sets at its first use was always there, for the guard."""
        with suppress(AttributeError):
            getattr(module, name)
        if name in vars(module) and (holder := attributes_holder(module)) is not None:
            self._usage(holder, label).before.setdefault(name, vars(module)[name])

    def _class_attribute(self, owner: type, name: str, use: Use, label: str, inner: str) -> Any:
        for kind in users_classes(owner):
            value = self._use(Attributes(kind), name, use, inner)
            if value is not UNKNOWN:
                return MethodType(value.__func__, owner) if type(value) is classmethod else value
        self._escape(owner, label)
        return UNKNOWN

    def _bound(self, member: Any, owner: object, label: str) -> Any:
        """What a class's member is on an instance."""
        kind = type(member)
        if kind is FunctionType:
            self._call(member, [owner], {})
        elif kind is classmethod:
            self._call(member.__func__, [type(owner)], {})
        elif issubclass(kind, property):
            for function in filter(None, (member.fget, member.fset)):
                self._call(function, [owner], {})
        elif issubclass(kind, cached_property):
            name = member.attrname
            self._use(Entries(vars(owner)), name, Use.STORE, f"{label}.{name}")
            self._call(member.func, [owner], {})
        elif kind is partialmethod:
            self._call(member.func, [owner, *member.args], member.keywords)
        elif hasattr(kind, "__get__") and kind is not staticmethod:
            self._escape(owner, label)
            self._escape(member)
        else:
            return member
        return UNKNOWN

    def _add_record(self, owner: object, label: str) -> None:
        self._records.append((owner, label))
        self._pending += [partial(self._try, owner, label, *each) for each in self._loose]
        if self._reflection:
            self._pending.append(partial(self._read_unnamed, owner, label))

    def _loosen(self, links: Sequence[Link], use: Use) -> None:
        """Its first items do not matter, since an escaped container counts as read whole."""
        chain = tuple(itertools.dropwhile(lambda link: link.kind is not Kind.ATTRIBUTE, links))
        if chain and (chain, use) not in self._loose:
            self._loose.add((chain, use))
            self._pending += [partial(self._try, *each, chain, use) for each in self._records]
            if chain[0].key == "__dict__":
                self._reflect(Reflection.FIELDS)

    def _try(self, owner: Any, label: str, chain: Chain, use: Use) -> None:
        name, is_class = chain[0].key, issubclass(type(owner), type)
        classes = users_classes(owner if is_class else type(owner))
        members = [vars(each)[name] for each in classes if name in vars(each)]
        is_added = len(chain) == 1 and use is Use.STORE and not is_class
        is_local = issubclass(type(owner), threading.local)
        if members or is_added or is_local or name in (instance_dict(owner) or ()):
            self._follow(owner, chain, use, label)
        elif libraries.is_impure_method(owner, name):
            self._refuse(f"it uses {label}.{name}")
        for member in () if is_class else members[1:]:  # which `super()` reaches
            self._escape(self._bound(member, owner, label), label)

    def _reflect(self, reach: Reflection) -> None:
        if reach > self._reflection:
            self._reflection = reach
            self._pending += [partial(self._read_unnamed, *each) for each in self._records]

    def _read_unnamed(self, owner: Any, label: str) -> None:
        """For code such as `getattr(owner, name)`."""
        kind = type(owner)
        if issubclass(kind, ModuleType) and libraries.is_library_module(vars(owner)):
            return
        names = {
            name
            for each in users_classes(owner if issubclass(kind, type) else kind)
            for name, member in vars(each).items()
            if self._reflection is Reflection.METHODS or not callable(member)
        }
        for holder in () if issubclass(kind, type) else holders_of(owner):
            usage = self._usage(holder, label)
            usage.reads_all = usage.stores_any = True
            names.update(name for name in usage.before if type(name) is str)
        for name in names:
            if not name.startswith("__"):
                self._follow(owner, [Link(Kind.ATTRIBUTE, name)], Use.READ, label)
