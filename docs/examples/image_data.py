"""Labelled images for the examples: scikit-learn's digits, or files in MNIST's IDX format."""

import argparse
import gzip
import importlib
import math
import struct
import sys
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np


class DataError(ValueError):
    """The images cannot be read."""


class Examples(NamedTuple):
    images: np.ndarray  # a row of pixels for each image
    labels: np.ndarray
    brightest: float


def read_digits() -> tuple[Examples, Examples]:
    """Alpaydin and Kaynak's handwritten digits, with every fifth image held out for testing."""
    try:
        datasets = importlib.import_module("sklearn.datasets")  # it has no types for mypy
    except ImportError:
        raise DataError(
            "the digits come with scikit-learn. Run `pip install scikit-learn`, or pass --data."
        ) from None
    images, labels = datasets.load_digits(return_X_y=True)
    held_out = np.arange(len(labels)) % 5 == 0
    return (
        Examples(images[~held_out], labels[~held_out], 16),
        Examples(images[held_out], labels[held_out], 16),
    )


def read_command_line(description: str | None) -> tuple[Examples, Examples]:
    """The examples in the folder that `--data` names: by default, Debian's Fashion-MNIST."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "--data",
        type=Path,
        default="/usr/share/datasets/fashion-mnist",
        metavar="DIR",
        help="a folder of MNIST's four IDX files (default: %(default)s)",
    )
    try:
        return read_mnist_folder(parser.parse_args().data)
    except DataError as error:
        sys.exit(f"{type(error).__name__}: {error}")


def read_mnist_folder(folder: Path) -> tuple[Examples, Examples]:
    """The training and the test examples."""
    training, test = _read_part(folder, "train"), _read_part(folder, "t10k")
    if training.images.shape[1] != test.images.shape[1]:
        raise DataError(
            f"the training images in {folder} have {training.images.shape[1]} pixels and the test "
            f"images {test.images.shape[1]}. Take all four files from one data set."
        )
    return training, test


def _read_part(folder: Path, part: str) -> Examples:
    images = read_idx(_find(folder, f"{part}-images", rank=3), rank=3)
    labels = read_idx(_find(folder, f"{part}-labels", rank=1), rank=1)
    if len(images) != len(labels) or not images.size:
        raise DataError(
            f"the {part} files in {folder} hold images of shape {images.shape} and {len(labels)} "
            "labels. There must be a label for each image, and at least one image."
        )
    return Examples(images.reshape(len(images), -1), labels, 255)


def _find(folder: Path, stem: str, rank: int) -> Path:
    for name in (f"{stem}{dash}idx{rank}-ubyte{zipped}" for dash in "-." for zipped in ("", ".gz")):
        if (folder / name).is_file():
            return folder / name
    raise DataError(
        f"there is no {stem}-idx{rank}-ubyte, or .gz of it, in {folder}. "
        "Pass the folder that holds the data set's four files."
    )


def read_idx(path: Path, rank: int) -> np.ndarray:
    """An array of unsigned bytes. The file may be gzipped, whatever its name."""
    try:
        content = path.read_bytes()
        if content.startswith(b"\x1f\x8b"):
            content = gzip.decompress(content)
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise DataError(f"{path} is cut off or damaged ({error}). Download it again.") from None
    except OSError as error:
        raise DataError(f"{path} cannot be read: {error.strerror}.") from None

    header = 4 + 4 * rank
    if not bytes([0, 0, 8, rank]).startswith(content[:4]):
        raise DataError(
            f"{path} is not an IDX file of unsigned bytes with rank {rank}. "
            "Check that the download worked, and that images and labels are not swapped."
        )
    if len(content) < header:
        raise DataError(f"{path} is cut off inside its header. Download it again.")
    shape = struct.unpack(f">{rank}I", content[4:header])
    expected, found = math.prod(shape), len(content) - header
    if found != expected:
        raise DataError(
            f"{path} is {'cut off' if found < expected else 'too long'}: shape {shape} takes "
            f"{expected:,} bytes, and it has {found:,}. Download it again."
        )
    return np.frombuffer(content, np.uint8, offset=header).reshape(shape)
