"""Runs a whole graph in one native call, on memory that was planned once."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from operator import call, getitem
from typing import Any, Final, cast

import numpy as np

from dfpy._backends import CPU
from dfpy._backends.cpu.replay.assembly import Assembler, arrange
from dfpy._backends.cpu.replay.batches import in_pieces
from dfpy._backends.cpu.replay.joining import joined
from dfpy._backends.cpu.replay.reading_ahead import announced
from dfpy._backends.cpu.replay.recorder import Block, Lowering, Place, Stage
from dfpy._backends.cpu.replay.tiles import find_chains, in_stages
from dfpy._core.device import Array, Call
from dfpy._core.state import commit
from dfpy._ir.graph import Buffer, Graph, RuntimeScalar, Step, View
from dfpy._ir.replay import Finish, StepwiseReplay, outputs_of, perform_effect, run_step
from dfpy._ops.cached_attention import WriteRows
from dfpy._ops.effects import Effect
from dfpy._ops.elementwise import Map
from dfpy._ops.rows import RowUpdate

_BYTE: Final = np.dtype(np.uint8)
_KEPT_BYTES: Final = 1 << 18
_SHARED_BYTES: Final = 1 << 28
_WORD: Final = np.dtype(np.int64)


class NativeReplay:
    """The code is linked to a tuple: the inputs, the kept results, the arena, and a flag."""

    def __init__(self, graph: Graph, *, is_timed: bool = False) -> None:
        self._source, chains = graph, find_chains(graph)
        graph, parts = joined(graph, chains)
        graph, origins = in_pieces(graph)
        self._graph = graph
        lowering = Lowering(graph)
        self._stages = in_stages(graph, chains, lowering)
        lowering.device.start_noting()  # or the thread would keep the last stage's constants
        # For showing, the pieces of a step count as one pass.
        passes: dict[Step, list[int]] = {}
        for at, stage in enumerate(self._stages):
            passes.setdefault(origins.get(stage.steps[0], stage.steps[0]), []).append(at)
        self._timed = list(passes.values()) if is_timed else []
        self.passes: Sequence[Sequence[Step]] = [
            parts.get(step) or ([step] if ats[1:] else self._stages[ats[0]].steps)
            for step, ats in passes.items()
        ]
        uses = [lowering.blocks(stage) for stage in self._stages]
        self._places = {buffer: lowering.place(buffer) for buffer in lowering.arrays}

        overwrites = self._overwrites(uses)
        self.overwritten: Collection[int] = frozenset(overwrites)
        old = {cast("View", graph.outputs[at]).buffer: overwrites[at] for at in overwrites}
        fresh = [each for each in graph.makers if each in graph.kept and each not in old]
        everything = (*graph.inputs, *old, *fresh)
        self._positions: dict[Any, int] = {each: at for at, each in enumerate(everything)}
        self._arena = len(everything)
        self._links: dict[Any, tuple[int, int]] = {
            self._places[each].block if isinstance(each, Buffer) else each: (at, 0)
            for each, at in self._positions.items()
        }
        lives: dict[Block, tuple[int, int]] = {}
        for time, blocks in enumerate(uses):
            for block in blocks - self._links.keys():
                lives[block] = lives.get(block, (time,))[0], time
        # A call that fails runs again for its error. Effects do not, so their results must last.
        self._effects = [step for step in graph.steps if isinstance(step.op, Effect)]
        for block in {self._places[x].block for step in self._effects for x in step.results}:
            if block in lives:
                lives[block] = lives[block][0], max(lives[block][1], self._safe_from() - 1)
        offsets, arena_bytes = arrange(lives)
        self._links |= {block: (self._arena, offset) for block, offset in offsets.items()}

        self._predecessors = [self._positions[each] for each in old.values()]
        self._new_state, self._results = (
            [CPU.buffers.allocator(each.shape, each.dtype) for each in buffers]
            for buffers in (old, fresh)
        )
        if _KEPT_BYTES < arena_bytes < _SHARED_BYTES:  # so that traces for many shapes share a few
            arena_bytes = 1 << (arena_bytes - 1).bit_length()
        self._new_arena = CPU.buffers.allocator((arena_bytes,), _BYTE)
        # A large arena goes back to the device's pool, where other steps can use it.
        self._spare: deque[tuple[Array, Array]] = deque(maxlen=int(arena_bytes <= _KEPT_BYTES))
        self._outputs = [self._positions.get(_if_whole(each), -1) for each in graph.outputs]

        self._has_views = -1 in self._outputs

        flag = lowering.device.failed
        self._assembler = Assembler(
            lambda x: (
                (self._arena + 1, 0) if x is flag else self._links.get(x) if _is_key(x) else None
            )
        )
        self._parts = self._assembled()
        self._last = self._parts.pop()
        self._kernel = CPU.planner().kernel("runtime.replay.run")
        if not is_timed:  # a function may keep many traces, and the launches are most of one
            self._stages = []
            if not self._parts:
                self._places.clear()
                self._links.clear()

    def _safe_from(self) -> int:
        """The first stage from which nothing can fail."""
        return max((at + 1 for at, each in enumerate(self._stages) if each.checks), default=0)

    def _overwrites(self, uses: Sequence[set[Block]]) -> dict[int, Buffer]:
        """The new values of state that can be written over the old, once nothing can fail."""
        graph, safe_from = self._graph, self._safe_from()
        last_use = {block: time for time, blocks in enumerate(uses) for block in blocks}
        made = {
            result: (time, step)
            for time, stage in enumerate(self._stages)
            for step in stage.steps
            for result in step.results
        }
        claims = Counter(graph.outputs[at] for at in graph.successors)
        overwrites = {}
        for at, old in graph.successors.items():
            new = graph.outputs[at]
            if not isinstance(new, View) or new.buffer not in made or old in graph.kept:
                continue
            time, step = made[new.buffer]
            readers = [
                (each, view)
                for each in self._stages[time].steps
                for view in each.views
                if view.buffer is old
            ]
            if (
                (new.shape, new.dtype) == (old.shape, old.dtype)
                and claims[new] == 1
                # A cache's new rows count only once its length has moved, after the last check.
                and (safe_from <= time or (type(step.op) is WriteRows and readers))
                and time >= last_use.get(self._places[old].block, 0)
                and all(each is step and view.is_whole for each, view in readers)
                and (type(step.op) in (Map, RowUpdate, WriteRows) or not readers)
            ):
                overwrites[at] = old
        return overwrites

    def _assembled(self) -> list[Any]:
        """Code, and between it the steps that NumPy computes. It ends with code."""
        parts: list[Any] = [[]]
        for stage in self._stages:
            if stage.launches is None:
                parts += [stage.steps[0], []]
            else:
                parts[-1] += stage.launches
        assemble = self._assembler.assemble
        return [assemble(announced(each)) if type(each) is list else each for each in parts]

    def start(self, inputs: list[Any], in_place: bool) -> tuple[Sequence[Array], Finish]:
        inputs += (
            map(inputs.__getitem__, self._predecessors) if in_place else map(call, self._new_state)
        )
        inputs += map(call, self._results)
        try:
            given = (*inputs, *self._spare.pop())
        except IndexError:
            given = (*inputs, self._new_arena(), np.zeros((), _WORD))
        if self._has_views:
            outputs = outputs_of(self._graph, lambda buffer: given[self._positions[buffer]])
        else:
            outputs = list(map(given.__getitem__, self._outputs))
        return outputs, partial(self._finish, given)

    def _finish(self, given: tuple[Any, ...], writes: list[Call]) -> None:
        planner, failed = CPU.planner(), given[-1]
        launch = planner.launch, self._kernel, 1, planner.pool
        try:
            for part in self._parts:
                if type(part) is not Step:
                    commit([(*launch, part, id(given), failed), (getitem, (None,), failed)])
                else:
                    self._run_in_numpy(part, given)
            # Indexing by the flag raises if it is set, in C, and so stops the writes.
            commit([(*launch, self._last, id(given), failed), (getitem, (None,), failed), *writes])
        except IndexError:
            if not failed:
                raise
        else:
            self._spare.append(given[-2:])
            return
        self._raise_proper_error(given)

    def _raise_proper_error(self, given: tuple[Any, ...]) -> None:
        graph, effects = self._graph, self._effects
        inputs = [*graph.inputs, *[result for step in effects for result in step.results]]
        again = replace(graph, inputs=inputs, steps=[x for x in graph.steps if x not in effects])
        StepwiseReplay(again).start([self._find(given, each) for each in inputs], False)

    def _find(self, given: tuple[Any, ...], each: Buffer | RuntimeScalar) -> Any:
        if each in self._positions or isinstance(each, RuntimeScalar):
            return given[self._positions[each]]
        place: Place = self._places[each]
        offset = self._links[place.block][1]
        return np.ndarray(each.shape, each.dtype, given[self._arena], offset)

    def _run_in_numpy(self, step: Step, given: tuple[Any, ...]) -> None:
        find = partial(self._find, given)
        if isinstance(step.op, Effect):
            perform_effect(self._graph, step, find)
            return
        for buffer, array in zip(step.results, run_step(self._graph, step, find)):
            find(buffer)[...] = array

    def timers(self, inputs: list[Any]) -> list[Callable[[], object]]:
        if self.passes and not self._stages:
            return NativeReplay(self._source, is_timed=True).timers(inputs)
        self.start(inputs, False)
        given, planner = (*inputs, self._new_arena(), np.zeros((), _WORD)), CPU.planner()

        def timer(stages: list[Stage]) -> Callable[[], object]:
            if stages[0].launches is None:
                return partial(self._run_in_numpy, stages[0].steps[0].rehearsal(), given)
            code = self._assembler.assemble([x for each in stages for x in each.launches or ()])
            return lambda: planner.launch(self._kernel, 1, planner.pool, code, id(given), given[-1])

        return [timer([self._stages[at] for at in each]) for each in self._timed]


def _if_whole(output: Any) -> Buffer | None:
    return output.buffer if type(output) is View and output == output.buffer.whole() else None


def _is_key(given: object) -> bool:
    return not isinstance(given, np.ndarray)
