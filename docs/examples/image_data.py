"""Labelled images for the examples: scikit-learn's digits, or files in MNIST's IDX format."""

import argparse
import glob
import gzip
import importlib
import math
import re
import struct
import sys
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np

# As MNIST, Fashion-MNIST, KMNIST and EMNIST name their files.
_NAME = re.compile(
    r"(?P<prefix>.*?)(?P<part>train|t10k|test)[-_](?P<kind>images|labels)[-.]idx\d[-.]ubyte(\.gz)?"
)
_WANTED = ("train-images", "train-labels", "t10k-images", "t10k-labels")
_MOST_LISTED = 12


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
    """The training and the test examples, from files at most three folders down.

    Among several data sets, the start of the names chooses one, as in `raw/emnist-letters`.
    """
    files = _find(folder)
    training, test = _read_part(files, "train"), _read_part(files, "t10k")
    if training.images.shape[1] != test.images.shape[1]:
        raise DataError(
            f"the training images in {folder} have {training.images.shape[1]} pixels and the test "
            f"images {test.images.shape[1]}. Take all four files from one data set."
        )
    return training, test


def _read_part(files: dict[str, Path], part: str) -> Examples:
    images_path, labels_path = files[f"{part}-images"], files[f"{part}-labels"]
    images, labels = read_idx(images_path, rank=3), read_idx(labels_path, rank=1)
    if len(images) != len(labels) or not images.size:
        raise DataError(
            f"{images_path} holds images of shape {images.shape}, and {labels_path.name} "
            f"{len(labels)} labels. There must be a label for each image, and at least one image."
        )
    if images_path.name.startswith("emnist"):  # which stores each image on its side
        images = images.swapaxes(1, 2)
    return Examples(images.reshape(len(images), -1), labels, 255)


def _find(given: Path) -> dict[str, Path]:
    """The four files of one data set, under the names in `_WANTED`."""
    folder, start = (given, "") if given.is_dir() else (given.parent, given.name)
    patterns = [f"{glob.escape(start)}*{'/*' * depth}" for depth in range(1 if start else 4)]
    paths = [path for each in patterns for path in sorted(folder.glob(each)) if path.is_file()]
    data_sets: dict[Path, dict[str, Path]] = {}
    for path in paths:
        if match := _NAME.fullmatch(path.name):
            # Some archives unpack each file into a folder of its own name.
            home = path.parent.parent if _NAME.fullmatch(path.parent.name) else path.parent
            name = f"{match['part'].replace('test', 't10k')}-{match['kind']}"
            data_sets.setdefault(home / match["prefix"].rstrip("-_"), {}).setdefault(name, path)
    whole = [home for home, files in data_sets.items() if len(files) == len(_WANTED)]
    if given in whole or len(whole) == 1:
        return data_sets[given if given in whole else whole[0]]
    if whole:
        raise DataError(f"{given} holds several data sets. Pass one of these:{_listed(whole)}")
    nearest = max(data_sets.values(), key=len, default={})
    missing = next(name for name in _WANTED if name not in nearest)
    raise DataError(
        f"there is no {missing}-idx{3 if 'images' in missing else 1}-ubyte, or .gz of it, in "
        f"{given}. Pass the folder that holds the data set's four files, unpacked from any zip. "
        + (f"It has:{_listed(paths)}" if paths else "It is empty, or does not exist.")
    )


def _listed(paths: list[Path]) -> str:
    more = [f"and {len(paths) - _MOST_LISTED} more"] if len(paths) > _MOST_LISTED else []
    return "".join(f"\n  {each}" for each in [*paths[:_MOST_LISTED], *more])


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
