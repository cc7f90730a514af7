"""What a device must provide. Everything above this layer computes through these primitives."""

from dfpy._devices.interface.arrays import Array, Call, Index, Reduction, Shape, StorageType
from dfpy._devices.interface.device import Device
from dfpy._devices.interface.exchange import Exchange
from dfpy._devices.interface.indexing import Indexing
from dfpy._devices.interface.losses import Losses
from dfpy._devices.interface.pointwise import Pointwise
from dfpy._devices.interface.products import Products
from dfpy._devices.interface.random import Random
from dfpy._devices.interface.reductions import Reductions
from dfpy._devices.interface.windows import Windows

__all__ = ["Array", "Backend", "Call", "Device", "Index", "Reduction", "Shape", "StorageType"]


class Backend(Device, Exchange, Indexing, Pointwise, Products, Reductions, Losses, Windows, Random):
    """A device's primitives.

    Callers have checked shapes and types. Arrays may have any strides, and only `plan_update`
    ever writes to one that it is given. No primitive warns about NaN or overflow.
    """
