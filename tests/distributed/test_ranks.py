"""Jobs that run to their end."""

from functools import cache

import pytest

from tests.cuda import emulator
from tests.distributed.checks import CHECKS
from tests.distributed.launching import launch, needs_mpi

pytestmark = needs_mpi


@cache
def job(ranks, *names):
    return launch(ranks, "-m", "tests.distributed.checks", *names)


@pytest.mark.parametrize("name", CHECKS)
@pytest.mark.parametrize("ranks", [2, 3])
def test_check(ranks, name):
    done = job(ranks, *CHECKS)
    assert f"passed {name}\n" in done.stdout, done.stderr


@pytest.mark.parametrize("ranks", [2, 3])
def test_a_job_ends_quietly(ranks):
    done = job(ranks, *CHECKS)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("name", ["training_on_gpus", "jitted_training_on_gpus"])
def test_gpus_on_the_stand_in(name):
    if emulator.why_not():
        pytest.skip(emulator.why_not())
    done = job(2, name)
    assert done.returncode == 0, done.stderr


@pytest.mark.slow
def test_ranks_fill_a_cold_kernel_cache_together(tmp_path):
    arguments = "-m", "tests.distributed.checks", "training_with_jit_around_the_average"
    done = launch(3, *arguments, DFPY_CACHE_DIR=str(tmp_path))
    assert done.returncode == 0, done.stderr
