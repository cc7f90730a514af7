"""What it costs to start, to run for long, and to check types."""

import email
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from tests.benchmarks.harness import ROOT, measure, python, table, with_spread
from tests.typing.checking import CONFIGURATION


def start(options):
    def import_seconds(module):
        script = (
            f"import time; t = time.perf_counter(); import {module}; print(time.perf_counter() - t)"
        )
        return float(python("-c", script))

    def first_step(side, cache):
        begun = time.time()
        caches = dict.fromkeys(("DFPY_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR"), cache)
        return measure("first_step", side, **caches) - begun

    ratios = [
        import_seconds("dfpy; dfpy.Tensor") / import_seconds("numpy")
        for _ in range(3 * options.rounds)
    ]
    rows = [["import dfpy and load it, over import numpy", with_spread(ratios)]]
    seconds = {}
    for _ in range(options.rounds):
        for side in ("dfpy", "dfpy.jit", *options.peers):
            with tempfile.TemporaryDirectory() as cache:
                for state in (
                    ("cold", "warm") if side not in ("torch.eager", "jax.jit") else ("no",)
                ):
                    seconds.setdefault((side, state), []).append(first_step(side, cache))
    for (side, state), values in seconds.items():
        rows.append([f"first mlp step, {side}, {state} cache, s", with_spread(values)])
    table("From the start of a new process.", ["what", "median (range)"], rows)


def tracing(options):
    rows = []
    for name in options.names or ("wide", "cnn", "transformer"):
        pairs = [measure("tracing", "tenfold", name) for _ in range(1 + options.rounds)]
        ratios = [first / eager for first, eager in pairs[1:]]  # the first fills the kernel cache
        rows.append([f"{name} at ten times the batch: first call", with_spread(ratios)])
    measure("many_lengths", "jit", 60, 300)
    runs = [
        np.divide(*[measure("many_lengths", mode, 60, 3000) for mode in ("jit", "")])
        for _ in range(options.rounds)
    ]
    for what, ratios in zip(("time", "peak memory"), np.transpose(runs)):
        rows.append([f"3,000 steps on 60 lengths: {what}", with_spread(ratios)])
    table("df.jit over eager, with tracing, on a warm kernel cache.", ["what", "ratio"], rows)


def endurance(options):
    early, late = measure("growth", 10_000)
    rows = [
        ["memory after 100 mlp steps, MiB", f"{early:.1f}"],
        ["after 10,000 more", f"{late:.1f}"],
    ]
    for length in (10_000, 100_000, 1_000_000):
        each = 1e6 * measure("long_tape", length) / length
        rows.append([f"a tape of {length:,} ops, forward and back, µs an op", f"{each:.1f}"])
    table("Long runs.", ["what", "dfpy"], rows)


def typing(options):
    def seconds(folder, configuration, *targets):
        begun = time.perf_counter()
        arguments = [
            "--config-file",
            folder / configuration,
            "--cache-dir",
            folder / f"{configuration}.cache",
            *targets,
        ]
        done = subprocess.run(
            [sys.executable, "-m", "mypy", *arguments],
            env=os.environ | {"MYPYPATH": str(ROOT)},
            capture_output=True,
            text=True,
        )
        assert "checked" in done.stdout or "Success" in done.stdout, done.stdout + done.stderr
        return time.perf_counter() - begun

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "plugin").write_text(CONFIGURATION)
        (folder / "plain").write_text(CONFIGURATION.replace("plugins = dfpy.mypy\n", ""))
        example = (
            Path(shutil.copytree(ROOT / "docs" / "examples", folder / "examples")) / "classify.py"
        )
        other = Path(shutil.copytree(Path(email.__file__).parent, folder / "other"))

        def after_edit(configuration, target, edited):
            for path in edited:
                path.write_text(path.read_text() + "\n")
            return seconds(folder, configuration, target)

        seconds(folder, "plugin", example)
        warm = [after_edit("plugin", example, [example]) for _ in range(options.rounds)]
        rows = [["the main example, edited, on a warm cache, s", with_spread(warm)]]
        for label, edited in (("all edited", list(other.rglob("*.py"))), ("unchanged", [])):
            pairs = [
                [after_edit(each, other, edited) for each in ("plugin", "plain")]
                for _ in range(1 + 5 * options.rounds)
            ]
            ratios = [plugin / plain for plugin, plain in pairs[1:]]
            rows.append(
                [
                    f"Python's email package, {label}: with the plugin over without",
                    with_spread(ratios),
                ]
            )
    table("mypy.", ["what", "median (range)"], rows)
