"""Times one model family on every side, once its standard input ends."""

import importlib
import importlib.util
import json
import math
import os
import signal
import statistics
import sys
import time
import traceback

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


def measure(gpu, sides, family, seconds_to_prepare):
    """Every step ends by reading its loss. A side that cannot be had in time gets NaN."""
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.alarm(seconds_to_prepare)
    torch = importlib.import_module("torch") if importlib.util.find_spec("torch") else None
    has_peer, steps, losses = torch and torch.cuda.is_available(), [], []
    if has_peer:
        torch.backends.cudnn.allow_tf32 = False  # or its float32 would not be float32
    try:
        for side in sides if has_peer else sides[:2]:
            importlib.import_module(f"tests.benchmarks.{side.split('.')[0]}_side").DEVICE = gpu.name
            step = worker.step_of(side, family)
            losses.append([step() for _ in range(3)])
            steps.append(step)
            gpu.empty_cache()
            if has_peer:
                torch.cuda.empty_cache()
    except (Exception, KeyboardInterrupt):
        if len(steps) < 2:
            raise
        traceback.print_exc(limit=0)
    signal.alarm(0)
    print("ready", flush=True)
    sys.stdin.read()
    # How far dfpy's first three losses are from the last side's, which shows the same work.
    off = max(abs(a / b - 1) for ours in losses[:2] for a, b in zip(ours, losses[-1]))
    missing = [math.nan] * (len(sides) - len(steps))
    return {"seconds": seconds(steps, gpu.synchronize) + missing, "off": off}


if __name__ == "__main__":
    kind, precision, allowed, name = sys.argv[1:]
    with gpus.opened(kind) as gpu:
        found = measure(gpu, SIDES[precision], SIZES[kind][name], int(allowed))
    print(json.dumps(found), flush=True)
    os._exit(0)  # the next family is waiting, and PyTorch takes seconds to shut down
