"""Starts jobs."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers import ROOT

MPIEXEC = Path(sys.executable).with_name("mpiexec")

needs_mpi = pytest.mark.skipif(
    not (MPIEXEC.exists() and importlib.util.find_spec("mpi4py")), reason="needs the extra mpi"
)


def start(launcher, *arguments, **settings):
    """Start Python on each rank, by this command."""
    environment = {name: each for name, each in os.environ.items() if name != "DFPY_NUM_THREADS"}
    return subprocess.Popen(
        [*launcher, sys.executable, "-W", "error", *arguments],
        cwd=ROOT,
        env=environment | {"PYTHONPATH": str(ROOT)} | settings,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(job, seconds=240):
    """A job that hangs is ended, and fails the test."""
    try:
        output, errors = job.communicate(timeout=seconds)
    except subprocess.TimeoutExpired:
        job.terminate()  # unlike a kill, a launcher passes this on to the ranks
        pytest.fail(f"the job hung:\n{job.communicate(timeout=30)}")
    return subprocess.CompletedProcess(job.args, job.returncode, output, errors)


def launch(ranks, *arguments, seconds=240, **settings):
    return finish(start([MPIEXEC, "-n", str(ranks)], *arguments, **settings), seconds)
