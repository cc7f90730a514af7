"""One record for each operation. The tests in `test_records.py` run every record."""

import operator
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import signal, special

import dfpy as df
from dfpy import nn
from tests.helpers import tensor

# Ranks 0 to 4, empty axes, and sizes on both sides of the vector width, of the size up to which
# NumPy is used, of a gathered block, and of the size from which threads share the work.
SHAPES = [(), (0,), (7,), (3, 0), (5, 13), (2, 3, 5), (2, 3, 4, 5), (3, 347), (181, 211)]
FILLED = [shape for shape in SHAPES if 0 not in shape]


@dataclass(frozen=True)
class Record:
    name: str
    run: Callable  # on tensors
    reference: Callable  # on float64 arrays
    shapes: list  # for each case, the shape of each operand
    is_positive: bool = False  # the operands must be
    takes_integers: bool = False
    is_constant: bool = False
    variant: str = ""

    def __str__(self):
        return f"{self.name}{self.variant and '-'}{self.variant}"


def method(name, *arguments, **options):
    return lambda x, *others: getattr(x, name)(*others, *arguments, **options)


def unary(name, reference, **options):
    return Record(name, method(name), reference, [(s,) for s in SHAPES], **options)


def binary(name, run, reference, **options):
    single = [(s,) for s in SHAPES]
    return [
        Record(name, run, reference, [(s, s) for s in SHAPES], **options),
        Record(
            name,
            lambda x: run(x, 3),
            lambda x: reference(x, 3),
            single,
            variant="number",
            **options,
        ),
        Record(
            name,
            lambda x: run(3, x),
            lambda x: reference(3, x),
            single,
            variant="reflected",
            **options,
        ),
    ]


def reduction(name, reference, shapes=FILLED, tuples=True, **options):
    def along(axis, keepdims, least_rank):
        return Record(
            name,
            method(name, axis=axis, keepdims=keepdims),
            lambda x: reference(x, axis=axis, keepdims=keepdims),
            [(shape,) for shape in shapes if len(shape) >= least_rank],
            variant=f"{axis}{'-kept' * keepdims}",
            **options,
        )

    settings = [(None, False, 0), (None, True, 1), (0, False, 1), (-1, True, 1), (1, False, 2)]
    return [along(*s) for s in settings + [((0, 2), False, 3), ((-1, 1), True, 3)] * tuples]


def view(name, run, reference, *shapes, variant=""):
    cases = [(shape,) for shape in shapes]
    return Record(name, run, reference or run, cases, takes_integers=True, variant=variant)


def softmax(name, reference):
    shapes = [(s,) for s in [*FILLED[1:], (2, 4099), (4099, 2)]]
    return [
        Record(
            name,
            method(name, axis=axis),
            lambda x, axis=axis: reference(x, axis),
            shapes,
            variant=str(axis),
        )
        for axis in (0, -1)
    ]


def exact_sum(x, **options):
    """NumPy's own float64 sum is too far off to be the judge of another."""
    return np.sum(x, dtype=np.longdouble, **options).astype(x.dtype)


def labels_for(shape):
    return (7 * np.arange(np.prod(shape[:-1], dtype=int)) % shape[-1]).reshape(shape[:-1])


def cross_entropy(x):
    picked = np.take_along_axis(special.log_softmax(x, -1), labels_for(x.shape)[..., None], -1)
    return -picked.mean()


def checkered(shape):
    return (np.arange(np.prod(shape, dtype=int)) % 3 == 0).reshape(shape)


def swapped_halves(x):
    first, second = x.chunk(2)
    return df.concat(second, first.ref)


def stacked(a, b):
    joined = df.stack([a.ref, b, a.ref], axis=-1, on=a)
    a.flatten()  # stack only borrows, and the records expect a move
    return joined


def convolution(variant, options, sides):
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
    return Record("conv2d", method("conv2d", **options), reference, cases, variant=variant)


