import numpy as np
from scipy import special

from tests.ops.records.record import FILLED, SHAPES, Record, alone


def reduction(name, reference, shapes=FILLED, tuples=True, **options):
    def along(axis, keepdims, least_rank):
        return Record(
            name,
            f"x.{name}(axis={axis}, keepdims={keepdims})",
            lambda x: reference(x, axis=axis, keepdims=keepdims),
            [(shape,) for shape in shapes if len(shape) >= least_rank],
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


RECORDS = [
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
