"""The examples that train: briefly here, and under `slow` as a user runs them."""

import re

import numpy as np
import pytest

import dfpy as df
from tests.helpers import EXAMPLES, FASHION_MNIST, run_python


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


def test_diffusion_samples_the_distribution_whose_velocity_it_is_given(example):
    """For pixels of this mean and variance, the best velocity has a closed form."""
    mean, variance = 0.5, 0.09

    def velocity(x, angle):
        cos, sin = np.cos(angle[0].item()), np.sin(angle[0].item())
        scaled = (x - cos * mean) / (cos**2 * variance + sin**2)
        return cos * sin * (1 - variance) * scaled - sin * mean

    pixels = example("diffusion").sample(velocity, 20, steps=400).numpy()
    assert (pixels.mean(), pixels.var()) == pytest.approx((mean, variance), rel=0.04)


@pytest.mark.slow
def test_diffusion_learns(example, digits):
    diffusion = example("diffusion")
    images = df.Tensor2D.new(digits[1].images).reshape(-1, 1, 28, 28) / 127.5 - 1
    silent = (1 + images.square().mean().item()) / 2  # the loss of a velocity of 0
    assert diffusion.train(digits[0], steps=600).loss(images).item() < silent / 4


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
    [
        *[("cnn", 91, 100), ("vae", 0, 250), ("gan", 50, 100), ("diffusion", 65, 100)],
        *[("dqn", 475, 500), ("ppo", 475, 500), ("maml", 0, 1), ("clipped_gradients", 90, 100)],
    ],
)
def test_a_full_run(name, lowest, highest, tmp_path):
    options = ["--data", FASHION_MNIST] if name in ("cnn", "vae", "gan", "diffusion") else []
    if options and not FASHION_MNIST.is_dir():
        pytest.skip("set FASHION_MNIST to the data set's folder")
    done = run_python(EXAMPLES / f"{name}.py", *options, cwd=tmp_path, timeout=1200)
    assert done.returncode == 0, done.stderr
    assert lowest <= float(re.search(r": ([\d.]+)", done.stdout)[1]) <= highest
