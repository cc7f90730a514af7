"""Joins pointwise steps into one pass, so that what lies between them stays in registers."""

from __future__ import annotations

import heapq
import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, Final, cast

from dfpy._core.device import Shape
from dfpy._core.primitive import Layout
from dfpy._dtypes import FLOATS, HALVES
from dfpy._expressions.nodes import Expr, substitute
from dfpy._expressions.program import Program
from dfpy._ir.graph import Buffer, Constant, Graph, RuntimeScalar, Step, View
from dfpy._ops.elementwise import Map

# Past these, a loop runs out of registers and prefetch streams, and takes long to compile.
_MOST_OPERANDS: Final = 24
_MOST_OPERATIONS: Final = 400


class _Group:
    """Steps that will run as one."""

    def __init__(self, step: Step, position: int) -> None:
        self.steps = {position: step}
        self.after: set[_Group] = set()  # those that read its results
        self.rank: tuple[int, ...] = (position,)  # less than the rank of all that must follow it


def fuse(graph: Graph) -> Graph:
    maker: dict[Buffer, _Group] = {}
    groups: list[_Group] = []
    for position, step in enumerate(graph.steps):
        group = _Group(step, position)
        groups.append(group)
        maker.update(dict.fromkeys(step.results, group))
        for view in step.views:
            if view.buffer in maker:
                maker[view.buffer].after.add(group)

    turns = itertools.count()
    # From the end, so that a mask's readers are together by the time that it is looked at.
    for step in reversed(graph.steps):
        for view in step.views if is_fusible(step) else ():
            first, second = maker.get(view.buffer), maker[step.results[0]]
            if first is None or first is second or not _may_join(first, second, graph):
                continue
            between = _between(first, second)
            if between is None:
                continue
            turn = next(turns)
            for place, group in enumerate(sorted(between, key=lambda group: group.rank)):
                group.rank = (*second.rank, -turn, place)
            second.steps = dict(sorted((first.steps | second.steps).items()))
            second.after = (first.after | second.after) - {second}
            for member in first.steps.values():
                maker.update(dict.fromkeys(member.results, second))
                for source in filter(None, [maker.get(each.buffer) for each in member.views]):
                    if first in source.after:
                        source.after = source.after - {first} | {second} - {source}
            first.steps = {}

    remaining = sorted((g for g in groups if g.steps), key=lambda group: max(group.steps))
    steps = [_as_one(list(group.steps.values()), graph) for group in remaining]
    return replace(graph, steps=in_dependency_order(steps))


def is_fusible(step: Step) -> bool:
    """The 16-bit floats are left out: eagerly they are rounded after every operation."""
    dtype = cast("Any", step.op).layout.dtype if type(step.op) is Map else None
    return dtype in FLOATS and dtype not in HALVES


def _may_join(first: _Group, second: _Group, graph: Graph) -> bool:
    steps = [*first.steps.values(), *second.steps.values()]
    if not is_fusible(steps[0]) or steps[0].op.layout.dtype != steps[-1].op.layout.dtype:
        return False
    made = {result for step in steps for result in step.results}
    outer = set()
    for argument in [each for step in steps for each in step.arguments]:
        if type(argument) is not View or argument.buffer not in made:
            outer.add(_identity(argument))
        elif not argument.is_whole:
            return False
    leaving = graph.leaving(steps)
    return (
        all(result.dtype in FLOATS for result in leaving)
        and len(outer) + len(leaving) <= _MOST_OPERANDS
        and sum([len(step.op.program.steps) for step in steps]) <= _MOST_OPERATIONS
        and _common_shape(steps) is not None
    )


def _between(first: _Group, second: _Group) -> set[_Group] | None:
    """What follows `first` but ranks before `second`; `None` if any of it must precede `second`."""
    pending, seen = list(first.after - {second}), set()
    while pending:
        group = pending.pop()
        if group is second:
            return None
        if group not in seen and group.rank < second.rank:
            seen.add(group)
            pending += group.after
    return seen


