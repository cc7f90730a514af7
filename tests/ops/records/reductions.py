import numpy as np
from scipy import special

import dfpy as df
from tests.ops.records.record import FILLED, SHAPES, Record, Refusal, alone


def reduction(name, reference, shapes=FILLED, tuples=True, of="x", **options):
    def along(axis, keepdims, least_rank):
        return Record(
            name,
            f"{of}.{name}(axis={axis}, keepdims={keepdims})",
            lambda x: reference(x, axis=axis, keepdims=keepdims),
            [(shape,) for shape in shapes if len(shape) >= least_rank],
            refusals=[Refusal(f"{of}.{name}(axis=4)", df.ShapeError, "out of range")] * (axis == 0),
            **options,
        )

    settings = [(None, False, 0), (None, True, 1), (0, False, 1), (-1, True, 1), (1, False, 2)]
    return [along(*s) for s in settings + [((0, 2), False, 3), ((-1, 1), True, 3)] * tuples]


def softmax(name, reference):
    shapes = alone([*FILLED[1:], (2, 4099), (4099, 2)])
    return [
        Record(name, f"x.{name}(axis={axis})", lambda x, axis=axis: reference(x, axis), shapes)
        for axis in (0, -1)
    ]


def exact_sum(x, **options):
    """NumPy's own float64 sum is too far off to be the judge of another."""
    return np.sum(x, dtype=np.longdouble, **options).astype(x.dtype)


def truth(name):
    """Thresholds near the ends of the operands' range, so that both answers come up."""
    least = 29 if name == "any" else -29
    return reduction(
        name,
        lambda x, **options: getattr(np, name)(x * 16 > least, **options),
        SHAPES[:-1],
        of=f"(x.detach() * 16).gt({least})",
        takes_integers=True,
        is_constant=True,
    )


def standardized(x, axes, weight=1, bias=0, eps=1e-5, centred=True):
    x = np.asarray(x, np.longdouble)
    if not x.size:
        return x.astype(float)
    x = x - x.mean(axes, keepdims=True) * centred
    return (x / np.sqrt((x * x).mean(axes, keepdims=True) + eps) * weight + bias).astype(float)


def by_channel(x, *vectors):
    return [np.reshape(vector, (-1, *[1] * (x.ndim - 2))) for vector in vectors]


def batch_norm(x, *affine):
    return standardized(x, (0, *range(2, x.ndim)), *by_channel(x, *affine))


def batch_norm_by(x, *vectors):
    mean, var, weight, bias = by_channel(x, *vectors)
    return (x - mean) / np.sqrt(var + 1e-5) * weight + bias


def with_vectors(shapes, axis, count):
    return [(shape, *[(shape[axis],)] * count) for shape in shapes]


ROWS = [(0, 5), (3, 0), (7,), (2, 3, 5), (2, 3, 4, 5), (3, 1347), (181, 211), (5, 13)]
BATCHES = [(0, 3), (6, 3), (181, 211), (4, 3, 5), (1, 3, 347), (9, 4, 3, 2), (3, 2, 4, 5)]
BAD_EPS = [
    Refusal(f"x.{name}(eps=-1)", df.ArgumentError, "eps is -1", is_static=False)
    for name in ("normalize", "rms_normalize", "batch_norm")
]

