"""Starts jobs on this machine."""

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


def launch(ranks, *arguments, seconds=240, **settings):
    """Run Python on each rank. A job that hangs is ended, and fails the test."""
    environment = {name: each for name, each in os.environ.items() if name != "DFPY_NUM_THREADS"}
    with subprocess.Popen(
        [MPIEXEC, "-n", str(ranks), sys.executable, "-W", "error", *arguments],
        cwd=ROOT,
        env=environment | {"PYTHONPATH": str(ROOT)} | settings,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as job:
        try:
            output, errors = job.communicate(timeout=seconds)
        except subprocess.TimeoutExpired:
            job.terminate()  # unlike a kill, mpiexec passes this on to the ranks
            pytest.fail(f"the job hung:\n{job.communicate(timeout=30)}")
    return subprocess.CompletedProcess(job.args, job.returncode, output, errors)