def _common_shape(steps: Sequence[Step]) -> Shape | None:
    """A shape that every operand can take without a copy."""
    shapes = [step.op.layout.shape for step in steps]
    if shapes.count(shapes[0]) < len(shapes):
        arrays = [x for step in steps for x in step.arguments if type(x) in (View, Constant)]
        fixed = {each.shape for each in arrays if not takes_any_shape(each)}
        if len(fixed) > 1 or len(set(map(math.prod, shapes))) > 1:
            return None
        shapes += fixed
    shape: Shape = shapes[-1]
    return shape


def takes_any_shape(operand: View | Constant) -> bool:
    if isinstance(operand, View):
        return operand.is_whole or not any(operand.strides)
    return operand.array.flags.c_contiguous or not any(operand.array.strides)


def in_shape(operand: Any, shape: Shape) -> Any:
    if type(operand) not in (View, Constant) or operand.shape == shape:
        return operand
    if type(operand) is Constant:
        return Constant(operand.array.reshape(shape))
    if operand.is_whole:
        return operand.buffer.whole(shape)
    return operand._replace(shape=shape, strides=(0,) * len(shape))


def _identity(operand: Any) -> object:
    if type(operand) is View and operand.is_whole:
        return operand.buffer
    return (
        (type(operand), operand)
        if type(operand) in (View, Constant, RuntimeScalar)
        else repr(operand)
    )


def _as_one(steps: list[Step], graph: Graph) -> Step:
    if not is_fusible(steps[0]):
        return steps[0]
    shape, leaving = cast("Shape", _common_shape(steps)), graph.leaving(steps)
    numbers: dict[object, int] = {}  # of the operands and the results, as they are met
    operands: list[Any] = []
    wiring = []
    for step in steps:
        reads = []
        for argument in step.arguments:
            reads.append(numbers.setdefault(_identity(argument), len(numbers)))
            if len(operands) < len(numbers):
                operands.append(argument)
        made = tuple([numbers.setdefault(result, len(numbers)) for result in step.results])
        operands += [None] * len(made)
        wiring.append((step.op.program, tuple(reads), made))
    program, reads = _composed(tuple(wiring), tuple([numbers[result] for result in leaving]))
    op = Map(program, Layout(shape, steps[0].op.layout.dtype))
    return Step(op, [in_shape(operands[at], shape) for at in reads], leaving, steps[-1].position)


@lru_cache(4096)
def _composed(
    wiring: tuple[tuple[Program, Shape, Shape], ...], leaving: Shape
) -> tuple[Program, list[int]]:
    """Each program comes with the values it reads and makes. Gives the whole, and its reads."""
    known: dict[int, Expr] = {}
    outer: list[int] = []
    for program, reads, made in wiring:
        for number in reads:
            if number not in known:
                known[number] = Expr("input", number=len(outer))
                outer.append(number)
        given = dict(zip(program.reads, map(known.__getitem__, reads), strict=True))
        known.update(zip(made, substitute(program.outputs, given)))
    whole = _program(_Outputs(map(known.__getitem__, leaving)))
    return whole, [outer[at] for at in whole.reads]


class _Outputs(tuple[Expr, ...]):
    """Compares by text, since `==` on expressions builds another."""

    def __hash__(self) -> int:
        return hash(repr(self))

    def __eq__(self, other: object) -> bool:
        return repr(self) == repr(other)


@lru_cache(1024)
def _program(outputs: _Outputs) -> Program:
    """One object for each formula, since devices remember their kernels by the object."""
    return Program(*outputs)


def in_dependency_order(steps: Sequence[Step]) -> list[Step]:
    """As near to the given order as can be, with each step after those whose results it reads."""
    maker = {result: number for number, step in enumerate(steps) for result in step.results}
    waits = [{maker[x.buffer] for x in step.views if x.buffer in maker} for step in steps]
    followers: list[list[int]] = [[] for _ in steps]
    for number, awaited in enumerate(waits):
        for earlier in awaited:
            followers[earlier].append(number)
    ready, ordered = [number for number, awaited in enumerate(waits) if not awaited], []
    while ready:
        number = heapq.heappop(ready)
        ordered.append(steps[number])
        for later in followers[number]:
            waits[later].remove(number)
            if not waits[later]:
                heapq.heappush(ready, later)
    assert len(ordered) == len(steps)
    return ordered
