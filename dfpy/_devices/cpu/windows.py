"""Convolution and pooling, on the CPU."""

from dfpy._devices.cpu.storage import CpuStorage


class CpuWindows(CpuStorage):
    """Convolution and pooling."""
