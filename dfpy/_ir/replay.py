"""Runs a graph. This way serves any device, with one primitive at a time."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any, Protocol, TypeAlias

from dfpy._core.device import Array, Call
from dfpy._core.state import commit
from dfpy._errors import DfpyError
from dfpy._ir.graph import Buffer, Constant, Graph, RuntimeScalar, Step
from dfpy._sites import site_of

# Fills the outputs if that is still to do, and makes the writes: both, or neither.
Finish: TypeAlias = Callable[[list[Call]], None]


class Replay(Protocol):
    # The outputs that can take the place of the state that they follow.
    overwritten: Collection[int]

    passes: Sequence[Sequence[Step]]  # the steps in order, grouped as they run

    def start(self, inputs: list[Any], in_place: bool) -> tuple[Sequence[Array], Finish]: ...

    def timers(self, inputs: list[Any]) -> list[Callable[[], object]]:
        """For each pass, a call that runs it to its end. They overwrite no input."""


class StepwiseReplay:
    overwritten: Collection[int] = ()

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self.passes: Sequence[Sequence[Step]] = [[step] for step in graph.steps]
        self._dying: dict[Step, list[Buffer]] = {step: [] for step in graph.steps}
        for buffer, readers in graph.readers.items():
            if buffer not in graph.kept:
                self._dying[readers[-1] if readers else graph.makers[buffer]].append(buffer)

    def start(self, inputs: list[Any], in_place: bool) -> tuple[Sequence[Array], Finish]:
        graph = self._graph
        known: dict[Buffer | RuntimeScalar, Any] = dict(zip(graph.inputs, inputs))
        for step, dying in self._dying.items():
            known.update(zip(step.results, run_step(graph, step, known.__getitem__)))
            for buffer in dying:
                del known[buffer]
        return outputs_of(graph, known.__getitem__), commit

    def timers(self, inputs: list[Any]) -> list[Callable[[], object]]:
        graph = self._graph
        known: dict[Buffer | RuntimeScalar, Any] = dict(zip(graph.inputs, inputs))

        def run(step: Step) -> None:
            known.update(zip(step.results, run_step(graph, step, known.__getitem__)))
            graph.device.synchronize()

        return [partial(run, step.rehearsal()) for step in graph.steps]


def run_step(graph: Graph, step: Step, find: Callable[[Any], Any]) -> list[Array]:
    try:
        return step.run(graph.device, find)
    except DfpyError as error:
        _add_site(error, step)
        raise


def perform_effect(graph: Graph, step: Step, find: Callable[[Any], Any]) -> None:
    """Its results are written where `find` has them."""
    operands = step.operands(graph.device, find)
    try:
        step.op.perform(graph.device, operands, list(map(find, step.results[:-1])))
    except DfpyError as error:
        _add_site(error, step)
        raise


def _add_site(error: DfpyError, step: Step) -> None:
    error.add_note(f"The jitted function asked for this at\n{site_of(step.position)}")


def outputs_of(graph: Graph, find: Callable[[Buffer], Array]) -> list[Array]:
    return [
        each.array if isinstance(each, Constant) else each.of(graph.device, find(each.buffer))
        for each in graph.outputs
    ]
