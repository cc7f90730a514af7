"""Replay on a GPU, as one CUDA graph.

A graph holds addresses. State is read and updated where it lies, and the graph is captured again if
any has moved. All else is copied into and out of the graph's own arrays.
"""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from dfpy._autodiff.cell import commit
from dfpy._devices.cuda.capture import Capture, copying, selected, setting_of
from dfpy._devices.cuda.device import CudaDevice
from dfpy._devices.interface import Array, Backend, Call
from dfpy._dtypes import F64
from dfpy._jit.graph import Buffer, Graph, Step, Varying, views_in
from dfpy._jit.replay import Finish, StepwiseReplay, outputs_of


class CudaReplay(StepwiseReplay):
    def __init__(self, graph: Graph, device: CudaDevice) -> None:
        super().__init__(graph)
        self._device, self._lock = device, threading.Lock()
        updates = _updates_in_place(graph)
        self._olds = {
            new: old.buffer for step in updates for new, old in zip(step.results, step.arguments[1])
        }
        self.overwritten = {
            at for at in graph.successors if views_in(graph.outputs[at])[0].buffer in self._olds
        }
        self._results = [
            each for each in graph.makers if each in graph.kept and each not in self._olds
        ]
        steps = [
            replace(step, arguments=(*step.arguments[:3], True)) if step in updates else step
            for step in graph.steps
        ]
        self._work = replace(graph, steps=steps, outputs=[each.whole() for each in self._results])

        moving = set(graph.successors.values()) - set(self._olds.values())
        still = graph.state - moving
        self._pinned = [each for each in graph.inputs if each in still]
        self._numbers = [each for each in graph.inputs if isinstance(each, Varying)]
        self._captured: _Captured | None = None

    def start(self, inputs: list[Any], in_place: bool) -> tuple[Sequence[Array], Finish]:
        if self.overwritten and not in_place:
            return super().start(inputs, False)
        device, known = self._device, dict(zip(self._graph.inputs, inputs))
        key = setting_of(device), [device.address(known[each]) for each in self._pinned]
        captured = self._captured
        if captured is None or captured.key != key:
            captured = self._captured = self._capture(key, known)

        calls = [copying(array, known[each]) for each, array in captured.inputs.items()]
        if self._numbers:
            numbers = np.array([known[each] for each in self._numbers])
            calls.append(copying(captured.numbers, device.from_host(numbers, F64._numpy)))
        calls.append(captured.graph.launch)
        for result, array in zip(self._results, captured.results):
            known[result] = device.empty(result.shape, result.dtype)
            calls.append(copying(known[result], array))
        known |= {new: known[old] for new, old in self._olds.items()}

        def finish(writes: list[Call]) -> None:
            with self._lock, selected(device):
                commit([*calls, *writes])

        return outputs_of(self._graph, known.__getitem__), finish

    def _capture(self, key: object, known: dict[Any, Any]) -> _Captured:
        device, pinned = self._device, {each: known[each] for each in self._pinned}
        own = {
            each: device.empty(each.shape, each.dtype)
            for each in self._graph.inputs
            if isinstance(each, Buffer) and each not in pinned
        }
        numbers = device.empty((len(self._numbers),), F64._numpy)
        scalars = {each: device.index(numbers, (at,)) for at, each in enumerate(self._numbers)}
        given: dict[Any, Array] = dict(chain(pinned.items(), own.items(), scalars.items()))
        results: list[Array] = []

        def work(recorder: Backend) -> None:
            replay = StepwiseReplay(replace(self._work, device=recorder))
            results.extend(replay.start([given[each] for each in self._graph.inputs], False)[0])

        # A run that changes nothing loads every kernel and library before the capture.
        rehearsed = known | scalars
        super().start([rehearsed[each] for each in self._graph.inputs], False)

        return _Captured(key, Capture(device, work), own, numbers, results)


class _Captured(NamedTuple):
    key: object
    graph: Capture
    inputs: dict[Buffer, Array]
    numbers: Array
    results: list[Array]


def _updates_in_place(graph: Graph) -> set[Step]:
    """The updates that give state its final value, and are the last to read the old one."""
    pairs = [(views_in(graph.outputs[at])[0].buffer, old) for at, old in graph.successors.items()]
    claims, predecessor = Counter(new for new, _ in pairs), dict(pairs)
    return {
        step
        for step in graph.steps
        if step.primitive == "plan_update"
        and all(
            claims[new] == 1
            and old == predecessor[new].whole()
            and graph.readers[old.buffer][-1] is step
            and old.buffer not in graph.kept
            and all(view.buffer is not old.buffer for view in views_in(step.arguments[2]))
            for new, old in zip(step.results, step.arguments[1])
        )
    }
