"""Tells dfpy's draws, which a replay repeats, from any other, which it cannot."""

from __future__ import annotations

import pickle
import random
import sys
import threading
from collections.abc import Callable, Sequence
from functools import partial
from operator import attrgetter
from typing import Any, Final, final

import numpy as np

from dfpy._core.dispatch import Source
from dfpy._core.state import ONE_REFERENCE, references
from dfpy._tensor.random import Draw, generator

_LARGEST_SEED: Final = 1 << 64  # one from the system has 128 bits


def is_generator(given: object) -> bool:
    kinds = np.random.Generator, np.random.BitGenerator, np.random.RandomState, random.Random
    return issubclass(type(given), (*kinds, getattr(sys.modules.get("torch"), "Generator", ())))


@final
class _Stream:
    def __init__(self, owner: Any, label: str) -> None:
        self.label, self.owner = label, owner
        self._get: Callable[[], Any]
        self._set: Callable[[Any], object]
        if isinstance(owner, np.random.BitGenerator):
            self._get, self._set = (
                partial(getattr, owner, "state"),
                partial(setattr, owner, "state"),
            )
        elif owner is random or isinstance(owner, random.Random):
            self._get, self._set = owner.getstate, owner.setstate
        else:
            self._get, self._set = owner.get_state, owner.set_state
        self._first = self._get()
        self._expected = _text(self._first)
        self._was_disturbed = False

    def is_disturbed(self) -> bool:
        """Whether anything but `drawing` has advanced it."""
        self._was_disturbed |= _text(self._get()) != self._expected
        return self._was_disturbed

    def drawing(self, draw: Draw) -> Any:
        self.is_disturbed()
        drawn = draw()
        self._expected = _text(self._get())
        return drawn

    def rewind(self) -> None:
        if _text(self._get()) != _text(self._first):
            self._set(self._first)

    def began_at_its_seed(self) -> bool:
        return _text(type(self.owner)(self.owner.seed_seq).state) == _text(self._first)


def _text(state: Any) -> bytes:
    return pickle.dumps(state.numpy() if hasattr(state, "numpy") else state)


@final
class Randomness:
    """A trace draws for real, so that it gives the eager numbers whoever else draws in between."""

    def __init__(self) -> None:
        self._outside: dict[int, _Stream] = {}
        self._others: dict[int, _Stream] = {}  # dfpy's default, and those that the function made
        self._keys: dict[int, Any] = {}  # what each draw gave, by its id
        self.may_seed_itself = False  # the code makes a generator with no seed
        # A library may draw from these unseen. But so may another thread, such as a data loader.
        if threading.active_count() == 1:
            self.watch(np.random, "NumPy's global generator")
            self.watch(random, "the random module")

    def watch(self, source: Any, label: str) -> None:
        owner = source.bit_generator if isinstance(source, np.random.Generator) else source
        if id(owner) not in self._outside:
            self._outside[id(owner)] = _Stream(owner, label)

    def draw(self, draw: Draw) -> Any:
        if draw.rng is not None and not isinstance(draw.rng, np.random.Generator):
            return draw()
        bits = generator(draw.operation, draw.rng).bit_generator
        if id(bits) not in self._outside and id(bits) not in self._others:
            self._others[id(bits)] = _Stream(bits, "a generator that it makes")
        drawn = (self._outside.get(id(bits)) or self._others[id(bits)]).drawing(draw)
        self._keys[id(draw)] = drawn
        return drawn

    def obstacle(self, sources: Sequence[Source]) -> str:
        """Why a later call could not get its random numbers from a replay, if there is a reason."""
        for stream in self._outside.values():
            if stream.is_disturbed():
                return f"it draws from {stream.label} other than through dfpy"
        unseeded = [each for each in self._made_inside(sources) if not _has_small_seed(each)]
        is_only_ours = all(
            each.began_at_its_seed() and not each.is_disturbed() for each in unseeded
        )
        if bool(unseeded) != self.may_seed_itself or not is_only_ours:
            return "it draws from a generator that it makes with no seed"
        return ""

    def replayed(self, sources: Sequence[Source], *, once: bool) -> list[Source]:
        """The sources for a replay. A draw that would always give the same key becomes that key."""
        fixed = {id(each.owner) for each in self._made_inside(sources) if _has_small_seed(each)}
        for key, stream in (self._outside | self._others).items():
            if not once and not stream.is_disturbed() and key not in fixed:
                stream.rewind()
        return [
            partial(_given, self._keys[id(each)])
            if id(each) in self._keys and (once or id(_bits_of(each)) in fixed)
            else each
            for each in sources
        ]

    def rewind(self) -> None:
        for stream in (self._outside | self._others).values():
            stream.rewind()

    def _made_inside(self, sources: Sequence[Source]) -> list[_Stream]:
        """Those that nothing but the trace's draws refers to."""
        draws = [
            each for each in sources if type(each) is Draw and id(_bits_of(each)) in self._others
        ]
        users: dict[int, list[Draw]] = {}
        for draw in draws:
            users.setdefault(id(draw.rng), []).append(draw)
        return [
            self._others[id(_bits_of(each[0]))] for each in users.values() if not _references(each)
        ]


def _given(drawn: Any) -> Any:
    return drawn


def _bits_of(draw: Any) -> object:
    return getattr(draw.rng, "bit_generator", None)


def _references(draws: Sequence[Any]) -> int:
    """To their generator, other than theirs."""
    return references(map(attrgetter("rng"), draws[:1])) - ONE_REFERENCE + 1 - len(draws)


def _has_small_seed(stream: _Stream) -> bool:
    entropy = getattr(stream.owner.seed_seq, "entropy", _LARGEST_SEED)
    return not isinstance(entropy, int) or entropy < _LARGEST_SEED
