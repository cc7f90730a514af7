"""Tells the user's code, which the survey reads, from libraries', of which it knows a few facts."""

from __future__ import annotations

import builtins
import copy
import dataclasses
import io
import logging
import operator
import sys
import sysconfig
import threading
import time
import warnings
from collections.abc import Mapping
from enum import IntEnum
from functools import cache
from pathlib import Path
from types import BuiltinMethodType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any, Final

from dfpy._caching import cached_by_class
from dfpy._jit.outside.holders import instance_dict

_FOLDERS: Final = tuple(
    str(Path(sysconfig.get_path(name))) for name in ("stdlib", "platstdlib", "purelib", "platlib")
)
_IMMUTABLE_TYPE: Final = 1 << 8

_LOGGERS: Final = (logging.Logger, logging.LoggerAdapter)
OUTPUTS: Final = (*_LOGGERS, io.IOBase)
# Nothing in these decides a result.
INERT: Final = (*_LOGGERS, logging.Handler, threading.Thread, CodeType)
_PRINTING: Final = {
    *(print, len, str, repr, int, float, round, format, type, next),
    *(warnings.warn, time.time, time.perf_counter, time.monotonic),
    *(logging.debug, logging.info, logging.warning, logging.error, logging.log),
}
_READS_FIELDS: Final = {
    *(vars, copy.copy, copy.deepcopy, dataclasses.asdict, dataclasses.astuple, dataclasses.replace),
    *(hasattr, setattr, delattr, operator.attrgetter),
}
_READS_METHODS: Final = {getattr, operator.methodcaller}

# What these give depends on the world outside Python's objects.
_IMPURE_MODULES: Final = {"time", "secrets", "uuid", "subprocess", "socket", "glob"}
_IMPURE_NAMES: Final = {
    "builtins": {"input", "eval", "exec", "globals"},
    "io": {"open"},
    "posix": {"urandom", "getpid", "listdir", "stat"},
    "nt": {"urandom", "getpid", "listdir", "stat"},
    "random": {"SystemRandom"},
    "genericpath": {"exists", "isfile"},
    "numpy": {"load", "loadtxt", "genfromtxt", "fromfile"},
}
_IMPURE_METHODS: Final = {
    "datetime": {"now", "utcnow", "today"},
    "pathlib": {"read_text", "read_bytes", "open", "exists", "is_file", "glob", "iterdir", "stat"},
    "logging": {"isEnabledFor", "getEffectiveLevel", "level"},
    "random": {"seed", "getstate", "setstate"},
    "numpy": {"seed", "spawn", "state", "get_state", "set_state"},
}
# Their objects' contents lie outside Python's objects.
SHARED_MEMORY: Final = {"multiprocessing", "ctypes", "mmap"}
# Called with no arguments, these take a seed from the system.
_SEEDED: Final = {
    "default_rng",
    "RandomState",
    "SeedSequence",
    "PCG64",
    "Philox",
    "MT19937",
    "Random",
}


def package_of(given: object) -> str:
    """Of a class or a function."""
    name = getattr(given, "__module__", None) if callable(given) else None
    return name.partition(".")[0].lstrip("_") if isinstance(name, str) else ""


def is_library_module(names: Mapping[str, Any]) -> bool:
    """Given its globals. An installed package that uses dfpy is taken for the user's."""
    name, file = names.get("__name__"), names.get("__file__")
    if not isinstance(name, str) or name == "__main__":
        return False
    if not isinstance(file, str):
        return name in sys.builtin_module_names
    package = name.partition(".")[0]
    is_installed = file.startswith(_FOLDERS) or "-packages" in file
    return package == "dfpy" or (is_installed and not _uses_dfpy(package))


@cache
def _uses_dfpy(package: str) -> bool:
    if package in sys.stdlib_module_names or package in ("numpy", "torch"):
        return False
    for name, module in sys.modules.copy().items():
        if name.partition(".")[0] == package:
            for value in list((instance_dict(module) or {}).values()):
                if type(value) is ModuleType and value.__name__.partition(".")[0] == "dfpy":
                    return True
                if type(value) in (FunctionType, type) and package_of(value) == "dfpy":
                    return True
    return False


def users_classes(kind: type) -> list[type]:
    """Those that it is or derives from, and that are no library's."""
    return [each for each in kind.__mro__ if not is_library_class(each)]


@cached_by_class
def is_library_class(kind: type) -> bool:
    if kind.__flags__ & _IMMUTABLE_TYPE or not isinstance(kind.__module__, str):  # written in C
        return True
    module = sys.modules.get(kind.__module__)
    # A class that `exec` made in an empty scope claims to be built in.
    return module is not None and module is not builtins and is_library_module(vars(module))


@cached_by_class
def names_used_by(kind: type) -> frozenset[str]:
    """The attributes that a library class's own methods mention."""
    names: set[str] = set()
    for member in vars(kind).values():
        for function in (member.fget, member.fset) if type(member) is property else (member,):
            while type(function) is FunctionType:
                names.update(function.__code__.co_names)
                function = vars(function).get("__wrapped__")
    return frozenset(names)


class Reflection(IntEnum):
    """What code can reach without naming it."""

    NONE = 0
    FIELDS = 1
    METHODS = 2


def reflection_of(function: object) -> Reflection:
    if type(function) in (operator.attrgetter, operator.methodcaller):
        function = type(function)
    if _is_among(function, _READS_METHODS):
        return Reflection.METHODS
    return Reflection.FIELDS if _is_among(function, _READS_FIELDS) else Reflection.NONE


def only_prints(function: Any) -> bool:
    """Or only makes something to print."""
    if type(function) in (MethodType, BuiltinMethodType) and isinstance(function.__self__, OUTPUTS):
        return isinstance(function.__self__, _LOGGERS) or function.__name__ in ("write", "flush")
    return _is_among(function, _PRINTING)


def _is_among(given: object, functions: set[Any]) -> bool:
    """By identity, since it may not be hashable."""
    return any(given is each for each in functions)


def is_impure(function: object) -> bool:
    package = package_of(function)
    return package in _IMPURE_MODULES or _name_of(function) in _IMPURE_NAMES.get(package, ())


def is_impure_method(owner: Any, name: str) -> bool:
    kind = type(owner)
    if issubclass(kind, ModuleType):
        return name in _IMPURE_METHODS.get(owner.__name__.partition(".")[0], ())
    return name in _IMPURE_METHODS.get(package_of(owner if issubclass(kind, type) else kind), ())


def seeds_itself(function: object) -> bool:
    return package_of(function) in ("numpy", "random") and _name_of(function) in _SEEDED


def _name_of(function: object) -> object:
    return None if users_classes(type(function)) else getattr(function, "__name__", None)