def pooling(variant, arguments, kernel, strides, padding):
    def reference(x):
        padded = np.pad(x, [(0, 0)] * (x.ndim - 2) + [(padding,) * 2] * 2, constant_values=-np.inf)
        windows = np.lib.stride_tricks.sliding_window_view(padded, kernel, (-2, -1))
        return windows.max((-2, -1))[..., :: strides[0], :: strides[1]]

    cases = [((2, 3, 5),), ((0, 3, 4, 5),), ((2, 3, 4, 5),), ((3, 4, 18, 21),)]
    return Record("max_pool2d", method("max_pool2d", *arguments), reference, cases, variant=variant)


PRODUCTS = [
    ((4,), (4,)),
    ((3, 4), (4,)),
    ((4,), (4, 5)),
    ((3, 4), (4, 5)),
    ((0, 4), (4, 5)),
    ((3, 0), (0, 5)),
    ((2, 3, 4), (4,)),
    ((2, 3, 4), (4, 5)),
    ((2, 3, 4), (2, 4, 5)),
    ((37,), (37, 41)),
    ((37, 41), (41,)),
    ((37, 29), (29, 41)),
    ((2, 3, 13, 11), (2, 3, 11, 17)),
    ((131, 127), (127, 139)),
]
COMPARISONS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}

