"""Every primitive, written for a module with NumPy's interface."""

from dfpy._devices.array_module.indexing import ArrayIndexing
from dfpy._devices.array_module.losses import ArrayLosses
from dfpy._devices.array_module.pointwise import ArrayPointwise
from dfpy._devices.array_module.products import ArrayProducts
from dfpy._devices.array_module.random import ArrayRandom
from dfpy._devices.array_module.reductions import ArrayReductions
from dfpy._devices.array_module.windows import ArrayWindows


class ArrayModuleDevice(
    ArrayIndexing,
    ArrayPointwise,
    ArrayProducts,
    ArrayReductions,
    ArrayLosses,
    ArrayWindows,
    ArrayRandom,
):
    """A device inherits from this and overrides what it can do faster."""
