"""Training that uses every kernel file."""

import numpy as np

import dfpy as df
from dfpy import nn, optim
from tests.helpers import tensor


class Everything(nn.Module):
    def __init__(self):
        self.embedding = nn.Embedding(11, 6, rng=0)
        self.images = nn.Sequential(
            nn.Conv2D(2, 4, 3, padding=1, groups=2, rng=1),
            nn.ReLU(),
            nn.MaxPool2D(3, 1, 1),
            nn.AvgPool2D(2),
            nn.ConvTranspose2D(4, 2, 2, 2, rng=2),
            nn.Flatten(),
        )
        self.head = nn.Linear(48, 5, rng=3)
        self.seen = nn.buffer(df.Tensor0D.zeros(dtype=df.I64))

    def __call__(self, ids):
        self.seen.assign(self.seen + len(ids))
        images = self.embedding(ids).reshape(len(ids), 2, 4, 6).batch_norm()
        return self.head(self.images(images).normalize().dropout(0.25, rng=4)).log_softmax()


class Training:
    def __init__(self, device):
        self.device, self.model = device, Everything().to(device)
        self.opt = optim.Adam(self.model, lr=0.01, eps=0.01)
        self.ema = optim.EMA(self.model, 0.5)

    def step(self, first_id=0, first_label=0):
        rng = np.random.default_rng(self.opt.steps)
        ids, labels = rng.integers(11, size=(6, 8)), rng.integers(5, size=6)
        ids[0, 0], labels[0] = first_id, first_label
        ids, labels = (tensor(each, df.I64, self.device) for each in (ids, labels))
        loss = nn.cross_entropy(self.model(ids.trace()), labels)
        self.opt.update(loss.backward(wrt=self.model))
        self.ema.update()
        return loss.detach()

    def state(self):
        owners = {"model": self.model, "opt": self.opt, "ema": self.ema}
        return {
            f"{owner}.{name}": value.numpy()
            for owner, saveable in owners.items()
            for name, value in saveable.state_dict().items()
            if value.device == self.device
        }
