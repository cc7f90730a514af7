"""A rank that fails ends the job."""

import pytest

from tests.distributed.launching import launch, needs_mpi

pytestmark = needs_mpi

SCRIPT = """
import contextlib, signal, sys, time
from dfpy import distributed as dist

def interrupt_soon():
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.1)

dist.barrier()
if dist.rank() == 1:
    {}
else:
    {}
"""
ASLEEP, WAITING = "time.sleep(600)", "dist.barrier()"


@pytest.mark.parametrize(
    ("failing", "other", "words"),
    [
        ("raise ValueError('no luck')", ASLEEP, ["ValueError: no luck", "rank 1 failed"]),
        ("sys.exit('no data')", WAITING, ["no data", "barrier: rank 1 has exited"]),
        ("pass", WAITING, ["barrier: rank 1 has exited"]),
        ("from mpi4py import MPI; MPI.Finalize()", WAITING, ["barrier: rank 1 has exited"]),
        ("sys.exit(3)", "pass", []),
        ("interrupt_soon(); dist.barrier()", ASLEEP, ["rank 1 failed with KeyboardInterrupt"]),
        (
            "with contextlib.suppress(KeyboardInterrupt): interrupt_soon(); dist.barrier()",
            ASLEEP,
            ["rank 1 was interrupted"],
        ),
    ],
    ids=[
        "exception",
        "exit",
        "clean exit",
        "finalize",
        "last exit",
        "interrupt",
        "caught interrupt",
    ],
)
def test_the_job_ends_with_the_error(failing, other, words):
    done = launch(2, "-c", SCRIPT.format(failing, other), seconds=60)
    assert done.returncode
    assert [each for each in words if each not in done.stderr] == [], done.stderr


@pytest.mark.slow
def test_a_rank_that_is_stopped_ends_the_job():
    script = SCRIPT.format("signal.raise_signal(signal.SIGSTOP)", WAITING)
    done = launch(2, "-c", script, seconds=60, DFPY_DISTRIBUTED_TIMEOUT="5")
    assert done.returncode
    assert "rank 0 has heard nothing from rank 1 for 5 s" in done.stderr


@pytest.mark.slow
def test_a_rank_that_is_busy_is_waited_for():
    busy = "end = time.time() + 7\n    while time.time() < end: pass\n    dist.barrier()"
    script = SCRIPT.format(busy, f"{WAITING}; time.sleep(7)")  # and then for the exit
    done = launch(2, "-c", script, seconds=60, DFPY_DISTRIBUTED_TIMEOUT="5")
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.slow
@pytest.mark.parametrize(
    "before",
    [
        "from mpi4py import MPI",
        "import mpi4py; mpi4py.rc.thread_level = 'funneled'",
        "import os; os.environ['DFPY_DISTRIBUTED_TIMEOUT'] = 'inf'",
        "import os; os.statvfs = lambda path: os.statvfs_result([0] * 10)",
    ],
)
def test_a_job_in_another_setting(before):
    script = (
        f"{before}; import runpy; runpy.run_module('tests.distributed.checks', {{}}, '__main__')"
    )
    done = launch(2, "-c", script, "training_equals_one_process_on_the_joined_batch")
    assert (done.returncode, done.stderr) == (0, "")


def test_ranks_may_end_mpi_themselves():
    script = SCRIPT.format("from mpi4py import MPI; MPI.Finalize()", "pass")
    done = launch(2, "-c", script, seconds=60)
    assert (done.returncode, done.stderr) == (0, "")


def test_ranks_without_mpi4py_do_not_run_as_copies():
    script = "import sys; sys.modules['mpi4py'] = None; import dfpy.distributed; print('ran')"
    done = launch(2, "-c", script, seconds=60)
    assert done.returncode
    assert 'pip install ".[mpi]"' in done.stderr
    assert "ran" not in done.stdout


def test_ranks_give_up_on_one_that_never_joins():
    script = """
import os
assert os.environ["PMI_RANK"] == "0", "too early"
import dfpy.distributed
"""
    done = launch(2, "-c", script, seconds=60, DFPY_DISTRIBUTED_TIMEOUT="1")
    assert done.returncode
    assert "too early" in done.stderr
    assert "wait_for_every_rank" in done.stderr
