"""A graph of ONNX operators as plain objects, with the pieces that several primitives write."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Final, NamedTuple, TypeAlias, cast, final

import numpy as np

from dfpy._core.device import Array, Axes, Shape
from dfpy._core.value import Value
from dfpy._dtypes import F16, FLOATS, INDEX, INTEGERS, MASK, WIDE, StorageType, computing_type, info
from dfpy._sites import Position
from dfpy._spec import formulas
from dfpy._spec.formulas import Call, Dynamic, Formula, Polynomial

INPUT: Final = "input"
CONSTANT: Final = "constant"
END: Final = 2**63 - 1  # past the end of any axis
_BROADCASTING: Final = frozenset(
    {"Add", "Sub", "Mul", "Div", "Pow", "Min", "Max", "Where", "PRelu"}
    | {"Less", "LessOrEqual", "Equal", "And", "Or", "Xor"}
)


@final
@dataclass(eq=False)
class OnnxNode:
    operator: str  # ONNX's name, INPUT or CONSTANT
    inputs: Sequence[Wire | None] = ()
    settings: dict[str, Any] = field(default_factory=dict)
    value: Value | Array | None = None  # a constant's: a tensor's, or numbers on the host
    position: Position | None = None  # in the user's code
    serial: int = field(default_factory=itertools.count().__next__)

    def numbers(self) -> Array:
        return self.value.to_host() if isinstance(self.value, Value) else cast("Array", self.value)


@final
class Wire(NamedTuple):
    """One output of a node."""

    node: OnnxNode
    dtype: StorageType
    output: int = 0
    known_shape: Shape | None = None  # a primitive's operands have it

    @property
    def shape(self) -> Shape:
        assert self.known_shape is not None
        return self.known_shape

    def having(self, shape: Shape | None) -> Wire:
        return self._replace(known_shape=shape)

    def has(self, shape: Shape | None) -> bool:
        own = self.known_shape
        return own is not None and shape is not None and formulas.are_same(own, shape)


# A number takes the type of its node's last wire, ints make an I64 vector, and None is left out.
Input: TypeAlias = Wire | float | Sequence[int] | None


class Builder:
    """Nodes are written for opset 17, and are found from the wires that they lead to.

    A size that goes in as an input may be dynamic. One in an attribute, or one that chooses
    between operators, may not.
    """

    def __init__(self) -> None:
        self.position: Position | None = None  # for the nodes that are being made
        self.axes: dict[str, tuple[Wire, int]] = {}  # where each dynamic size can be read
        self._worked_out: dict[object, Wire] = {}

    def node(
        self, operator: str, /, *inputs: Input, gives: StorageType | None = None, **settings: Any
    ) -> Wire:
        """Its first output, which has the first input's type unless `gives` says otherwise."""
        types = [each.dtype for each in inputs if isinstance(each, Wire)] or [INDEX]
        wires = [
            each
            if each is None or isinstance(each, Wire)
            else self.constant(each, INDEX if isinstance(each, Sequence) else types[-1])
            for each in inputs
        ]
        if operator in _BROADCASTING:
            _skip_expansions(wires, first=operator == "PRelu")  # which stretches only its slope
        node = OnnxNode(operator, wires, settings, position=self.position)
        return Wire(node, types[0] if gives is None else gives)

    def output(self, first: Wire, output: int, dtype: StorageType) -> Wire:
        """A further output of the same node."""
        return Wire(first.node, dtype, output)

    def constant(self, numbers: float | Sequence[int] | Array, dtype: StorageType) -> Wire:
        """From numbers on the host."""
        if isinstance(numbers, Dynamic):
            return self.cast(self.node("Squeeze", self._evaluated(numbers.formula)), dtype)
        if isinstance(numbers, Sequence) and any(isinstance(each, Dynamic) for each in numbers):
            parts = [self._evaluated(formulas.formula_of(each)) for each in numbers]
            return self.cast(self.node("Concat", *parts, axis=0) if parts[1:] else parts[0], dtype)
        with np.errstate(all="ignore"):
            return self.holding(np.asarray(numbers, dtype))

    def holding(self, value: Value | Array) -> Wire:
        array = value.data if isinstance(value, Value) else value
        node = OnnxNode(CONSTANT, value=value, position=self.position)
        return Wire(node, array.dtype, 0, array.shape)

    def full(self, shape: Shape, number: float, dtype: StorageType) -> Wire:
        # Not ConstantOfShape, whose number is an attribute, and so could not be dynamic.
        return self.node("Expand", self.constant(number, dtype), shape).having(shape)

    def count(self, stop: int, start: int = 0, step: int = 1) -> Wire:
        return self.node("Range", self.constant(start, INDEX), stop, step)

    def reshape(self, x: Wire, shape: Shape) -> Wire:
        x = unreshaped(x)
        if x.has(shape):
            return x
        sizes = [-1 if isinstance(size, Dynamic) else size for size in shape]
        if sizes.count(-1) <= 1 and 0 not in sizes:
            return self.node("Reshape", x, sizes).having(shape)
        return self.node("Reshape", x, shape, allowzero=1).having(shape)

    def cast(self, x: Wire, dtype: StorageType) -> Wire:
        if x.dtype == dtype:
            return x
        operator, (source, *rest) = x.node.operator, x.node.inputs or [None]
        # Many operations pass through F64, which some runtimes lack. These cases need not.
        if source and operator == "Cast" and _is_widening(source.dtype, x.dtype):
            result = self.cast(source, dtype)
        elif source and operator == "Expand" and _is_number(source) and dtype in FLOATS:
            result = self.node("Expand", self.constant(source.node.numbers(), dtype), *rest)
        elif source and operator == "Reshape" and x.dtype == WIDE:
            result = self.node("Reshape", self.cast(source, dtype), *rest, **x.node.settings)
        else:
            result = self.node("Cast", x, gives=dtype, to=dtype)
        return result.having(x.known_shape)

    def widened(self, x: Wire) -> Wire:
        """In a type that runtimes do arithmetic on."""
        return self.cast(x, INDEX if x.dtype == MASK else computing_type(x.dtype))

    def equal(self, x: Wire, other: Input) -> Wire:
        return self.node("Equal", x, other, gives=MASK)

    def where(self, mask: Wire, chosen: Wire | float, otherwise: Wire | float) -> Wire:
        dtype = next(each.dtype for each in (otherwise, chosen) if isinstance(each, Wire))
        arms = [x if isinstance(x, Wire) else self.constant(x, dtype) for x in (chosen, otherwise)]
        if dtype != MASK:
            return self.node("Where", mask, *arms, gives=dtype)
        # ONNX Runtime has no Where for masks.
        unchosen = self.node("And", self.node("Not", mask), arms[1])
        return self.node("Or", self.node("And", mask, arms[0]), unchosen)

    def reduce(self, reduction: str, x: Wire, axes: Axes, *, keepdims: bool = False) -> Wire:
        if not axes:  # which to ONNX would mean all of them
            return x
        operator = f"Reduce{reduction.title()}"
        return self.cast(
            self.node(operator, self.widened(x), axes=axes, keepdims=keepdims), x.dtype
        )

    def _evaluated(self, formula: Formula | str, dtype: StorageType | None = None) -> Wire:
        """A vector of one element: I64 for a whole number, unless `dtype` says, and else F64."""
        key = type(formula), formula, dtype
        if key in self._worked_out:
            return self._worked_out[key]
        if isinstance(formula, str):
            source, axis = self.axes[formula]
            result = self.node("Shape", source, gives=INDEX, start=axis, end=axis + 1)
        elif isinstance(formula, Polynomial):
            terms = [self._term(*each) for each in formula.terms] or [self.constant([0], INDEX)]
            result = self.cast(self._folded("Add", terms), INDEX if dtype is None else dtype)
        elif isinstance(formula, Call):
            result = self._called(formula)
        else:
            result = self.holding(np.array([formula]))
        return self._worked_out.setdefault(key, result)

    def _term(self, factors: Sequence[str | Call], coefficient: int) -> Wire:
        scale = [self.constant([coefficient], INDEX)] if coefficient != 1 or not factors else []
        return self._folded("Mul", [*map(self._evaluated, factors), *scale])

    def _called(self, call: Call) -> Wire:
        is_whole = call.function in ("FloorDiv", "Mod", "Min", "Max")
        left, right = (self._evaluated(each, None if is_whole else WIDE) for each in call[1:])
        if call.function != "FloorDiv":
            return self.node(call.function, left, right)
        if not formulas.is_never_negative(call):  # ONNX rounds toward zero
            left = self.node("Sub", left, self.node("Mod", left, right))
        return self.node("Div", left, right)

    def _folded(self, operator: str, wires: Sequence[Wire]) -> Wire:
        return functools.reduce(partial(self.node, operator), wires)


