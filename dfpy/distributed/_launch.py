"""Finds out whether a launcher started this process, and if so joins the other ranks."""

import faulthandler
import os
from typing import Final

from dfpy._errors import DistributedError, how_to_install
from dfpy.distributed._group import Group

# Launchers' variables, each with what to add to it for the fewest ranks that the job can have.
# The first that is set counts, since mpiexec may itself run under Slurm.
_LAUNCHERS: Final = {
    "PMI_SIZE": 0,
    "OMPI_COMM_WORLD_SIZE": 0,
    "MV2_COMM_WORLD_SIZE": 0,
    "MPI_LOCALNRANKS": 0,
    "SLURM_STEP_NUM_TASKS": 0,
    "PMIX_RANK": 1,
}
# A rank's children inherit the launcher's variables, and this one, which tells them apart.
_JOINED: Final = "_DFPY_RANK_PROCESS"
_INSTALL: Final = how_to_install("mpi") + "."
_JOINING_SECONDS: Final = 600
_STDERR: Final = 2


def _join() -> Group:
    variable = next((name for name in _LAUNCHERS if os.environ.get(name, "").isdecimal()), None)
    if variable is None or _JOINED in os.environ:
        return Group()
    expected = int(os.environ[variable]) + _LAUNCHERS[variable]
    if expected < 2 and not _LAUNCHERS[variable]:
        return Group()
    # A rank that died before this import never comes, and MPI would wait for it with the GIL held.
    faulthandler.dump_traceback_later(_JOINING_SECONDS, file=_STDERR, exit=True)
    try:
        return _wait_for_every_rank_to_import_distributed(variable, expected)
    finally:
        faulthandler.cancel_dump_traceback_later()


def _wait_for_every_rank_to_import_distributed(variable: str, expected: int) -> Group:
    """The name is for the traceback that a timeout prints."""
    started = f"distributed: this process is one of several ({variable}={os.environ[variable]})"
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:  # the second, if it finds no MPI library
        raise DistributedError(f"{started}, but mpi4py cannot be imported. {_INSTALL}") from error
    if MPI.COMM_WORLD.size < expected:
        raise DistributedError(
            f"{started}, but mpi4py's {MPI.get_vendor()[0]} counts {MPI.COMM_WORLD.size}, so the "
            "launcher belongs to another MPI. Use the mpiexec that is beside this Python. "
            f"If there is none, the mpi extra brings one. {_INSTALL}"
        )
    if MPI.COMM_WORLD.size == 1:
        return Group()
    from dfpy.distributed._mpi import MpiGroup

    os.environ[_JOINED] = str(os.getpid())
    return MpiGroup()


def current_group() -> Group:
    return _group


def _part_from_parent() -> None:
    global _group
    _group = Group()


# At import, so that no rank can fail unseen, or start MPI while the others never do.
_group = _join()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_part_from_parent)
