"""What the environment says of the launcher that started this process."""

import math
import os
from typing import Final, NamedTuple

from dfpy._errors import ArgumentError, DistributedError

TIMEOUT: Final = "DFPY_DISTRIBUTED_TIMEOUT"
_DEFAULT_SECONDS: Final = 600
_FOREVER: Final = 1e9  # seconds; a timer cannot be set for much more
_SIZES: Final = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE", "MPI_LOCALNRANKS")
SLURM_SIZE: Final = "SLURM_STEP_NUM_TASKS"


class Launcher(NamedTuple):
    variable: str  # which gave it away
    ranks: int  # the fewest that the job can have

    def error(self, problem: str) -> DistributedError:
        return DistributedError(
            f"distributed: this process is one of several ({self.variable}="
            f"{os.environ[self.variable]}), but {problem}"
        )


def find_launcher() -> Launcher | None:
    """`None` if this process is on its own."""
    launcher = _mpi_launcher()
    torchrun = Launcher("WORLD_SIZE", _number("WORLD_SIZE"))
    # A job script may copy MPI's numbers to these variables, for another library.
    is_copy = launcher and launcher.ranks >= torchrun.ranks
    if (
        torchrun.ranks > 1
        and ("RANK" in os.environ or "LOCAL_RANK" in os.environ)
        and (not is_copy or "TORCHELASTIC_RUN_ID" in os.environ)
    ):
        raise torchrun.error(
            "of torchrun's or a launcher like it, so each would train alone. dfpy's ranks meet "
            f"through MPI: start them with `mpiexec -n {torchrun.ranks} python train.py`. "
            "For a process that is meant to be alone, unset WORLD_SIZE."
        )
    return launcher


def _mpi_launcher() -> Launcher | None:
    # One launcher may run under another, and its ranks then inherit the variables of both.
    size = max(_SIZES, key=_number)
    if not _number(size):
        size = SLURM_SIZE
    if _number(size):
        return Launcher(size, _number(size)) if _number(size) > 1 else None
    if os.environ.get("PMIX_RANK", "").isdecimal():
        return Launcher("PMIX_RANK", _number("PMIX_RANK") + 1)
    return None


def _number(variable: str) -> int:
    setting = os.environ.get(variable, "")
    return int(setting) if setting.isdecimal() else 0


def timeout() -> float:
    """The seconds for which a rank may give no sign of life."""
    setting = os.environ.get(TIMEOUT, "")
    try:
        seconds = float(setting or _DEFAULT_SECONDS)
    except ValueError:
        seconds = math.nan
    if not seconds >= 1:
        raise ArgumentError(
            f"{TIMEOUT} is {setting!r}. Set it to a number of seconds, 1 or more, or to inf for "
            f"no limit. Unset, it is {_DEFAULT_SECONDS}."
        )
    return seconds if seconds < _FOREVER else math.inf
