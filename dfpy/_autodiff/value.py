"""Immutable numbers with an identity."""

from typing import TypeAlias, final

from dfpy._autodiff.nodes import Node, Taint, tick
from dfpy._devices.interface import Array, Backend


@final
class Value:
    """An array on a device. `node` is `None` if no gradient can ever flow to it."""

    __slots__ = ("__weakref__", "data", "device", "node")

    def __init__(self, data: Array, device: Backend, node: Node | None = None) -> None:
        self.data = data
        self.device = device
        self.node = node

    def __reduce__(self) -> tuple[object, ...]:
        taint = (self.node.root or self.node).taint if self.node else Taint.NONE
        return _restore, (self.device.to_host(self.data), self.device, taint)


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
    return Value(data, device, Node() if data.dtype.kind == "f" else None)


def _restore(array: Array, device: Backend, taint: Taint) -> Value:
    """A copy has no way back to the parameter that it came from, so a tape must refuse it."""
    value = leaf(device.from_host(array, array.dtype.type().dtype), device)
    if value.node is not None:
        value.node.taint = taint
        value.node.newest_tape = tick() if taint >= Taint.RECORDED else 0
    return value
