"""The CPU device."""

import os
from typing import Final

from dfpy._devices.cpu.indexing import CpuIndexing
from dfpy._devices.cpu.losses import CpuLosses
from dfpy._devices.cpu.pointwise import CpuPointwise
from dfpy._devices.cpu.products import CpuProducts
from dfpy._devices.cpu.random import CpuRandom
from dfpy._devices.cpu.windows import CpuWindows


class CpuDevice(CpuLosses, CpuPointwise, CpuProducts, CpuIndexing, CpuWindows, CpuRandom):
    """Each part chooses between NumPy and its compiled kernels, and launches the kernels."""

    def __reduce__(self) -> str:
        return "CPU"


CPU: Final = CpuDevice()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=CPU.forget_threads)
