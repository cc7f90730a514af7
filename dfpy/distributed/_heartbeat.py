"""Ends a job in which a rank cannot be reached. MPI and NCCL would wait for it.

A thread on each rank signals to the next rank, in a ring. So a rank that is merely busy is waited
for, and each side of a broken link finds out, whatever call its main thread is in.
"""

import contextlib
import math
import os
import threading
from collections.abc import Callable
from typing import Final, final

from mpi4py import MPI

from dfpy.distributed._launchers import TIMEOUT
from dfpy.distributed._waiting import wait

_ALIVE: Final = b"1"
_LAST: Final = b"0"
_FEWEST_BEATS: Final = 10  # within the timeout
_LONGEST_PAUSE: Final = 1.0
_ABORTING_SECONDS: Final = 5.0


@final
class Heartbeat:
    def __init__(self, timeout: float, abort: Callable[[str], None]) -> None:
        self._ring = ring = MPI.COMM_WORLD.Dup()
        self._previous, self._next = (ring.rank - 1) % ring.size, (ring.rank + 1) % ring.size
        self._timeout, self._abort = timeout, abort
        self._heard = bytearray(_ALIVE)
        self._sending, self._hearing = MPI.Request(), self._listen()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="dfpy heartbeat", daemon=True)
        # The ranks may have been given different settings.
        shortest = ring.allreduce(timeout, MPI.MIN)
        self._pause = min(shortest / _FEWEST_BEATS, _LONGEST_PAUSE)
        can_beat = ring.allreduce(MPI.Query_thread() == MPI.THREAD_MULTIPLE, MPI.LAND)
        if can_beat and shortest < math.inf:
            self._thread.start()

    def stop(self) -> None:
        """Every rank must call this, so that MPI ends with no message on its way."""
        self._stopping.set()
        if self._thread.is_alive():
            self._thread.join()
        last = self._ring.Isend(_LAST, self._next)
        while self._hearing:
            wait(self._hearing)
            self._hearing = self._listen()
        wait(self._sending)
        wait(last)

    def _listen(self) -> MPI.Request:
        is_over = self._heard == _LAST
        return MPI.Request() if is_over else self._ring.Irecv(self._heard, self._previous)

    def _run(self) -> None:
        # Pauses are counted, and no clock is read, so a job may be suspended as a whole.
        silent = 0
        while not self._stopping.wait(self._pause):
            silent += 1
            try:
                if self._sending.Test():
                    self._sending = self._ring.Isend(_ALIVE, self._next)
                while self._hearing and self._hearing.Test():
                    silent, self._hearing = 0, self._listen()
            except MPI.Exception as error:
                self._end(f"has lost touch with its neighbours, so the job ends: {error}")
            if self._hearing and silent * self._pause >= self._timeout:
                self._end(
                    f"has heard nothing from rank {self._previous} for {self._timeout:g} s, so the "
                    f"job ends. That rank has died or is stopped, or the network is down. "
                    f"{TIMEOUT} sets how many seconds to wait."
                )

    def _end(self, what: str) -> None:
        # Output goes to the launcher, so with the link down even printing may never return.
        last_resort = threading.Timer(_ABORTING_SECONDS, os._exit, [1])
        with contextlib.suppress(RuntimeError):  # Python is already exiting
            last_resort.start()
        self._abort(what)
