"""Makes one graph from runs at several batch sizes, or from a single run.

The runs must have the same nodes. Where their constants differ, each number must be a polynomial
in the batch size, which the graph then works out from its input's shape.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from fractions import Fraction
from itertools import zip_longest
from typing import Any, Final, NamedTuple, Never, TypeAlias

import numpy as np

from dfpy._devices.interface import Array, Shape
from dfpy._errors import ExportError
from dfpy._ops.forms import INDEX
from dfpy.export._graph import CONSTANT, Graph, Node, Wire, needed_for
from dfpy.export._trace import Cut, Run

# Three sizes fix a polynomial, and the others test it.
BATCH_SIZES: Final = (1, 2, 3, 5, 8)
BATCH: Final = "batch"

_MOST_FITTED: Final = 8  # numbers in a constant that varies; shapes and bounds have fewer
_BROADCASTING: Final = frozenset(
    {"Add", "Sub", "Mul", "Div", "Pow", "Min", "Max", "Where", "PRelu"}
    | {"Less", "LessOrEqual", "Equal", "And", "Or", "Xor"}
)

Sizes: TypeAlias = list[int | str | None]  # each fixed, BATCH or neither


class Port(NamedTuple):
    """An input or output of the file."""

    wire: Wire
    sizes: Sizes


def merged(runs: dict[int, Run]) -> tuple[list[Port], list[Port]]:
    """The inputs and outputs, from a run for each batch size."""
    graph = _Merged(list(runs))
    inputs = [*zip_longest(*[run.inputs for run in runs.values()])]
    outputs = [*zip_longest(*[run.outputs for run in runs.values()])]
    for nodes in zip_longest(*[needed_for([*run.inputs, *run.outputs]) for run in runs.values()]):
        graph.add(nodes)
        if nodes[0] is inputs[-1][0].node:
            graph.inputs = [graph.port(wires) for wires in inputs]
    for cuts in zip(*[run.cuts for run in runs.values()]):
        graph.check_reach(cuts)
    return graph.inputs, [graph.port(wires) for wires in outputs]


class _Merged(Graph):
    inputs: list[Port]

    def __init__(self, batches: list[int]) -> None:
        self._batches = batches
        self._twins: dict[Node, Node] = {}  # ours, for each of the runs' nodes
        self._made: dict[Hashable, Wire] = {}

    def add(self, nodes: Sequence[Any]) -> None:
        """The node that all these are, one from each run."""
        first = next(filter(None, nodes))
        self.site = first.site
        kinds = [each and (each.operator, each.settings, len(each.inputs)) for each in nodes]
        if any(kind != kinds[0] for kind in kinds):
            self._refuse_operations()
        if first.operator == CONSTANT:
            twin = self._constant(nodes)
        else:
            uses = list(zip(*[each.inputs for each in nodes]))
            inputs = [self._wire(wires) if any(wires) else None for wires in uses]
            if first.operator in _BROADCASTING:
                _skip_expansions(first.operator, inputs, uses)
            twin = Node(first.operator, inputs, first.settings)
        self._twins.update(dict.fromkeys(nodes, twin))

    def port(self, wires: Sequence[Wire]) -> Port:
        wire, sizes = self._wire(wires), zip(*[each.shape for each in wires])
        return Port(wire, [self._described(each) for each in sizes])

    def check_reach(self, cuts: Sequence[Cut]) -> None:
        """In batches that end before its bounds, a slice's length would pass for a polynomial."""
        self.site, sizes = cuts[0].site, {cut.size for cut in cuts}
        starts, stops = {cut.rows.start for cut in cuts}, {cut.rows.stop for cut in cuts}
        bounds = [abs(each.pop() or 0) for each in (starts, stops) if len(each) == 1]
        reach = max(bounds, default=0) + abs(cuts[0].rows.step or 1)
        if len(sizes) > 1 and max(sizes) < reach:
            self._refuse(
                f"a slice acts differently once its axis has {reach} elements, and the largest "
                f"batch gave it {max(sizes)}. Give an example with more rows"
            )

    def _described(self, sizes: Shape) -> int | str | None:
        return sizes[0] if len(set(sizes)) == 1 else BATCH if [*sizes] == self._batches else None

    def _wire(self, wires: Sequence[Wire]) -> Wire:
        found = {
            w and (self._twins[w.node], w.dtype, w.position, len(w.seen_shape or ())) for w in wires
        }
        if len(found) > 1:
            self._refuse_operations()
        wire = Wire(self._twins[wires[0].node], wires[0].dtype, wires[0].position)
        if all(each.seen_shape == each.own_shape for each in wires):
            return wire
        shapes = tuple([each.shape for each in wires])
        if (wire, shapes) not in self._made:
            self._made[wire, shapes] = self._reshaped(wire, shapes)
        return self._made[wire, shapes]

    def _reshaped(self, wire: Wire, shapes: Sequence[Shape]) -> Wire:
        sizes = [each[0] if len(set(each)) == 1 else -1 for each in zip(*shapes)]
        if sizes.count(-1) <= 1 and 0 not in sizes:
            return self.node("Reshape", wire, sizes)
        fitted = self._fitted([np.array(shape, INDEX) for shape in shapes])
        return self.node("Reshape", wire, fitted, allowzero=1)

    def _constant(self, nodes: Sequence[Node]) -> Node:
        if len({id(each.value and each.value.data) for each in nodes}) == 1:  # such as a weight
            return Node(CONSTANT, value=nodes[0].value)
        return self._fitted([each.numbers() for each in nodes]).node

    def _fitted(self, arrays: Sequence[Array]) -> Wire:
        first = arrays[0]
        if all(np.array_equal(first, each, equal_nan=True) for each in arrays):
            return self.constant(first, first.dtype)
        if (
            first.ndim > 1
            or first.size > _MOST_FITTED
            or any(x.shape != first.shape for x in arrays)
        ):
            self._refuse(
                "a tensor made from Python or NumPy data changes with the batch size. "
                "Make it with zeros, full, arange or broadcast"
            )
        columns = zip(*[each.reshape(-1).tolist() for each in arrays])
        parts = [self._polynomial(column) for column in columns]
        whole = self.node("Concat", *parts, axis=0) if parts[1:] else parts[0]
        return self.cast(whole if first.ndim else self.node("Squeeze", whole), first.dtype)

    def _polynomial(self, numbers: tuple[float, ...]) -> Wire:
        """A vector of one element, which has these values at the runs' batch sizes."""
        if numbers not in self._made:
            coefficients = _coefficients(self._batches, numbers)
            if coefficients is None:
                self._refuse(
                    f"a size or number is {', '.join(f'{each:.6g}' for each in numbers)} for "
                    f"batches of {', '.join(map(str, self._batches))}. The file can follow only "
                    "whole multiples of the batch size and its square, plus a whole number. "
                    "Write it so, as in x / n for x * (1 / n)"
                )
            self._made[numbers] = self._evaluated(*coefficients)
        return self._made[numbers]

    def _evaluated(self, constant: int, linear: int, square: int) -> Wire:
        if BATCH not in self._made:
            source = next(port.wire for port in self.inputs if BATCH in port.sizes)
            self._made[BATCH] = self.node("Shape", source, gives=INDEX, end=1)
        batch = total = self._made[BATCH]
        if not linear and not square:
            return self.constant([constant], INDEX)
        if square:
            total = self.node(
                "Mul", batch, self.node("Add", self.node("Mul", batch, square), linear)
            )
        elif linear != 1:
            total = self.node("Mul", batch, linear)
        return self.node("Add", total, constant) if constant else total

    def _refuse_operations(self) -> Never:
        self._refuse("the model's operations change with the batch size. Make them the same")

    def _refuse(self, reason: str) -> Never:
        where = f"\n{self.site}" if self.site else ""
        raise ExportError(f"to_onnx: {reason}, or export without dynamic_batch.{where}")


