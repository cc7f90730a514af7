"""Inference with the examples' pretrained models, beside PyTorch eager."""

import numpy as np

from tests.benchmarks.harness import measure, race, serving, table, with_spread
from tests.benchmarks.workloads import SIZES


def models(options):
    sides, rows = ["dfpy", "torch.eager"], []
    for name in SIZES["pretrained"]:
        ours, theirs = (measure("first_result", side, "pretrained", name) for side in sides)
        np.testing.assert_allclose(ours, theirs, atol=1e-3, err_msg=name)
        rounds = []
        for _ in range(options.rounds):
            with serving(sides, "pretrained") as workers:
                rounds.append(race(workers, name, turns=2, seconds=0))
        seconds = np.median([times["dfpy"] for times in rounds])
        ratios = [np.median(times["torch.eager"] / times["dfpy"]) for times in rounds]
        rows.append([name, f"{1e3 * seconds:.0f}", with_spread(ratios)])
    table("Pretrained models.", ["workload", "dfpy, ms", "torch.eager over dfpy"], rows)
