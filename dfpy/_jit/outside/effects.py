"""What a traced function did to the holders that were surveyed."""

from __future__ import annotations

import gc
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from operator import is_
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from dfpy._core.device import Call
from dfpy._ir.tracer import Traced
from dfpy._jit.outside.findings import Usage
from dfpy._jit.outside.holders import ALL, END, MISSING, Items
from dfpy._jit.trees import is_data, is_same
from dfpy._tensor.core import Core


class Change(NamedTuple):
    usage: Usage
    key: Any
    value: Any

    @property
    def label(self) -> str:
        usage = self.usage
        return usage.stores.get(self.key) or usage.reads.get(self.key) or usage.label

    @property
    def is_counter(self) -> bool:
        """A count or a log that the function does not read, and which is kept only at a trace."""
        usage = self.usage
        if self.key is END:
            return not usage.reads_all and not holds(self.value, is_data)
        return self.key in usage.counts and type(self.value) is int and not usage.is_read(self.key)

    def undoing(self) -> Call:
        holder, before = self.usage.holder, self.usage.before
        if self.key is END or self.key is ALL:
            return holder.write(ALL, list(before.values()))
        return holder.write(self.key, before.get(self.key, MISSING))


def changes_in(usages: Iterable[Usage]) -> Iterator[Change]:
    """Only where the code can write, since another thread may have written elsewhere."""
    for usage in usages:
        if not (usage.stores or usage.stores_any):
            continue
        before, now = usage.before, usage.holder.contents()
        if type(usage.holder) is Items and usage.stores_any:
            old, new = list(before.values()), list(now.values())
            if len(old) == len(new) and all(map(is_, old, new)):
                continue
            if added := _appended(usage.holder.owner, old, new):
                yield Change(usage, END, added)
                continue
            if len(old) != len(new) or isinstance(usage.holder.owner, set):
                yield Change(usage, ALL, new)
                continue
        for key in before | now if usage.stores_any else usage.stores:
            if not is_same(value := now.get(key, MISSING), before.get(key, MISSING)):
                yield Change(usage, key, value)


def _appended(owner: object, old: list[object], new: list[object]) -> list[object]:
    """The new items, if they were only added. A full deque drops its oldest for them."""
    if isinstance(owner, set):
        return list(owner.difference(old)) if owner.issuperset(old) else []
    is_full = isinstance(owner, deque) and len(new) == owner.maxlen
    for dropped in range(len(old) + 1 if is_full else 1):
        if all(map(is_, old[dropped:], new)):
            return new[len(old) - dropped :]
    return []


def is_traced(given: object) -> bool:
    return type(given) is Traced


def holds(
    value: object,
    is_wanted: Callable[[object], bool],
    is_skipped: Callable[[object], bool] = lambda _: False,
) -> bool:
    """Whether it is, or refers to, such an object."""
    return any(map(is_wanted, referents(value, is_skipped)))


def referents(value: object, is_skipped: Callable[[object], bool]) -> Iterator[Any]:
    pending, seen = [value], set()
    while pending:
        each = pending.pop()
        if id(each) in seen or is_skipped(each) or issubclass(type(each), type | ModuleType):
            continue
        yield each
        seen.add(id(each))
        if type(each) is FunctionType:
            pending += each.__closure__, each.__defaults__
        elif issubclass(type(each), Core):
            pending += [each._value.data] if is_data(each) else []  # type: ignore[attr-defined]
        elif not is_traced(each):
            pending += gc.get_referents(each)
