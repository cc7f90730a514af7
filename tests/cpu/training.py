"""A short training run that uses every kernel on all threads, for tests in other processes."""

import hashlib

import numpy as np

import dfpy as df
from dfpy import nn, optim


def train(seed=0):
    """A digest of the trained weights."""
    rng = np.random.default_rng(seed)
    model = nn.Sequential(nn.Linear(301, 257, rng=rng), nn.Tanh(), nn.Linear(257, 131, rng=rng))
    opt = optim.Adam(model)
    for _ in range(10):
        x = df.Tensor2D.randn(523, 301, rng=rng)
        y = df.Tensor1D.new(rng.integers(131, size=523), dtype=df.I64)
        loss = nn.cross_entropy(model((x - x.mean().broadcast_like(x)).trace()), y)
        opt.update(loss.backward(wrt=model))
    return hashlib.sha256(b"".join(p.numpy().tobytes() for p in model.parameters())).hexdigest()


def draw(_):
    return df.Tensor0D.randn().item()
