"""The examples that train: briefly here, and under `slow` as a user runs them."""

import importlib
import re

import numpy as np
import pytest

from tests.helpers import EXAMPLES, FASHION_MNIST, run_python


@pytest.fixture
def example(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    return importlib.import_module


@pytest.fixture
def digits(example):
    """scikit-learn's digits, in the size and brightness of MNIST's."""

    def enlarged(part):
        images = part.images.reshape(-1, 8, 8).repeat(3, 1).repeat(3, 2) * (255 / 16)
        padded = np.pad(images, [(0, 0), (2, 2), (2, 2)])
        return part._replace(images=padded.reshape(-1, 784), brightest=255)

    return [enlarged(part) for part in example("image_data").read_digits()]


def test_cnn(example, digits):
    assert example("cnn").train(*digits, epochs=1) > 0.8


def test_vae(example, digits):
    training, test = (part.images / 255 for part in digits)
    mean = training.mean(axis=0).clip(1e-6)
    guessing = -(test @ np.log(mean) + (1 - test) @ np.log1p(-mean)).mean()
    assert example("vae").train(*digits, epochs=15) < guessing - 10


def test_gan(example, digits, monkeypatch):
    """Coverage stays 0 for longer than this, so the score here is the error of the mean image."""
    gan = example("gan")
    monkeypatch.setattr(gan, "coverage", lambda real, fake: abs(real.mean(0) - fake.mean(0)).mean())
    untrained = abs(digits[1].images.mean(0) / 255 - 0.5).mean()
    assert gan.train(*digits, epochs=8) < untrained / 2


def test_coverage_tells_real_images_from_collapsed_ones_and_noise(example, digits, rng):
    coverage, real, others = example("gan").coverage, digits[1].images, digits[0].images[:360]
    assert coverage(real, others) > 0.7
    assert coverage(real, others[[0] * 360]) < 0.05
    assert coverage(real, rng.uniform(0, 255, real.shape)) == 0


@pytest.mark.parametrize(("name", "rounds"), [("dqn", 8), ("ppo", 4)])
def test_cartpole(name, rounds, example):
    policy = example(name).train(rounds)
    assert example("cartpole").mean_return(policy, episodes=5) > 50  # random pushes score 24


def test_a_missing_folder(tmp_path):
    done = run_python(EXAMPLES / "cnn.py", "--data", tmp_path)
    assert done.stderr.startswith("DataError: there is no train-images")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "lowest", "highest"),
    [("cnn", 91, 100), ("vae", 0, 250), ("gan", 50, 100), ("dqn", 475, 500), ("ppo", 475, 500)],
)
def test_a_full_run(name, lowest, highest):
    options = [] if name in ("dqn", "ppo") else ["--data", FASHION_MNIST]
    if options and not FASHION_MNIST.is_dir():
        pytest.skip("set FASHION_MNIST to the data set's folder")
    done = run_python(EXAMPLES / f"{name}.py", *options, timeout=1200)
    assert done.returncode == 0, done.stderr
    assert lowest <= float(re.search(r": ([\d.]+)", done.stdout)[1]) <= highest
