"""The benchmark and the CUDA tests, for a machine with a GPU: `python -m tests.cuda`."""

import argparse
import itertools
import sys

from tests.benchmarks.workloads import SIZES, Chain, Perceptron
from tests.cuda import benchmark, gpus
from tests.cuda.running import run_tests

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
    return run_tests(selection, TEST_SECONDS)


sys.exit(main())
