"""What a survey has found so far, and the work that it has left."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Final

from dfpy._jit.outside import arrays
from dfpy._jit.outside.bytecode import Use
from dfpy._jit.outside.holders import MISSING, Holder
from dfpy._jit.outside.randomness import Randomness

UNKNOWN: Final = object()  # a value that cannot be had without running code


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
    reads_size: bool = False
    stores_any: bool = False

    def is_read(self, key: object) -> bool:
        return self.reads_all or key in self.reads


class Findings(ABC):
    """A label names a thing as the code does, for messages."""

    def __init__(self, randomness: Randomness) -> None:
        self.usages: dict[tuple[type, int], Usage] = {}
        self.arrays: dict[object, arrays.ArrayWatch] = {}
        # Of what is in no holder: how to read it, its label and its value.
        self.readings: list[tuple[Callable[[], object], str, object]] = []
        self.caches: list[tuple[object, str]] = []  # the functions under `lru_cache`
        self.tests_identity = False
        self.obstacle = ""  # why no trace could stand for later calls
        self._randomness = randomness
        self._pending: list[Callable[[], object]] = []

    @abstractmethod
    def _escape(self, value: object, label: str = "", is_foreign: bool = False) -> None:
        """Code that is not followed may get this value."""

    @abstractmethod
    def _call(self, f: Any, args: Sequence[object], kwargs: Mapping[str, object]) -> None:
        """It may be called with these arguments, and perhaps more."""

    def _refuse(self, reason: str) -> None:
        self.obstacle = self.obstacle or reason

    def _usage(self, holder: Holder, label: str, is_foreign: bool = False) -> Usage:
        if holder.identity not in self.usages:
            self.usages[holder.identity] = Usage(holder, label, holder.contents(), is_foreign)
        return self.usages[holder.identity]

    def _use(self, holder: Holder, key: Any, use: Use, label: str, is_foreign: bool = False) -> Any:
        """Note it, and give the value that the code goes on with."""
        usage = self._usage(holder, label, is_foreign)
        value = usage.before.get(key, MISSING)
        if use in (Use.STORE, Use.ADD, Use.UPDATE):
            usage.stores.setdefault(key, label)
        if use is Use.ADD and (type(value) is int or value is MISSING):
            usage.counts.add(key)
        elif use is not Use.STORE:
            usage.reads.setdefault(key, label)
            return UNKNOWN if value is MISSING else value
        return None

    def _watch(self, array: Any, label: str, key: object) -> None:
        if reason := arrays.why_not_watched(array):
            self._refuse(f"{label} is {reason}")
        elif key not in self.arrays and not arrays.is_frozen(array):
            self.arrays[key] = arrays.ArrayWatch(array, label)
