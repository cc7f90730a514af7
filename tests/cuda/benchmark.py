"""Pointwise bandwidth beside a plain copy's, and training steps beside PyTorch's."""

import importlib.util
import statistics
import time
from unittest import mock

from dfpy import Tensor1D
from tests.benchmarks import worker

# With the arrays that each reads and writes.
POINTWISE = {"x + y": 3, "x * 1.7": 2, "x.relu()": 2, "x.exp()": 2, "x.tanh()": 2, "x.gelu()": 2}
ROUNDS = 5


def seconds(step, wait, repeats):
    """For each call, in the median round. A first round compiles the kernels."""
    rounds = []
    for _ in range(1 + ROUNDS):
        start = time.perf_counter()
        for _ in range(repeats):
            step()
        wait()
        rounds.append((time.perf_counter() - start) / repeats)
    return statistics.median(rounds[1:])


def bandwidths(gpu, elements, repeats):
    x, y = (Tensor1D.randn(elements, rng=seed, device=gpu) for seed in (0, 1))
    source, target = x._value.data, gpu.empty((elements,), x._value.data.dtype)

    def copy():
        target.data.copy_from_device_async(source.data, source.nbytes)

    plain = 2 * source.nbytes / seconds(copy, gpu.synchronize, repeats)
    yield f"{'':14}{'GB/s':>10}{'of a copy':>12}"
    yield f"{'copy':14}{plain / 1e9:10.1f}"
    for code, arrays in POINTWISE.items():
        step = eval(f"lambda: {code}", {"x": x, "y": y})
        rate = arrays * source.nbytes / seconds(step, gpu.synchronize, repeats)
        yield f"{code:14}{rate / 1e9:10.1f}{rate / plain:12.0%}"


def training(gpu, workloads, repeats):
    """Every step ends by reading its loss, on both sides."""
    torch = importlib.import_module("torch") if importlib.util.find_spec("torch") else None
    has_peer, ratios = torch and torch.cuda.is_available(), []

    def timed(side, name):
        module = importlib.import_module(f"tests.benchmarks.{side.partition('.')[0]}_side")
        with mock.patch.object(module, "DEVICE", gpu.name):
            step = worker.step_of(side, workloads[name])
        return seconds(step, gpu.synchronize, repeats)

    peer = f"{'PyTorch':>10}{'over eager':>12}" if has_peer else ""
    yield f"{'ms a step':14}{'eager':>10}{'jitted':>10}{peer}"
    for name in workloads:
        ours = timed("dfpy", name)
        line = f"{name:14}{ours * 1e3:10.3f}{timed('dfpy.jit', name) * 1e3:10.3f}"
        if has_peer:
            theirs = timed("torch.eager", name)
            ratios.append(theirs / ours)
            line += f"{theirs * 1e3:10.3f}{ratios[-1]:12.2f}"
        yield line
    if ratios:
        yield f"{'geometric mean':44}{statistics.geometric_mean(ratios):12.2f}"
    else:
        yield "No PyTorch with CUDA is installed to compare with."
