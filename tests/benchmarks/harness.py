"""Runs each side in a process of its own, in turns, and prints tables."""

import contextlib
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[2]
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


@contextlib.contextmanager
def serving(sides, sizes):
    """One round: a new process for each side."""
    with contextlib.ExitStack() as stack:
        yield {
            side: stack.enter_context(
                subprocess.Popen(
                    [
                        sys.executable,
                        "-m",
                        "tests.benchmarks.worker",
                        json.dumps(["serve", side, sizes]),
                    ],
                    cwd=ROOT,
                    env=os.environ | ({} if side.startswith("dfpy") else PEERS_BEST),
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    text=True,
                )
            )
            for side in sides
        }


def race(workers, name, turns=7, seconds=0.15):
    """Each side's seconds for a step, in short turns, so that all meet the same noise."""

    def turn(worker):
        time.sleep(0.03)  # until the last side's threads have stopped spinning
        print(json.dumps([name, seconds]), file=worker.stdin, flush=True)
        return float(worker.stdout.readline())

    times = [[turn(worker) for worker in workers.values()] for _ in range(1 + turns)]
    return dict(zip(workers, np.transpose(times[1:])))  # the first turn warms up


def table(title, header, rows):
    cells = [header, *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    print(f"\n{title}\n")
    for row in cells:
        print("| " + " | ".join(map(str.ljust, row, widths)) + " |", flush=True)


def with_spread(values):
    return f"{statistics.median(values):.2f} ({min(values):.2f} to {max(values):.2f})"
