"""The current state of a walk through a body, and the jumps that leave it for somewhere else."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import Enum, auto
from typing import Final

from mypy import nodes

from dfpy.mypy._flow.operations import Operand
from dfpy.mypy._flow.state import State, join, unreachable

# A move shows in the second iteration. Further ones follow it along `a, b = b, c` and the like.
_MAX_ITERATIONS: Final = 4


class Jump(Enum):
    BREAK = auto()
    CONTINUE = auto()
    RETURN = auto()
    RAISE = auto()


class Paths(ABC):
    def __init__(self) -> None:
        self.state = State()
        self._landings: dict[Jump, list[State]] = {}

    @abstractmethod
    def evaluate(self, expression: nodes.Expression) -> Operand:
        """Walk an expression, and give where its value is."""

    def may_jump(self, jump: Jump) -> None:
        if jump in self._landings:
            self._landings[jump].append(self.state.copy())

    def jump(self, jump: Jump) -> None:
        self.may_jump(jump)
        self.state = unreachable()

    @contextmanager
    def catching(self, *jumps: Jump) -> Iterator[dict[Jump, list[State]]]:
        """Collect the states in which the enclosed code takes these jumps."""
        outer = self._landings
        caught: dict[Jump, list[State]] = {jump: [] for jump in jumps}
        self._landings = outer | caught
        yield caught
        self._landings = outer

    @contextmanager
    def at_another_time(self) -> Iterator[None]:
        """For code that runs later, if ever: it knows nothing from here, and changes nothing."""
        outer = self.state, self._landings
        self.state, self._landings = State(), {}
        yield
        self.state, self._landings = outer

    def repeat(self, iteration: Callable[[], object]) -> State:
        """Walk a loop, ending in the state in which it runs out. Give the state at its `break`s.

        A loop is taken to run at least once, so that what it always assigns counts as assigned.
        """
        entry = head = self.state
        for _ in range(_MAX_ITERATIONS):
            self.state = head.copy()
            with self.catching(Jump.BREAK, Jump.CONTINUE) as caught:
                iteration()
            end = join(self.state, *caught[Jump.CONTINUE])
            previous, head = head, join(head, end.in_next_iteration(entry))
            if head == previous:
                break
        self.state = end if end.reachable else entry
        return join(*caught[Jump.BREAK])
