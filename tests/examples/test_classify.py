"""The main example, as a user runs it."""

import gzip
import re
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from docs.examples.image_data import DataError, read_mnist_folder
from tests.helpers import ROOT, run_python

EXAMPLE = ROOT / "docs" / "examples" / "classify.py"


def accuracy(done):
    assert done.returncode == 0, done.stderr
    assert "100%" in done.stderr  # the progress bar
    return float(re.search(r"test accuracy: ([\d.]+)%", done.stdout)[1])


def idx(array):
    return (
        bytes([0, 0, 8, array.ndim])
        + struct.pack(f">{array.ndim}I", *array.shape)
        + array.tobytes()
    )


@pytest.fixture
def folder(tmp_path, rng):
    """Noisy 5 by 4 images whose class is their bright row. Only the images are gzipped."""
    for part, count in (("train", 650), ("t10k", 100)):
        labels = rng.integers(5, size=count, dtype=np.uint8)
        images = rng.integers(100, size=(count, 5, 4), dtype=np.uint8)
        images[np.arange(count), labels] += 150
        (tmp_path / f"{part}-images-idx3-ubyte.gz").write_bytes(gzip.compress(idx(images)))
        (tmp_path / f"{part}-labels-idx1-ubyte").write_bytes(idx(labels))
    return tmp_path


def test_the_digits_are_learnt():
    assert accuracy(run_python(EXAMPLE)) > 95


def test_idx_files_are_learnt(folder):
    assert accuracy(run_python(EXAMPLE, "--data", folder)) > 95


@pytest.mark.parametrize(
    ("name", "damage", "words"),
    [
        ("train-labels-idx1-ubyte", lambda b: b[:-1], "cut off.*650 bytes, and it has 649"),
        ("train-labels-idx1-ubyte", lambda b: b[:6], "cut off inside its header"),
        ("train-labels-idx1-ubyte", lambda b: b"", "cut off inside its header"),
        ("train-labels-idx1-ubyte", lambda b: b + b"x", "too long"),
        ("train-labels-idx1-ubyte", lambda b: b"<html>", "not an IDX file"),
        ("train-labels-idx1-ubyte", lambda b: idx(np.zeros(3, np.uint8)), "a label for each"),
        ("t10k-images-idx3-ubyte.gz", lambda b: b[:-100], "cut off or damaged.*Download"),
        ("t10k-images-idx3-ubyte.gz", lambda b: b[:50] + b[60:], "damaged"),
        (
            "t10k-images-idx3-ubyte.gz",
            lambda b: idx(np.zeros((100, 2, 2), np.uint8)),
            "one data set",
        ),
    ],
)
def test_a_damaged_file(folder, name, damage, words):
    (folder / name).write_bytes(damage((folder / name).read_bytes()))
    done = run_python(EXAMPLE, "--data", folder)
    assert done.returncode == 1
    assert re.match(f"DataError: .*{words}", done.stderr)


def test_a_missing_folder(tmp_path):
    assert "there is no train-images" in run_python(EXAMPLE, "--data", tmp_path / "none").stderr


def laid_out(folder, rename):
    """A copy of the four files, and the folder that holds it."""
    for path in [each for each in folder.iterdir() if each.is_file()]:
        target = folder / "copy" / rename(path.name)
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(path.read_bytes())
    return folder / "copy"


def as_emnist(split):
    return lambda name: f"emnist-{split}-{name.replace('t10k', 'test')}"


@pytest.mark.parametrize(
    "renames",
    [
        [lambda name: f"MNIST/raw/{name}"],
        [lambda name: f"raw/{name}", lambda name: f"raw/{name.removesuffix('.gz')}"],
        [lambda name: f"{name.removesuffix('.gz')}/{name}"],
        [lambda name: f"{name}/{name}", lambda name: name.replace("-idx", ".idx")],
        [lambda name: name.replace("t10k", "test")],
        [lambda name: name, lambda name: f"older/{name}"],
    ],
)
def test_the_layouts_of_other_tools(folder, renames):
    (copy,) = {laid_out(folder, rename) for rename in renames}
    np.testing.assert_equal(read_mnist_folder(copy), read_mnist_folder(folder))


def test_emnist_is_turned_upright_and_one_of_its_sets_is_chosen(folder):
    expected = read_mnist_folder(folder)[1].images.reshape(-1, 5, 4).swapaxes(1, 2).reshape(-1, 20)
    copy = laid_out(folder, as_emnist("letters"))
    np.testing.assert_equal(read_mnist_folder(copy)[1].images, expected)
    laid_out(folder, as_emnist("digits"))
    with pytest.raises(DataError, match="several data sets") as caught:
        read_mnist_folder(copy)
    choices = [Path(line.strip()) for line in str(caught.value).splitlines()[1:]]
    assert [each.name for each in choices] == ["emnist-digits", "emnist-letters"]
    np.testing.assert_equal(read_mnist_folder(choices[1])[1].images, expected)


def test_a_failure_lists_what_was_found(folder):
    (folder / "t10k-labels-idx1-ubyte").rename(folder / "labels.zip")
    with pytest.raises(DataError, match=r"(?s)no t10k-labels-idx1-ubyte.*labels\.zip.*train-im"):
        read_mnist_folder(folder)


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_outside_the_checkout(source, tmp_path):
    def run(*command):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done

    python = tmp_path / "env" / "bin" / "python"
    run(sys.executable, "-m", "venv", "env")
    location = f"git+file://localhost{ROOT.as_posix()}"  # older pips want a host
    if source == "wheel":
        run(python, "-m", "pip", "wheel", "--no-deps", ROOT)
        (wheel,) = tmp_path.glob("dfpy-*-py3-none-any.whl")
        location = wheel.as_uri()
    run(python, "-m", "pip", "install", f"dfpy[examples] @ {location}", "mypy", "types-tqdm")
    for script in ("classify.py", "image_data.py"):
        (tmp_path / script).write_bytes((EXAMPLE.parent / script).read_bytes())
    (tmp_path / "mypy.ini").write_text("[mypy]\nplugins = dfpy.mypy\nallow_redefinition = true\n")
    assert accuracy(run(python, "classify.py")) > 95
    run(python, "-m", "mypy", "--strict", "classify.py")
