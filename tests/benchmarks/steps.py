"""Whole steps, beside each peer."""

import itertools
import statistics

import numpy as np

from tests.benchmarks.harness import measure, race, serving, table, with_spread
from tests.benchmarks.workloads import SIZES


def steps(options):
    workloads = {n: w for n, w in SIZES[options.sizes].items() if n in (options.names or [n])}
    sides = ["dfpy", *options.peers]
    checks = {}
    for name in workloads:
        measure("check", "dfpy", options.sizes, name)  # fills the kernel cache
        for side in sides:
            checks[name, side] = measure("check", side, options.sizes, name)
            np.testing.assert_allclose(
                *(checks[name, each]["results"] for each in ("dfpy", side)),
                rtol=1e-3,
                err_msg=f"dfpy and {side} do not compute the same {name}",
            )
    times = {key: [] for key in checks}
    for _, name in itertools.product(range(options.rounds), workloads):
        with serving(sides, options.sizes) as workers:
            for side, seconds in race(workers, name).items():
                times[name, side].append(seconds)

    machine = measure("machine")
    rows, medians = [], {peer: [] for peer in options.peers}
    for name, workload in workloads.items():
        operations, traffic = workload.least_work()
        floor = operations / machine["flops"] + traffic / machine["bandwidth"]
        rows.append([name, f"{1e3 * floor:.3f}", f"{1e3 * np.median(times[name, 'dfpy']):.3f}"])
        for peer in options.peers:
            ratios = np.median(np.divide(times[name, peer], times[name, "dfpy"]), axis=1)
            medians[peer].append(statistics.median(ratios))
            rows[-1].append(with_spread(ratios))
    rows.append(["geometric mean", "", ""])
    rows[-1] += [f"{statistics.geometric_mean(medians[peer]):.2f}" for peer in options.peers]
    table(
        f"A step, and how many times as long each peer takes (median and range of {options.rounds} "
        f"rounds). Floors are from {machine['flops'] / 1e9:.0f} GFLOP/s and "
        f"{machine['bandwidth'] / 1e9:.0f} GB/s.",
        ["workload", "floor, ms", "dfpy, ms", *options.peers],
        rows,
    )
    memory = "{above_imports:.0f} ({peak:.0f})"
    table(
        "Peak memory in MiB above the level after imports (and in all), with no malloc settings.",
        ["workload", *sides],
        [[name, *(memory.format(**checks[name, side]) for side in sides)] for name in workloads],
    )
