"""The examples learn as well with bfloat16 products. `pytest -m slow -rP` shows the scores."""

import statistics
import sys

import pytest

import dfpy as df
from tests.helpers import FASHION_MNIST

pytestmark = pytest.mark.slow
SEEDS = 5  # with three, equal methods would fail by chance about one time in seven


def assert_within_the_spread(score):
    exact, rounded = (
        [df.matmul_precision(precision)(score)(seed) for seed in range(SEEDS)]
        for precision in (df.F32, df.BF16)
    )
    print(f"float32: {exact}, bfloat16: {rounded}")
    assert abs(statistics.mean(rounded) - statistics.mean(exact)) <= max(exact) - min(exact)


@pytest.mark.skipif(not FASHION_MNIST.is_dir(), reason="set FASHION_MNIST to the data set's folder")
def test_the_cnn(example):
    parts = example("image_data").read_mnist_folder(FASHION_MNIST)
    assert_within_the_spread(lambda seed: example("cnn").train(*parts, seed=seed))


def test_the_character_gpt(example, monkeypatch, capsys):
    def score(seed):
        monkeypatch.setattr(sys, "argv", ["char_gpt.py", "--seed", str(seed)])
        example("char_gpt").main()
        return float(capsys.readouterr().out.split()[-1])

    assert_within_the_spread(score)
