"""Times one model family on every side, once its standard input ends."""

import importlib
import importlib.util
import json
import os
import statistics
import sys
import time

from tests.benchmarks import worker
from tests.benchmarks.families import FAMILIES, Decoder, Residual
from tests.cuda import gpus

SIDES = {
    "F32": ["dfpy", "dfpy.jit", "torch.eager", "torch.compile"],
    "BF16": ["dfpy.bf16", "dfpy.jit bf16", "torch.autocast", "torch.compile autocast"],
}
SIZES = {
    "cuda": FAMILIES["gpu"],
    "stand-in": {"resnet": Residual(2, 3, (2,)), "gpt": Decoder(1, 4, 5, 4, heads=2, blocks=1)},
}
ROUNDS, SECONDS_A_ROUND = 3, 0.04


def seconds(steps, wait):
    """For a call of each, in its median round. They take turns, and a first round warms up."""
    rounds, repeats = [], [1] * len(steps)
    for _ in range(1 + ROUNDS):
        rounds.append([])
        for step, count in zip(steps, repeats):
            step()
            wait()
            start = time.perf_counter()
            for _ in range(count):
                step()
            wait()
            rounds[-1].append((time.perf_counter() - start) / count)
        repeats = [max(1, round(SECONDS_A_ROUND / each)) for each in rounds[0]]
    return [statistics.median(each) for each in zip(*rounds[1:])]


def measure(gpu, sides, family):
    """Every step ends by reading its loss, on both sides."""
    torch = importlib.import_module("torch") if importlib.util.find_spec("torch") else None
    if torch and torch.cuda.is_available():
        torch.backends.cudnn.allow_tf32 = False  # or its float32 would not be float32
    else:
        sides, torch = sides[:2], None
    steps, losses = [], []
    for side in sides:
        importlib.import_module(f"tests.benchmarks.{side.split('.')[0]}_side").DEVICE = gpu.name
        steps.append(worker.step_of(side, family))
        losses.append([steps[-1]() for _ in range(3)])
        gpu.empty_cache()
        if torch:
            torch.cuda.empty_cache()
    print("ready", flush=True)
    sys.stdin.read()
    # How far dfpy's first three losses are from the last side's, which shows the same work.
    off = max(abs(a / b - 1) for ours in losses[:2] for a, b in zip(ours, losses[-1]))
    return {"seconds": seconds(steps, gpu.synchronize), "off": off}


if __name__ == "__main__":
    kind, precision, name = sys.argv[1:]
    with gpus.opened(kind) as gpu:
        print(json.dumps(measure(gpu, SIDES[precision], SIZES[kind][name])), flush=True)
    os._exit(0)  # the next family is waiting, and PyTorch takes seconds to shut down
