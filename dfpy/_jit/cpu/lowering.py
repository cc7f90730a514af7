"""Turns each step into launches on blocks, or leaves it to NumPy."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from dfpy._devices.interface import Array
from dfpy._jit.cpu.code import Bands
from dfpy._jit.cpu.rehearsal import Block, Launch, NeedsNumPy, Place, Rehearsal, place_of
from dfpy._jit.graph import Buffer, Graph, Step, Varying


class Stage(NamedTuple):
    steps: Sequence[Step]
    launches: Sequence[Launch] | None  # `None` for a step that NumPy computes
    checks: bool = False  # it may find an index out of range


class Lowering:
    def __init__(self, graph: Graph) -> None:
        self.device = Rehearsal()
        self.arrays: dict[Buffer, Array] = {}
        for each in graph.inputs:
            if isinstance(each, Buffer):
                self.allocate(each)

    def allocate(self, buffer: Buffer) -> Array:
        self.arrays[buffer] = self.device.empty(buffer.shape, buffer.dtype)
        return self.arrays[buffer]

    def find(self, given: Buffer | Varying) -> Any:
        return given if isinstance(given, Varying) else self.arrays[given]

    def place(self, buffer: Buffer) -> Place:
        return self.place_of(self.arrays[buffer])

    def place_of(self, array: Array) -> Place:
        place = place_of(array)
        assert place is not None
        return place

    def lower(self, step: Step) -> Stage:
        device = self.device
        launches = device.start_noting()
        taken = {self.place(view.buffer).block for view in step.operands}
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
        used = [*step.results, *[view.buffer for view in step.operands]]
        return {self.place(buffer).block for buffer in used}


def blocks_of(launches: Sequence[Launch]) -> Iterator[Block]:
    for launch in launches:
        for argument in launch.arguments:
            if isinstance(argument, Place):
                yield argument.block
            elif isinstance(argument, Bands):
                for band in argument:
                    yield from blocks_of(band)
