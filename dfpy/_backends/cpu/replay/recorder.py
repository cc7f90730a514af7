"""A CPU device that computes nothing, and records the launches that each step would make."""

from __future__ import annotations

import copy
import math
import sys
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, Final, NamedTuple, Never, final

import numpy as np

from dfpy._backends.cpu.device import CPU, CpuDevice
from dfpy._backends.cpu.runtime.layouts import address
from dfpy._backends.cpu.runtime.plans import Planner
from dfpy._core.device import Array, Shape
from dfpy._core.primitive import Primitive
from dfpy._dtypes import StorageType
from dfpy._ir.graph import Buffer, Graph, RuntimeScalar, Step


class NeedsNumPy(Exception):
    """The primitive computes with NumPy, so it cannot be replayed natively."""


@final
@dataclass(eq=False)
class Block:
    """Memory that a launch uses. Where it lies is decided later."""

    size: int


class Place(NamedTuple):
    """An array within a block."""

    block: Block
    offset: int
    shape: Shape
    strides: Shape
    dtype: StorageType


class Launch(NamedTuple):
    kernel: int
    tasks: int
    arguments: Sequence[Any]  # places, constant arrays and numbers


class Tiles(tuple[Sequence[Launch], ...]):
    """As a launch's argument: lists of launches that do not depend on each other."""


def _refuse(*_: object, **__: object) -> Never:
    raise NeedsNumPy


class _Blank(np.ndarray[Any, Any]):
    """A read-only array over untouched memory. It can be viewed, but not computed with."""

    __array_ufunc__ = __setitem__ = __float__ = __int__ = __bool__ = __index__ = _refuse
    fill = item = tolist = astype = copy = argmax = argmin = _refuse

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        _refuse()

    def __getitem__(self, index: Any) -> Any:
        items = index if isinstance(index, tuple) else (index,)
        if not all(isinstance(item, int | slice | type(...) | None) for item in items):
            _refuse()
        result = super().__getitem__(index)
        return result if isinstance(result, _Blank) else _refuse()


class _Memory(np.ndarray[Any, Any]):
    block: Block


class _Noted(threading.local):
    launches: list[Launch]


_noted: Final = _Noted()


def _blank(shape: Shape, dtype: StorageType) -> Array:
    size = math.prod(shape) * dtype.itemsize
    memory = _Memory(size + 1, np.uint8)  # so that even an empty array has its own address
    memory.flags.writeable, memory.block = False, Block(size)
    return _Blank(shape, dtype, memory)


def place_of(array: Array) -> Place | None:
    """`None` for a constant."""
    owner: Any = array
    while getattr(owner, "base", None) is not None:
        owner = owner.base
    if type(owner) is not _Memory:
        return _refuse() if isinstance(array, _Blank) else None
    offset = address(array) - address(owner)
    return Place(owner.block, offset, array.shape, array.strides, array.dtype)


def _note(kernel: int, tasks: int, *arguments: Any) -> None:
    noted = [
        (place_of(each) or each) if isinstance(each, np.ndarray) else each for each in arguments
    ]
    _noted.launches.append(Launch(kernel, tasks, noted))


@lru_cache(1)
def _noting_planner(real: Planner) -> Planner:
    """Plans are cached by their planner, so all recorders share one, which holds none of them."""
    planner: Any = copy.copy(real)
    planner.allocator, planner.launch = partial(partial, _blank), _note
    planner.streams_from = sys.maxsize  # a result may come to lie over state, at any address
    noting: Planner = planner
    return noting


class LaunchRecorder(CpuDevice):
    def __init__(self) -> None:
        super().__init__()
        self.small = self.small_product = 0
        self.started = _noting_planner(CPU.planner())
        self.failed = np.zeros(1, np.int64)

    def start_noting(self) -> list[Launch]:
        """The list to which this thread's launches go from now on."""
        _noted.launches = []
        return _noted.launches

    def empty(self, shape: Shape, dtype: StorageType) -> Array:
        return _blank(shape, dtype)

    def broadcast(self, array: Array, shape: Shape) -> Array:
        return np.broadcast_to(np.asarray(array), shape).view(type(array))

    def restride(self, array: Array, shape: Shape, strides: Shape, offset: int) -> Array:
        return super().restride(array, shape, strides, offset).view(type(array))

    def reference(self, op: Primitive, *operands: Array | float) -> Any:
        return _refuse() if op.needs_numpy() else super().reference(op, *operands)

    def evaluate(self, *_: Any) -> None:
        _refuse()

    def flag(self) -> Array:
        return self.failed


class Stage(NamedTuple):
    steps: Sequence[Step]
    launches: Sequence[Launch] | None  # `None` for a step that NumPy computes
    checks: bool = False  # it may find an index out of range


class Lowering:
    def __init__(self, graph: Graph) -> None:
        self.device = LaunchRecorder()
        self.arrays: dict[Buffer, Array] = {}
        for each in graph.inputs:
            if isinstance(each, Buffer):
                self.allocate(each)

    def allocate(self, buffer: Buffer) -> Array:
        self.arrays[buffer] = self.device.empty(buffer.shape, buffer.dtype)
        return self.arrays[buffer]

    def find(self, given: Buffer | RuntimeScalar) -> Any:
        return given if isinstance(given, RuntimeScalar) else self.arrays[given]

    def place(self, buffer: Buffer) -> Place:
        return self.place_of(self.arrays[buffer])

    def place_of(self, array: Array) -> Place:
        place = place_of(array)
        assert place is not None
        return place

    def lower(self, step: Step) -> Stage:
        device = self.device
        launches = device.start_noting()
        taken = {self.place(view.buffer).block for view in step.views}
        try:
            for buffer, array in zip(step.results, step.run(device, self.find), strict=True):
                place = place_of(array)
                if place is None:
                    raise NeedsNumPy
                # A result must have a block to itself, which a primitive may not have given it.
                is_own = place.block not in taken and place.block.size == array.nbytes
                self.arrays[buffer] = array if is_own else device.copy(array, array.dtype)
                taken.add(place.block)
        except NeedsNumPy:
            for buffer in step.results:
                self.allocate(buffer)
            return Stage([step], None, checks=True)
        given = [each for launch in launches for each in launch.arguments]
        return Stage([step], launches, any(each is device.failed for each in given))

    def blocks(self, stage: Stage) -> set[Block]:
        if stage.launches is not None:
            return set(blocks_of(stage.launches))
        (step,) = stage.steps
        used = [*step.results, *[view.buffer for view in step.views]]
        return {self.place(buffer).block for buffer in used}


def blocks_of(launches: Sequence[Launch]) -> Iterator[Block]:
    for launch in launches:
        for argument in launch.arguments:
            if isinstance(argument, Place):
                yield argument.block
            elif isinstance(argument, Tiles):
                for tile in argument:
                    yield from blocks_of(tile)
