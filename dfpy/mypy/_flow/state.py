"""What is known at one point of a body, and what remains known where paths meet."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Final, NamedTuple

from dfpy.mypy._flow.places import Place


class Move(NamedTuple):
    line: int
    taker: str
    through: str  # the name under which it moved
    spent: bool = False  # by backward(), on this branch or another
    earlier_iteration: bool = False


class Stage(IntEnum):
    """How an untaped value stands to the tapes. Where paths meet, the higher one counts."""

    ERASED = 0  # an `Any` that has been reported
    REF = 1  # a `.ref` or a view of one, which may enter a tape
    COMPUTED = 2  # computed from a `.ref`
    GRADIENT = 3  # `grads[x]`, or computed from it


class Origin(NamedTuple):
    stage: Stage
    line: int
    source: str = ""  # the tensor whose `.ref` was taken
    operation: str = ""


class Test(NamedTuple):
    """The outcome of `if place:`, or of comparing the place with `value`."""

    place: Place
    value: str | None
    holds: bool

    def contradicts(self, other: Test) -> bool:
        if self.place != other.place:
            return False
        if self.value == other.value:
            return self.holds != other.holds
        return self.holds and other.holds and None not in (self.value, other.value)


@dataclass(frozen=True)
class Fact:
    # True on every path. Places with the same token hold one object, or branches of one tape.
    identity: object = None
    tape: object = None
    # True on some path, and on that path the tests came out as `given`.
    move: Move | None = None
    origin: Origin | None = None
    given: frozenset[Test] = frozenset()


_NOTHING: Final = Fact()


@dataclass
class State:
    facts: dict[Place, Fact] = field(default_factory=dict)
    tests: frozenset[Test] = frozenset()
    reachable: bool = True

    def copy(self) -> State:
        return State(dict(self.facts), self.tests, self.reachable)

    def __getitem__(self, place: Place) -> Fact:
        return self.facts.get(place, _NOTHING)

    def aliases(self, place: Place) -> list[Place]:
        """Every place that holds the same object, this one included."""
        identity = self[place].identity
        if identity is None:
            return [place]
        return [other for other, fact in self.facts.items() if fact.identity is identity]

    def tape_of(self, place: Place) -> object:
        tape = self[place].tape or object()
        for alias in self.aliases(place):
            self.facts[alias] = replace(self[alias], tape=tape)
        return tape

    def mark_moved(self, places: Iterable[Place], move: Move) -> None:
        for place in places:
            self.facts[place] = replace(self[place], move=move, given=frozenset())

    def bind(self, target: Place, source: Place) -> None:
        """Make `target` another name for what `source` holds."""
        if self[source].identity is None:
            self.facts[source] = replace(self[source], identity=object())
        copied = {
            Place(target.root, target.steps + place.steps[len(source.steps) :]): fact
            for place, fact in self.facts.items()
            if place.is_within(source)
        }
        self.forget(lambda place: place.is_within(target))
        self.facts.update(copied)
        self._forget_tests(target)

    def forget(self, is_changed: Callable[[Place], bool]) -> None:
        self.facts = {place: fact for place, fact in self.facts.items() if not is_changed(place)}

    def forget_place(self, changed: Place) -> None:
        self.forget(lambda place: place.is_within(changed))
        self._forget_tests(changed)

    def forget_contents(self, owner: Place) -> None:
        owners = self.aliases(owner)
        self.forget(lambda place: any(place != each and place.is_within(each) for each in owners))

    def assume(self, test: Test) -> None:
        """Enter a branch, leaving behind what happened only on paths that cannot lead into it."""
        self.tests |= {test}
        for place, fact in self.facts.items():
            if any(map(test.contradicts, fact.given)):
                self.facts[place] = Fact(fact.identity, fact.tape)

    def in_next_iteration(self, entry: State) -> State:
        later = self.copy()
        for place, fact in self.facts.items():
            if fact.move and fact.move != entry[place].move:
                later.facts[place] = replace(fact, move=fact.move._replace(earlier_iteration=True))
        return later

    def _forget_tests(self, changed: Place) -> None:
        def unchanged(tests: frozenset[Test]) -> frozenset[Test]:
            return frozenset(test for test in tests if not test.place.is_within(changed))

        if changed.is_temporary:  # never tested
            return
        self.tests = unchanged(self.tests)
        for place, fact in self.facts.items():
            if fact.given:
                self.facts[place] = replace(fact, given=unchanged(fact.given))


def unreachable() -> State:
    return State(reachable=False)


def join(*states: State) -> State:
    paths = [state for state in states if state.reachable]
    if len(paths) < 2:
        return paths[0].copy() if paths else unreachable()
    places = dict.fromkeys(place for state in paths for place in state.facts)
    facts = {place: fact for place in places if (fact := _joined(place, paths)) != _NOTHING}
    return State(facts, frozenset.intersection(*(state.tests for state in paths)))


def _joined(place: Place, paths: list[State]) -> Fact:
    facts = [state[place] for state in paths]
    first = facts[0]
    given = [
        fact.given | state.tests for fact, state in zip(facts, paths) if fact.move or fact.origin
    ]
    return Fact(
        first.identity if all(fact.identity is first.identity for fact in facts) else None,
        first.tape if all(fact.tape is first.tape for fact in facts) else None,
        next((fact.move for fact in facts if fact.move), None),
        max((fact.origin for fact in facts if fact.origin), default=None),
        frozenset.intersection(*given) if given else frozenset(),
    )
