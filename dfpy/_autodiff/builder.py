"""What an operation needs to write its ONNX form. `dfpy.export` supplies it."""

from collections.abc import Sequence
from typing import Protocol, TypeAlias

from dfpy._devices.interface import Array, Shape, StorageType


class NoFormError(Exception):
    """An operation has no ONNX form."""


class Wire(Protocol):
    """A tensor in the graph."""

    @property
    def dtype(self) -> StorageType: ...

    @property
    def shape(self) -> Shape:
        """Known for an operation's operands, and for what `Builder.reshape` gives."""

    @property
    def operator(self) -> str:
        """The one that computes it."""


# A number takes the type of its node's last wire, ints make an I64 vector, and None is left out.
Input: TypeAlias = Wire | float | Sequence[int] | None


class Builder(Protocol):
    """Forms are written for opset 17.

    A size that goes in as an input may vary with the batch. One in an attribute, or one that
    chooses between forms, may not.
    """

    def node(
        self, operator: str, /, *inputs: Input, gives: StorageType | None = None, **settings: object
    ) -> Wire:
        """Its first output, which has the first input's type unless `gives` says otherwise."""

    def output(self, first: Wire, position: int, dtype: StorageType) -> Wire:
        """A further output of the same node."""

    def constant(self, numbers: float | Sequence[int] | Array, dtype: StorageType) -> Wire:
        """From numbers on the host."""

    def wire(self, array: Array) -> Wire:
        """For a device's array that an operation holds, apart from its operands."""

    def full(self, shape: Shape, number: float, dtype: StorageType) -> Wire: ...

    def reshape(self, x: Wire, shape: Shape) -> Wire: ...

    def cast(self, x: Wire, dtype: StorageType) -> Wire: ...
