"""The benchmark and the CUDA tests, for a machine with a GPU: `python -m tests.cuda`."""

import argparse
import sys
import time

from tests.cuda import benchmark, gpus, timing
from tests.cuda.running import run_tests, sanitizing

# Those whose tests take a device. None imports mypy.
PATHS = [
    "tests/cuda",
    "tests/nn",
    "tests/transforms",
    "tests/jit",
    "tests/checkpoints",
    "tests/ops",
]
PATHS += ["tests/test_tensors.py", "tests/test_data.py", "--ignore=tests/ops/test_record_types.py"]


def main():
    parser = argparse.ArgumentParser("python -m tests.cuda", description=__doc__)
    parser.add_argument("--only", choices=["benchmark", "tests"])
    parser.add_argument("--seconds", type=int, default=455, help="when the work is cut off")
    parser.add_argument(
        "--stand-in", action="store_true", help="try this command without a GPU, at tiny sizes"
    )
    options = parser.parse_args()
    deadline = time.monotonic() + options.seconds
    if options.stand_in:
        print("Emulated on the host: these times say nothing about a GPU.")
        kind, selection = "stand-in", ["tests/cuda/test_devices.py", "-k", "stand-in"]
    elif gpus.why_no_gpu():
        return gpus.why_no_gpu()
    else:
        kind, selection = "cuda", [*PATHS, "-m", "gpu"]
    if options.only != "tests":
        for line in tables(kind, options.seconds / (1 if options.only else 2)):
            print(line, flush=True)
    if options.only == "benchmark":
        return 0
    with sanitizing(deadline, is_wanted=kind == "cuda") as findings:
        status = run_tests(selection, max(1, round(deadline - time.monotonic())))
    return status or len(findings)


def tables(kind, seconds):
    start = time.monotonic()
    with gpus.opened(kind) as gpu:
        memory = gpu.gpu.cupy.cuda.Device(0).mem_info[0] if kind == "cuda" else 0
        yield from benchmark.bandwidths(gpu, 1 << 26 if kind == "cuda" else 1000)
        gpu.empty_cache()
    for number, precision in enumerate(timing.SIDES, 1):
        deadline = start + seconds * number / len(timing.SIDES)
        yield from benchmark.families(kind, list(timing.SIZES[kind]), precision, memory, deadline)


sys.exit(main())
