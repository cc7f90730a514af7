"""A traced function as a list of device primitives. A view is no step, but part of an operand."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, final

from dfpy._caching import cached_property
from dfpy._devices.interface import Array, Backend, Shape, StorageType
from dfpy._sites import Site


@final
@dataclass(frozen=True, eq=False)
class Buffer:
    """A contiguous array: an input, or the result of a step."""

    shape: Shape
    dtype: StorageType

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
        return math.prod(self.shape) == self.buffer.size and self == self.buffer.whole(self.shape)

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
class Varying(float):
    """A number that is worked out anew for each call, such as a learning rate."""

    __slots__ = ()
    __hash__ = object.__hash__

    def __eq__(self, other: object) -> bool:
        return self is other


@final
@dataclass(frozen=True, eq=False)
class Step:
    primitive: str
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]
    results: tuple[Buffer, ...]
    site: Site

    @cached_property
    def operands(self) -> list[View]:
        return views_in((self.arguments, *self.keywords.values()))

    def with_operands(self, change: Callable[[Any], Any]) -> Step:
        """`change` is given every view, constant and varying number."""
        arguments, values = substitute(
            is_operand, (self.arguments, [*self.keywords.values()]), change
        )
        return replace(self, arguments=arguments, keywords=dict(zip(self.keywords, values)))

    def run(self, device: Backend, find: Callable[[Any], Any]) -> list[Array]:
        """`find` gives a buffer's array, or a varying number's value."""

        def given(operand: Any) -> Any:
            if type(operand) is View:
                return operand.of(device, find(operand.buffer))
            return operand.array if type(operand) is Constant else find(operand)

        step = self.with_operands(given)
        return call_primitive(device, step.primitive, step.arguments, step.keywords)


@dataclass
class Graph:
    device: Backend
    inputs: list[Buffer | Varying] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    outputs: list[View | Constant] = field(default_factory=list)
    # For a piece of state, the position of its new value in `outputs` and the old one's buffer.
    successors: dict[int, Buffer] = field(default_factory=dict)
    state: set[Buffer] = field(default_factory=set)  # the inputs that come from cells
    labels: dict[Buffer | Varying, str] = field(default_factory=dict)

    @cached_property
    def kept(self) -> set[Buffer]:
        return {view.buffer for view in views_in(self.outputs)}

    @cached_property
    def makers(self) -> dict[Buffer, Step]:
        return {result: step for step in self.steps for result in step.results}

    @cached_property
    def readers(self) -> dict[Buffer, list[Step]]:
        """The steps that read each buffer, in order."""
        found: dict[Buffer, list[Step]] = {result: [] for result in self.makers}
        for step in self.steps:
            for view in step.operands:
                found.setdefault(view.buffer, []).append(step)
        return found

    def leaving(self, steps: Sequence[Step]) -> list[Buffer]:
        """The results of `steps` that are needed outside them."""
        return [
            result
            for step in steps
            for result in step.results
            if result in self.kept or any(reader not in steps for reader in self.readers[result])
        ]


def call_primitive(
    device: Backend, primitive: str, arguments: Iterable[Any], keywords: dict[str, Any]
) -> list[Array]:
    returned = getattr(device, primitive)(*arguments, **keywords)
    if primitive == "plan_update":
        returned, (function, *given) = returned
        function(*given)
    return [device.contiguous(array) for array in leaves(is_array, returned)]


def contiguous_strides(shape: Shape, item_size: int) -> tuple[int, ...]:
    return tuple(
        0 if size == 1 else item_size * math.prod(shape[axis + 1 :])
        for axis, size in enumerate(shape)
    )


def is_array(given: object) -> bool:
    """Of any device."""
    return hasattr(type(given), "__dlpack__")


def is_operand(given: object) -> bool:
    return type(given) in (View, Constant, Varying)


def views_in(given: object) -> list[View]:
    return list(leaves(lambda each: type(each) is View, given))


def leaves(is_leaf: Callable[[object], bool], given: Any) -> Iterator[Any]:
    """Within the lists and tuples that primitives take and give."""
    if is_leaf(given):
        yield given
    elif isinstance(given, list | tuple):
        for each in given:
            yield from leaves(is_leaf, each)


def substitute(is_leaf: Callable[[object], bool], given: Any, change: Callable[[Any], Any]) -> Any:
    if is_leaf(given):
        return change(given)
    if isinstance(given, list | tuple):
        make = getattr(given, "_make", type(given))
        return make([substitute(is_leaf, each, change) for each in given])
    return given
