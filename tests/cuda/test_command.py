import pytest

from tests.cuda import emulator
from tests.cuda.running import run_tests
from tests.helpers import run_python


@pytest.mark.slow
def test_the_gpu_command_runs_on_the_stand_in():
    if emulator.why_not():
        pytest.skip(emulator.why_not())
    done = run_python("-m", "tests.cuda", "--stand-in")
    assert done.returncode == 0, done.stdout + done.stderr
    assert all(word in done.stdout for word in ("of a copy", "jitted", "gpt", "passed"))
    assert "failed" not in done.stdout


@pytest.mark.slow
def test_failures_are_still_listed_when_time_runs_out(tmp_path, capfd):
    (tmp_path / "test_two.py").write_text(
        "import time\ndef test_fails(): assert False\ndef test_hangs(): time.sleep(60)\n"
    )
    assert run_tests([tmp_path], seconds=10) == 1
    output = capfd.readouterr().out
    assert "::test_fails" in output
    assert "did not end in 10 s" in output