def carrier(dtype: StorageType) -> StorageType:
    """The type that operators are given in place of `dtype`. Runtimes lack the rarer types."""
    is_common = dtype == F16._numpy
    return INDEX if dtype in INTEGERS else dtype if is_common else computing_type(dtype)


def unreshaped(x: Wire) -> Wire:
    return cast("Wire", x.node.inputs[0]) if x.node.operator == "Reshape" else x


def is_single_positive(eps: float) -> bool:
    """Whether it is still above 0 as a float32, which is all that an attribute holds."""
    return 1e-37 < eps < 1e38


def _is_number(x: Wire) -> bool:
    return x.node.operator == CONSTANT and x.known_shape == ()


def _is_widening(before: StorageType, after: StorageType) -> bool:
    return info(before).kind is info(after).kind and before.itemsize < after.itemsize


def _skip_expansions(inputs: list[Any], first: int) -> None:
    """The operator broadcasts by itself, so long as one input keeps the whole shape."""
    for at in reversed(range(first, len(inputs))):
        is_covered = sum(each.has(inputs[at].known_shape) for each in inputs) > 1
        if is_covered and inputs[at].node.operator == "Expand":
            inputs[at] = inputs[at].node.inputs[0].having(None)


def needed_for(outputs: Iterable[Wire]) -> list[OnnxNode]:
    """In the order that they were made, which puts each after its inputs."""
    found: set[OnnxNode] = set()
    pending = [wire.node for wire in outputs]
    while pending:
        if (node := pending.pop()) not in found:
            found.add(node)
            pending += [wire.node for wire in node.inputs if wire]
    return sorted(found, key=lambda node: node.serial)
