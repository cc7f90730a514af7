"""Removes repeated and dead work."""

from dataclasses import replace
from typing import Any

from dfpy._devices.interface.traits import checks_indices
from dfpy._dtypes import I64
from dfpy._jit.graph import Buffer, Constant, Graph, Step, Varying, View


def simplify(graph: Graph) -> Graph:
    return without_dead_steps(_without_repeats(graph))


def _without_repeats(graph: Graph) -> Graph:
    same: dict[Buffer, Buffer] = {}
    first: dict[object, Step] = {}
    made: set[Buffer] = set()

    def current(operand: View | Constant) -> View | Constant:
        if isinstance(operand, View) and operand.buffer in same:
            return operand._replace(buffer=same[operand.buffer])
        return operand

    steps = []
    for original in graph.steps:
        step = original.with_operands(current)
        source, result = next(iter(step.operands), None), step.results[0]
        if step.primitive == "copy" and source and source.buffer in made:
            is_alike = (source.buffer.shape, source.dtype) == (result.shape, result.dtype)
            if is_alike and source == source.buffer.whole():
                same[result] = source.buffer
                continue
        key = step.primitive, _key(graph, step.arguments), _key(graph, [*step.keywords.items()])
        if first.setdefault(key, step) is step:
            steps.append(step)
            made.update(step.results)
        else:
            same.update(zip(step.results, first[key].results))
    return replace(graph, steps=steps, outputs=list(map(current, graph.outputs)))


def _key(graph: Graph, given: Any) -> object:
    if type(given) is Constant:
        array = given.array
        return graph.device.address(array), array.shape, array.strides, array.dtype
    if type(given) in (View, Varying):
        return type(given), given
    if isinstance(given, list | tuple):
        return tuple([_key(graph, each) for each in given])
    return repr(given) if isinstance(given, float | slice) else (type(given), given)  # -0.0 == 0.0


def without_dead_steps(graph: Graph) -> Graph:
    needed, steps = set(graph.kept), []
    for step in reversed(graph.steps):
        if not needed.isdisjoint(step.results) or _may_raise(step):
            needed.update(view.buffer for view in step.operands)
            steps.append(step)
    return replace(graph, steps=steps[::-1])


def _may_raise(step: Step) -> bool:
    """Constant indices were checked by the trace."""
    has_indices = any(view.dtype == I64._numpy for view in step.operands)
    return has_indices and step.primitive in checks_indices
