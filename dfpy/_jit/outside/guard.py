"""Whether all that a trace read outside itself is still the same. It is asked at every call."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import chain, repeat
from operator import call, is_
from typing import Any, Final, NamedTuple, final

from dfpy._jit.outside.findings import Usage
from dfpy._jit.outside.holders import MISSING, Entries, Holder, Place
from dfpy._jit.outside.survey import Survey
from dfpy._jit.trees import is_same

_END: Final = (object(),)  # ends each view, so that an item cannot pass for its neighbour's
# A list is shorter, a variable or an attribute has been deleted, or a function has died.
_GONE: Final = LookupError, ValueError, ReferenceError
_ALL_MISSING: Final = repeat(MISSING)


class _Probe(NamedTuple):
    read: Callable[[], object]
    label: str
    place: Place | None


class _Whole(NamedTuple):
    holder: Holder
    label: str
    before: dict[Any, Any]


@final
class OutsideGuard:
    def __init__(self, survey: Survey, usages: Iterable[Usage], inputs: Collection[Place]) -> None:
        """`inputs` are the places that each call reads anew. All else must be as it was found."""
        self._arrays = list(survey.arrays.values())
        self._probes = [_Probe(read, label, None) for read, label, _ in survey.readings]
        self._wholes: list[_Whole] = []
        self._views: list[Iterable[object]] = []
        self._held: list[object] = []
        # The attributes of objects are many and small, and their order means nothing.
        self._attributes: list[tuple[dict[str, object], str, object]] = []
        self._sized: list[Any] = []
        self._sizes: list[int] = []
        self._size_labels: list[str] = []
        expected = [value for _, _, value in survey.readings]
        for usage in usages:
            expected += self._add(
                usage, {key for each, key in inputs if each.identity == usage.holder.identity}
            )
        # An object that can die is held weakly, so that an old trace keeps no old model alive.
        self._deaths: list[object] = []
        self._kept = [self._keeping(each) for each in expected]
        self._ids = list(map(id, expected))

        # A large model's step leaves none of this in the processor's caches. So the usual check
        # reads flat lists, and calls no reader for an entry of a dict.
        weak: list[tuple[Any, Any, object]] = []
        strong, others = list(self._attributes), []
        for (read, _, place), value, kept in zip(self._probes, expected, self._kept):
            if place and type(place.holder) is Entries and isinstance(place.holder.owner, dict):
                (strong if kept is value else weak).append((place.holder.owner, place.key, value))
            else:
                others.append((read, value))
        self._owners, self._keys, self._values = _columns(strong)
        self._weak_owners, self._weak_keys, values = _columns(weak)
        visited = *self._owners, *self._weak_owners, *self._values
        self._visited = list({id(each): each for each in visited}.values())
        self._readers = [read for read, _ in others]
        self._other_ids = [*map(id, values), *[id(value) for _, value in others]]

    def _add(self, usage: Usage, skipped: set[object]) -> list[object]:
        """Gives what its new probes expect."""
        holder, before, views = usage.holder, usage.before, usage.holder.views()
        if usage.reads_all and views and not skipped:
            self._wholes.append(_Whole(holder, usage.label, before))
            if isinstance(holder, Entries) and holder.are_attributes:
                self._expect_size(holder.owner, len(before), usage.label)
                self._attributes += [(holder.owner, *entry) for entry in before.items()]
            else:
                self._views += *views, _END
                self._held += *(before.keys() if views[1:] else ()), *before.values(), *_END
            return []
        labels = dict.fromkeys(before if usage.reads_all else (), usage.label) | usage.reads
        keys = [key for key in labels if key not in skipped]
        self._probes += [
            _Probe(holder.reader(key), labels[key], Place(holder, key)) for key in keys
        ]
        expected = [before.get(key, MISSING) for key in keys]
        if views and (usage.reads_all or usage.reads_size):
            size = len(before if usage.reads_all else holder.owner)  # with any counter
            self._expect_size(holder.owner, size, usage.label)
        return expected

    def _expect_size(self, owner: object, size: int, label: str) -> None:
        self._sized.append(owner)
        self._sizes.append(size)
        self._size_labels.append(label)

    def _keeping(self, value: object) -> object:
        try:
            return weakref.ref(value, self._deaths.append)
        except TypeError:
            return value

    @property
    def is_alive(self) -> bool:
        """Whether it could ever hold again."""
        return not self._deaths

    def holds(self) -> bool:
        self._visited.copy()  # so tight a loop fetches many of them at once
        try:
            entries = map(dict.get, self._owners, self._keys, _ALL_MISSING)
            weak = map(dict.get, self._weak_owners, self._weak_keys, _ALL_MISSING)
            ids = [*map(id, weak), *map(id, map(call, self._readers))]
            is_identical = ids == self._other_ids and all(map(is_, entries, self._values))
            if self._deaths or not (is_identical or self._are_equal()):
                return False
            if list(map(len, self._sized)) != self._sizes:
                return False
        except _GONE:
            return False
        if self._views and not all(map(is_, chain.from_iterable(self._views), self._held)):
            now = list(chain.from_iterable(self._views))
            if len(now) != len(self._held) or not all(map(is_same, now, self._held)):
                return False
            self._held = now
        return not self._arrays or all(each.is_unchanged() for each in self._arrays)

    def _are_equal(self) -> bool:
        """A number or a string may have been made anew."""
        values = [probe.read() for probe in self._probes]
        return all(map(self._is_expected, range(len(values)), values)) and all(
            owner[name] is value or is_same(owner[name], value)
            for owner, name, value in self._attributes
        )

    def _is_expected(self, at: int, value: object) -> bool:
        kept = self._kept[at]
        is_dead = type(kept) is weakref.ref and id(kept) != self._ids[at] and kept() is None
        return not is_dead and (id(value) == self._ids[at] or is_same(value, kept))

    def changes(self) -> Iterator[tuple[str, Place | None]]:
        """A label for each thing that differs, and its place if it has one."""
        for at, (read, label, place) in enumerate(self._probes):
            try:
                if not self._is_expected(at, read()):
                    yield label, place
            except _GONE:
                yield label, None
        for holder, label, before in self._wholes:
            now = holder.contents()
            for key, value in now.items():
                if not is_same(value, before.get(key, MISSING)):
                    place = None if isinstance(holder.owner, set) else Place(holder, key)
                    yield f"{key!r:.40} in {label}", place
            if list(now) != list(before):
                yield label, None
        for owner, size, label in zip(self._sized, self._sizes, self._size_labels):
            if len(owner) != size:
                yield label, None
        yield from ((each.label, None) for each in self._arrays if not each.is_unchanged())


def _columns(entries: Sequence[tuple[Any, Any, Any]]) -> list[list[Any]]:
    return [[each[at] for each in entries] for at in range(3)]
