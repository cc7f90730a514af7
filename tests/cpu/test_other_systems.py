"""Training on aarch64 under qemu, and on Windows under Wine. docs/contributing.md sets them up."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from tests.cpu import portable
from tests.helpers import PLAIN, ROOT

pytestmark = pytest.mark.slow
# Of each array's norm. The host's own kernels come to about 1e-6 and 0.05.
TOLERANCES = {"F32": 1e-5, "BF16": 0.1}


def installation(program, package, variable, python):
    if not shutil.which(program):
        pytest.skip(f"{program} is missing: install Debian's {package}")
    folder = os.environ.get(variable)
    if not folder or not Path(folder, python).exists():
        pytest.skip(f"{variable} must name a folder with {python}: see docs/contributing.md")
    return Path(folder).resolve()


def assert_trains(command, folder, **settings):
    """As the references in NumPy do on the host, in F64."""
    done = subprocess.run(
        [*command, "-m", portable.__name__, folder / "found.npz"],
        cwd=ROOT,
        env=os.environ | {"DFPY_CACHE_DIR": str(folder), "DFPY_NUM_THREADS": "2"} | settings,
        input="",
        capture_output=True,
        text=True,
        timeout=1800,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    expected = portable.train("F64", "eager", PLAIN)
    assert expected["losses"][-1] < 0.8 * expected["losses"][0]
    with np.load(folder / "found.npz") as found:
        for dtype, mode in portable.RUNS:
            for name, wanted in expected.items():
                error = np.linalg.norm(found[f"{dtype} {mode} {name}"] - wanted)
                assert error <= TOLERANCES[dtype] * np.linalg.norm(wanted), (dtype, mode, name)


def test_training_on_aarch64(tmp_path):
    home = installation("qemu-aarch64", "qemu-user", "AARCH64_PYTHON", "bin/python3")
    libraries = home / "aarch64-conda-linux-gnu" / "sysroot"
    command = ["qemu-aarch64", "-cpu", "neoverse-n1", "-L", libraries, home / "bin/python3"]
    assert_trains(command, tmp_path)


def test_training_on_windows(tmp_path):
    home = installation("wine", "wine and wine64", "WINDOWS_PYTHON", "python.exe")
    assert_trains(
        ["wine", home / "python.exe"],
        tmp_path,
        WINEPREFIX=str(home / "wine"),
        WINEPATH=f"Z:{home / 'Library' / 'bin'}",
        WINEDLLOVERRIDES="ucrtbase=n,b",  # Wine 8's own lacks functions that NumPy calls
        WINEDEBUG="-all",
    )
