"""Classify Fashion-MNIST with a network of two convolutions.

A full run classifies 91.4% of the test images correctly.
"""

from image_data import Examples, read_command_line
from tqdm import tqdm

import dfpy as df
from dfpy import data, nn, optim
from dfpy.optim import schedules


def train(training: Examples, test: Examples, epochs: int = 2, seed: int = 0) -> float:
    """The share of the test images that the trained model classifies correctly."""
    df.seed(seed)
    # mypy follows the image's size through the layers, and so checks the 64 * 7 * 7.
    model = nn.Sequential(
        nn.Conv2D(1, 32, 3, padding=1, bias=False),
        nn.MaxPool2D(2),
        nn.BatchNorm2D(32),
        nn.ReLU(),
        nn.Conv2D(32, 64, 3, padding=1, bias=False),
        nn.MaxPool2D(2),
        nn.BatchNorm2D(64),
        nn.ReLU(),
        nn.Flatten(),
        nn.Dropout(0.2),
        nn.Linear(64 * 7 * 7, 128),
        nn.ReLU(),
        nn.Linear(128, 10),
    )
    batches, test_batches = (
        data.Batches(
            data.column(part.images.reshape(-1, 1, 28, 28), 1, 28, 28),
            data.column(part.labels, dtype=df.I64),
            batch_size=64,
        )
        for part in (training, test)
    )
    opt = optim.AdamW(model, lr=schedules.cosine(2e-3, epochs * len(batches)))

    # Batch norm and dropout train on a traced input, so there is no mode to switch.
    for epoch in range(1, epochs + 1):
        for x, y in tqdm(batches, f"epoch {epoch}/{epochs}"):
            loss = nn.cross_entropy(model((x / 255).trace()), y, label_smoothing=0.05)
            opt.update(loss.backward(wrt=model))

    correct = 0
    for x, y in test_batches:
        correct += model(x / 255).argmax(axis=1).eq(y).astype(df.I64).sum().item()
    return correct / len(test.labels)


if __name__ == "__main__":
    print(f"test accuracy: {train(*read_command_line(__doc__)):.2%}")
