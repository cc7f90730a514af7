"""Replay on a GPU, as one CUDA graph.

A graph holds addresses. State is read and updated where it lies, and the graph is captured again if
any has moved. All else is copied into and out of the graph's own arrays.
"""

from __future__ import annotations

import math
import threading
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple, cast, final

import numpy as np

from dfpy._backends.cuda.device import CudaDevice
from dfpy._backends.cuda.fusing import with_conversions_fused
from dfpy._backends.cuda.gpu import BYTE
from dfpy._backends.cuda.linalg import NOT_CAPTURED
from dfpy._core.device import DO_NOTHING, Array, Backend, Call, Shape
from dfpy._core.state import ONE_REFERENCE, Cell, commit, held_value, references
from dfpy._dtypes import F64, StorageType
from dfpy._ir.graph import Buffer, Graph, RuntimeScalar, Step, View
from dfpy._ir.replay import Finish, StepwiseReplay, outputs_of
from dfpy._ops.effects import Effect
from dfpy._ops.updates import Update


class CudaReplay(StepwiseReplay):
    def __init__(self, graph: Graph, device: CudaDevice) -> None:
        super().__init__(graph)
        self._device, self._lock = device, threading.Lock()
        updates = _updates_in_place(graph)
        self._olds = {
            new: old.buffer for step in updates for new, old in zip(step.results, step.arguments)
        }
        self.overwritten = {
            at for at in graph.successors if cast("View", graph.outputs[at]).buffer in self._olds
        }
        self._results = [
            each for each in graph.makers if each in graph.kept and each not in self._olds
        ]
        steps = [
            Step(Update(step.op.program, True), step.arguments, step.results, step.position)
            if step in updates
            else step
            for step in graph.steps
        ]
        self._work = replace(graph, steps=steps, outputs=[each.whole() for each in self._results])

        moving = set(graph.successors.values()) - set(self._olds.values())
        still = graph.state - moving
        self._pinned = [each for each in graph.inputs if each in still]
        self._numbers = [each for each in graph.inputs if isinstance(each, RuntimeScalar)]
        self._captured: _Captured | None = None

    def start(self, inputs: list[Any], in_place: bool) -> tuple[Sequence[Array], Finish]:
        if self.overwritten and not in_place:
            return super().start(inputs, False)
        device, known = self._device, dict(zip(self._graph.inputs, inputs))
        key = setting_of(device), [device.address(known[each]) for each in self._pinned]
        captured = self._captured
        if captured is None or captured.key != key:
            captured = self._captured = None  # which frees its memory first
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
        warming = known | scalars
        super().start([warming[each] for each in self._graph.inputs], False)

        return _Captured(key, Capture(device, work), own, numbers, results)


class _Captured(NamedTuple):
    key: object
    graph: Capture
    inputs: dict[Buffer, Array]
    numbers: Array
    results: list[Array]


def _updates_in_place(graph: Graph) -> set[Step]:
    """The updates that give state its final value, and are the last to read the old one."""
    pairs = [(cast("View", graph.outputs[at]).buffer, old) for at, old in graph.successors.items()]
    claims, predecessor = Counter(new for new, _ in pairs), dict(pairs)
    return {
        step
        for step in graph.steps
        if type(step.op) is Update
        and all(
            claims[new] == 1
            and old == predecessor[new].whole()
            and graph.readers[old.buffer][-1] is step
            and old.buffer not in graph.kept
            and [view.buffer for view in step.views].count(old.buffer) == 1
            for new, old in zip(step.results, step.arguments)
        )
    }


def replay_of(graph: Graph) -> StepwiseReplay:
    graph = with_conversions_fused(graph)
    if any(isinstance(step.op, (*NOT_CAPTURED, Effect)) for step in graph.steps):
        return StepwiseReplay(graph)
    return CudaReplay(graph, cast("CudaDevice", graph.device))


def setting_of(device: CudaDevice) -> tuple[int, bool]:
    """What a graph is good for, beside the addresses that it was given."""
    with selected(device):
        return device.gpu.cupy.cuda.get_current_stream().ptr, device.allow_tf32


def selected(device: CudaDevice) -> AbstractContextManager[object]:
    return device.gpu.selected()


def copying(target: Any, source: Any) -> Call:
    """Queues a copy between contiguous arrays of the selected GPU."""
    if not target.size:
        return DO_NOTHING
    return target.data.copy_from_device_async, source.data, target.nbytes


@final
class Capture:
    """`launch` queues all that `work` asked of its device, on the current stream."""

    def __init__(self, device: CudaDevice, work: Callable[[Backend], None]) -> None:
        self._device, cuda = device, device.gpu.cupy.cuda
        self._blocks: list[Cell[Array]] = []  # from the smallest up
        recorder = object.__new__(type(device))
        vars(recorder).update(vars(device), empty=self._empty)
        with selected(device):
            self._home, stream = cuda.get_current_stream(), cuda.Stream(non_blocking=True)
            self._allocator = cuda.get_allocator()
            try:
                with stream, cuda.using_allocator(self._allocate):
                    stream.begin_capture()
                    try:
                        work(recorder)
                    finally:
                        graph = stream.end_capture()
            finally:
                # Leaving a `with` block forgets a stream that was chosen by `use()`.
                if cuda.get_current_stream().ptr != self._home.ptr:
                    self._home.use()
        self.launch: Call = (graph.launch,)

    def _empty(self, shape: Shape, dtype: StorageType) -> Array:
        """A block is used again within the graph, but never returns to CuPy's pool before it."""
        size, cuda = math.prod(shape) * dtype.itemsize, self._device.gpu.cupy.cuda
        first = bisect_left(self._blocks, size, key=_size_of)
        near = self._blocks[first : bisect_right(self._blocks, 2 * size, key=_size_of)]
        block = next((x for x in near if references(map(held_value, [x])) == ONE_REFERENCE), None)
        if block is None:
            # The pool keeps each stream's memory apart.
            with self._home, cuda.using_allocator(self._allocator):
                self._blocks.insert(first, block := Cell(self._device.empty((size,), BYTE)))
        return self._device.reinterpret(block.held, shape, dtype)

    def _allocate(self, size: int) -> Any:
        """For CuPy's own routines."""
        return self._empty((size,), BYTE).data


def _size_of(block: Cell[Array]) -> int:
    return block.held.size
