"""The examples' language model beside transformers, and beside the speed of memory."""

import tempfile
from pathlib import Path

import numpy as np

from tests.benchmarks import llama_cpp
from tests.benchmarks.harness import measure, race, serving, table, with_spread
from tests.benchmarks.workloads import SIZES


def models(options):
    named = {n: w for n, w in SIZES["pretrained"].items() if n in (options.names or [n])}
    steps = {name: each for name, each in named.items() if each.task != "load"}
    rounds = {name: [] for name in steps}
    with tempfile.TemporaryDirectory() as scratch:
        converted = {}
        for name, each in steps.items():
            if each.task == "decode" and llama_cpp.is_installed():
                converted[name] = Path(scratch, f"{each.dtype}.gguf")
                llama_cpp.convert(converted[name], each.dtype)
        for _ in range(options.rounds):
            with serving(["dfpy", "dfpy.jit", "torch.eager", "numpy"], "pretrained") as workers:
                for name, each in steps.items():
                    own = {
                        k: x for k, x in workers.items() if k != "numpy" or each.task == "decode"
                    }
                    rounds[name].append(race(own, name, turns=1 if each.task == "lora" else 5))
                    if name in converted:
                        rounds[name][-1]["llama.cpp"] = llama_cpp.seconds_a_token(converted[name])

    def ratio(found, theirs, ours="dfpy.jit"):
        if theirs not in found[0]:
            return ""
        return with_spread([np.median(times[theirs] / times[ours]) for times in found])

    table(
        "SmolLM2-135M: how many times as long the other takes. Reading is NumPy's, of the weights.",
        ["workload", "jit, ms", "transformers over eager", "over jit", "reading", "llama.cpp"],
        [
            [
                name,
                f"{1e3 * np.median([times['dfpy.jit'] for times in found]):.1f}",
                ratio(found, "torch.eager", "dfpy"),
                *[ratio(found, side) for side in ("torch.eager", "numpy", "llama.cpp")],
            ]
            for name, found in rounds.items()
        ],
    )
    _loading({name: each for name, each in named.items() if name not in steps}, options.rounds)


def _loading(workloads, rounds):
    rows = []
    for name, workload in workloads.items():
        sides = ("dfpy", "torch.eager")
        found = [[measure("once", x, "pretrained", name) for x in sides] for _ in range(1 + rounds)]
        # By measure, side and round.
        results, *measures = np.transpose([[np.hstack(x) for x in each] for each in found[1:]])
        np.testing.assert_allclose(*results, atol=1e-3 if workload.dtype == "F32" else 0.2)
        for until, (seconds, megabytes) in {"": measures[:2], ", and a pass": measures[2:]}.items():
            peaks = megabytes / workload.megabytes
            rows.append([name + until, *map(with_spread, [*seconds, *peaks])])
    table(
        "Building and loading it, and one token's pass. The peak is above the level after imports.",
        ["workload", "dfpy, s", "transformers, s", "dfpy, peak over size", "transformers"],
        rows,
    )
