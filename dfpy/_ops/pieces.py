"""Cutting, joining and picking slices along an axis."""

from collections.abc import Sequence
from typing import final

from dfpy._autodiff.op import Emit, Op
from dfpy._autodiff.value import Operand, Value
from dfpy._devices.interface import Array, Backend
from dfpy._ops.views import Slice, reshape


@final
class _Concat(Op):
    def __init__(self, name: str, sizes: Sequence[int], axis: int) -> None:
        self.name, self.sizes, self.axis = name, sizes, axis

    def forward(self, device: Backend, operands: Sequence[Array]) -> Array:
        return device.concat(operands, self.axis)

    def backward(
        self, emit: Emit, upstream: Value, saved: None, wanted: tuple[bool, ...]
    ) -> Sequence[Value | None]:
        pieces = split(emit, upstream, self.sizes, self.axis)
        return [piece if is_wanted else None for piece, is_wanted in zip(pieces, wanted)]


@final
class _Take(Op):
    """Reads slices at a vector of positions or, as its own adjoint, adds them into zeros."""

    name = "take"

    def __init__(self, axis: int, size: int, *, is_adjoint: bool = False) -> None:
        self.axis, self.size, self.is_adjoint = axis, size, is_adjoint

    def forward(self, device: Backend, operands: Sequence[Array]) -> Array:
        array, positions = operands
        if self.is_adjoint:
            return device.scatter_add(array, positions, self.axis, self.size)
        return device.take(array, positions, self.axis)

    def save(self, operands: Sequence[Operand], result: Value) -> Operand:
        return operands[1]

    def backward(
        self, emit: Emit, upstream: Value, saved: Value, wanted: tuple[bool, ...]
    ) -> Sequence[Value | None]:
        adjoint = _Take(self.axis, self.size, is_adjoint=not self.is_adjoint)
        return emit(adjoint, upstream, saved), None


def concat(emit: Emit, values: Sequence[Value], axis: int, name: str = "concat") -> Value:
    return emit(_Concat(name, [value.data.shape[axis] for value in values], axis), *values)


def stack(emit: Emit, values: Sequence[Value], axis: int) -> Value:
    shape = values[0].data.shape
    slab = (*shape[:axis], 1, *shape[axis:])
    return concat(emit, [reshape(emit, value, slab) for value in values], axis, "stack")


def split(emit: Emit, x: Value, sizes: Sequence[int], axis: int) -> list[Value]:
    pieces, start = [], 0
    for size in sizes:
        index = (*[slice(None)] * axis, slice(start, start + size))
        pieces.append(emit(Slice(x.data.shape, index), x))
        start += size
    return pieces


def take(emit: Emit, x: Value, indices: Value, axis: int) -> Value:
    shape = x.data.shape
    taken = emit(_Take(axis, shape[axis]), x, reshape(emit, indices, (indices.data.size,)))
    return reshape(emit, taken, (*shape[:axis], *indices.data.shape, *shape[axis + 1 :]))
