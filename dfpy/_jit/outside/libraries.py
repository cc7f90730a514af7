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
from functools import cache, lru_cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, Final

_FOLDERS: Final = tuple(
    str(Path(sysconfig.get_path(name))) for name in ("stdlib", "platstdlib", "purelib", "platlib")
)
_HEAP_TYPE: Final = 1 << 9

# Nothing in these decides a result.
INERT: Final = (logging.Logger, logging.LoggerAdapter, logging.Handler, threading.Thread, CodeType)
_PRINTING: Final = {
    *(print, len, str, repr, int, float, round, format, type, next),
    *(warnings.warn, time.time, time.perf_counter, time.monotonic),
    *(logging.debug, logging.info, logging.warning, logging.error, logging.log),
}
# These reach attributes that the code does not name. The second kind reach methods too.
READS_FIELDS: Final = {
    *(vars, copy.copy, copy.deepcopy, dataclasses.asdict, dataclasses.astuple, dataclasses.replace),
    *(hasattr, setattr, delattr, operator.attrgetter),
}
READS_ANY_NAME: Final = {getattr, operator.methodcaller}

# What these give depends on the world outside Python's objects.
_IMPURE_MODULES: Final = {"time", "secrets", "uuid", "subprocess", "socket", "glob"}
_IMPURE_NAMES: Final = {
    "builtins": {"input", "eval", "exec", "globals", "locals"},
    "io": {"open"},
    "posix": {"urandom", "getpid", "listdir", "stat"},
    "nt": {"urandom", "getpid", "listdir", "stat"},
    "genericpath": {"exists", "isfile"},
    "numpy": {"load", "loadtxt", "genfromtxt", "fromfile"},
}
_IMPURE_METHODS: Final = {
    "datetime": {"now", "utcnow", "today"},
    "pathlib": {"read_text", "read_bytes", "open", "exists", "is_file", "glob", "iterdir", "stat"},
    "random": {"seed", "getstate", "setstate"},
    "numpy": {"seed", "spawn", "state", "get_state", "set_state"},
}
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
    name = getattr(given, "__module__", None)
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
    modules = [
        each for name, each in sys.modules.copy().items() if name.partition(".")[0] == package
    ]
    return any(
        (
            vars(value).get("__name__", "") if type(value) is ModuleType else value.__module__ or ""
        ).partition(".")[0]
        == "dfpy"
        for module in modules
        for value in list(getattr(module, "__dict__", {}).values())
        if type(value) in (ModuleType, FunctionType, type)
    )


def is_library_class(kind: type) -> bool:
    if not kind.__flags__ & _HEAP_TYPE:
        return True
    module = sys.modules.get(kind.__module__)
    # A class that `exec` made in an empty scope claims to be built in.
    return module is not None and module is not builtins and is_library_module(vars(module))


@lru_cache(1024)
def names_used_by(kind: type) -> frozenset[str]:
    """The attributes that a library class's own methods mention."""
    names: set[str] = set()
    for member in vars(kind).values():
        for function in (member.fget, member.fset) if type(member) is property else (member,):
            while type(function) is FunctionType:
                names.update(function.__code__.co_names)
                function = vars(function).get("__wrapped__")
    return frozenset(names)


def only_prints(function: object) -> bool:
    """Or only makes something to print."""
    owner = getattr(function, "__self__", None)
    is_output = isinstance(owner, io.IOBase) and getattr(function, "__name__", "") in (
        "write",
        "flush",
    )
    return is_output or isinstance(owner, INERT) or is_among(function, _PRINTING)


def is_among(given: object, functions: set[Any]) -> bool:
    """By identity, since it may not be hashable."""
    return any(given is each for each in functions)


def is_impure(function: object) -> bool:
    package, name = package_of(function), getattr(function, "__name__", None)
    return package in _IMPURE_MODULES or name in _IMPURE_NAMES.get(package, ())


def is_impure_method(owner: object, name: str) -> bool:
    if isinstance(owner, ModuleType):
        return name in _IMPURE_METHODS.get(owner.__name__.partition(".")[0], ())
    return name in _IMPURE_METHODS.get(
        package_of(owner if isinstance(owner, type) else type(owner)), ()
    )


def seeds_itself(function: object) -> bool:
    return (
        package_of(function) in ("numpy", "random") and getattr(function, "__name__", "") in _SEEDED
    )
