"""The working tree beside an earlier commit."""

import compileall
import statistics
import tempfile
from pathlib import Path

import numpy as np

from tests.benchmarks.harness import race, serving, table, with_spread
from tests.benchmarks.workloads import POINTWISE, SIZES
from tests.release.commits import check_out


def release(options):
    modes, ratios = ("dfpy", "dfpy.jit"), {}
    workloads, operations = (
        [name for name in names if name in (options.names or names)]
        for names in (SIZES[options.sizes], POINTWISE)
    )
    cases = [(mode, name, 0.05) for mode in modes for name in workloads]
    cases += [("dfpy", (name, 16), 0.005) for name in operations]
    with tempfile.TemporaryDirectory() as folder:
        check_out(options.commit, Path(folder), "dfpy")
        compileall.compile_dir(folder, quiet=1)
        for _ in range(options.rounds):
            with serving([*modes, *(f"{mode}@{folder}" for mode in modes)], options.sizes) as pool:
                for mode, name, seconds in cases:
                    pair = {"now": pool[mode], "then": pool[f"{mode}@{folder}"]}
                    times = race(pair, name, turns=9 if name in workloads else 5, seconds=seconds)
                    found = ratios.setdefault((mode, name), [])
                    found.append(np.median(times["now"] / times["then"]))
    rows = [[name, *(with_spread(ratios[mode, name]) for mode in modes)] for name in workloads]
    if small := {name: statistics.median(ratios["dfpy", (name, 16)]) for name in operations}:
        mean, worst = statistics.geometric_mean(small.values()), max(small, key=small.get)
        rows.append(["operations on 16 elements, geometric mean", f"{mean:.2f}", ""])
        rows.append([f"the slowest of them, {worst}", with_spread(ratios["dfpy", (worst, 16)]), ""])
    table(f"How many times as long as at {options.commit}.", ["workload", *modes], rows)
