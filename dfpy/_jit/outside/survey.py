"""Follows a function's code, before it runs, to all that it may read or write outside itself.

A chain from a global, a closure or a known argument is followed exactly. The object at its end
*escapes*: code that is not followed may get it. So an escaped container counts as read whole, and
chains from unknown variables are tried on every escaped object. Libraries' code is not read.
"""

from __future__ import annotations

import io
import itertools
import os
import sys
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property, partial, partialmethod
from importlib.util import resolve_name
from types import (
    BuiltinMethodType,
    CellType,
    CodeType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any, Final, final

import numpy as np

from dfpy._autodiff.cell import Cell
from dfpy._jit.outside import arrays, libraries
from dfpy._jit.outside.bytecode import Access, Kind, Link, Use, accesses_of, text_of
from dfpy._jit.outside.holders import (
    MISSING,
    Attributes,
    Entries,
    Holder,
    Items,
    Slots,
    Variable,
    holders_of,
    instance_dict,
    items_holder,
)
from dfpy._jit.outside.randomness import Randomness, is_generator
from dfpy._jit.trees import is_value
from dfpy._tensor.core import Core
from dfpy._tensor.gradients import Gradients
from dfpy._tensor.state import State
from dfpy.nn._holders import attributes_of, items_of
from dfpy.nn._module import Module

_MOST_OBJECTS: Final = 50_000
_UNKNOWN: Final = object()  # a value that cannot be had without running code
_APPENDS: Final = {list: ("append", "extend"), deque: ("append", "extend"), set: ("add",)}
_CONSTRUCTORS: Final = {"__new__", "__init__", "__post_init__"}
_NOT_IMPLICIT: Final = {*_CONSTRUCTORS, "__repr__", "__str__", "__init_subclass__", "__del__"}
_NOT_IMPLICIT.update(("__annotate_func__", "__getstate__", "__setstate__", "__replace__"))


@dataclass
class Usage:
    """What the code may do with one holder."""

    holder: Holder
    label: str
    before: dict[Any, Any]
    is_foreign: bool  # it is inside a library's object, which changes it as it likes
    reads: dict[Any, str] = field(default_factory=dict)  # with each key's label
    stores: dict[Any, str] = field(default_factory=dict)
    counts: set[Any] = field(default_factory=set)  # the keys that it adds to
    reads_all: bool = False
    stores_any: bool = False

    def is_read(self, key: object) -> bool:
        return self.reads_all or key in self.reads


@final
class Survey:
    def __init__(self, randomness: Randomness) -> None:
        self.usages: dict[tuple[type, int], Usage] = {}
        self.arrays: dict[object, arrays.ArrayWatch] = {}
        # Of what is in no holder: how to read it, its label and its value.
        self.readings: list[tuple[Callable[[], object], str, object]] = []
        self.schedules: list[object] = []  # which dfpy calls anew at every replay
        self.obstacle = ""  # why no trace could stand for later calls
        self._randomness = randomness
        self._escaped: dict[int, object] = {}
        self._records: list[tuple[Any, str]] = []  # the escaped objects that have attributes
        self._loose: dict[str, set[tuple[tuple[Link, ...], Use]]] = {}  # by their first attribute
        self._entered: dict[tuple[int, ...], object] = {}
        self._reflection = 0  # 1 if code reads fields that it does not name, and 2 if methods too
        self._pending: list[Callable[[], object]] = []
        self._not_imported: set[str] = set()

    def add_call(self, f: object, args: Sequence[object], kwargs: Mapping[str, object]) -> None:
        self._call(f, args, kwargs)
        self._finish()

    def add(self, given: object, label: str) -> None:
        """Something that the function turned out to reach."""
        self._escape(given, label)
        self._finish()

    def has(self, given: object) -> bool:
        return id(given) in self._escaped

    def check_imports(self) -> None:
        """After the function has run. A module that it imported first has not been surveyed."""
        for name in self._not_imported & sys.modules.keys():
            self._refuse(f"it imports {name}")

    def _finish(self) -> None:
        while self._pending and len(self._escaped) <= _MOST_OBJECTS:
            self._pending.pop()()
        if self._pending:
            self._refuse("it reaches too many objects to check at each call")

    def _refuse(self, reason: str) -> None:
        self.obstacle = self.obstacle or reason

    # Functions

    def _call(self, f: Any, args: Sequence[object], kwargs: Mapping[str, object]) -> None:
        kind = type(f)
        if kind is MethodType:
            self._call(f.__func__, (f.__self__, *args), kwargs)
        elif kind is partial:
            self._call(f.func, (*f.args, *args), {**f.keywords, **kwargs})
        elif kind is FunctionType and not libraries.is_library_module(f.__globals__):
            self._enter(f, args, kwargs)
        elif kind is FunctionType and "__wrapped__" in vars(f) and _is_jitted(f):
            self._call(f.__wrapped__, args, kwargs)
        elif kind is FunctionType:
            self._library_function(f, f.__qualname__)
            self._escape_all(*args, *kwargs.values())
        else:
            self._escape_all(f, *args, *kwargs.values())

    def _enter(self, f: FunctionType, args: Sequence[object], kwargs: Mapping[str, object]) -> None:
        key = id(f), *map(id, args), *map(id, kwargs.values())
        if key in self._entered:
            return
        self._entered[key], code = (f, args), f.__code__
        positional = code.co_varnames[: code.co_argcount]
        names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        given = dict(zip(positional, args)) | {n: each for n, each in kwargs.items() if n in names}
        self._escape_all(*args[len(positional) :], *[kwargs[n] for n in kwargs.keys() - names])
        defaults = dict(zip(positional[::-1], (f.__defaults__ or ())[::-1]))
        scope = defaults | (f.__kwdefaults__ or {}) | given
        scope |= dict(zip(code.co_freevars, f.__closure__ or ()))
        self._pending.append(partial(self._read_code, code, f, scope, {*given, *code.co_freevars}))

    def _read_code(
        self, code: CodeType, f: FunctionType, scope: dict[str, Any], certain: set[str]
    ) -> None:
        """`scope` has what variables start as. Those that are not `certain` may be anything else."""
        found, assigned = accesses_of(code)
        certain = certain - (assigned - set(f.__code__.co_freevars))
        frame = _Frame(f, scope, certain)
        for access in found:
            if not (access.shown_by is not None and self._is_only_shown(access, frame)):
                self._access(access, frame)
        for inner in code.co_consts:
            if type(inner) is CodeType:
                shared = {name: scope[name] for name in inner.co_freevars if name in scope}
                self._read_code(inner, f, shared, certain & shared.keys())

    def _is_only_shown(self, access: Access, frame: _Frame) -> bool:
        value = frame.peek(access.chain)
        if isinstance(value, Iterator) and not isinstance(value, itertools.count | io.IOBase):
            return False
        return all(libraries.only_prints(frame.peek(each)) for each in access.shown_by or ())

    def _library_function(self, f: Any, label: str) -> None:
        if libraries.is_impure(f):
            self._refuse(f"it calls {label}")
        elif f is os.getenv:
            self._escape(os.environ, "os.environ")
        elif libraries.is_among(f, libraries.READS_FIELDS):
            self._reflect(1)
        elif libraries.is_among(f, libraries.READS_ANY_NAME):
            self._reflect(2)
        elif (wrapped := (instance_dict(f) or {}).get("__wrapped__")) is not None:
            self._escape(wrapped, label)

    # Chains

    def _access(self, access: Access, frame: _Frame) -> None:
        (kind, name), *links = access.chain
        use = Use.READ if links else access.use
        value: object = _UNKNOWN
        if kind is Kind.IMPORT:
            self._import(name, frame.function.__globals__)
        elif kind is Kind.GLOBAL:
            names = frame.function.__globals__
            if name in names or name not in frame.builtins or use is Use.STORE:
                value = self._use(Entries(names), name, use, name)
            else:
                value = frame.builtins[name]
            if value is super:  # whose `self` is implicit
                self._escape(frame.peek([Link(Kind.VARIABLE, frame.first_parameter)]), "self")
        elif kind is Kind.VARIABLE and name in frame.scope:
            value = frame.scope[name]
            if type(value) is CellType:
                value = self._use(Variable(value), "cell_contents", use, name)
            elif use is Use.STORE:
                return
            if name not in frame.certain:
                self._loosen(links, access.use)
        self._follow(value, links, access.use, name or "", frame)

    def _follow(
        self, value: Any, links: Sequence[Link], use: Use, label: str, frame: _Frame | None = None
    ) -> None:
        for at, link in enumerate(links):
            if value is _UNKNOWN:
                return self._loosen(links[at:], use)
            own_use, inner = use if at == len(links) - 1 else Use.READ, label + text_of([link])
            if link.kind is Kind.ATTRIBUTE:
                value = self._attribute(value, link.key, own_use, label, inner)
            else:
                key = frame.peek([link.key]) if frame else _constant(link.key)
                value = self._item(value, key, own_use, label, inner)
            label = inner
        if use is Use.CALL_BARE and libraries.seeds_itself(value):
            self._randomness.may_seed_itself = True
        return self._escape(value, label)

    def _use(self, holder: Holder, key: Any, use: Use, label: str, is_foreign: bool = False) -> Any:
        """Note it, and give the value that the code gets."""
        usage = self._usage(holder, label, is_foreign)
        value = usage.before.get(key, MISSING)
        if use in (Use.STORE, Use.ADD, Use.UPDATE):
            usage.stores.setdefault(key, label)
        if use is Use.ADD and (type(value) is int or value is MISSING):
            usage.counts.add(key)
        elif use is not Use.STORE:
            usage.reads.setdefault(key, label)
            return _UNKNOWN if value is MISSING else value
        return None

    def _read(self, read: Callable[[], object], label: str) -> object:
        self.readings.append((read, label, read()))
        return self.readings[-1][2]

    def _usage(self, holder: Holder, label: str, is_foreign: bool = False) -> Usage:
        if holder.identity not in self.usages:
            self.usages[holder.identity] = Usage(holder, label, holder.contents(), is_foreign)
        return self.usages[holder.identity]

    def _item(self, owner: Any, key: Any, use: Use, label: str, inner: str) -> Any:
        kind = type(owner)
        is_index = (
            type(key) is int and kind in (list, tuple, np.ndarray) and getattr(owner, "ndim", 1)
        )
        if is_index and kind is list and 0 <= key < len(owner):
            return self._use(Items(owner), key, use, inner)
        if is_index and kind is tuple and -len(owner) <= key < len(owner):
            return owner[key]
        if is_index and kind is np.ndarray and -len(owner) <= key < len(owner):
            return self._watch(owner[key, ...], inner, (id(owner), key))
        if issubclass(kind, dict) and libraries.package_of(kind) in ("builtins", "collections"):
            is_simple = libraries.is_library_class(kind) and type(key) in (int, str)
            if is_simple and (key in owner or use is not Use.READ or kind is dict):
                return self._use(Entries(owner), key, use, inner)
        self._escape(owner, label)
        return _UNKNOWN

    def _attribute(self, owner: Any, name: str, use: Use, label: str, inner: str) -> Any:
        kind = type(owner)
        if libraries.is_impure_method(owner, name):
            self._refuse(f"it uses {inner}")
        if name in _APPENDS.get(kind, ()):
            self._usage(Items(owner), label).stores_any = True
            return None
        if is_value(owner) or (name in arrays.LAYOUT_NAMES and kind is np.ndarray):
            return None
        if name == "__dict__":
            self._reflect(1)
        if issubclass(kind, type):
            return self._class_attribute(owner, name, use, label, inner)
        if issubclass(kind, ModuleType) and use is not Use.STORE:
            with suppress(Exception):
                getattr(owner, name)  # which may load it

        defining = next((each for each in kind.__mro__ if name in vars(each)), None)
        member = MISSING if defining is None else vars(defining)[name]
        is_own = defining is not None and not libraries.is_library_class(defining)
        if any("__setattr__" in vars(each) for each in _own_classes(kind)) and use is not Use.READ:
            self._escape(owner, label)
        if type(member) is MemberDescriptorType and is_own:
            return self._use(Slots(owner), name, use, inner)
        attributes = instance_dict(owner)
        if attributes is not None and not hasattr(type(member), "__set__"):
            is_local = issubclass(kind, threading.local)
            value = self._use(
                Attributes(owner) if is_local else Entries(attributes), name, use, inner
            )
            if name in attributes or use in (Use.STORE, Use.ADD):
                return value
        if defining is not None and is_own:
            self._use(Attributes(defining), name, Use.READ, inner)
            return self._bound(member, owner, label)
        self._escape(owner, label)
        return _UNKNOWN

    def _class_attribute(self, owner: type, name: str, use: Use, label: str, inner: str) -> Any:
        for kind in _own_classes(owner):
            value = self._use(Attributes(kind), name, use, inner)
            if name in vars(kind) or use is Use.STORE:
                return MethodType(value.__func__, owner) if type(value) is classmethod else value
        if _own_classes(owner):
            self._escape(owner, label)
        return _UNKNOWN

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
        elif issubclass(kind, cached_property | partialmethod):
            if name := getattr(member, "attrname", None):
                self._use(Entries(vars(owner)), name, Use.STORE, f"{label}.{name}")
            self._call(member.func, [owner, *getattr(member, "args", ())], {})
        elif hasattr(kind, "__get__") and kind is not staticmethod:
            self._reflect(1)
            self._escape_all(owner, member)
        else:
            return member
        return _UNKNOWN

    def _import(self, name: str, names: Mapping[str, Any]) -> None:
        with suppress(ImportError):
            name = resolve_name(name, names.get("__package__"))
        if name not in sys.modules:
            self._not_imported.add(name)
        for each in (name, name.partition(".")[0]):
            self._escape(sys.modules.get(each), each)

    def _loosen(self, links: Sequence[Link], use: Use) -> None:
        """A chain from an unknown object. If that is a container, it has escaped whole."""
        chain = tuple(itertools.dropwhile(lambda link: link.kind is not Kind.ATTRIBUTE, links))
        if chain and (chain, use) not in (known := self._loose.setdefault(chain[0].key, set())):
            known.add((chain, use))
            if chain[0].key == "__dict__":
                self._reflect(1)
            for owner, label in self._records:
                self._pending.append(partial(self._try, owner, label, chain, use))

    def _try(self, owner: Any, label: str, chain: tuple[Link, ...], use: Use) -> None:
        name, classes = (
            chain[0].key,
            _own_classes(owner if isinstance(owner, type) else type(owner)),
        )
        members = [vars(each)[name] for each in classes if name in vars(each)]
        is_stored = (
            len(chain) == 1 and use is Use.STORE and not isinstance(owner, ModuleType | type)
        )
        if members or is_stored or name in (instance_dict(owner) or ()):
            self._follow(owner, chain, use, label)
        elif libraries.is_impure_method(owner, name):
            self._refuse(f"it uses {label}.{name}")
        for member in members[1:] if not isinstance(owner, type) else ():  # for `super()`
            self._escape(self._bound(member, owner, label), label)

    # Objects

    def _escape_all(self, *values: object) -> None:
        for value in values:
            self._escape(value, "")

    def _escape(self, value: object, label: str, is_foreign: bool = False) -> None:
        if value is not _UNKNOWN and not is_value(value) and id(value) not in self._escaped:
            self._escaped[id(value)] = value
            label = label or getattr(value, "__qualname__", f"a {type(value).__name__}")
            self._pending.append(partial(self._examine, value, label, is_foreign))

    def _examine(self, value: Any, label: str, is_foreign: bool) -> None:
        kind = type(value)
        if issubclass(kind, Core):
            if value._tape is not None and not value._tape.spent:
                self._refuse(f"{label} has a tape that began outside it")
        elif kind is Gradients:
            if value._values:
                self._refuse(f"it reads the gradients in {label}")
        elif arrays.is_array(value):
            self._watch(value, label, id(value))
        elif is_generator(value):
            self._watch_generator(value, label)
        elif kind in (FunctionType, MethodType, partial):
            self._call(value, (), {})
            if kind is FunctionType and vars(value):
                self._records.append((value, label))
        elif kind in (staticmethod, classmethod):
            self._escape(value.__func__, label)
        elif kind is BuiltinMethodType and not isinstance(value.__self__, ModuleType | None):
            self._escape(value.__self__, label)
        elif kind in (weakref.ref, ContextVar):
            read = value if kind is weakref.ref else partial(value.get, None)
            self._escape(self._read(read, label), label)
        elif not issubclass(kind, libraries.INERT):
            self._examine_object(value, label, is_foreign)

    def _examine_object(self, value: Any, label: str, is_foreign: bool) -> None:
        kind = type(value)
        is_class = issubclass(kind, type)
        if callable(value) and libraries.is_library_class(value if is_class else kind):
            self._library_function(value, label)
        is_running = issubclass(kind, Iterator) and not _own_classes(kind)
        if (is_running and not is_foreign) or libraries.package_of(kind) == "queue":
            self._refuse(f"it takes items from {label}")
        if libraries.package_of(value) == "torch" or libraries.package_of(kind) == "torch":
            self._randomness.watch(sys.modules["torch"].default_generator, "PyTorch's generator")

        if holder := items_holder(value):
            usage = self._usage(holder, label, is_foreign)
            usage.reads_all = usage.stores_any = True
            for key, item in usage.before.items():
                self._escape(item, f"{label}[{key!r:.20}]", is_foreign)
                self._escape(key, f"a key of {label}", is_foreign)
            self._escape(
                getattr(value, "default_factory", None) if issubclass(kind, dict) else None, label
            )
        elif issubclass(kind, tuple | frozenset):
            for at, item in enumerate(value):
                self._escape(item, f"{label}[{at}]", is_foreign)
        elif not is_class and not issubclass(kind, ModuleType):
            self._read_by_libraries(value, label, is_foreign)

        for each in _own_classes(value if is_class else kind):
            for name, member in vars(each).items():
                is_special = name.startswith("__") and callable(member)
                if is_class and (
                    name in _CONSTRUCTORS or (is_special and name not in _NOT_IMPLICIT)
                ):
                    self._escape(member, f"{label}.{name}")
                elif is_special and name not in _NOT_IMPLICIT and _is_implicit_on(value, name):
                    self._escape(self._bound(member, value, label), label)
        if _own_classes(value if is_class else kind) or (instance_dict(value) and not is_foreign):
            self._records.append((value, label))
            for chains in list(self._loose.values()):
                self._pending += [partial(self._try, value, label, *each) for each in chains]
            self._pending += [partial(self._read_unnamed, value, label)] * bool(self._reflection)

    def _read_by_libraries(self, value: Any, label: str, is_foreign: bool) -> None:
        """The attributes that the methods of its classes from libraries may use."""
        classes = [each for each in type(value).__mro__ if libraries.is_library_class(each)]
        is_dfpy = any(libraries.package_of(each) == "dfpy" for each in classes)
        names = {name for each in classes for name in libraries.names_used_by(each)}
        attributes = {str(name): each for name, each in attributes_of(value)}
        if issubclass(type(value), Module):
            names = {n for n, each in attributes.items() if n in names or _may_hold_state(each)}
            usage = self._usage(Entries(vars(value)), label)
            usage.reads_all |= names >= attributes.keys()
            usage.stores_any = True
            self._use(usage.holder, "_mode", Use.UPDATE, f"the mode of {label}")
            if not usage.reads_all:
                self._read(vars(value).__len__, label)
        elif is_dfpy:  # an optimizer or the like, whose state is in cells
            held = [each.value if type(each) is Cell else each for each in attributes.values()]
            self.schedules += [each for each in held if callable(each)]
            names = {name for name, each in attributes.items() if isinstance(each, Module)}
        is_foreign = not is_dfpy and type(value) is not SimpleNamespace
        for holder in holders_of(value):
            for name in names & holder.contents().keys():
                inner = f"{label}.{name}"
                self._escape(
                    self._use(holder, name, Use.UPDATE, inner, is_foreign), inner, is_foreign
                )

    def _reflect(self, level: int) -> None:
        if level > self._reflection:
            self._reflection = level
            self._pending += [partial(self._read_unnamed, *each) for each in self._records]

    def _read_unnamed(self, owner: Any, label: str) -> None:
        """For code such as `getattr(owner, name)`."""
        if isinstance(owner, ModuleType) and libraries.is_library_module(vars(owner)):
            return
        classes = _own_classes(owner if isinstance(owner, type) else type(owner))
        if (
            not classes
            and libraries.package_of(type(owner)) == "dfpy"
            and not isinstance(owner, Module)
        ):
            return
        names = {
            name
            for each in classes
            for name, member in vars(each).items()
            if self._reflection > 1 or not callable(member)
        }
        for holder in () if isinstance(owner, type) else holders_of(owner):
            usage = self._usage(holder, label)
            usage.reads_all = usage.stores_any = True
            names.update(name for name in usage.before if type(name) is str)
        for name in names:
            if not name.startswith("__"):
                self._follow(owner, [Link(Kind.ATTRIBUTE, name)], Use.READ, label)

    def _watch(self, array: Any, label: str, key: object) -> None:
        if reason := arrays.why_not_watched(array):
            self._refuse(f"{label} is {reason}")
        elif key not in self.arrays and not arrays.is_frozen(array):
            self.arrays[key] = arrays.ArrayWatch(array, label)

    def _watch_generator(self, source: Any, label: str) -> None:
        try:
            self._randomness.watch(source, label)
        except NotImplementedError:  # the system's own has no state
            self._refuse(f"it draws from {label}")
        self._records.append((source, label))


@final
class _Frame:
    """What the variables of one function stand for."""

    def __init__(self, function: FunctionType, scope: dict[str, Any], certain: set[str]) -> None:
        self.function, self.scope, self.certain = function, scope, certain
        self.builtins: dict[str, Any] = function.__builtins__
        self.first_parameter = next(iter(function.__code__.co_varnames), "")

    def peek(self, chain: Sequence[Link]) -> Any:
        """The value of a chain of plain attributes, which is not noted as read."""
        (kind, name), *links = chain
        value: Any = _constant(chain[0])
        if kind is Kind.GLOBAL:
            value = self.function.__globals__.get(name, self.builtins.get(name, _UNKNOWN))
        elif kind is Kind.VARIABLE and name in self.certain:
            value = self.scope[name]
            if type(value) is CellType:
                value = Variable(value).contents().get("cell_contents", _UNKNOWN)
        for link in links:
            attributes = instance_dict(value) or {}
            if link.kind is Kind.ATTRIBUTE and link.key in attributes:
                value = attributes[link.key]
            elif link.kind is Kind.ATTRIBUTE and isinstance(value, (*libraries.INERT, io.IOBase)):
                value = getattr(value, link.key, _UNKNOWN)
            else:
                return _UNKNOWN
        return value


def _constant(link: Link) -> object:
    return link.key if link.kind is Kind.CONSTANT else _UNKNOWN


def _own_classes(kind: type) -> list[type]:
    return [each for each in kind.__mro__ if not libraries.is_library_class(each)]


def _is_jitted(f: FunctionType) -> bool:
    return f.__globals__.get("__name__") == "dfpy._jit.function"


def _is_implicit_on(owner: object, name: str) -> bool:
    """A dataclass's `==` reads every field, and nobody compares modules."""
    return name not in ("__eq__", "__hash__") or not isinstance(owner, Module)


def _may_hold_state(value: object, depth: int = 8) -> bool:
    """Whether `parameters()` may look at it."""
    if value is None or issubclass(type(value), State | Module) or not depth:
        return True
    return any(
        each is not None and _may_hold_state(each, depth - 1) for _, each in items_of(value) or ()
    )
