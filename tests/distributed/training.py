"""A user's script: `python -m tests.distributed.training eager|jit STEPS FILE`."""

import os
import socket
import sys

import numpy as np

import dfpy as df
from dfpy import distributed as dist
from dfpy import nn, optim
from tests.helpers import tensor


def main(mode, steps, path):
    df.seed(dist.rank())
    model = nn.Sequential(nn.Linear(300, 400), nn.Tanh(), nn.Linear(400, 5))
    opt = optim.SGD(model, lr=0.05, momentum=0.9)
    dist.broadcast(model, opt)

    def train(x, y):
        grads = nn.cross_entropy(model(x.trace()), y).backward(wrt=model)
        opt.update(dist.average(grads, wrt=model, weight=len(x)))

    train, rng = df.jit(train) if mode == "jit" else train, np.random.default_rng(0)
    for step in range(int(steps)):
        x, y = rng.standard_normal((31, 300)), rng.integers(5, size=31)
        train(dist.shard(tensor(x)), dist.shard(tensor(y, df.I64)))
        if step == 2:
            sys.stdout.write(f"{dist.rank()} {socket.gethostname()} {os.getpid()}\n")
            sys.stdout.flush()
    model.save(f"{path}-{dist.rank()}.npz")


if __name__ == "__main__":
    main(*sys.argv[1:])