NORMS = [
    Record(
        "normalize",
        "x.normalize(weight=y, bias=z)",
        lambda x, y, z: standardized(x, -1, y, z),
        with_vectors(ROWS, -1, 2),
        wrong_shape="y[1:]",
        refusals=[
            Refusal("x.normalize(0, bias=z)", df.ShapeError, r"bias has shape \(13,\).*\(5,\)"),
            Refusal("x.normalize(2)", df.ShapeError, "out of range"),
            Refusal("x.normalize((1, -1))", df.ShapeError, "twice"),
            Refusal("x.normalize(bias=z.trace())", df.OperandError, "left operand"),
            *BAD_EPS,
        ],
    ),
    Record(
        "normalize",
        "x.normalize((2, 0), eps=0.1, weight=y)",
        lambda x, y: standardized(x, (0, 2), np.expand_dims(y, (1, *range(3, x.ndim))), eps=0.1),
        [((2, 3, 5), (2, 5)), ((4, 7, 5), (4, 5))],
    ),
    Record("normalize", "x.normalize(0)", lambda x: standardized(x, 0), alone([(7,), (13, 6)])),
    Record(
        "rms_normalize",
        "x.rms_normalize(eps=1e-5, weight=y)",
        lambda x, y: standardized(x, -1, y, centred=False),
        with_vectors(ROWS, -1, 1),
        wrong_shape="y[1:]",
        refusals=[Refusal("x.rms_normalize(0, weight=y)", df.ShapeError, "weight has shape")],
    ),
    Record(
        "GroupNorm",
        "nn.GroupNorm(2, 6, affine=False)(x)",
        lambda x: standardized(
            x.reshape(len(x), 2, 3, *x.shape[2:]), (2, *range(3, x.ndim + 1))
        ).reshape(x.shape),
        alone([(5, 6), (0, 6, 3), (2, 6, 5), (3, 6, 41, 53), (2, 6, 3, 4)]),
        refusals=[
            Refusal("nn.GroupNorm(2, 4)(x)", df.ShapeError, "C = 4"),
            Refusal("nn.GroupNorm(4, 6)(x)", df.ShapeError, "must divide"),
            Refusal("nn.GroupNorm(2, 6)(x.ref[0, :, 0, 0])", df.ShapeError, r"takes \(N, C"),
        ],
    ),
    Record("batch_norm", "x.batch_norm()", batch_norm, alone(BATCHES[-3:])),
    Record(
        "batch_norm",
        "x.batch_norm(weight=y, bias=z)",
        batch_norm,
        with_vectors(BATCHES, 1, 2),
        wrong_shape="y[1:]",
        refusals=[
            Refusal("x.ref[:1, :, :1, :1].batch_norm()", df.ShapeError, "one sample"),
            Refusal("y.batch_norm()", df.ShapeError, r"needs \(N, C\)"),
            Refusal("x.batch_norm(y)", df.ShapeError, "both, or neither"),
            Refusal("x.batch_norm(y, z[1:])", df.ShapeError, "var has shape"),
        ],
    ),
    Record(
        "batch_norm",
        "x.batch_norm(y, z, weight=u, bias=v)",
        batch_norm_by,
        with_vectors([(1, 3), *BATCHES], 1, 4),
        is_positive=True,
        wrong_shape="y[1:]",
    ),
]


def first_places(x, k, axis, largest=True):
    order = np.argsort(-x.astype(float) if largest else x, axis, kind="stable")
    return order.take(range(k), axis)


def running_sum(x, axis):
    return np.cumsum(x, axis, dtype=np.longdouble).astype(x.dtype)


LINES = alone([(7,), (3, 3), (2, 3, 5), (4, 0, 3), (3, 1347), (181, 211), (3, 3, 4, 5), (5, 13)])
SCANS = [
    *[
        Record(
            "cumsum",
            f"x.cumsum({axis})",
            lambda x, axis=axis: running_sum(x, axis),
            alone(SHAPES[1:]),
            takes_integers=True,
            refusals=[Refusal("x.cumsum(2)", df.ShapeError, "out of range")],
        )
        for axis in (0, -1)
    ],
    Record(
        "topk",
        "x.topk(3)[0]",
        lambda x: np.take_along_axis(x, first_places(x, 3, -1), -1),
        LINES,
        takes_integers=True,
        refusals=[
            Refusal("x.topk(14)[0]", df.ShapeError, "from 0 to 13"),
            Refusal("x.topk(-1)[0]", df.ShapeError, "from 0 to 13"),
            Refusal("x.topk(1, 2)[0]", df.ShapeError, "out of range"),
        ],
    ),
    Record(
        "topk",
        "x.topk(2, 0, largest=False)[0]",
        lambda x: np.take_along_axis(x, first_places(x, 2, 0, False), 0),
        LINES,
        takes_integers=True,
    ),
    Record(
        "topk",
        "x.detach().topk(3)[1]",
        lambda x: first_places(x, 3, -1),
        LINES,
        takes_integers=True,
        is_constant=True,
    ),
]

RECORDS = [
    *NORMS,
    *SCANS,
    *truth("any"),
    *truth("all"),
    *reduction("sum", exact_sum, SHAPES, takes_integers=True),
    *reduction("mean", np.mean),
    *reduction("max", np.max, takes_integers=True),
    *reduction("min", np.min, takes_integers=True),
    *reduction("var", np.var),
    *reduction("std", np.std, FILLED[1:]),
    *reduction("logsumexp", special.logsumexp),
    *reduction("argmax", np.argmax, tuples=False, takes_integers=True, is_constant=True),
    *reduction("argmin", np.argmin, tuples=False, takes_integers=True, is_constant=True),
    Record("var", "x.var(1, correction=1)", lambda x: x.var(1, ddof=1), [((5, 13),)]),
    *softmax("softmax", special.softmax),
    *softmax("log_softmax", special.log_softmax),
]
