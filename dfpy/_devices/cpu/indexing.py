"""Joining arrays, and picking from them, on the CPU."""

from dfpy._devices.cpu.storage import CpuStorage


class CpuIndexing(CpuStorage):
    """Joining arrays, and picking from them."""
