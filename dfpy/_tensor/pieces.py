"""Methods that cut a tensor, or pick from it, along an axis."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from dfpy import _refusals
from dfpy._autodiff.op import Emit
from dfpy._autodiff.value import Value
from dfpy._dtypes import I64
from dfpy._ops import pieces
from dfpy._shapes import pieces as rules
from dfpy._shapes.axes import one_axis, read_sizes, whole_number
from dfpy._tensor.conversion import read_numbers
from dfpy._tensor.core import Core
from dfpy._tensor.types import E, H, NoneTape, S

if TYPE_CHECKING:
    from dfpy._tensor.tensor import Tensor


class Pieces(Core[S, H, E]):
    __slots__ = ()

    def split(self, sizes: int | Sequence[int], axis: int = 0) -> tuple[Tensor[Any, H, E], ...]:
        """Cut `axis` into pieces of the given sizes, or of one size with a shorter last piece.

        If this tensor is taped, every piece is a branch of its tape.
        """
        emit, shape = self._own("split"), self._value.data.shape
        axis = one_axis("split", shape, axis)
        if isinstance(sizes, Sequence):
            lengths: Sequence[int] = read_sizes("split", sizes)
            rules.check_split(shape, lengths, axis)
        else:
            lengths = rules.sizes_of_at_most(shape[axis], whole_number("split", "a size", sizes))
        return self._cut("split", emit, lengths, axis)

    def chunk(self, count: int, axis: int = 0) -> tuple[Tensor[Any, H, E], ...]:
        """Cut `axis` into `count` equal pieces. If this tensor is taped, each is a branch."""
        emit, shape = self._own("chunk"), self._value.data.shape
        axis, count = one_axis("chunk", shape, axis), whole_number("chunk", "the count", count)
        return self._cut("chunk", emit, [rules.chunk_size(shape, count, axis)] * count, axis)

    def take(
        self, indices: Tensor[Any, NoneTape, I64] | Sequence[int], axis: int = 0
    ) -> Tensor[Any, H, E]:
        """The slices along `axis` at `indices`, whose axes take its place.

        A negative index counts from the end. Gradients add up where an index repeats.
        """
        emit, x = self._own("take"), self._value
        if isinstance(indices, list | tuple | range):
            array = read_numbers("take", indices, I64._numpy)
            if array.size and array.dtype.kind not in "iu":
                raise _refusals.needs_dtype("take", "I64", str(array.dtype))
            positions = Value(x.device.from_host(array, I64._numpy), x.device)
        else:
            positions = self._untaped("take", indices, I64)
        axis = one_axis("take", x.data.shape, axis)
        rules.take("take", x.data.shape, positions.data.shape, axis)
        return self._pass_on("take", pieces.take(emit, x, positions, axis))

    def _cut(
        self, operation: str, emit: Emit, sizes: Sequence[int], axis: int
    ) -> tuple[Tensor[Any, H, E], ...]:
        values = pieces.split(emit, self._value, sizes, axis)
        return tuple([self._pass_on(operation, value) for value in values])
