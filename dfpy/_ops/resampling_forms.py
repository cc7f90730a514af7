"""Average pooling and upsampling along one axis, in ONNX."""

import numpy as np

from dfpy._autodiff.builder import Builder, Wire
from dfpy._devices.array_module.taps import resampling_taps
from dfpy._dtypes import F32
from dfpy._ops import forms
from dfpy._shapes.resampling import Resampling


def resampled(graph: Builder, x: Wire, axis: int, resampling: Resampling) -> Wire:
    """`axis` is one of the last two."""
    shape = (*x.shape[:axis], resampling.after, *x.shape[axis + 1 :])
    images, is_down = graph.reshape(x, (1, *x.shape)[-4:]), axis == len(x.shape) - 2

    def along(number: int, other: int) -> tuple[int, int]:
        return (number, other) if is_down else (other, number)

    if resampling.mode == "average":
        kernel, stride, before = map(int, resampling.settings)
        after = max((resampling.after - 1) * stride + kernel - before - resampling.before, 0)
        result = graph.node(
            "AveragePool",
            images,
            kernel_shape=along(kernel, 1),
            strides=along(stride, 1),
            pads=(*along(before, 0), *along(after, 0)),
            count_include_pad=1,
        )
    elif x.dtype == F32._numpy and (factor := _whole_factor(resampling)):
        scales = graph.constant((1, 1, *along(factor, 1)), F32._numpy)
        mode = "nearest" if resampling.mode == "nearest" else "linear"
        result = graph.node("Resize", images, None, scales, mode=mode)
    else:
        return _by_taps(graph, x, axis, resampling)
    return result if len(shape) == 4 else graph.reshape(result, shape)


def _whole_factor(resampling: Resampling) -> int:
    """Or 0. Resize finds its pixels in float32, so by other factors it may pick a neighbour."""
    source_span, target_span, centre = resampling.settings
    factor = resampling.after // resampling.before
    is_centred = resampling.mode == "nearest" or centre == 0.5
    return factor if is_centred and source_span * factor == target_span else 0


def _by_taps(graph: Builder, x: Wire, axis: int, resampling: Resampling) -> Wire:
    """Each pixel has one tap or two."""
    targets, sources, weights = resampling_taps(resampling)
    pixels = np.arange(resampling.after)
    first, last = np.searchsorted(targets, pixels), np.searchsorted(targets, pixels, "right") - 1
    below, above = (
        graph.node("Gather", x, graph.constant(sources[taps], forms.INDEX), axis=axis)
        for taps in (first, last)
    )
    if resampling.mode == "nearest":
        return below
    column = (-1, *[1] * (len(x.shape) - axis - 1))
    shares = [np.where(first == last, 0.5, weights[taps]).reshape(column) for taps in (first, last)]
    terms = [
        graph.node("Mul", neighbour, graph.constant(share, x.dtype))
        for neighbour, share in zip((below, above), shares)
    ]
    return graph.node("Add", *terms)
