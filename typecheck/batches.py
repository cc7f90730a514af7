"""Training from `data.Batches`, with a schedule, groups and an average, and the slips in it."""

from typing import Literal, assert_type

import numpy as np

import dfpy as df
from dfpy import NoneTape, Tensor1D, Tensor2D, Tensor4D, data, nn, optim
from dfpy.data import Batch

IMAGES = np.ones((10, 784), np.uint8)
LABELS = np.arange(10)

Images = Tensor2D[Batch, Literal[784]]
Labels = Tensor1D[Batch, NoneTape, df.I64]


def digits() -> data.Batches[tuple[Images, Labels]]:
    return data.Batches(data.column(IMAGES, 784), data.column(LABELS, dtype=df.I64), batch_size=4)


def ok_wrong_width() -> None:
    model = nn.Sequential(nn.Linear(784, 16), nn.ReLU(), nn.Linear(16, 10))
    vectors = [p for p in model.parameters() if len(p.shape) < 2]
    lr = optim.schedules.warmup(2, optim.schedules.cosine(1e-3, 10))
    opt = optim.AdamW(model, lr=lr, groups=[optim.Group(vectors, weight_decay=0)])
    for x, y in digits():
        loss = nn.cross_entropy(model((x / 255).trace()), y)
        opt.update(loss.backward(wrt=model).clip_norm(1.0))
    opt.lr = lambda step: 1 / (1 + step)
    opt.lr = assert_type(opt.lr, float) / 2


def bug_wrong_width() -> None:
    model = nn.Linear(28 * 27, 10)
    for x in data.Batches(data.column(IMAGES, 784), batch_size=4):
        model(x)  # error: shape ShapeError


def ok_labels_left_as_floats() -> None:
    images, labels = data.column(IMAGES, 784), data.column(LABELS, dtype=df.I64)
    for x, y in data.Batches(images, labels, batch_size=4, drop_last=True, rng=0):
        nn.cross_entropy(nn.Linear(784, 10)(x), y)


def bug_labels_left_as_floats() -> None:
    images, labels = data.column(IMAGES, 784), data.column(LABELS)
    for x, y in data.Batches(images, labels, batch_size=4, drop_last=True, rng=0):
        nn.cross_entropy(nn.Linear(784, 10)(x), y)  # error: dtype DTypeError


def ok_channels_last() -> None:
    pictures = data.column(np.ones((10, 8, 8, 3)).transpose(0, 3, 1, 2), 3, 8, 8)
    for x in data.Batches(pictures, batch_size=4):
        typed: Tensor4D[Batch, Literal[3], Literal[8], Literal[8]] = x
        nn.Conv2D(3, 4, 3)(typed)


def bug_channels_last() -> None:
    pictures = data.column(np.ones((10, 8, 8, 3)), 8, 8, 3)
    for x in data.Batches(pictures, batch_size=4):
        nn.Conv2D(3, 4, 3)(x)  # error: shape ShapeError


def ok_columns_swapped() -> None:
    states, values = data.column(IMAGES, IMAGES.shape[1]), data.column(LABELS)
    done = data.column(LABELS > 4, dtype=df.Bool)
    for state, value, is_done in data.Batches(states, values, done, batch_size=4):
        nn.Linear(784, 2)(state).max(axis=1).where(is_done, value)


def bug_columns_swapped() -> None:
    states, values = data.column(IMAGES, IMAGES.shape[1]), data.column(LABELS)
    done = data.column(LABELS > 4, dtype=df.Bool)
    for state, is_done, value in data.Batches(states, values, done, batch_size=4):
        nn.Linear(784, 2)(state).max(axis=1).where(is_done, value)  # error: dtype DTypeError


def ok_averaged_model() -> None:
    ema = optim.EMA(nn.Sequential(nn.Linear(784, 16), nn.ReLU(), nn.Linear(16, 10)))
    ema.update()
    for x, y in digits():
        ema.model(x).argmax(axis=1).eq(y)


def bug_averaged_model() -> None:
    ema = optim.EMA(nn.Sequential(nn.Linear(16, 16), nn.ReLU(), nn.Linear(16, 10)))
    ema.update()
    for x, y in digits():
        ema.model(x).argmax(axis=1).eq(y)  # error: shape ShapeError
