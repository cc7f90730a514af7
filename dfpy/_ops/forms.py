"""Pieces of ONNX that several operations' forms share."""

from typing import Final

from dfpy._autodiff.builder import Builder, Input, Wire
from dfpy._devices.interface import Index, Reduction, Shape
from dfpy._dtypes import I64, Bool, computing_type
from dfpy._shapes.windows import Window

INDEX: Final = I64._numpy
MASK: Final = Bool._numpy
END: Final = 2**63 - 1  # past the end of any axis
_FAR: Final = 2**31  # beyond any matrix, with room for a runtime's arithmetic


def widened(graph: Builder, x: Wire) -> Wire:
    return graph.cast(x, computing_type(x.dtype))


def equal(graph: Builder, x: Wire, other: Input) -> Wire:
    return graph.node("Equal", x, other, gives=MASK)


def where(graph: Builder, mask: Wire, chosen: Wire | float, otherwise: Wire) -> Wire:
    if otherwise.dtype != MASK:
        return graph.node("Where", mask, chosen, otherwise, gives=otherwise.dtype)
    # ONNX Runtime has no Where for masks.
    unchosen = graph.node("And", graph.node("Not", mask), otherwise)
    return graph.node("Or", graph.node("And", mask, chosen), unchosen)


def count(graph: Builder, stop: int, start: int = 0, step: int = 1) -> Wire:
    return graph.node("Range", graph.constant(start, INDEX), stop, step)


def reduce(
    graph: Builder, reduction: Reduction, x: Wire, axes: Shape, *, keepdims: bool = False
) -> Wire:
    if not axes:  # which to ONNX would mean all of them
        return x
    wide = graph.cast(x, INDEX) if x.dtype == MASK else widened(graph, x)
    reduced = graph.node(f"Reduce{reduction.title()}", wide, axes=axes, keepdims=keepdims)
    return graph.cast(reduced, x.dtype)


def triangle(graph: Builder, x: Wire, diagonal: int, *, lower: bool) -> Wire:
    offset = graph.constant(min(max(diagonal, -_FAR), _FAR), INDEX)
    numbers = graph.cast(x, INDEX) if x.dtype == MASK else x
    return graph.cast(graph.node("Trilu", numbers, offset, upper=not lower), x.dtype)


def spelled_out(items: Index, rank: int) -> list[int | slice | None]:
    """With whole slices in place of `...`."""
    wholes = [slice(None)] * (rank - sum(item is not None and item is not ... for item in items))
    return [each for item in items for each in (wholes if item is ... else [item])]


def index(graph: Builder, x: Wire, items: Index) -> Wire:
    shape, whole, spelled = x.shape, slice(None), spelled_out(items, len(x.shape))
    on_axes = list(enumerate(item for item in spelled if item is not None))
    cuts = [
        (*_bounds(item, shape[axis]), axis, _clamped(item.step or 1))
        for axis, item in on_axes
        if isinstance(item, slice) and item != whole
    ]
    if cuts:
        x = graph.node("Slice", x, *zip(*cuts))
    for axis, item in reversed(on_axes):
        if isinstance(item, int):
            x = graph.node("Gather", x, graph.constant(item, INDEX), axis=axis)
    kept = [item for item in spelled if not isinstance(item, int)]
    added = [axis for axis, item in enumerate(kept) if item is None]
    return graph.node("Unsqueeze", x, added) if added else x


def _bounds(cut: slice, size: int) -> tuple[int, int]:
    start, stop = (0, END) if (cut.step or 1) > 0 else (-1, -END)
    start, stop = (
        _clamped(d if b is None else b) for b, d in [(cut.start, start), (cut.stop, stop)]
    )
    # Going backward from before the first element, ONNX would still take that one.
    return (0, 0) if (cut.step or 1) < 0 and start < -size else (start, stop)


def _clamped(number: int) -> int:
    return min(max(number, -END), END)


def window_settings(window: Window, images: Shape) -> dict[str, Shape]:
    down, across = window.axes(images)
    return {
        "kernel_shape": window.kernel,
        "strides": window.stride,
        "dilations": window.dilation,
        "pads": (down.before, across.before, down.after, across.after),
    }


def max_pool(graph: Builder, images: Wire, window: Window, sign: int) -> Wire:
    """Of `sign * images`."""
    signed = images if sign > 0 else graph.node("Neg", images)
    return graph.node("MaxPool", signed, gives=None, **window_settings(window, images.shape))


def moments(
    graph: Builder, x: Wire, axes: Shape, eps: float, *, centred: bool, keepdims: bool = False
) -> tuple[Wire, Wire, Wire, Wire]:
    """The mean with its axes kept, x less any mean, the variance, and 1 / sqrt(variance + eps)."""
    mean = reduce(graph, "mean", x, axes, keepdims=True)
    deviations = graph.node("Sub", x, mean) if centred else x
    squares = graph.node("Mul", deviations, deviations)
    variance = reduce(graph, "mean", squares, axes, keepdims=keepdims)
    root = graph.node("Sqrt", graph.node("Add", variance, eps))
    inverse = graph.node("Reciprocal", root)
    if not is_single_positive(eps):
        inverse = where(graph, equal(graph, root, 0), 0, inverse)
    return mean, deviations, variance, inverse


def is_single_positive(eps: float) -> bool:
    """Whether it is still above 0 as a float32, which is all that an attribute holds."""
    return 1e-37 < eps < 1e38
