"""The benchmark and the CUDA tests, for a machine with a GPU: `python -m tests.cuda`."""

import argparse
import importlib.util
import itertools
import os
import subprocess
import sys

from tests.benchmarks.workloads import SIZES, Chain, Perceptron
from tests.cuda import benchmark, gpus
from tests.helpers import ROOT

# Those whose tests take a device. None imports mypy.
PATHS = [
    "tests/cuda",
    "tests/ops",
    "tests/nn",
    "tests/transforms",
    "tests/jit",
    "tests/checkpoints",
]
PATHS += ["tests/test_tensors.py", "tests/test_data.py", "--ignore=tests/ops/test_record_types.py"]
TEST_SECONDS = 390


def run_tests(selection):
    """Most of the time goes to NVRTC, so the tests run on several cores."""
    command = [sys.executable, "-m", "pytest", "-q", "--tb=line", "--maxfail=20", *selection]
    if importlib.util.find_spec("xdist") and os.cpu_count() > 2:
        command += ["--dist", "load", "-n", str(min(os.cpu_count(), 12))]
    try:
        done = subprocess.run(
            command, cwd=ROOT, capture_output=True, text=True, timeout=TEST_SECONDS
        )
    except subprocess.TimeoutExpired:
        print(
            f"The tests did not end in {TEST_SECONDS} s. Their kernels are now cached: run again."
        )
        return 1
    print(*[line for line in done.stdout.splitlines() if not line.endswith("%]")], sep="\n")
    print(done.stderr, end="")
    return done.returncode


def main():
    parser = argparse.ArgumentParser("python -m tests.cuda", description=__doc__)
    parser.add_argument(
        "--stand-in", action="store_true", help="try this command without a GPU, at tiny sizes"
    )
    if parser.parse_args().stand_in:
        print("Emulated on the host: these times say nothing about a GPU.")
        kind, elements, repeats = "stand-in", 1000, 1
        workloads = {"tiny": Perceptron((5, 8, 2), 4), "chain": Chain(8, 8)}
        selection = ["tests/cuda/test_devices.py", "-k", "stand-in"]
    elif gpus.why_no_gpu():
        return gpus.why_no_gpu()
    else:
        kind, elements, repeats, workloads = "cuda", 1 << 26, 100, SIZES["standard"]
        selection = [*PATHS, "-m", "gpu"]
    with gpus.opened(kind) as gpu:
        tables = (
            benchmark.bandwidths(gpu, elements, repeats),
            benchmark.training(gpu, workloads, repeats),
        )
        for line in itertools.chain(*tables):
            print(line, flush=True)
        gpu.empty_cache()
    return run_tests(selection)


sys.exit(main())
