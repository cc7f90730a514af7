"""Joins the other ranks, if a launcher started this process."""

import faulthandler
import math
import os
from typing import Final

from dfpy.distributed._group import Group
from dfpy.distributed._launchers import Launcher, find_launcher, timeout
from dfpy.distributed._library import start_mpi

# A rank's children inherit the launcher's variables, and this one, which tells them apart.
_JOINED: Final = "_DFPY_RANK_PROCESS"
_STDERR: Final = 2


def _join() -> Group:
    launcher = None if _JOINED in os.environ else find_launcher()
    if launcher is None:
        return Group()
    # A rank that died before this import never comes, and MPI would wait for it with the GIL held.
    if (seconds := timeout()) < math.inf:
        faulthandler.dump_traceback_later(seconds, file=_STDERR, exit=True)
    try:
        return _wait_for_every_rank_to_import_distributed(launcher, seconds)
    finally:
        faulthandler.cancel_dump_traceback_later()


def _wait_for_every_rank_to_import_distributed(launcher: Launcher, seconds: float) -> Group:
    """The name is for the traceback that a timeout prints."""
    start_mpi(launcher)
    from mpi4py import MPI

    if MPI.COMM_WORLD.size == 1:
        return Group()
    from dfpy.distributed._mpi import MpiGroup

    os.environ[_JOINED] = str(os.getpid())
    return MpiGroup(seconds)


def current_group() -> Group:
    return _group


def _part_from_parent() -> None:
    global _group
    _group = Group()


# At import, so that no rank can fail unseen, or start MPI while the others never do.
_group = _join()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_part_from_parent)
