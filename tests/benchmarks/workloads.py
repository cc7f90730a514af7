"""What is timed. Every side starts from the same NumPy arrays."""

import itertools
from dataclasses import dataclass

import numpy as np

BATCHES = 8
LEARNING_RATE = 1e-3


@dataclass(frozen=True)
class Perceptron:
    """A step of Adam on the cross entropy of linear layers with ReLU between them."""

    widths: tuple[int, ...]
    batch: int

    def arrays(self):
        rng = np.random.default_rng(0)

        def uniform(inputs, *shape):
            return (2 * rng.random(shape, np.float32) - 1) * np.float32(inputs**-0.5)

        layers = [(uniform(i, o, i), uniform(i, o)) for i, o in itertools.pairwise(self.widths)]
        batches = [
            (
                rng.standard_normal((self.batch, self.widths[0]), np.float32),
                rng.integers(self.widths[-1], size=self.batch),
            )
            for _ in range(BATCHES)
        ]
        return layers, batches

    def least_work(self):
        """Floating-point operations, and bytes moved outside the products."""
        weights = [i * o for i, o in itertools.pairwise(self.widths)]
        # Three products a layer, less the first layer's input gradient. Adam reads 4 and writes 3.
        return 2 * self.batch * (3 * sum(weights) - weights[0]), 7 * 4 * sum(weights)


@dataclass(frozen=True)
class Chain:
    """The value and both gradients of mean(square(sigmoid(maximum(tanh(a * b), b)) - b))."""

    shape: tuple[int, int]

    def arrays(self):
        rng = np.random.default_rng(0)
        return [rng.standard_normal(self.shape, np.float32) for _ in "ab"]

    def least_work(self):
        return 0, 4 * 4 * self.shape[0] * self.shape[1]


SIZES = {
    "standard": {
        "tiny": Perceptron((5, 32, 32, 2), 64),
        "mlp": Perceptron((784, 512, 128, 32, 10), 32),
        "wide": Perceptron((1024, 1024, 1024, 10), 256),
        "chain": Chain((2048, 2048)),
    },
    "odd": {
        "tiny": Perceptron((7, 29, 37, 3), 51),
        "mlp": Perceptron((601, 433, 157, 41, 13), 45),
        "wide": Perceptron((1111, 907, 1201, 17), 219),
        "chain": Chain((1777, 2311)),
    },
}
