import numpy as np

import dfpy as df
from tests.helpers import PLAIN, tensor
from tests.ops.records.record import SHAPES, Record, Refusal, alone, pairs


def dropped(x):
    """An element has the word that makes the same element of `rand`."""
    uniform = df.Tensor1D.rand(np.size(x), rng=1, device=PLAIN).numpy().reshape(np.shape(x))
    return np.where(uniform >= 0.25, x / 0.75, 0)


def scaled_samples(x, y, nowhere):
    """`test_random.py` checks the samples themselves, and their slope in the concentration."""
    return x * y * tensor(np.full(np.shape(x), 2), df.F64, PLAIN).sample_gamma(rng=1).numpy()


def integers(x):
    """An element has the words that make the same element of `rand` in F64."""
    uniform = df.Tensor2D.rand(9, 131, rng=1, dtype=df.F64, device=PLAIN).numpy()
    return np.floor(uniform * 12) - 3


RECORDS = [
    Record(
        "randint",
        "df.Tensor2D.randint(9, 131, low=-3, high=9, rng=1, device=x.device)",
        integers,
        alone([(1,)]),
        takes_integers=True,
        is_constant=True,
        refusals=[
            Refusal("df.Tensor1D.randint(-1, high=2)", df.ShapeError, "negative"),
            *(
                Refusal(f"df.Tensor1D.randint(2, {bounds})", df.ArgumentError, words, is_static)
                for bounds, words, is_static in [
                    ("high=0", "randint: there are no integers.*greater than low", True),
                    ("low=5, high=-5", "no integers", True),
                    ("low=-1, high=2**32", "Narrow the range", True),
                    ("high=2.0", "high is 2.0. Pass a whole number", False),
                    ("low=2**63 - 1, high=2**63 + 1", "high is 9223372036854775809", False),
                    ("low=-(2**63) - 1, high=-(2**63)", "low is -9223372036854775809", False),
                ]
            ),
        ],
    ),
    Record(
        "dropout",
        "x.dropout(0.25, rng=1, training=True)",
        dropped,
        alone(SHAPES),
        refusals=[
            *(
                Refusal(f"x.dropout({p})", df.ArgumentError, "from 0 to 1", is_static=False)
                for p in (-0.1, 1.5, "float('nan')", "'half'")
            ),
            Refusal("x.dropout(rng=-1, training=False)", df.ArgumentError, "seed", is_static=False),
        ],
    ),
    Record("dropout", "x.dropout(training=False)", lambda x: x, alone(SHAPES[:5]), is_view=True),
    Record(
        "sample_gamma",
        "x * x.fork().where(nowhere, 2).sample_gamma(y, rng=1).ref",
        scaled_samples,
        pairs(SHAPES[:5]),
        lambda shape, _: {"nowhere": np.zeros(shape, bool)},
        is_positive=True,
        refusals=[
            Refusal("x.sample_gamma(y[0])", df.ShapeError, "differ"),
            Refusal("x.sample_gamma(rng=-1)", df.ArgumentError, "seed", is_static=False),
        ],
    ),
]
