import numpy as np
from scipy import ndimage, signal

import dfpy as df
from tests.ops.records.record import Record, Refusal, alone

IMAGES = alone([(2, 3, 5), (0, 3, 4, 5), (2, 3, 4, 5), (3, 4, 18, 21)])


def refusals(*cases):
    return [Refusal(code, df.ShapeError, words) for code, words in cases]


def call(name, options, *operands):
    keywords = [f"{option}={value!r}" for option, value in options.items()]
    return f"x.{name}({', '.join([*operands, *keywords])})"


def dilated(array, steps):
    """With zeros between the elements of the last two axes."""
    down, across = np.broadcast_to(steps, 2)
    *batch, height, width = array.shape
    spread = np.zeros((*batch, (height - 1) * down + 1, (width - 1) * across + 1))
    spread[..., ::down, ::across] = array
    return spread


def also_batched(reference, rank=3):
    def either(x, *others):
        if x.ndim == rank:
            return reference(x, *others)
        blank = reference(np.zeros(x.shape[1:]), *others)
        return np.reshape([reference(image, *others) for image in x], (-1, *blank.shape))

    return either


def convolution(options, sides, channels=6, refused=(), kernel=(3, 2), images=None):
    """Against SciPy's correlation, one output channel at a time."""
    strides, groups = np.broadcast_to(options.get("stride", 1), 2), options.get("groups", 1)

    def reference(x, weight, bias):
        padded = np.split(np.pad(x, [(0, 0), sides[:2], sides[2:]]), groups)
        planes = [
            signal.correlate(padded[n * groups // len(weight)], kernel, "valid", "direct")[0]
            for n, kernel in enumerate(dilated(weight, options.get("dilation", 1)))
        ]
        return np.array(planes)[:, :: strides[0], :: strides[1]] + bias[:, None, None]

    images = images or [(2, 6, 4), (0, 2, 6, 5), (2, 2, 6, 5), (3, 4, 18, 21)]
    cases = [(shape, (channels, shape[-3] // groups, *kernel), (channels,)) for shape in images]
    code = call("conv2d", options, "y", "z")
    return Record("conv2d", code, also_batched(reference), cases, refusals=refusals(*refused))


def convolution_1d(options, sides, refused=()):
    groups, dilation = options.get("groups", 1), options.get("dilation", 1)

    def reference(x, weight, bias):
        padded = np.split(np.pad(x, [(0, 0), sides]), groups)
        lines = [
            sum(map(np.correlate, padded[n * groups // len(weight)], kernel))
            for n, kernel in enumerate(dilated(weight, (1, dilation)))
        ]
        return np.array(lines)[:, :: options.get("stride", 1)] + bias[:, None]

    shapes = [(2, 5), (0, 2, 7), (2, 2, 7), (3, 4, 61)]
    cases = [(shape, (10, shape[-2] // groups, 3), (10,)) for shape in shapes]
    code = call("conv1d", options, "y", "z")
    return Record("conv1d", code, also_batched(reference, 2), cases, refusals=refusals(*refused))


def transposed_convolution(options, cut, refused=()):
    """Against SciPy's true convolution of the spread pixels. A negative `cut` adds zeros."""
    groups = options.get("groups", 1)

    def reference(x, weight, bias):
        pixels = np.split(dilated(x, options.get("stride", 1)), groups)
        kernels = np.split(dilated(weight, options.get("dilation", 1)), groups)
        planes = [
            sum(map(signal.convolve2d, given, group[:, n]))
            for given, group in zip(pixels, kernels)
            for n in range(weight.shape[1])
        ]
        top, bottom, left, right = (4 + side for side in cut)
        whole = np.pad(planes, [(0, 0), (4, 4), (4, 4)])
        return whole[:, top:-bottom, left:-right] + bias[:, None, None]

    images = [(2, 3, 2), (0, 2, 3, 4), (2, 2, 3, 4), (3, 4, 11, 13)]
    cases = [(shape, (shape[-3], 6 // groups, 3, 2), (6,)) for shape in images]
    name = "conv_transpose2d"
    code = call(name, options, "y", "z")
    return Record(name, code, also_batched(reference), cases, refusals=refusals(*refused))


def pooling(name, arguments, kernel, strides, sides):
    reduce, blank = {"avg": (np.mean, 0), "max": (np.max, -np.inf), "min": (np.min, np.inf)}[
        name[:3]
    ]

    def windows_of(x):
        padded = np.pad(x, [(0, 0)] * (x.ndim - 2) + [sides[:2], sides[2:]], constant_values=blank)
        windows = np.lib.stride_tricks.sliding_window_view(padded, kernel, (-2, -1))
        windows = windows[..., :: strides[0], :: strides[1], :, :]
        return windows.reshape(*windows.shape[:-2], kernel[0] * kernel[1])

    def reference(x):
        if not name.endswith("indices"):
            return reduce(windows_of(x), -1)
        positions = np.zeros(x.shape) + np.arange(x.shape[-2] * x.shape[-1]).reshape(x.shape[-2:])
        firsts = windows_of(x).argmax(-1, keepdims=True)
        return np.take_along_axis(windows_of(positions), firsts, -1)[..., 0]

    refused = refusals(
        (f"x.{name}(19)", "spans 19 pixels.*height is 18"),
        (f"x.{name}(2, 0)", "stride is 0"),
        (f"x.{name}(2, 2**40)", "below"),
        (f"x.{name}(2, padding=2)", "nothing but padding"),
        (f"x.ref[0, 0].{name}(2)", r"\(N, C, H, W\)"),
    )
    code, is_constant = f"x.{name}({arguments})", name.endswith("indices")
    return Record(name, code, reference, IMAGES, refusals=refused, is_constant=is_constant)


def global_pooling(name, reduce):
    refused = refusals((f"x.ref[:, :, :0].{name}()", "no pixels"))
    return Record(name, f"x.{name}()", lambda x: reduce(x, (-2, -1)), IMAGES, refusals=refused)


def upsampling(options, place, size, refused=()):
    """Against SciPy's interpolation. `place(i, n)` is where pixel `i` lies among the old `n`."""
    order = int(options.get("interpolation") == "bilinear")

    def reference(x):
        for axis in (-2, -1):
            n = x.shape[axis]
            places = [place(np.arange(size(n)), n)]
            matrix = [
                ndimage.map_coordinates(e, places, order=order, mode="nearest") for e in np.eye(n)
            ]
            x = (x.swapaxes(axis, -1) @ matrix).swapaxes(axis, -1)
        return x

    code = call("upsample", options)
    return Record("upsample", code, reference, IMAGES, refusals=refusals(*refused))


BILINEAR = {"interpolation": "bilinear"}
RECORDS = [
    convolution(
        {},
        (0, 0, 0, 0),
        refused=[
            ("x.conv2d(y, stride=0)", "stride is 0"),
            ("x.conv2d(y, dilation=9)", "spans 19 pixels"),
            ("x.conv2d(y, groups=4)", "must divide"),
            ("x.conv2d(y, z[1:])", "bias has shape"),
        ],
    ),
    convolution({"stride": (2, 3), "padding": (1, 2)}, (1, 1, 2, 2), channels=19),
    convolution({"dilation": 2, "padding": (0, 3, 4, 0)}, (0, 3, 4, 0)),
    convolution({"padding": "full", "groups": 2}, (2, 2, 1, 1)),
    convolution({"padding": "same", "stride": (2, 1)}, (0, 1, 0, 1)),
    # Too few channels for Winograd's method, too few pixels, and then enough of both.
    convolution(
        {"padding": 1},
        (1, 1, 1, 1),
        channels=32,
        kernel=(3, 3),
        images=[(1, 31, 16, 17), (1, 32, 14, 16), (1, 32, 16, 17)],
    ),
    convolution_1d(
        {"stride": 2, "padding": "same"},
        (1, 1),
        refused=[
            ("x.conv1d(y, dilation=31)", "spans 63 pixels.*length is 61"),
            ("x.conv1d(y, stride=0)", "stride is 0"),
            ("x.conv1d(y[0])", "groups, length"),
            ("x.conv1d(y, groups=2)", r"takes \(N, 8, L\)"),
        ],
    ),
    convolution_1d({"dilation": 2, "padding": (3, 0), "groups": 2}, (3, 0)),
    transposed_convolution(
        {"stride": 2, "padding": 1, "output_padding": (1, 0)},
        (1, 0, 1, 1),
        refused=[
            ("x.conv_transpose2d(y, stride=2, output_padding=2)", "smaller than the stride"),
            ("x.conv_transpose2d(y, stride=2, padding='same', output_padding=1)", '"same"'),
            ("x.conv_transpose2d(y, padding=7)", "height, and leaves none"),
            ("x.conv_transpose2d(y, stride=0)", "stride is 0"),
            ("x.conv_transpose2d(y, z, groups=2)", r"must be \(12,\)"),
        ],
    ),
    transposed_convolution({"dilation": 2, "output_padding": 1, "groups": 2}, (0, -1, 0, -1)),
    transposed_convolution({"stride": (2, 3), "padding": "same"}, (0, 1, 0, -1)),
    pooling("max_pool2d", "2", (2, 2), (2, 2), (0, 0, 0, 0)),
    pooling("max_pool2d", "(3, 2), 1, 1", (3, 2), (1, 1), (1, 1, 1, 1)),
    pooling("min_pool2d", "2, (1, 2), (0, 1, 1, 0)", (2, 2), (1, 2), (0, 1, 1, 0)),
    pooling("max_pool2d_indices", "3, 2, 1", (3, 3), (2, 2), (1, 1, 1, 1)),
    pooling("avg_pool2d", "2", (2, 2), (2, 2), (0, 0, 0, 0)),
    pooling("avg_pool2d", "(5, 2), (1, 3), 'full'", (5, 2), (1, 3), (4, 4, 1, 1)),
    global_pooling("global_avg_pool2d", np.mean),
    global_pooling("global_max_pool2d", np.max),
    global_pooling("global_min_pool2d", np.min),
    upsampling(
        {"scale_factor": 2},
        lambda i, n: i // 2,
        lambda n: 2 * n,
        refused=[
            ("x.upsample()", "either size or scale_factor"),
            ("x.upsample(size=3, scale_factor=2)", "not both"),
            ("x.upsample(size=0)", "size is 0"),
            ("x.upsample(scale_factor=0)", "positive"),
            ("x.upsample(scale_factor=0.01)", "leaves no pixel"),
            ("x.upsample(size=3, align_corners=True)", "bilinear"),
        ],
    ),
    upsampling({"size": 7}, lambda i, n: i * n // 7, lambda n: 7),
    upsampling(
        {"scale_factor": 1.5, **BILINEAR}, lambda i, n: (i + 0.5) / 1.5 - 0.5, lambda n: 3 * n // 2
    ),
    upsampling(
        {"size": (9, 9), **BILINEAR, "align_corners": True},
        lambda i, n: i * (n - 1) / 8,
        lambda n: 9,
    ),
]
