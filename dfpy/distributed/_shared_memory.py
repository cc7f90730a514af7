"""Sums in memory that all the ranks can see, which spares the copies that messages need.

The memory has a slot for each rank. In each round every rank adds its terms to one slot, and then
moves on to the next. So all work at once, and the order of a sum is fixed.
"""

import os
from pathlib import Path
from typing import Any, Final, final

import numpy as np
from mpi4py import MPI

from dfpy._backends import CPU
from dfpy._core.device import Array
from dfpy._dtypes import computing_type
from dfpy.distributed._group import Packer
from dfpy.distributed._waiting import wait

SLOT_BYTES = 1 << 20
# For each rank. Below this the rounds would cost more than they save.
SMALLEST_BYTES = 1 << 16
_LINE: Final = 16  # elements; no two ranks write to one cache line


@final
class SharedMemory:
    def __init__(self, ranks: MPI.Intracomm) -> None:
        self._ranks, self._rank, self._size = ranks, ranks.rank, ranks.size
        self.is_being_read = False  # perhaps, by a slower rank, until the ranks next meet
        self._window = MPI.Win.Allocate_shared(0 if ranks.rank else _bytes(ranks), comm=ranks)
        self._window.Lock_all(MPI.MODE_NOCHECK)  # which `Sync` requires
        self._memory: Any = self._window.Shared_query(0)[0]

    def pays(self, result: Array) -> bool:
        return result.nbytes >= SMALLEST_BYTES * self._size

    def sum(self, pack: Packer, result: Array) -> None:
        wide, ranks = computing_type(result.dtype), self._size
        step = SLOT_BYTES // wide.itemsize * ranks
        for start in range(0, result.size, step):
            piece = result[start : start + step]
            sums = np.frombuffer(self._memory, wide, piece.size)
            length = -(-piece.size // (_LINE * ranks)) * _LINE
            for turn in range(ranks):
                if turn or self.is_being_read:
                    self._end_meeting(self._begin_meeting())
                first = (self._rank + turn) % ranks * length
                pack(sums[first : first + length], start + first, turn > 0)
            # The slot that this rank has finished is still in its cache, and needs no waiting.
            meeting, last = self._begin_meeting(), first + length
            CPU.write(piece[first:last], sums[first:last])
            self._end_meeting(meeting)
            self.is_being_read = True
            CPU.write(piece[:first], sums[:first])
            CPU.write(piece[last:], sums[last:])

    def free(self) -> None:
        self._window.Unlock_all()
        self._window.Free()

    def _begin_meeting(self) -> MPI.Request:
        self._window.Sync()
        return self._ranks.Ibarrier()

    def _end_meeting(self, meeting: MPI.Request) -> None:
        """After it, this rank sees what the others wrote before they began it."""
        wait(meeting)
        self._window.Sync()


def share_memory(ranks: MPI.Intracomm) -> SharedMemory | None:
    """For ranks on one machine. `None` on all of them, if it cannot be had."""
    # A container may have little, and touching more than it has would be a bus error.
    if not ranks.allreduce(_room() >= 2 * _bytes(ranks), MPI.LAND):
        return None
    try:
        return SharedMemory(ranks)
    except (MPI.Exception, NotImplementedError):  # this MPI is set up without it
        return None


def _bytes(ranks: MPI.Intracomm) -> int:
    return SLOT_BYTES * ranks.size


def _room() -> float:
    if not Path("/dev/shm").is_dir():
        return float("inf")
    room = os.statvfs("/dev/shm")
    return room.f_bavail * room.f_frsize
