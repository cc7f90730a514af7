"""Starts MPI, once it is known to suit the launcher. One that does not would abort in C.

A launcher tells its ranks of each other by one of two protocols. MPICH's mpiexec and
`srun --mpi=pmi2` offer PMI; Open MPI's mpirun and `srun --mpi=pmix` offer PMIx.
"""

import contextlib
import ctypes
import os
import stat
import subprocess
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Final

from dfpy._errors import how_to_install
from dfpy.distributed._launchers import SLURM_SIZE, Launcher

_CHOICE: Final = "MPI4PY_LIBMPI"
_OPEN_MPI: Final = "libmpi.40.dylib" if sys.platform == "darwin" else "libmpi.so.40"
_INSTALL: Final = how_to_install("mpi") + "."


def start_mpi(launcher: Launcher) -> None:
    mpi = _imported(launcher)
    if not mpi.Is_initialized():
        with _environment(_misleading_variables(launcher, mpi)):
            mpi.Init_thread(_thread_level(mpi))
    if mpi.COMM_WORLD.size < launcher.ranks:
        raise launcher.error(
            f"mpi4py's {mpi.get_vendor()[0]} counts {mpi.COMM_WORLD.size}, so the launcher belongs "
            f"to another MPI, or to none. {_fix(launcher, mpi)}"
        )


def _imported(launcher: Launcher) -> Any:
    try:
        import mpi4py

        if "mpi4py.MPI" not in sys.modules:
            mpi4py.rc.initialize = False
            mpi4py.rc.finalize = mpi4py.rc.finalize is not False
        with _environment(_launchers_own_library()):
            from mpi4py import MPI
    except (ImportError, RuntimeError) as error:  # the second, if it finds no MPI library
        fix = f"See that {_CHOICE} names an MPI library." if _CHOICE in os.environ else _INSTALL
        raise launcher.error(f"mpi4py cannot be imported. {fix}") from error
    return MPI


def _launchers_own_library() -> dict[str, str]:
    """mpi4py's wheels serve either MPI, and would take the MPICH that is beside Python."""
    if _CHOICE in os.environ or "OMPI_COMM_WORLD_SIZE" not in os.environ or not _offers_pmix():
        return {}
    # Open MPI 5 names its folder. An older one is on the loader's path, or in Python's own.
    folders = [os.environ.get("OMPI_LIBDIR_LOC"), Path(sys.prefix, "lib")]
    paths = [str(Path(folder, _OPEN_MPI)) for folder in folders if folder]
    for path in (*paths, _OPEN_MPI):
        with contextlib.suppress(OSError):
            ctypes.CDLL(path)
            return {_CHOICE: path}
    return {}


def _misleading_variables(launcher: Launcher, mpi: Any) -> dict[str, None]:
    """Those to hide from MPI as it starts. Raises if it could not start even so."""
    vendor, version = mpi.get_vendor()
    fix, pmix = _fix(launcher, mpi), [name for name in os.environ if name.startswith("PMIX_")]
    if vendor == "Open MPI":
        is_srun = SLURM_SIZE in os.environ and version < (5,)
        if not (_offers_pmix() or (is_srun and _may_have_slurm_s_pmi())):
            raise launcher.error(
                f"mpi4py's Open MPI needs a PMIx server and finds none, so the launcher belongs to "
                f"another MPI, or to none. {fix}"
            )
        return {}
    if "PMI_FD" in os.environ and not _is_socket(os.environ["PMI_FD"]):
        raise launcher.error(
            "its connection to the launcher (PMI_FD) is closed. A program that stands between the "
            "two must keep open files, as subprocess does with close_fds=False."
        )
    # Vendors' builds of MPICH have their own ways to find a launcher.
    if not mpi.Get_library_version().startswith("MPICH Version"):
        return {}
    if _offers_pmix() and hasattr(ctypes.CDLL(mpi.__file__), "PMIx_Init"):
        return {}
    if "PMI_FD" in os.environ or "PMI_PORT" in os.environ:
        return dict.fromkeys(pmix)  # they are those of a launcher further out
    if "PMIX_NAMESPACE" in pmix or "PMIX_RANK" in pmix:
        raise launcher.error(f"the launcher speaks PMIx, which mpi4py's MPICH cannot use. {fix}")
    return {}


def _fix(launcher: Launcher, mpi: Any) -> str:
    is_open_mpi = mpi.get_vendor()[0] == "Open MPI"
    other = f"set {_CHOICE} to the path of the libmpi that belongs to the launcher"
    if SLURM_SIZE in os.environ and launcher.variable != "OMPI_COMM_WORLD_SIZE":
        return f"Start it with `srun --mpi={'pmix' if is_open_mpi else 'pmi2'}`, or {other}."
    if is_open_mpi:
        return f"Start it with that Open MPI's mpirun, or {other}."
    return (
        f"Use the mpiexec that is beside this Python, or {other}. "
        f"The mpi extra brings an mpiexec. {_INSTALL}"
    )


def _thread_level(mpi: Any) -> int:
    """The one that mpi4py would ask for."""
    rc = sys.modules["mpi4py"].rc
    level: int = getattr(mpi, f"THREAD_{rc.thread_level.upper() if rc.threads else 'SINGLE'}")
    return level


def _offers_pmix() -> bool:
    return any(name.startswith("PMIX_SERVER_URI") for name in os.environ)


def _may_have_slurm_s_pmi() -> bool:
    """Before version 5, Open MPI could be built with it. Only its own tool can tell."""
    try:
        parts = subprocess.run(["ompi_info", "--parsable"], capture_output=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        return True
    return b"mca:pmix:s1:" in parts or b"mca:pmix:s2:" in parts


def _is_socket(descriptor: str) -> bool:
    try:
        return stat.S_ISSOCK(os.fstat(int(descriptor)).st_mode)
    except (OSError, ValueError):
        return False


@contextlib.contextmanager
def _environment(changes: Mapping[str, str | None]) -> Iterator[None]:
    def change(settings: Mapping[str, str | None]) -> None:
        for name, setting in settings.items():
            if setting is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = setting

    before = {name: os.environ.get(name) for name in changes}
    change(changes)
    try:
        yield
    finally:
        change(before)
