"""A traced function as a list of primitives."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias, final

from dfpy._caching import cached_property
from dfpy._core.device import Array, Backend, Shape
from dfpy._dtypes import StorageType
from dfpy._ops.effects import Effect
from dfpy._sites import Position


@final
class Buffer:
    """A contiguous array: an input, or the result of a step."""

    __slots__ = ("dtype", "shape")

    def __init__(self, shape: Shape, dtype: StorageType) -> None:
        self.shape, self.dtype = shape, dtype

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def whole(self, shape: Shape | None = None) -> View:
        shape = self.shape if shape is None else shape
        return View(self, shape, contiguous_strides(shape, self.dtype.itemsize), 0)


class View(NamedTuple):
    """Strides and offset are in bytes. An axis of size 1 has stride 0."""

    buffer: Buffer
    shape: Shape
    strides: tuple[int, ...]
    offset: int

    @property
    def dtype(self) -> StorageType:
        return self.buffer.dtype

    @property
    def is_whole(self) -> bool:
        """Every element of the buffer once, in order, though perhaps in another shape."""
        buffer, shape, strides, offset = self
        is_dense = not offset and strides == contiguous_strides(shape, buffer.dtype.itemsize)
        return is_dense and (shape == buffer.shape or math.prod(shape) == buffer.size)

    def of(self, device: Backend, array: Array) -> Array:
        """This view of the array that stands for its buffer."""
        if self.is_whole:
            return array if array.shape == self.shape else device.reshape(array, self.shape)
        return device.restride(array, self.shape, self.strides, self.offset)


@final
@dataclass(frozen=True, eq=False)
class Constant:
    """An array that depends on no input."""

    array: Array

    @property
    def shape(self) -> Shape:
        return self.array.shape

    @property
    def dtype(self) -> StorageType:
        return self.array.dtype


@final
class RuntimeScalar(float):
    """A number that is worked out anew for each call, such as a learning rate."""

    __slots__ = ()
    __hash__ = object.__hash__

    def __eq__(self, other: object) -> bool:
        return self is other


Argument: TypeAlias = View | Constant | float


@final
class Step:
    __slots__ = ("arguments", "op", "position", "results", "views")

    def __init__(
        self, op: Any, arguments: Sequence[Any], results: Sequence[Buffer], position: Position
    ) -> None:
        self.op, self.arguments, self.results, self.position = op, arguments, results, position
        self.views: list[View] = [each for each in arguments if type(each) is View]

    def run(self, device: Backend, find: Callable[[Any], Any]) -> list[Array]:
        made = device.run(self.op, *self.operands(device, find))
        return list(map(device.contiguous, made if type(made) is tuple else [made]))

    def rehearsal(self) -> Step:
        """What to run outside a call, for its time or for an example of its results."""
        if not isinstance(self.op, Effect):
            return self
        return Step(self.op.rehearsal(), self.arguments, self.results, self.position)

    def operands(self, device: Backend, find: Callable[[Any], Any]) -> list[Any]:
        """`find` gives a buffer's array, or a run-time scalar's value."""
        given = []
        for each in self.arguments:
            if type(each) is View:
                each = each.of(device, find(each.buffer))
            elif type(each) is Constant:
                each = each.array
            elif type(each) is RuntimeScalar:
                each = find(each)
            given.append(each)
        return given


@dataclass
class Graph:
    device: Backend
    inputs: list[Buffer | RuntimeScalar] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    outputs: list[View | Constant] = field(default_factory=list)
    # For a piece of state, the position of its new value in `outputs` and the old one's buffer.
    successors: dict[int, Buffer] = field(default_factory=dict)
    state: set[Buffer] = field(default_factory=set)  # the inputs that come from cells
    labels: dict[Buffer | RuntimeScalar, str] = field(default_factory=dict)

    @cached_property
    def kept(self) -> set[Buffer]:
        return {each.buffer for each in self.outputs if type(each) is View}

    @cached_property
    def makers(self) -> dict[Buffer, Step]:
        return {result: step for step in self.steps for result in step.results}

    @cached_property
    def readers(self) -> dict[Buffer, list[Step]]:
        """The steps that read each buffer, in order."""
        found: dict[Buffer, list[Step]] = {result: [] for result in self.makers}
        for step in self.steps:
            for view in step.views:
                found.setdefault(view.buffer, []).append(step)
        return found

    def leaving(self, steps: Sequence[Step]) -> list[Buffer]:
        """The results of `steps` that are needed outside them."""
        inside, kept, readers = set(steps), self.kept, self.readers
        results = [result for step in steps for result in step.results]
        return [each for each in results if each in kept or not inside.issuperset(readers[each])]

    def steps_for(self, buffers: Iterable[Buffer], *, with_checks: bool = False) -> list[Step]:
        """Those that lead to the buffers, and perhaps those that may find an index out of range."""
        needed, steps = set(buffers), []
        for step in reversed(self.steps):
            if not needed.isdisjoint(step.results) or (with_checks and step.op.may_raise):
                needed.update([view.buffer for view in step.views])
                steps.append(step)
        return steps[::-1]


@lru_cache(1 << 14)
def contiguous_strides(shape: Shape, item_size: int) -> tuple[int, ...]:
    sizes = list(map(int, shape))  # an export has no use for the formulas of strides
    return tuple(
        [0 if n == 1 else item_size * math.prod(sizes[at + 1 :]) for at, n in enumerate(sizes)]
    )
