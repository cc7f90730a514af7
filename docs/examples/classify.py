"""Train an image classifier and print its accuracy on held-out images.

By default it learns scikit-learn's 8 by 8 handwritten digits, which need no download.
"""

import argparse
import sys
from pathlib import Path
from typing import NewType

from image_data import DataError, Examples, read_digits, read_mnist_folder
from tqdm import tqdm

import dfpy as df
from dfpy import data, nn, optim

# Names for the sizes that are known only at run time. mypy keeps them apart.
Pixels = NewType("Pixels", int)
Classes = NewType("Classes", int)


def train(training: Examples, test: Examples, epochs: int, batch_size: int, seed: int) -> float:
    """The share of the test images that the trained model classifies correctly."""
    df.seed(seed)
    pixels = Pixels(training.images.shape[1])
    classes = Classes(int(max(training.labels.max(), test.labels.max())) + 1)

    # Change a width on one side only, and mypy names the layer that no longer fits.
    model = nn.Sequential(
        nn.Linear(pixels, 512),
        nn.ReLU(),
        nn.Linear(512, 128),
        nn.ReLU(),
        nn.Linear(128, 32),
        nn.ReLU(),
        nn.Linear(32, classes),
    )
    opt = optim.Adam(model, lr=1e-3)

    batches = data.Batches(
        data.column(training.images, pixels),
        data.column(training.labels, dtype=df.I64),
        batch_size=batch_size,
    )
    with tqdm(total=epochs * len(training.labels), unit=" images", unit_scale=True) as progress:
        for epoch in range(1, epochs + 1):
            progress.set_description(f"epoch {epoch}/{epochs}", refresh=False)
            for x, y in batches:
                loss = nn.cross_entropy(model((x / training.brightest).trace()), y)
                opt.update(loss.backward(wrt=model))
                progress.set_postfix_str(f"loss {loss.item():.3f}", refresh=False)
                progress.update(len(x))

    correct = 0
    for x, y in data.Batches(
        data.column(test.images, pixels), data.column(test.labels, dtype=df.I64), batch_size=1000
    ):
        correct += model(x / test.brightest).argmax(axis=1).eq(y).astype(df.I64).sum().item()
    return correct / len(test.labels)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data",
        type=Path,
        metavar="DIR",
        help="a folder of MNIST's four IDX files, gzipped or not",
    )
    parser.add_argument("--epochs", type=int, help="default: 30 for the digits, 3 with --data")
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    epochs = options.epochs if options.epochs is not None else 3 if options.data else 30
    if epochs < 1 or options.batch_size < 1 or options.seed < 0:
        parser.error("--epochs and --batch-size must be 1 or more, and --seed 0 or more")

    try:
        training, test = read_mnist_folder(options.data) if options.data else read_digits()
    except DataError as error:
        sys.exit(f"{type(error).__name__}: {error}")
    print("Training. The first run on a machine pauses for some seconds to compile kernels.")
    accuracy = train(training, test, epochs, options.batch_size, options.seed)
    print(f"test accuracy: {accuracy:.2%} of {len(test.labels)} images")


if __name__ == "__main__":
    main()
