"""How a kernel's work is divided among its tasks."""

from dfpy._devices.cpu.kernels.compiler import helper


@helper
def ceil_div(count: int, size: int) -> int:
    return (count + size - 1) // size


@helper
def share(count: int, task: int, tasks: int, unit: int) -> tuple[int, int]:
    """The range of `count` items that falls to `task`. It starts at a multiple of `unit`."""
    units = ceil_div(count, unit)
    return units * task // tasks * unit, min(count, units * (task + 1) // tasks * unit)
