import numpy as np
from scipy import signal

from tests.ops.records.record import Record


def convolution(options, sides):
    """Against SciPy's correlation, one pair of channels at a time."""
    strides, dilation = np.broadcast_to(options.get("stride", 1), 2), options.get("dilation", 1)
    groups = options.get("groups", 1)

    def reference(x, weight, bias):
        if x.ndim == 4:
            blank = reference(np.zeros(x.shape[1:]), weight, bias)
            return np.reshape([reference(image, weight, bias) for image in x], (-1, *blank.shape))
        padded = np.pad(x, [(0, 0), sides[:2], sides[2:]]).reshape(
            groups, -1, x.shape[1] + sum(sides[:2]), x.shape[2] + sum(sides[2:])
        )
        spread = np.zeros((*weight.shape[:2], 2 * dilation + 1, dilation + 1))
        spread[..., ::dilation, ::dilation] = weight
        planes = [
            signal.correlate(padded[n * groups // len(weight)], kernel, "valid", "direct")[0]
            + offset
            for n, (kernel, offset) in enumerate(zip(spread, bias))
        ]
        return np.array(planes)[:, :: strides[0], :: strides[1]]

    images = [(2, 6, 4), (0, 2, 6, 5), (2, 2, 6, 5), (3, 4, 18, 21)]
    cases = [(shape, (6, shape[-3] // groups, 3, 2), (6,)) for shape in images]
    keywords = "".join(f", {name}={value!r}" for name, value in options.items())
    return Record("conv2d", f"x.conv2d(y, z{keywords})", reference, cases)


def pooling(arguments, kernel, strides, padding):
    def reference(x):
        padded = np.pad(x, [(0, 0)] * (x.ndim - 2) + [(padding,) * 2] * 2, constant_values=-np.inf)
        windows = np.lib.stride_tricks.sliding_window_view(padded, kernel, (-2, -1))
        return windows.max((-2, -1))[..., :: strides[0], :: strides[1]]

    cases = [((2, 3, 5),), ((0, 3, 4, 5),), ((2, 3, 4, 5),), ((3, 4, 18, 21),)]
    return Record("max_pool2d", f"x.max_pool2d({arguments})", reference, cases)


RECORDS = [
    convolution({}, (0, 0, 0, 0)),
    convolution({"stride": (2, 3), "padding": (1, 2)}, (1, 1, 2, 2)),
    convolution({"dilation": 2, "padding": (0, 3, 4, 0)}, (0, 3, 4, 0)),
    convolution({"padding": "full", "groups": 2}, (2, 2, 1, 1)),
    convolution({"padding": "same", "stride": (2, 1)}, (0, 1, 0, 1)),
    pooling("2", (2, 2), (2, 2), 0),
    pooling("(3, 2), 1, 1", (3, 2), (1, 1), 1),
]
