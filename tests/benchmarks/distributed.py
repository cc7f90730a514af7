"""The share of a data-parallel step that is spent communicating. Run as a module, it is a rank."""

import itertools
import json
import sys
import time
from unittest import mock

import numpy as np

from tests.benchmarks.harness import table, with_spread
from tests.benchmarks.workloads import SIZES

RANKS = 2
SECONDS = 1.0  # for each workload, in each round


def distributed(options):
    from tests.distributed.launching import MPIEXEC, launch

    if not MPIEXEC.exists():
        print('\nFor distributed training, run: pip install -e ".[mpi]"')
        return
    names = [name for name in SIZES[options.sizes] if name in (options.names or [name])]
    names = [name for name in names if name != "chain"]  # it has no parameters
    rounds = []
    for _ in range(options.rounds):
        done = launch(RANKS, "-m", __name__, options.sizes, *names, seconds=None)
        if done.returncode:
            sys.exit(f"The job failed:\n{done.stderr}")
        rounds.append(json.loads(done.stdout))
    eager, jitted = [], []
    for at, name in enumerate(names):
        megabytes, *seconds = np.transpose([each[at] for each in rounds])
        step, waiting, transfer, compiled, within = 1e3 * np.array(seconds)
        figures = step, waiting, transfer, 100 * (waiting + transfer) / step
        eager.append([name, f"{megabytes[0]:.2f}", *map(with_spread, figures)])
        jitted.append([name, *map(with_spread, [compiled, within, 100 * within / compiled])])
    table(
        f"An eager step on {RANKS} ranks, each with the workload's whole batch. Waiting is for the "
        "slower rank; transfer is all of `average` after that (median and range of the rounds).",
        ["workload", "gradients, MB", "step, ms", "waiting, ms", "transfer, ms", "both, %"],
        eager,
    )
    table(
        "The same step, all within `df.jit`.",
        ["workload", "step, ms", "waiting and transfer, ms", "both, %"],
        jitted,
    )


def _measure(workload):
    """The gradients' megabytes, and the mean seconds of each kind of step and of its parts."""
    import dfpy as df
    from dfpy import distributed as dist
    from dfpy import nn
    from dfpy.distributed._exchange import _Average
    from tests.benchmarks import dfpy_side
    from tests.benchmarks.worker import step_of

    with mock.patch.object(dfpy_side, "_training", lambda mode, *parts: parts):
        model, opt, batches = step_of("dfpy", workload)
    own = batches[dist.rank() :: dist.world_size()]
    data = itertools.cycle([list(map(dfpy_side.on_device, batch)) for batch in own])
    dist.broadcast(model, opt)

    def step():
        x, y = next(data)
        start = time.perf_counter()
        grads = nn.cross_entropy(model(x.trace()), y).backward(wrt=model)
        computed = time.perf_counter()
        dist.barrier()  # only to tell waiting from transfer
        met = time.perf_counter()
        grads = dist.average(grads, wrt=model, weight=len(x))
        averaged = time.perf_counter()
        opt.update(grads)
        return time.perf_counter() - start, met - computed, averaged - met

    @df.jit
    def train(x, y):
        grads = nn.cross_entropy(model(x.trace()), y).backward(wrt=model)
        opt.update(dist.average(grads, wrt=model, weight=len(x)))

    within, perform = [], _Average.perform

    def timed_perform(*arguments):
        start = time.perf_counter()
        perform(*arguments)
        within.append(time.perf_counter() - start)

    def compiled_step():
        x, y = next(data)
        start = time.perf_counter()
        train(x, y)
        return time.perf_counter() - start, within.pop()

    def means(run):
        warm = [run()[0] for _ in range(8)]
        count = max(8, round(SECONDS / dist.average(min(warm), weight=1)))
        return [dist.average(x, weight=1) for x in np.mean([run() for _ in range(count)], axis=0)]

    megabytes = sum(parameter.numpy().nbytes for parameter in model.parameters()) / 1e6
    with mock.patch.object(_Average, "perform", timed_perform):
        return [megabytes, *means(step), *means(compiled_step)]


if __name__ == "__main__":
    from dfpy.distributed import rank

    sizes, *chosen = sys.argv[1:]
    results = [_measure(SIZES[sizes][name]) for name in chosen]
    if rank() == 0:
        print(json.dumps(results))
