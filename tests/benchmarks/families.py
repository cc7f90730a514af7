"""Real model families: their sizes, their first weights, their data and their least work."""

import itertools
import math
import zlib
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

BATCHES = 4


def first_value(name, shape):
    """Of the parameter or buffer that has this name on every side."""
    rng = np.random.default_rng(zlib.crc32(name.encode()))
    values = rng.random(shape, np.float32)
    if name.endswith("running_var") or (len(shape) == 1 and name.endswith("weight")):
        return values + np.float32(0.5)
    values -= np.float32(0.5)
    values *= np.float32(2 * math.prod(shape[1:]) ** -0.5 if shape[1:] else 0.2)
    return values


class Layer(NamedTuple):
    """For one example."""

    multiplications: int
    activations: int
    weights: int


def _convolution(inputs, outputs, kernel, side):
    """`inputs` is the channels that each output reads, and `side` is the output's."""
    weights = inputs * outputs * kernel**2
    return Layer(weights * side**2, outputs * side**2, weights)


def _linear(inputs, outputs, rows):
    return Layer(inputs * outputs * rows, outputs * rows, inputs * outputs)


@dataclass(frozen=True)
class Family:
    """A step of AdamW on the cross entropy, or else one forward pass."""

    batch: int
    trains: bool = field(default=True, kw_only=True)

    def arrays(self):
        rng = np.random.default_rng(0)
        return self, [self.example(rng) for _ in range(BATCHES)]

    def least_work(self):
        """Floating-point operations, and the bytes that AdamW moves: it reads 3 and writes 3."""
        multiplications, _, weights = map(sum, zip(*self.layers()))
        if not self.trains:
            return 2 * self.batch * multiplications, 0
        return 6 * self.batch * multiplications, 6 * 4 * weights


@dataclass(frozen=True)
class _Classifier(Family):
    side: int
    classes = 10

    def example(self, rng):
        images = rng.standard_normal((self.batch, 3, self.side, self.side), np.float32)
        return images, rng.integers(self.classes, size=self.batch)


@dataclass(frozen=True)
class Residual(_Classifier):
    """Two basic blocks at each width. Every width after the first halves the side."""

    widths: tuple[int, ...]

    def blocks(self):
        """Inputs, outputs and stride."""
        for at, (before, width) in enumerate(itertools.pairwise(self.widths[:1] + self.widths)):
            yield from [(before, width, 2 if at else 1), (width, width, 1)]

    def layers(self):
        yield _convolution(3, self.widths[0], 3, side := self.side)
        for inputs, outputs, stride in self.blocks():
            side = -(-side // stride)
            yield _convolution(inputs + outputs, outputs, 3, side)
            yield _convolution(inputs * (stride > 1), outputs, 1, side)


@dataclass(frozen=True)
class Mobile(Residual):
    """The same plan, of inverted residuals."""

    expansion: int

    def layers(self):
        yield _convolution(3, self.widths[0], 3, side := self.side)
        for inputs, outputs, stride in self.blocks():
            yield _convolution(inputs, inner := inputs * self.expansion, 1, side)
            yield _convolution(1, inner, 3, side := -(-side // stride))
            yield _convolution(inner, outputs, 1, side)


@dataclass(frozen=True)
class UNet(_Classifier):
    """It gives each pixel a class. The lower of its two levels has twice the width."""

    width: int
    groups: int

    def example(self, rng):
        images, _ = super().example(rng)
        return images, rng.integers(self.classes, size=(self.batch, self.side, self.side))

    def layers(self):
        width, side = self.width, self.side
        yield _convolution(3 + 2 * width + 4 * width, width, 3, side)
        yield _convolution(width + 4 * width, 2 * width, 3, side // 2)
        yield _convolution(width, self.classes, 1, side)


@dataclass(frozen=True)
class _Texts(Family):
    length: int
    vocabulary: int
    width: int

    def example(self, rng):
        texts = rng.integers(self.vocabulary, size=(self.batch, self.length + 1))
        return texts[:, :-1].copy(), texts[:, 1:].copy()


@dataclass(frozen=True)
class Decoder(_Texts):
    """Causal pre-norm blocks, with a GELU layer of four times the width."""

    heads: int
    blocks: int
    is_causal = True

    def layers(self):
        width, length = self.width, self.length
        for _ in range(self.blocks):
            yield _linear(width, 12 * width, length)
            yield Layer((2 - self.is_causal) * width * length**2, width * length, 0)
        yield _linear(width, self.vocabulary if self.is_causal else 0, length)
        yield Layer(0, 0, width * self.vocabulary)


class Encoder(Decoder):
    """Post-norm blocks with no mask, as BERT has. It gives their outputs."""

    is_causal = False


@dataclass(frozen=True)
class Recurrent(_Texts):
    """A language model of two LSTM layers."""

    def layers(self):
        yield _linear(2 * self.width, 2 * 4 * self.width, self.length)
        yield _linear(self.width, self.vocabulary, self.length)


@dataclass(frozen=True)
class Table(_Texts):
    """Classifies the mean of each example's rows."""

    classes = 10

    def example(self, rng):
        return super().example(rng)[0], rng.integers(self.classes, size=self.batch)

    def layers(self):
        yield Layer(self.width * (self.length + self.classes), 0, self.width * self.vocabulary)


FAMILIES = {
    "standard": {
        "resnet": Residual(32, 32, (32, 64, 128)),
        "mobile": Mobile(32, 32, (16, 24, 48), 6),
        "unet": UNet(8, 32, 32, 8),
        "gpt": Decoder(4, 256, 4096, 384, heads=6, blocks=3),
        "long": Decoder(1, 4096, 256, 256, heads=4, blocks=1),
        "lstm": Recurrent(16, 100, 128, 256),
        "table": Table(128, 32, 500_000, 32),
        "resnet, inference": Residual(16, 32, (64, 128, 256), trains=False),
        "mobile, inference": Mobile(16, 64, (16, 32, 64), 6, trains=False),
        "encoder, inference": Encoder(1, 128, 1000, 768, heads=12, blocks=6, trains=False),
    },
    "odd": {
        "resnet": Residual(21, 29, (40, 72, 136)),
        "mobile": Mobile(19, 37, (18, 28, 44), 5),
        "unet": UNet(5, 42, 36, 6),
        "gpt": Decoder(3, 333, 3001, 330, heads=6, blocks=3),
        "long": Decoder(1, 4501, 301, 150, heads=3, blocks=1),
        "lstm": Recurrent(21, 91, 97, 230),
        "table": Table(101, 29, 700_001, 27),
        "resnet, inference": Residual(7, 45, (56, 104, 216), trains=False),
        "mobile, inference": Mobile(9, 75, (20, 36, 60), 5, trains=False),
        "encoder, inference": Encoder(1, 101, 1001, 720, heads=9, blocks=7, trains=False),
    },
    "gpu": {
        "resnet": Residual(128, 56, (64, 128, 256)),
        "mobile": Mobile(64, 56, (24, 48, 96), 6),
        "unet": UNet(32, 64, 128, 32),
        "gpt": Decoder(8, 1024, 16384, 768, heads=12, blocks=4),
        "long": Decoder(1, 16384, 256, 512, heads=8, blocks=1),
        "lstm": Recurrent(128, 128, 4096, 1024),
        "table": Table(4096, 64, 1_000_000, 64),
        "resnet, inference": Residual(128, 56, (64, 128, 256), trains=False),
        "mobile, inference": Mobile(128, 56, (24, 48, 96), 6, trains=False),
        "encoder, inference": Encoder(16, 512, 1000, 768, heads=12, blocks=6, trains=False),
    },
}
