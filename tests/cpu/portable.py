"""A small training that needs only dfpy, for an interpreter of another processor or system.

`python -m tests.cpu.portable FILE` saves what each of its runs gives, as an .npz file.
"""

import sys

import numpy as np

import dfpy as df
from dfpy import nn, optim

RUNS = [(dtype, mode) for dtype in ("F32", "BF16") for mode in ("eager", "jitted")]
STEPS, BATCH, SIDE, WIDTH, CLASSES = 4, 6, 14, 24, 5


class Model(nn.Module):
    """It is smooth, so that rounding cannot send a gradient another way, as with a ReLU."""

    def __init__(self):
        self.images = nn.Sequential(
            nn.Conv2D(3, WIDTH, 3, padding=1, bias=False, rng=0),
            nn.BatchNorm2D(WIDTH),
            nn.GELU(),
            nn.Conv2D(WIDTH, WIDTH, 3, padding=1, groups=WIDTH, bias=False, rng=1),
            nn.GroupNorm(4, WIDTH),
            nn.Conv2D(WIDTH, WIDTH, 3, padding=1, rng=2),
            nn.AvgPool2D(2),
        )
        self.encoder = nn.TransformerEncoderLayer(WIDTH, 2, 40, activation=nn.GELU(), rng=3)
        self.norm, self.head = nn.RMSNorm(WIDTH), nn.Linear(WIDTH, CLASSES, rng=4)

    def __call__(self, x):
        tokens = self.images(x).reshape(BATCH, WIDTH, -1).permute(0, 2, 1)
        return self.head(self.norm(self.encoder(tokens, causal=True)).mean(axis=1))


def train(dtype, mode, device="cpu"):
    """The loss at each step, and at the end the model's state and its gradients' momentum."""
    df.seed(0)
    rng, dtype = np.random.default_rng(0), getattr(df, dtype)
    model = Model().to(device).astype(dtype)
    opt = optim.SGD(model, lr=0.1, momentum=0.5)

    def step(x, labels):
        loss = nn.cross_entropy(model(x.trace()), labels)
        opt.update(loss.backward(wrt=model))
        return loss

    x = df.Tensor4D.new(rng.standard_normal((BATCH, 3, SIDE, SIDE)), dtype=dtype, device=device)
    labels = df.Tensor1D.new(rng.integers(CLASSES, size=BATCH), dtype=df.I64, device=device)
    run = df.jit(step) if mode == "jitted" else step
    losses = np.array([run(x, labels).item() for _ in range(STEPS)])
    state = {**model.state_dict(), **opt.state_dict()}
    return {"losses": losses} | {name: np.array(x.tolist(), float) for name, x in state.items()}


if __name__ == "__main__":
    found = {" ".join([*run, name]): x for run in RUNS for name, x in train(*run).items()}
    np.savez(sys.argv[1], **found)
