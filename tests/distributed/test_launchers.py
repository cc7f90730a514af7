"""A launcher's ranks join, or each says why it cannot."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import dfpy as df
from dfpy.distributed import _launchers
from tests.distributed.checks import CHECKS
from tests.distributed.launching import MPIEXEC, finish, launch, needs_mpi, start
from tests.helpers import run_python

COUNT = "-c", "from dfpy import distributed as d; d.barrier(); print(d.world_size(), end='')"
TORCHRUN = {"WORLD_SIZE": "4", "RANK": "0"}


@pytest.fixture
def ranks_with(monkeypatch):
    def find(variables):
        monkeypatch.setattr(os, "environ", variables)
        launcher = _launchers.find_launcher()
        return launcher and launcher.ranks

    return find


@pytest.mark.parametrize(
    ("variables", "ranks"),
    [
        ({}, None),
        ({"SLURM_NTASKS": "4"}, None),  # a batch script, with no srun
        ({"SLURM_STEP_NUM_TASKS": "4"}, 4),
        ({"SLURM_STEP_NUM_TASKS": "1", "PMIX_RANK": "0"}, None),
        ({"SLURM_STEP_NUM_TASKS": "4", "PMI_SIZE": "1"}, None),
        ({"SLURM_STEP_NUM_TASKS": "1", "PMI_SIZE": "1", "OMPI_COMM_WORLD_SIZE": "3"}, 3),
        ({"PMIX_RANK": "2"}, 3),
        ({"WORLD_SIZE": "1", "RANK": "0", "TORCHELASTIC_RUN_ID": "x"}, None),
        ({"WORLD_SIZE": "4"}, None),
        (TORCHRUN | {"PMI_SIZE": "4"}, 4),
    ],
)
def test_the_size_of_the_job(variables, ranks, ranks_with):
    assert ranks_with(variables) == ranks


@pytest.mark.parametrize(
    "around",
    [
        {},
        {"SLURM_STEP_NUM_TASKS": "1"},
        {"PMI_SIZE": "2"},
        {"SLURM_STEP_NUM_TASKS": "4", "TORCHELASTIC_RUN_ID": "x"},
    ],
)
def test_torchrun_s_variables_are_refused(around, ranks_with):
    with pytest.raises(df.DistributedError, match=r"WORLD_SIZE=4.*torchrun.*mpiexec -n 4"):
        ranks_with(TORCHRUN | around)


@pytest.mark.parametrize("setting", ["0", "-5", "nan", "ten", "10s"])
def test_a_bad_timeout(setting, monkeypatch):
    monkeypatch.setenv("DFPY_DISTRIBUTED_TIMEOUT", setting)
    with pytest.raises(df.ArgumentError, match=r"DFPY_DISTRIBUTED_TIMEOUT.*seconds"):
        _launchers.timeout()


@needs_mpi
@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({"PMIX_RANK": 0, "PMIX_NAMESPACE": "job"}, "speaks PMIx"),
        ({"PMIX_RANK": 1}, "mpiexec that is beside this Python"),
        ({"PMIX_RANK": 0, "PMIX_NAMESPACE": "job", "SLURM_STEP_NUM_TASKS": 2}, "--mpi=pmi2"),
        ({"SLURM_STEP_NUM_TASKS": 2}, "--mpi=pmi2"),
        ({"OMPI_COMM_WORLD_SIZE": 2}, "belongs to another MPI"),
        ({"PMI_SIZE": 2}, "belongs to another MPI"),
        ({"PMI_SIZE": 2, "PMI_RANK": 1}, "mpiexec that is beside this Python"),
        ({"PMI_SIZE": 2, "PMI_RANK": 0, "PMI_FD": 99}, "close_fds"),
        ({"PMI_SIZE": 2, "MPI4PY_LIBMPI": "missing.so"}, "MPI4PY_LIBMPI names"),
    ],
)
def test_a_launcher_that_mpich_cannot_use(variables, words):
    done = run_python(*COUNT, **variables, timeout=60)
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.splitlines()[-1].startswith("dfpy.DistributedError"), done.stderr
    assert words in done.stderr


@needs_mpi
def test_mpiexec_within_a_pmix_launcher():
    done = launch(2, *COUNT, PMIX_RANK="0", PMIX_NAMESPACE="job", SLURM_STEP_NUM_TASKS="1")
    assert (done.returncode, done.stdout, done.stderr) == (0, "22", "")


@pytest.mark.slow
def test_torchrun_itself():
    torchrun = Path(sys.executable).with_name("torchrun")
    if not torchrun.exists():
        pytest.skip("needs the extra peers")
    local = "--master-addr=127.0.0.1", "--nproc-per-node=2", "--no-python"
    done = finish(start([torchrun, *local], *COUNT))
    assert done.returncode
    assert "DistributedError" in done.stderr
    assert not done.stdout


@pytest.fixture
def mpirun():
    """The first of Open MPI's on the PATH."""
    for folder in os.get_exec_path():
        if found := shutil.which("mpirun", path=folder):
            version = subprocess.run([found, "--version"], capture_output=True, text=True)
            if "Open MPI" in version.stdout:
                return [found, "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
    pytest.skip("needs Open MPI")


@needs_mpi
@pytest.mark.slow
@pytest.mark.parametrize("ranks", [2, 3])
def test_open_mpi_passes_every_check(ranks, mpirun):
    done = finish(start([*mpirun, "-n", str(ranks)], "-m", "tests.distributed.checks", *CHECKS))
    assert done.returncode == 0, done.stderr  # some builds print notes on the network there
    assert done.stdout.count("passed") == len(CHECKS)


@needs_mpi
@pytest.mark.slow
def test_open_mpi_s_launcher_with_mpich_chosen(mpirun):
    library = str(MPIEXEC.parents[1] / "lib" / "libmpi.so.12")
    done = finish(start([*mpirun, "-n", "2"], *COUNT, MPI4PY_LIBMPI=library), 60)
    assert done.returncode
    assert "DistributedError" in done.stderr
    assert "speaks PMIx" in done.stderr