def _coefficients(points: Sequence[int], numbers: Sequence[float]) -> list[int] | None:
    """Whole ones of a parabola through all the points, from the constant up."""
    if not np.isfinite(np.array(numbers, float)).all():
        return None
    (x0, x1, x2), (y0, y1, y2) = points[:3], map(Fraction, numbers[:3])
    slope = (y1 - y0) / (x1 - x0)
    square = ((y2 - y1) / (x2 - x1) - slope) / (x2 - x0)
    linear = slope - square * (x0 + x1)
    c, b, a = int(y0 - x0 * (linear + square * x0)), int(linear), int(square)
    fits = all(c + x * (b + x * a) == y for x, y in zip(points, numbers))
    return [c, b, a] if fits and max(map(abs, (c, b, a))) < 2**63 else None


def _skip_expansions(operator: str, inputs: list[Any], uses: Sequence[Sequence[Wire]]) -> None:
    """The operator broadcasts by itself, so long as one input keeps the whole shape."""
    shapes = [[wire.seen_shape for wire in wires] for wires in uses]
    for at in reversed(range(operator == "PRelu", len(inputs))):  # which stretches only its slope
        is_covered = None not in shapes[at] and shapes.count(shapes[at]) > 1
        if is_covered and inputs[at].operator == "Expand":
            inputs[at], shapes[at] = inputs[at].node.inputs[0], []
