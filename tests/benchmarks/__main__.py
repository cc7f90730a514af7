"""Prints the benchmark's tables. Run nothing else meanwhile. Linux only."""

import argparse
import compileall
import contextlib
import email
import importlib.util
import itertools
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from tests.benchmarks.workloads import SIZES
from tests.typing.checking import CONFIGURATION

ROOT = Path(__file__).parents[2]
PEERS = ("torch.eager", "torch.compile", "jax.jit")
TURNS, TURN_SECONDS = 7, 0.15
# Without these, glibc gives large buffers back to the system, and the peers fault them in again.
PEERS_BEST = {"MALLOC_MMAP_THRESHOLD_": "4000000000", "MALLOC_TRIM_THRESHOLD_": "4000000000"}


def python(*arguments, **settings):
    done = subprocess.run(
        [sys.executable, *arguments],
        cwd=ROOT,
        env=os.environ | settings,
        capture_output=True,
        text=True,
    )
    if done.returncode:
        sys.exit(f"{' '.join(arguments)} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def measure(*request, **settings):
    output = python("-m", "tests.benchmarks.worker", json.dumps(request), **settings)
    return json.loads(output.splitlines()[-1])


def race(sides, sizes, name):
    """One round: a new process for each side, in short turns, so that all meet the same noise."""
    with contextlib.ExitStack() as stack:
        workers = {
            side: stack.enter_context(
                subprocess.Popen(
                    [
                        sys.executable,
                        "-m",
                        "tests.benchmarks.worker",
                        json.dumps(["serve", side, sizes, name]),
                    ],
                    cwd=ROOT,
                    env=os.environ | ({} if side == "dfpy" else PEERS_BEST),
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    text=True,
                )
            )
            for side in sides
        }

        def turn(worker):
            time.sleep(0.03)  # until the last side's threads have stopped spinning
            print(TURN_SECONDS, file=worker.stdin, flush=True)
            return float(worker.stdout.readline())

        turns = [[turn(worker) for worker in workers.values()] for _ in range(1 + TURNS)]
        for worker in workers.values():
            worker.communicate()
    return dict(zip(sides, np.transpose(turns[1:])))  # the first turn warms up


def table(title, header, rows):
    cells = [header, *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    print(f"\n{title}\n")
    for row in cells:
        print("| " + " | ".join(map(str.ljust, row, widths)) + " |", flush=True)


def with_spread(values):
    return f"{statistics.median(values):.2f} ({min(values):.2f} to {max(values):.2f})"


def steps(options):
    workloads, sides = SIZES[options.sizes], ["dfpy", *options.peers]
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
        for side, seconds in race(sides, options.sizes, name).items():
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
        for side in ("dfpy", *options.peers):
            with tempfile.TemporaryDirectory() as cache:
                for state in ("cold", "warm") if side in ("dfpy", "torch.compile") else ("no",):
                    seconds.setdefault((side, state), []).append(first_step(side, cache))
    for (side, state), values in seconds.items():
        rows.append([f"first mlp step, {side}, {state} cache, s", with_spread(values)])
    table("From the start of a new process.", ["what", "median (range)"], rows)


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


def main():
    parts = {part.__name__: part for part in (steps, start, endurance, typing)}
    installed = [peer for peer in PEERS if importlib.util.find_spec(peer.partition(".")[0])]
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=installed)
    parser.add_argument("--sizes", choices=SIZES, default="standard")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if not installed:
        print('No peer is installed. For ratios, run: pip install -e ".[benchmark]"')
    compileall.compile_dir(ROOT / "dfpy", quiet=1)  # as installing it would
    for name in options.only:
        parts[name](options)


if __name__ == "__main__":
    main()
