"""Whole steps, beside each peer."""

import statistics

import numpy as np

from tests.benchmarks.harness import measure, race, serving, table, with_spread
from tests.benchmarks.workloads import SIZES

OURS = ("dfpy", "dfpy.jit")


def _ratios(times, names, peers):
    def over(name, peer, side):
        return np.median(np.divide(times[name, peer], times[name, side]), axis=1)

    fastest = {name: min(peers, key=lambda peer: np.median(times[name, peer])) for name in names}
    columns = {
        f"{peers[0]} over dfpy": [over(name, peers[0], "dfpy") for name in names],
        "the fastest peer over dfpy.jit": [over(name, fastest[name], "dfpy.jit") for name in names],
    }
    rows = [
        [*row, fastest[row[0]]]
        for row in zip(names, *(map(with_spread, c) for c in columns.values()))
    ]
    means = [statistics.geometric_mean(map(np.median, column)) for column in columns.values()]
    table(
        "How many times as long the peer takes (median and range of the rounds).",
        ["workload", *columns, "which is"],
        [*rows, ["geometric mean", *(f"{mean:.2f}" for mean in means), ""]],
    )


def scaling(options):
    """Ten times the batch, beside the standard one."""
    rows = []
    for name in options.names or SIZES["standard"]:
        row = [name]
        for side in OURS:
            sizes = "standard", "tenfold"
            for each in sizes:
                measure("check", side, each, name)  # fills the kernel cache
            small, large = (measure("check", side, each, name)["above_imports"] for each in sizes)
            ratios = []
            for _ in range(options.rounds):
                with serving([side], "standard") as one, serving([side], "tenfold") as ten:
                    times = race({1: one[side], 10: ten[side]}, name, turns=3)
                ratios.append(np.median(times[10] / times[1]))
            row += with_spread(ratios), f"{large / small:.1f}"
        rows.append(row)
    header = [f"{side}, {what}" for side in OURS for what in ("time", "memory")]
    table("Ten times the batch takes so many times as much.", ["workload", *header], rows)


def steps(options):
    workloads = {n: w for n, w in SIZES[options.sizes].items() if n in (options.names or [n])}
    sides = [*OURS, *options.peers]
    checks = {}
    for name in workloads:
        for side in OURS:
            measure("check", side, options.sizes, name)  # fills the kernel cache
        for side in sides:
            checks[name, side] = measure("check", side, options.sizes, name)
            np.testing.assert_allclose(
                *(checks[name, each]["results"] for each in ("dfpy", side)),
                rtol=1e-3,
                err_msg=f"dfpy and {side} do not compute the same {name}",
            )
    times = {key: [] for key in checks}
    for _ in range(options.rounds):
        with serving(sides, options.sizes) as workers:
            for name in workloads:
                for side, seconds in race(workers, name).items():
                    times[name, side].append(seconds)

    machine = measure("machine")
    floors = {
        name: np.dot(workload.least_work(), [1 / machine["flops"], 1 / machine["bandwidth"]])
        for name, workload in workloads.items()
    }
    table(
        f"A step in milliseconds (median of {options.rounds} rounds). Floors are from "
        f"{machine['flops'] / 1e9:.0f} GFLOP/s and {machine['bandwidth'] / 1e9:.0f} GB/s.",
        ["workload", "floor", *sides],
        [
            [
                name,
                *(f"{1e3 * t:#.3g}" for t in (floor, *(np.median(times[name, s]) for s in sides))),
            ]
            for name, floor in floors.items()
        ],
    )
    if options.peers:
        _ratios(times, list(workloads), options.peers)
    memory = "{above_imports:.0f} ({peak:.0f})"
    table(
        "Peak memory in MiB above the level after imports (and in all), with no malloc settings.",
        ["workload", *sides],
        [[name, *(memory.format(**checks[name, side]) for side in sides)] for name in workloads],
    )
