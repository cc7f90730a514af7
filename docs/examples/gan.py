"""Train a generative adversarial network (Goodfellow and others, 2014) on Fashion-MNIST.

The score is coverage (Naeem and others, 2020): the share of test images that have a generated image
nearer than their fifth nearest test image. A generator that collapses to a few images scores near
0, and training images score 96.5%. A full run reaches 58.1%.
"""

from typing import Final

import numpy as np
from image_data import Examples, read_command_line
from tqdm import tqdm

import dfpy as df
from dfpy import Tensor2D, data, nn, optim
from dfpy.nn import binary_cross_entropy_with_logits as surprise
from dfpy.optim import schedules

NOISE: Final = 32


def train(training: Examples, test: Examples, epochs: int = 10, seed: int = 0) -> float:
    """How well the trained generator covers the test images."""
    df.seed(seed)
    generator = nn.Sequential(
        nn.Linear(NOISE, 128, bias=False),
        nn.BatchNorm1D(128),
        nn.ReLU(),
        nn.Linear(128, 256, bias=False),
        nn.BatchNorm1D(256),
        nn.ReLU(),
        nn.Linear(256, 784),
        nn.Sigmoid(),
    )
    critic = nn.Sequential(
        nn.Linear(784, 256),
        nn.LeakyReLU(0.2),
        nn.Linear(256, 128),
        nn.LeakyReLU(0.2),
        nn.Linear(128, 1),
    )
    batches = data.Batches(data.column(training.images, 784), batch_size=128, drop_last=True)
    rate = schedules.linear(1e-3, epochs * len(batches))
    generator_opt = optim.Adam(generator, lr=rate, betas=(0.5, 0.999))
    critic_opt = optim.Adam(critic, lr=rate, betas=(0.5, 0.999))

    for epoch in range(1, epochs + 1):
        for real in tqdm(batches, f"epoch {epoch}/{epochs}"):
            n = real.shape[0]
            yes, no = Tensor2D.ones(n, 1), Tensor2D.zeros(n, 1)
            fake = generator(Tensor2D.randn(n, NOISE).trace())

            # The critic learns on tapes of its own, so the generator's is still unspent below.
            grads = surprise(critic((real / 255).trace()), yes).backward(wrt=critic)
            grads += surprise(critic(fake.detach().trace()), no).backward(wrt=critic)
            critic_opt.update(grads)
            generator_opt.update(surprise(critic(fake), yes).backward(wrt=generator))

    held_out = test.images[:2000] / 255
    return coverage(held_out, generator(Tensor2D.randn(len(held_out), NOISE)).numpy())


def coverage(real: np.ndarray, fake: np.ndarray) -> float:
    def squared_distances(others: np.ndarray) -> np.ndarray:
        return np.asarray((real**2).sum(1)[:, None] - 2 * real @ others.T + (others**2).sum(1))

    radii = np.sort(squared_distances(real))[:, 5]  # the nearest is the image itself
    return float(np.mean(squared_distances(fake).min(axis=1) < radii))


if __name__ == "__main__":
    print(f"coverage: {train(*read_command_line(__doc__)):.1%}")
