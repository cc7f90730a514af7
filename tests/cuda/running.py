"""Running pytest within a time limit."""

import importlib.util
import os
import signal
import subprocess
import sys

from tests.helpers import ROOT

SECONDS_TO_REPORT = 20


def run_tests(selection, seconds):
    """pytest writes straight to our output, so none of it is lost if time runs out."""
    # pytest-benchmark 5.2 warns under xdist, and our warnings are errors.
    command = [sys.executable, "-m", "pytest", "-p", "no:benchmark", "-q", "--tb=line", *selection]
    # Most of the time goes to NVRTC, so the tests run on several cores.
    if importlib.util.find_spec("xdist") and os.cpu_count() > 2:
        command += ["--dist", "load", "-n", str(min(os.cpu_count(), 12))]
    with subprocess.Popen(command, cwd=ROOT) as pytest:
        try:
            return pytest.wait(seconds)
        except subprocess.TimeoutExpired:
            pytest.send_signal(signal.SIGINT)  # pytest then lists the failures so far
            try:
                pytest.wait(SECONDS_TO_REPORT)
            except subprocess.TimeoutExpired:
                pytest.kill()
    print(f"The tests did not end in {seconds} s. Their kernels are now cached: run again.")
    return 1