RECORDS = [
    *binary("add", df.add, np.add, takes_integers=True),
    *binary("sub", df.sub, np.subtract, takes_integers=True),
    *binary("mul", df.mul, np.multiply, takes_integers=True),
    *binary("div", df.div, np.divide),
    *binary("minimum", df.minimum, np.minimum, takes_integers=True),
    *binary("maximum", df.maximum, np.maximum, takes_integers=True),
    *binary("pow", operator.pow, np.power, is_positive=True),
    *(
        Record(
            name,
            method(name),
            reference,
            [(s, s) for s in SHAPES],
            takes_integers=True,
            is_constant=True,
        )
        for name, reference in COMPARISONS.items()
    ),
    Record(
        "where",
        lambda a, b: a.where(tensor(checkered(a.shape), df.Bool, a.device), b),
        lambda a, b: np.where(checkered(a.shape), a, b),
        [(s, s) for s in SHAPES],
        takes_integers=True,
    ),
    Record("negative", operator.neg, np.negative, [(s,) for s in SHAPES], takes_integers=True),
    unary("abs", np.abs, takes_integers=True),
    unary("square", np.square, takes_integers=True),
    unary("sqrt", np.sqrt, is_positive=True),
    unary("exp", np.exp),
    unary("log", np.log, is_positive=True),
    unary("tanh", np.tanh),
    unary("sigmoid", special.expit),
    unary("relu", lambda x: np.maximum(x, 0)),
    Record("matmul", df.matmul, np.matmul, PRODUCTS),
    *reduction("sum", exact_sum, SHAPES, takes_integers=True),
    *reduction("mean", np.mean),
    *reduction("max", np.max, takes_integers=True),
    *reduction("min", np.min, takes_integers=True),
    *reduction("var", np.var),
    *reduction("std", np.std, FILLED[1:]),
    *reduction("logsumexp", special.logsumexp),
    *reduction("argmax", np.argmax, tuples=False, takes_integers=True, is_constant=True),
    *reduction("argmin", np.argmin, tuples=False, takes_integers=True, is_constant=True),
    Record(
        "var",
        method("var", 1, correction=1),
        lambda x: x.var(1, ddof=1),
        [((5, 13),)],
        variant="sample",
    ),
    *softmax("softmax", special.softmax),
    *softmax("log_softmax", special.log_softmax),
    view("reshape", method("reshape", -1), None, *SHAPES),
    view("reshape", method("reshape", 5, -1, 3), None, (2, 3, 5), (2, 3, 4, 5), variant="split"),
    view("expect_shape", lambda x: x.expect_shape(*x.shape), lambda x: x, *SHAPES),
    view("T", lambda x: x.T, None, (3, 0), (5, 13), (181, 211)),
    view("permute", method("permute", 2, 0, -1, 1), method("transpose", 2, 0, 3, 1), (2, 3, 4, 5)),
    view("broadcast", method("broadcast", 3, axis=0), lambda x: np.stack([x] * 3), *SHAPES[:6]),
    view(
        "broadcast",
        method("broadcast", 3, axis=-1),
        lambda x: np.stack([x] * 3, -1),
        *SHAPES[:6],
        variant="last",
    ),
    view(
        "broadcast_like",
        lambda x: x.broadcast_like(df.Tensor3D.zeros(4, 5, 13)),
        lambda x: np.broadcast_to(x, (4, 5, 13)),
        *[(), (13,), (5, 13), (5, 1), (4, 1, 13), (4, 5, 13)],
    ),
    view("index", lambda x: x[1], None, *FILLED[1:]),
    view("index", lambda x: x[::-2, None, ..., -1], None, *FILLED[2:], variant="mixed"),
    view("index", lambda x: x[..., 1:4], None, *SHAPES[1:], variant="slice"),
    view("flatten", method("flatten"), None, *SHAPES),
    view(
        "flatten",
        method("flatten", 1, -2),
        lambda x: x.reshape(2, 12, 5),
        (2, 3, 4, 5),
        variant="middle",
    ),
    view("split", lambda x: x.split([1, 0, 4], -1)[2], lambda x: x[..., 1:], (5,), (2, 3, 5)),
    view(
        "split", lambda x: x.split(2, -1)[-1], lambda x: x[..., 4:], (5,), (2, 3, 5), variant="size"
    ),
    view("chunk", swapped_halves, lambda x: np.roll(x, len(x) // 2, 0), (0,), (2, 3, 5), (6, 347)),
    view("take", method("take", [2, -1, 2, 0], -1), lambda x: x[..., [2, -1, 2, 0]], *FILLED[1:]),
    view(
        "take",
        lambda x: x.take(tensor([[1, 0], [1, 1]], df.I64, x.device)),
        lambda x: x[np.array([[1, 0], [1, 1]])],
        *[(7,), (3, 0), (5, 13), (2, 3, 5)],
        variant="matrix",
    ),
    Record(
        "concat",
        lambda a, b: df.concat(a, b, a.ref, axis=-1),
        lambda a, b: np.concatenate([a, b, a], -1),
        [((0,), (3,)), ((2, 3, 4, 5), (2, 3, 4, 1)), ((181, 211), (181, 3))],
        takes_integers=True,
    ),
    Record(
        "stack",
        stacked,
        lambda a, b: np.stack([a, b, a], -1),
        [(s, s) for s in SHAPES if len(s) < 4],
        takes_integers=True,
    ),
    convolution("plain", {}, (0, 0, 0, 0)),
    convolution("strided", {"stride": (2, 3), "padding": (1, 2)}, (1, 1, 2, 2)),
    convolution("dilated", {"dilation": 2, "padding": (0, 3, 4, 0)}, (0, 3, 4, 0)),
    convolution("full", {"padding": "full", "groups": 2}, (2, 2, 1, 1)),
    convolution("same", {"padding": "same", "stride": (2, 1)}, (0, 1, 0, 1)),
    pooling("plain", (2,), (2, 2), (2, 2), 0),
    pooling("overlapping", ((3, 2), 1, 1), (3, 2), (1, 1), 1),
    view("astype", lambda x: x.astype(df.F64).astype(x.dtype), lambda x: x, *SHAPES),
    view("to", lambda x: x.to("cpu").to(x.device), lambda x: x, *SHAPES),
    Record(
        "zeros_like",
        df.zeros_like,
        np.zeros_like,
        [(s,) for s in SHAPES],
        takes_integers=True,
        is_constant=True,
    ),
    Record(
        "ones_like",
        df.ones_like,
        np.ones_like,
        [(s,) for s in SHAPES],
        takes_integers=True,
        is_constant=True,
    ),
    Record("mse", nn.mse, lambda a, b: np.mean((a - b) ** 2), [(s, s) for s in FILLED]),
    Record(
        "cross_entropy",
        lambda x: nn.cross_entropy(x, tensor(labels_for(x.shape), df.I64, x.device)),
        cross_entropy,
        [(s,) for s in [*FILLED[1:], (2, 4099), (4099, 2)]],
    ),
]
