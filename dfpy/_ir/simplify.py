"""Removes common subexpressions and dead work."""

from dataclasses import replace
from typing import Any

from dfpy._core.primitive import Primitive
from dfpy._ir.graph import Argument, Buffer, Constant, Graph, RuntimeScalar, Step, View
from dfpy._ops.views import Cast, Place


def simplify(graph: Graph) -> Graph:
    graph = _without_common_subexpressions(graph)
    return replace(graph, steps=graph.steps_for(graph.kept, with_checks=True))


def _without_common_subexpressions(graph: Graph) -> Graph:
    same: dict[Buffer, Buffer] = {}
    first: dict[object, Step] = {}
    made: set[Buffer] = set()

    def current(argument: Any) -> Any:
        is_replaced = type(argument) is View and argument.buffer in same
        return View(same[argument.buffer], *argument[1:]) if is_replaced else argument

    steps = []
    for step in graph.steps:
        if same and any(view.buffer in same for view in step.views):
            step = Step(step.op, list(map(current, step.arguments)), step.results, step.position)
        if type(step.op) is Cast and step.op.before == step.op.after:
            (source,), (result,) = step.views, step.results
            if source.buffer in made and source == source.buffer.whole():
                same[result] = source.buffer
                continue
        key = _settings(step.op), *[_key(graph, each) for each in step.arguments]
        if first.setdefault(key, step) is step:
            steps.append(step)
            made.update(step.results)
        else:
            same.update(zip(step.results, first[key].results))
    return replace(graph, steps=steps, outputs=list(map(current, graph.outputs)))


def _settings(op: Primitive) -> object:
    """Before Python 3.12, a slice has no hash."""
    return op if type(op) is Place else (type(op), *vars(op).values())


def _key(graph: Graph, argument: Argument) -> object:
    if type(argument) is Constant:
        array = argument.array
        return graph.device.address(array), array.shape, array.strides, array.dtype
    return argument if type(argument) in (View, RuntimeScalar) else repr(argument)  # -0.0 == 0.0
