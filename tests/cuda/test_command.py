import pytest

from tests.cuda import emulator
from tests.helpers import run_python


@pytest.mark.slow
def test_the_gpu_command_runs_on_the_stand_in():
    if emulator.why_not():
        pytest.skip(emulator.why_not())
    done = run_python("-m", "tests.cuda", "--stand-in")
    assert done.returncode == 0, done.stdout + done.stderr
    assert all(word in done.stdout for word in ("of a copy", "jitted", "chain", "passed"))
