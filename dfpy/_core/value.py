"""Immutable numbers with an identity."""

from typing import Any, TypeAlias, cast, final

from dfpy._core.device import Array, Backend
from dfpy._core.provenance import Node, Taint, tick
from dfpy._dtypes import FLOATS, StorageType, storage_of


class Abstract:
    """Stands for an array under an interpreter. It has an array's attributes, and no numbers."""

    __slots__ = ()

    def read(self) -> Array:
        """The numbers on the host, if the interpreter can have them. Otherwise it says why not."""
        raise NotImplementedError


@final
class Value:
    """An array on a device. `node` is `None` if no gradient can ever flow to it."""

    __slots__ = ("__weakref__", "data", "device", "node")

    def __init__(self, data: Array, device: Backend, node: Node | None = None) -> None:
        self.data = data
        self.device = device
        self.node = node

    def to_host(self) -> Array:
        data: Any = self.data
        return data.read() if isinstance(data, Abstract) else self.device.to_host(data)

    def __reduce__(self) -> tuple[object, ...]:
        taint = (self.node.root or self.node).taint if self.node else Taint.NONE
        return _restore, (self.to_host(), self.device, taint)


@final
class Number:
    """A Python number as the operand of a pointwise operation."""

    __slots__ = ("data", "device")
    node = None

    def __init__(self, data: float, device: Backend) -> None:
        self.data = data
        self.device = device


Operand: TypeAlias = Value | Number


def leaf(data: Array, device: Backend) -> Value:
    """Plain data, with a new identity."""
    return Value(data, device, Node() if data.dtype in FLOATS else None)


def _restore(array: Array, device: Backend, taint: Taint) -> Value:
    """A copy has no way back to the parameter that it came from, so a tape must refuse it."""
    value = leaf(device.from_host(array, cast("StorageType", storage_of(array.dtype))), device)
    if value.node is not None:
        value.node.taint = taint
        value.node.newest_tape = tick() if taint >= Taint.RECORDED else 0
    return value
