"""Running pytest and compute-sanitizer within a time limit."""

import contextlib
import importlib.util
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from functools import partial

from tests.helpers import ROOT

SECONDS_TO_REPORT = 20
SANITIZERS = ["memcheck", "racecheck", "synccheck"]
# Libraries probe the driver with calls that fail, and their own kernels are known to be flagged.
_SANITIZER_OPTIONS = ["--error-exitcode", "1", "--report-api-errors", "no"]
_SANITIZER_OPTIONS += ["--kernel-name-exclude", "kns=batch_scan,kns=cub,kns=nvjet,kns=gemm"]


def run_tests(selection, seconds):
    """pytest writes straight to our output, so none of it is lost if time runs out."""
    # pytest-benchmark 5.2 warns under xdist, and our warnings are errors.
    command = [sys.executable, "-m", "pytest", "-p", "no:benchmark", "-q", "--tb=line", *selection]
    # Most of the time goes to NVRTC, so the tests run on several cores.
    if importlib.util.find_spec("xdist") and os.cpu_count() > 2:
        command += ["--dist", "load", "-n", str(min(os.cpu_count(), 16))]
    # A background job ignores SIGINT, and so would its children.
    interruptible = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(command, cwd=ROOT, preexec_fn=interruptible) as pytest:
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


@contextlib.contextmanager
def sanitizing(deadline, is_wanted):
    """Runs each tool on `sample.py` during the block, and then lists those that found fault."""
    program, findings = is_wanted and shutil.which("compute-sanitizer"), []
    with contextlib.ExitStack() as stack:
        runs = []
        for tool in SANITIZERS if program else []:
            command = [program, "--tool", tool, *_SANITIZER_OPTIONS, sys.executable]
            log = stack.enter_context(tempfile.TemporaryFile("w+"))
            streams = {"stdout": log, "stderr": log, "cwd": ROOT}
            runs.append(
                (tool, log, subprocess.Popen([*command, "-m", "tests.cuda.sample"], **streams))
            )
            stack.callback(runs[-1][2].kill)
        yield findings
        for tool, log, run in runs:
            with contextlib.suppress(subprocess.TimeoutExpired):
                run.wait(max(1, deadline - time.monotonic()))
            log.seek(0)
            lines = log.read().splitlines()
            if run.returncode != 0:
                findings.append(tool)
                lines.append("It did not end in time." if run.returncode is None else "It failed.")
            print(f"{tool}:", *lines[-1 if run.returncode == 0 else -40 :], sep="\n  ")
    if not program:
        print("compute-sanitizer was not run.")
