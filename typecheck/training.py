"""A training loop, and the slips that people make in one."""

from collections.abc import Iterator
from typing import NewType

import numpy as np

import dfpy as df
from dfpy import Tensor1D, Tensor2D, nn, optim

Batch = NewType("Batch", int)


def read_batches() -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for count in (32, 5):
        yield np.ones((count, 784)), np.arange(count) % 10


def ok_wrong_width() -> None:
    batches = read_batches()
    model = nn.Sequential(nn.Linear(784, 128), nn.ReLU(), nn.Linear(128, 10))
    opt = optim.Adam(model, lr=1e-3)

    for images, labels in batches:
        n = Batch(len(images))
        x = Tensor2D.new(images, shape=(n, 784))
        y = Tensor1D.new(labels, shape=(n,), dtype=df.I64)
        loss = nn.cross_entropy(model(x.trace()), y)
        opt.update(loss.backward(wrt=model))
        print(loss.item())


def bug_wrong_width() -> None:
    model = nn.Sequential(nn.Linear(784, 128), nn.ReLU(), nn.Linear(127, 10))
    for images, _ in read_batches():
        x = Tensor2D.new(images, shape=(Batch(len(images)), 784))
        model(x.trace())  # error: shape ShapeError
