"""`sample_categorical` with a temperature, top-k and top-p, against exact shares."""

import numpy as np
import pytest
from scipy import stats

import dfpy as df
from tests.helpers import tensor

SHARES = np.array([0.1, 0.4, 0.0, 0.05, 0.25, 0.1, 0.1])


@pytest.mark.parametrize("wrap", [lambda f: f, df.jit])
@pytest.mark.parametrize(
    ("settings", "kept"),
    [
        ({"temperature": 0.5}, [0, 1, 3, 4, 5, 6]),
        ({"top_k": 2, "temperature": 3}, [1, 4]),
        ({"top_k": 3}, [0, 1, 4, 5, 6]),  # with its ties
        ({"top_k": 99}, [0, 1, 3, 4, 5, 6]),
        ({"top_p": 0.6}, [1, 4]),
        ({"top_p": 0.7}, [0, 1, 4, 5, 6]),
        ({"top_p": 1e-9}, [1]),
        ({"top_k": 2, "top_p": 0.6}, [1]),  # 0.4 of 0.65
        ({"top_p": 0.6, "temperature": 0.4}, [1]),
    ],
)
def test_the_draws_have_the_right_shares(settings, kept, wrap, device):
    with np.errstate(divide="ignore"):
        logits = tensor(np.log(SHARES)[:, None].repeat(4000, 1), df.F32, device)
    drawn = wrap(lambda x: x.sample_categorical(0, rng=3, **settings))(logits).numpy()
    found, counts = np.unique(drawn, return_counts=True)
    assert found.tolist() == kept
    weights = SHARES[kept] ** (1 / settings.get("temperature", 1))
    assert len(kept) == 1 or stats.chisquare(counts, 4000 * weights / weights.sum()).pvalue > 1e-3


@pytest.mark.parametrize("temperature", [0, 1e-300])
def test_no_temperature_takes_the_likeliest(temperature, rng):
    logits = tensor(rng.permuted(np.arange(900).reshape(9, 100) % 100, axis=1), df.BF16)
    assert logits.sample_categorical(temperature=temperature).tolist() == logits.argmax(1).tolist()
    with pytest.raises(df.ArgumentError, match="NaN"):
        (logits * np.nan).sample_categorical(temperature=temperature, top_k=3)


def test_taking_the_likeliest_draws_nothing(rng):
    logits, before = df.Tensor1D.ones(3), rng.bit_generator.state
    logits.sample_categorical(temperature=0, rng=rng)
    assert rng.bit_generator.state == before
    with pytest.raises(df.ArgumentError, match="no seed"):
        logits.sample_categorical(temperature=0, rng=-1)


@pytest.mark.parametrize(
    "settings", [{"temperature": -1}, {"top_k": 0}, {"top_p": 0}, {"top_p": 2}]
)
def test_bad_settings(settings):
    with pytest.raises(df.ArgumentError, match=next(iter(settings))):
        df.Tensor1D.ones(3).sample_categorical(**settings)
