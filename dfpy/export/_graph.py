"""A graph of ONNX operators, as plain objects."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Final, cast, final

import numpy as np

from dfpy._autodiff import builder
from dfpy._autodiff.value import Value
from dfpy._devices import CPU
from dfpy._devices.interface import Array, Shape, StorageType
from dfpy._ops.forms import INDEX
from dfpy._sites import Site

INPUT: Final = "input"
CONSTANT: Final = "constant"


@final
@dataclass(eq=False)
class Node:
    operator: str  # ONNX's name, INPUT or CONSTANT
    inputs: Sequence[Wire | None] = ()
    settings: dict[str, Any] = field(default_factory=dict)
    value: Value | None = None  # a constant's
    site: Site | None = None
    serial: int = field(default_factory=itertools.count().__next__)

    def numbers(self) -> Array:
        value = cast("Value", self.value)
        return value.device.to_host(value.data)


@final
@dataclass(frozen=True)
class Wire:
    """One output of a node, perhaps seen in another shape.

    Eager code skips a reshape that changes nothing, as many do for a batch of one. So a reshape
    is no node, and runs at different batch sizes have the same nodes.
    """

    node: Node
    dtype: StorageType
    position: int = 0
    own_shape: Shape | None = None  # each of these where it is known
    seen_shape: Shape | None = None

    @property
    def shape(self) -> Shape:
        assert self.seen_shape is not None
        return self.seen_shape

    @property
    def operator(self) -> str:
        return self.node.operator

    def known_as(self, shape: Shape | None) -> Wire:
        if self.seen_shape is None:
            return replace(self, own_shape=shape, seen_shape=shape)
        return self


class Graph:
    """All of `Builder` that needs no trace. Nodes are found from the wires that they lead to."""

    site: Site | None = None  # the user's line, for the nodes that are being made

    def node(
        self,
        operator: str,
        /,
        *inputs: builder.Input,
        gives: StorageType | None = None,
        **settings: object,
    ) -> Wire:
        types = [each.dtype for each in inputs if isinstance(each, Wire)] or [INDEX]

        def as_wire(given: Any) -> Wire | None:
            if given is None or isinstance(given, Wire):
                return given
            return self.constant(given, INDEX if isinstance(given, Sequence) else types[-1])

        node = Node(operator, [as_wire(each) for each in inputs], settings, site=self.site)
        return Wire(node, types[0] if gives is None else gives)

    def output(self, first: builder.Wire, position: int, dtype: StorageType) -> Wire:
        return Wire(cast("Wire", first).node, dtype, position)

    def constant(self, numbers: float | Sequence[int] | Array, dtype: StorageType) -> Wire:
        with np.errstate(all="ignore"):
            return self.holding(Value(np.asarray(numbers, dtype), CPU))

    def holding(self, value: Value) -> Wire:
        node = Node(CONSTANT, value=value, site=self.site)
        return Wire(node, value.data.dtype).known_as(value.data.shape)

    def full(self, shape: Shape, number: float, dtype: StorageType) -> Wire:
        # Not ConstantOfShape, whose number is an attribute, and so could not follow the batch.
        return self.node("Expand", self.constant(number, dtype), shape).known_as(shape)

    def reshape(self, x: builder.Wire, shape: Shape) -> Wire:
        return replace(cast("Wire", x), seen_shape=shape)

    def cast(self, x: builder.Wire, dtype: StorageType) -> Wire:
        assert isinstance(x, Wire)
        if x.dtype == dtype:
            return x
        source = x.node.inputs[0] if x.operator in ("Cast", "Expand") else None
        # Many operations pass through F64, which some runtimes lack. These two cases need not.
        if source and x.operator == "Cast" and _is_widening(source.dtype, x.dtype):
            result = self.cast(source, dtype)
        elif source and x.operator == "Expand" and _is_number(source) and dtype.kind == "f":
            number = self.constant(source.node.numbers(), dtype)
            result = self.node("Expand", number, x.node.inputs[1])
        else:
            return self.node("Cast", x, gives=dtype, to=dtype).known_as(x.seen_shape)
        if x.seen_shape is None:
            return result
        return self.reshape(result.known_as(x.own_shape), x.seen_shape)


def _is_number(x: Wire) -> bool:
    return x.operator == CONSTANT and x.own_shape == ()


def _is_widening(before: StorageType, after: StorageType) -> bool:
    return before.kind == after.kind == "f" and before.itemsize < after.itemsize


def needed_for(outputs: Iterable[Wire]) -> list[Node]:
    """In the order that they were made, which puts each after its inputs."""
    found: set[Node] = set()
    pending = [wire.node for wire in outputs]
    while pending:
        if (node := pending.pop()) not in found:
            found.add(node)
            pending += [wire.node for wire in node.inputs if wire]
    return sorted(found, key=lambda node: node.serial)
