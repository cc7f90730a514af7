"""The forms of the primitives that are also called outside an operation, for constant results.

Each takes a builder and then the primitive's arguments, with wires for arrays.
"""

import math
from collections.abc import Callable, Sequence
from typing import Final

from dfpy._autodiff.builder import Builder, Wire
from dfpy._devices.interface import Shape, StorageType
from dfpy._dtypes import F64
from dfpy._ops import forms
from dfpy._shapes.windows import Window


def _arange(graph: Builder, start: float, step: float, count: int, dtype: StorageType) -> Wire:
    if isinstance(start, int) and isinstance(step, int):
        return graph.cast(forms.count(graph, start + step * count, start, step), dtype)
    steps = graph.node("Mul", graph.cast(forms.count(graph, count), F64._numpy), step)
    return graph.cast(graph.node("Add", steps, start), dtype)


def _arg_reduce(graph: Builder, reduction: str, x: Wire, axis: int) -> Wire:
    numbers = graph.cast(x, forms.INDEX) if x.dtype == forms.MASK else x
    return graph.node(f"Arg{reduction.title()}", numbers, gives=forms.INDEX, axis=axis, keepdims=0)


def _one_hot(graph: Builder, labels: Wire, classes: int, dtype: StorageType) -> Wire:
    column = graph.reshape(labels, (*labels.shape, 1))
    return graph.cast(forms.equal(graph, column, forms.count(graph, classes)), dtype)


def _pool_winners(graph: Builder, images: Wire, window: Window, sign: int) -> Wire:
    """ONNX counts through the whole batch, and we through a plane."""
    places = graph.output(forms.max_pool(graph, images, window, sign), 1, forms.INDEX)
    return graph.node("Mod", places, math.prod(images.shape[2:]))


def _moments(graph: Builder, x: Wire, axes: Shape, eps: float, *, centred: bool) -> Sequence[Wire]:
    """Worked out in x's own type. Only centred ones are asked for outside an operation."""
    mean, _, variance, inverse = forms.moments(graph, x, axes, eps, centred=centred)
    groups = tuple([size for axis, size in enumerate(x.shape) if axis not in axes])
    residual, deviation = graph.full(groups, 0, x.dtype), graph.node("Sqrt", variance)
    moments = graph.reshape(mean, groups), residual, inverse, variance, deviation
    return [graph.cast(each, F64._numpy) for each in moments]


FORMS: Final[dict[str, Callable[..., Wire | Sequence[Wire]]]] = {
    "arange": _arange,
    "arg_reduce": _arg_reduce,
    "broadcast": lambda graph, x, shape: graph.node("Expand", x, shape),
    "copy": lambda graph, x, dtype: graph.cast(x, dtype),
    "full": lambda graph, shape, number, dtype: graph.full(shape, number, dtype),
    "index": forms.index,
    "moments": _moments,
    "one_hot": _one_hot,
    "pool_winners": _pool_winners,
    "reduce": forms.reduce,
    "reshape": lambda graph, x, shape: graph.reshape(x, shape),
    "triangle": forms.triangle,
}
