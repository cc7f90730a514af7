"""Jobs on several machines, which are network namespaces."""

import ctypes.util
import shutil
import subprocess
import time

import numpy as np
import pytest

from tests.distributed.checks import CHECKS
from tests.distributed.cluster import cluster, is_root
from tests.distributed.launching import MPIEXEC, finish, needs_mpi, start
from tests.helpers import run_python

pytestmark = [pytest.mark.slow, needs_mpi]

HOSTS = ["a", "b", "c"]
TRAINING = "-m", "tests.distributed.training"
STEPS, GRADIENT_BYTES = 12, 4 * 300 * 400
TIMEOUT = 10


@pytest.fixture
def machines(tmp_path):
    with cluster(HOSTS, tmp_path) as made:
        yield made


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    path = tmp_path_factory.mktemp("alone") / "model"
    done = run_python(*TRAINING, "eager", STEPS, path)
    assert done.returncode == 0, done.stderr
    return dict(np.load(f"{path}-0.npz"))


def mpiexec(machines, hosts):
    remote = "-launcher", "ssh", "-launcher-exec", machines.remote_shell, "-hosts", ",".join(hosts)
    return [*machines.on_head, MPIEXEC, *remote, "-n", str(len(hosts))]


def check_training(launcher, hosts, mode, machines, alone):
    path = machines.folder / "model"
    done = finish(start(launcher, *TRAINING, mode, str(STEPS), path))
    assert done.returncode == 0, done.stderr
    assert sorted(line.split()[1] for line in done.stdout.splitlines()) == hosts
    assert all(machines.bytes_sent(host) > STEPS * GRADIENT_BYTES / 2 for host in hosts)
    first, *others = [dict(np.load(f"{path}-{rank}.npz")) for rank in range(len(hosts))]
    for name, expected in alone.items():
        np.testing.assert_allclose(first[name], expected, rtol=0, atol=1e-5 * abs(expected).max())
        assert all(each[name].tobytes() == first[name].tobytes() for each in others)


def training_for_ever(launcher, count, machines, mode):
    """The job, once it is under way, and the process of each rank."""
    arguments = *TRAINING, mode, str(10**9), machines.folder / "model"
    job = start(launcher, *arguments, DFPY_DISTRIBUTED_TIMEOUT=str(TIMEOUT))
    lines = [job.stdout.readline().split() for _ in range(count)]
    assert all(lines), finish(job).stderr
    return job, {int(rank): process for rank, _, process in lines}


def assert_gone(machines, processes):
    deadline = time.monotonic() + TIMEOUT
    while left := {*processes.values()} & {x for host in HOSTS for x in machines.processes(host)}:
        assert time.monotonic() < deadline, f"ranks are still running: {left}"
        time.sleep(0.1)


@pytest.mark.parametrize(("mode", "hosts"), [("eager", ["a", "b", "c"]), ("jit", ["a", "a", "b"])])
def test_training_matches_one_process(mode, hosts, machines, alone):
    check_training(mpiexec(machines, hosts), hosts, mode, machines, alone)


def test_the_checks_of_one_machine_hold(machines):
    names = [name for name in CHECKS if name != "cores_are_shared_out"]
    done = finish(start(mpiexec(machines, HOSTS), "-m", "tests.distributed.checks", *names))
    assert (done.returncode, done.stderr) == (0, "")


def test_killing_a_rank_ends_the_job(machines):
    job, processes = training_for_ever(mpiexec(machines, HOSTS), 3, machines, "eager")
    machines.run("sh", "-c", f"kill -KILL {processes[1]}")
    assert finish(job, 2 * TIMEOUT).returncode
    assert_gone(machines, processes)


@pytest.mark.parametrize("mode", ["eager", "jit"])
def test_cutting_a_link_ends_the_job(mode, machines):
    job, processes = training_for_ever(mpiexec(machines, HOSTS), 3, machines, mode)
    machines.cut("b")
    done = finish(job, 2 * TIMEOUT)
    assert done.returncode
    assert f"rank 2 has heard nothing from rank 1 for {TIMEOUT} s" in done.stderr
    assert_gone(machines, processes)


_SLURM = """
ClusterName=test
SlurmctldHost=head
SlurmUser=root
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/pgid
JobAcctGatherType=jobacct_gather/none
StateSaveLocation=/run/state
SlurmdSpoolDir=/run/spool-%n
SlurmctldPidFile=/run/slurmctld.pid
SlurmdPidFile=/run/slurmd-%n.pid
TmpFS=/dev/shm
SlurmdParameters=config_overrides
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/slurmd-%n.log
NodeName=a,b CPUs=1
PartitionName=all Nodes=ALL Default=YES
"""


@pytest.fixture
def srun(machines, monkeypatch):
    """The command that starts a task on each of two machines."""
    if not all(map(shutil.which, ["slurmctld", "slurmd", "srun"])) or not is_root():
        pytest.skip("needs Slurm's programs, and root")
    settings = machines.folder / "slurm.conf"
    settings.write_text(_SLURM.format(folder=machines.folder))
    # Unlike the default plugin, this one starts where no control groups are mounted.
    settings.with_name("cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
    monkeypatch.setenv("SLURM_CONF", str(settings))
    machines.run("mkdir", "/run/state", "/run/spool-a", "/run/spool-b")
    machines.run("slurmctld")
    for host in HOSTS[:2]:
        machines.run(machines.remote_shell, host, "slurmd")
    return [*machines.on_head, "srun", "--nodes=2", "--ntasks=2"]


def test_slurm_trains_by_pmi2(srun, machines, alone):
    check_training([*srun, "--mpi=pmi2"], HOSTS[:2], "jit", machines, alone)


def with_protocol(srun, protocol):
    command = [*srun, f"--mpi={protocol}"]
    done = subprocess.run([*command, "true"], capture_output=True, text=True, timeout=60)
    if "Invalid MPI type" in done.stderr:
        pytest.skip(f"this Slurm has no {protocol}")
    return command


def choose_open_mpi(monkeypatch):
    if ctypes.util.find_library("mpi") != "libmpi.so.40":
        pytest.skip("needs Open MPI as the system's MPI")
    monkeypatch.setenv("MPI4PY_LIBMPI", "libmpi.so.40")


def test_slurm_trains_by_pmix_with_open_mpi(srun, machines, alone, monkeypatch):
    choose_open_mpi(monkeypatch)
    check_training(with_protocol(srun, "pmix"), HOSTS[:2], "jit", machines, alone)


@pytest.mark.parametrize(
    ("protocol", "is_open_mpi", "fix"),
    [
        ("none", False, "pmi2"),
        ("pmix", False, "pmi2"),
        ("none", True, "pmix"),
        ("pmi2", True, "pmix"),
    ],
)
def test_slurm_s_other_protocols_are_refused(protocol, is_open_mpi, fix, srun, monkeypatch):
    if is_open_mpi:
        choose_open_mpi(monkeypatch)
    done = finish(start(with_protocol(srun, protocol), "-c", "import dfpy.distributed"), 60)
    assert done.returncode
    assert "DistributedError" in done.stderr
    assert f"srun --mpi={fix}" in done.stderr


def test_killing_a_rank_under_slurm_ends_the_job(srun, machines):
    """Unlike mpiexec, srun may leave the other tasks running."""
    job, processes = training_for_ever([*srun, "--mpi=pmi2"], 2, machines, "eager")
    machines.run("sh", "-c", f"kill -KILL {processes[1]}")
    assert finish(job, 2 * TIMEOUT).returncode
    assert_gone(machines, processes)
