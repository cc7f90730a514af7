"""Waits for other ranks."""

import os
import time
from typing import Final

from mpi4py import MPI

_SPIN_SECONDS: Final = 0.005
_LONGEST_NAP: Final = 0.01


def wait(request: MPI.Request) -> None:
    """MPI's own wait would hold a core for as long as it lasts, and would not let Ctrl-C in."""
    start = time.perf_counter()
    while not request.Test():
        waited = time.perf_counter() - start
        if waited < _SPIN_SECONDS and hasattr(os, "sched_yield"):
            os.sched_yield()
        else:
            time.sleep(min(waited / 100, _LONGEST_NAP))
