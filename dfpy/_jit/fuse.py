"""Joins pointwise steps into one pass, so that what lies between them stays in registers."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Any, Final

from dfpy._devices.interface import Shape
from dfpy._dtypes import F32, F64
from dfpy._expressions.nodes import Expr, substitute
from dfpy._expressions.program import Program
from dfpy._jit.graph import Buffer, Constant, Graph, Step, Varying, View
from dfpy._jit.schedule import in_dependency_order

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
        for view in step.operands:
            if view.buffer in maker:
                maker[view.buffer].after.add(group)

    turns = itertools.count()
    # From the end, so that a mask's readers are together by the time that it is looked at.
    for step in reversed(graph.steps):
        for view in step.operands if is_fusible(step) else ():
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
                for source in filter(None, [maker.get(each.buffer) for each in member.operands]):
                    if first in source.after:
                        source.after = source.after - {first} | {second} - {source}
            first.steps = {}

    remaining = sorted((g for g in groups if g.steps), key=lambda group: max(group.steps))
    steps = [_as_one(list(group.steps.values()), graph) for group in remaining]
    return replace(graph, steps=in_dependency_order(steps))


def is_fusible(step: Step) -> bool:
    """F16 is left out: eagerly it is rounded after every operation."""
    return step.primitive == "map" and step.arguments[3] in (F32._numpy, F64._numpy)


def _may_join(first: _Group, second: _Group, graph: Graph) -> bool:
    steps = [*first.steps.values(), *second.steps.values()]
    if not all(map(is_fusible, steps)) or len({step.arguments[3] for step in steps}) > 1:
        return False
    made = {result for step in steps for result in step.results}
    operands = [operand for step in steps for operand in step.arguments[1]]
    inner = [each for each in operands if type(each) is View and each.buffer in made]
    outer = {_identity(each) for each in operands if each not in inner}
    leaving = graph.leaving(steps)
    return (
        all(view.is_whole for view in inner)
        and _common_shape(steps) is not None
        and all(result.dtype.kind == "f" for result in leaving)
        and len(outer) + len(leaving) <= _MOST_OPERANDS
        and sum(len(step.arguments[0].steps) for step in steps) <= _MOST_OPERATIONS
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


def _common_shape(steps: Iterable[Step]) -> Shape | None:
    """A shape that every operand can take without a copy."""
    shapes = [step.arguments[2] for step in steps]
    fixed = {
        operand.shape
        for step in steps
        for operand in step.arguments[1]
        if type(operand) in (View, Constant) and not takes_any_shape(operand)
    }
    if len(fixed) > 1 or len(set(map(math.prod, shapes))) > 1:
        return None
    shape: Shape = fixed.pop() if fixed else shapes[-1]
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
    return (type(operand), operand) if type(operand) in (View, Constant, Varying) else repr(operand)


def _as_one(steps: list[Step], graph: Graph) -> Step:
    if not is_fusible(steps[0]):
        return steps[0]
    shape, leaving = _common_shape(steps), graph.leaving(steps)
    assert shape is not None
    known: dict[object, Expr] = {}
    operands: list[Any] = []

    def expressions(given: Iterable[Any]) -> Iterator[Expr]:
        for operand in given:
            if _identity(operand) not in known:
                known[_identity(operand)] = Expr("input", number=len(operands))
                operands.append(in_shape(operand, shape))
            yield known[_identity(operand)]

    for step in steps:
        program, given = step.arguments[:2]
        known.update(zip(step.results, _applied(program, expressions(given))))
    program = _program(_Outputs(known[result] for result in leaving))
    arguments = program, [operands[at] for at in program.reads], shape, steps[0].arguments[3]
    return Step("map", arguments, {}, tuple(leaving), steps[-1].site)


def _applied(program: Program, operands: Iterable[Expr]) -> list[Expr]:
    given = dict(zip(program.reads, operands, strict=True))
    return substitute(program.outputs, given)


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
