"""Adds up the gradients that reach one value."""

from collections.abc import Sequence
from typing import final

from dfpy._autodiff.op import Emit, Op, Part
from dfpy._autodiff.value import Value
from dfpy._devices.interface import Array, Backend, Index, Shape
from dfpy._ops.pointwise import ADD
from dfpy._ops.views import Slice


@final
class _Place(Op):
    """Zeros, with each operand added at its index."""

    name = "gradient of index"

    def __init__(self, whole: Shape, indices: Sequence[Index]) -> None:
        self.whole, self.indices = whole, indices

    def forward(self, device: Backend, operands: Sequence[Array]) -> Array:
        return device.place(operands, self.indices, self.whole)

    def backward(
        self, emit: Emit, upstream: Value, saved: None, wanted: tuple[bool, ...]
    ) -> Sequence[Value | None]:
        return [
            emit(Slice(self.whole, index), upstream) if is_wanted else None
            for index, is_wanted in zip(self.indices, wanted)
        ]


def accumulate(emit: Emit, so_far: Value | None, more: Value | list[Part]) -> Value:
    if isinstance(more, list):
        place = _Place(more[0].whole, [part.where for part in more])
        more = emit(place, *[part.value for part in more])
    return more if so_far is None else emit(ADD, so_far, more)
