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
import faulthandler, os
assert os.environ["PMI_RANK"] == "0", "too early"
later = faulthandler.dump_traceback_later
faulthandler.dump_traceback_later = lambda seconds, **options: later(1, **options)
import dfpy.distributed
"""
    done = launch(2, "-c", script, seconds=60)
    assert done.returncode
    assert "too early" in done.stderr
    assert "wait_for_every_rank" in done.stderr
