"""This process's place in the job."""

from dfpy._backends import CPU
from dfpy._core.device import Device
from dfpy.distributed._launch import current_group


def rank() -> int:
    """This process's number, from 0 to `world_size() - 1`."""
    return current_group().rank


def world_size() -> int:
    """How many ranks the job has."""
    return current_group().size


def device() -> Device:
    """This rank's own GPU, which becomes CuPy's current one, or the CPU if there is no GPU."""
    from dfpy._backends.cuda.device import claim_gpu

    return claim_gpu(current_group().local_rank) or CPU


def barrier() -> None:
    """Wait until every rank has called this."""
    with current_group().collective("barrier") as group:
        group.agree({})
