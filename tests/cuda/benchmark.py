"""Pointwise bandwidth beside a plain copy's, and the model families beside PyTorch."""

import json
import os
import selectors
import statistics
import subprocess
import sys
import time

from dfpy import Tensor1D
from tests.cuda.timing import seconds
from tests.helpers import ROOT

# With the arrays that each reads and writes.
POINTWISE = {"x + y": 3, "x * 1.7": 2, "x.relu()": 2, "x.exp()": 2, "x.gelu()": 2, "x.sum()": 1}
SECONDS_TO_TIME = 2  # a family
BYTES_FOR_EACH = 7 << 30  # family that waits to be timed


def bandwidths(gpu, elements):
    x, y = (Tensor1D.randn(elements, rng=seed, device=gpu) for seed in (0, 1))
    source, target = x._value.data, gpu.empty((elements,), x._value.data.dtype)

    def copy():
        target.data.copy_from_device_async(source.data, source.nbytes)

    plain = 2 * source.nbytes / seconds([copy], gpu.synchronize)[0]
    yield f"{'':20}{'GB/s':>10}{'of a copy':>12}"
    yield f"{'copy':20}{plain / 1e9:10.1f}"
    for code, arrays in POINTWISE.items():
        step = eval(f"lambda: {code}", {"x": x, "y": y})
        rate = arrays * source.nbytes / seconds([step], gpu.synchronize)[0]
        yield f"{code:20}{rate / 1e9:10.1f}{rate / plain:12.0%}"


def families(kind, names, precision, memory, deadline):
    """Families are compiled side by side, each in a process of its own, and then timed alone."""
    together, rows = max(1, min(os.cpu_count(), memory // BYTES_FOR_EACH)), []
    titles = "eager", "PyTorch", "ratio", "jitted", "compiled", "ratio", "losses off"
    yield f"{f'ms a step, {precision}':20}" + "".join(f"{each:>11}" for each in titles)
    for first in range(0, len(names), together):
        for name, found in _measured(kind, names[first : first + together], precision, deadline):
            if found is None:
                yield f"{name:20} failed, or ran out of time"
                continue
            eager, jitted, theirs, compiled = (1e3 * each for each in found["seconds"])
            rows.append((eager, theirs, theirs / eager, jitted, compiled, compiled / jitted))
            yield f"{name:20}{''.join(f'{x:11.2f}' for x in rows[-1])}{found['off']:11.0e}"
    if rows:
        eager, jitted = (statistics.geometric_mean([row[n] for row in rows]) for n in (2, 5))
        yield f"{'geometric mean':20}{eager:33.2f}{jitted:33.2f}"


def _measured(kind, names, precision, deadline):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "cwd": ROOT}
    pipes["env"] = os.environ | {"TORCHINDUCTOR_COMPILE_THREADS": "1"}  # the cores are taken
    ready_by = deadline - SECONDS_TO_TIME * len(names)
    allowed = str(max(1, round(ready_by - time.monotonic() - 10)))
    command = [sys.executable, "-m", "tests.cuda.timing", kind, precision, allowed]
    workers = [subprocess.Popen([*command, name], **pipes) for name in names]
    for worker in workers:
        with selectors.DefaultSelector() as ready:
            ready.register(worker.stdout, selectors.EVENT_READ)
            if not ready.select(max(0, ready_by - time.monotonic())):
                worker.kill()
    for name, worker in zip(names, workers):
        with worker:
            try:  # the end of its input starts it
                output = worker.communicate(timeout=max(5, deadline - time.monotonic()))[0]
            except subprocess.TimeoutExpired:
                worker.kill()
        yield name, json.loads(output.splitlines()[-1]) if worker.returncode == 0 else None
