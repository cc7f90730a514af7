"""Methods that read and write at indices. A negative index counts from the end."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, cast

from dfpy import _refusals
from dfpy._autodiff.value import Value, leaf
from dfpy._devices.interface import Shape
from dfpy._devices.interface.indexing import Lookup
from dfpy._dtypes import F32, I64, to_numpy
from dfpy._ops import pieces
from dfpy._shapes import pieces as rules
from dfpy._shapes.axes import one_axis, read_sizes, whole_number
from dfpy._tensor.conversion import read_numbers
from dfpy._tensor.core import Core, as_element, wrap
from dfpy._tensor.types import E2, E, H, NoneTape, S

if TYPE_CHECKING:
    from dfpy._tensor.tensor import Tensor

Indices: TypeAlias = "Tensor[Any, NoneTape, I64]"


class Indexing(Core[S, H, E]):
    __slots__ = ()

    def take(
        self, indices: Indices | Sequence[int], axis: int = 0, *, padding_idx: int | None = None
    ) -> Tensor[Any, H, E]:
        """The slices along `axis` at `indices`, whose axes take its place.

        An index equal to `padding_idx` reads zeros. Gradients add up where an index repeats.
        """
        emit, x, positions = self._own("take"), self._value, self._positions("take", indices)
        axis, padding = one_axis("take", x.data.shape, axis), _padding("take", padding_idx)
        rules.take("take", x.data.shape, positions.data.shape, axis)
        return self._pass_on("take", pieces.take(emit, x, positions, axis, padding))

    def scatter_add(
        self,
        indices: Indices | Sequence[int],
        size: int,
        axis: int = 0,
        *,
        padding_idx: int | None = None,
    ) -> Tensor[Any, H, E]:
        """Zeros with `size` along `axis`, and each slice added at its index: `take`'s adjoint.

        A slice whose index equals `padding_idx` is skipped.
        """
        name = "scatter_add"
        emit, x, positions = self._own(name), self._numbers(name), self._positions(name, indices)
        shape, size = x.data.shape, whole_number(name, "the size", size)
        axis = rules.scatter_axis(shape, positions.data.shape, size, axis)
        table = cast("Shape", rules.scatter(name, shape, positions.data.shape, (size,), axis))
        lookup = Lookup(name, table, shape, axis, padding=_padding(name, padding_idx))
        return self._pass_on(name, emit(pieces.Scatter(lookup), x, positions))

    def take_at(self, tuples: Indices, /) -> Tensor[Any, H, E]:
        """`x[i, j]` for each tuple `(i, j)` along the last axis of `tuples`, at any length."""
        emit, x = self._own("take_at"), self._value
        positions = self._untaped("take_at", tuples, I64)
        picked = cast("Shape", rules.take_at(x.data.shape, positions.data.shape))
        lookup = Lookup("take_at", x.data.shape, picked, 0, positions.data.shape[-1])
        return self._pass_on("take_at", emit(pieces.Gather(lookup), x, _coordinates(positions)))

    def scatter_add_at(self, tuples: Indices, /, *sizes: int) -> Tensor[Any, H, E]:
        """Zeros with `sizes` as leading axes, and each slice added at its tuple.

        It is the adjoint of `take_at`. There is one size for each coordinate of a tuple.
        """
        name = "scatter_add_at"
        emit, x, positions = self._own(name), self._numbers(name), self._untaped(name, tuples, I64)
        table = rules.scatter_add_at(x.data.shape, positions.data.shape, read_sizes(name, sizes))
        lookup = Lookup(name, cast("Shape", table), x.data.shape, 0, len(sizes))
        return self._pass_on(name, emit(pieces.Scatter(lookup), x, _coordinates(positions)))

    def take_along_axis(self, indices: Indices, axis: int = -1) -> Tensor[Any, H, E]:
        """One element for each index: along the last axis of a matrix, `x[i, indices[i, j]]`."""
        name = "take_along_axis"
        emit, x, positions = self._own(name), self._value, self._untaped(name, indices, I64)
        axis = one_axis(name, x.data.shape, axis)
        rules.take_along_axis(x.data.shape, positions.data.shape, axis)
        lookup = Lookup(name, x.data.shape, positions.data.shape, axis, is_elementwise=True)
        return self._pass_on(name, emit(pieces.Gather(lookup), x, positions))

    def one_hot(
        self,
        classes: int,
        *,
        dtype: type[E2] = F32,  # type: ignore[assignment]
    ) -> Tensor[Any, NoneTape, E2]:
        """A constant with a new last axis of `classes`: 1 at each id, and 0 elsewhere."""
        ids, storage = self._matching("one_hot", self._value, I64), to_numpy("one_hot", dtype)
        classes = whole_number("one_hot", "classes", classes)
        rules.one_hot(ids.data.shape, classes)
        return wrap(leaf(ids.device.one_hot(ids.data, classes, storage), ids.device))

    def _positions(self, operation: str, indices: object) -> Value:
        if not isinstance(indices, list | tuple | range):
            return self._untaped(operation, indices, I64)
        array, device = read_numbers(operation, indices, I64._numpy), self._value.device
        if array.size and array.dtype.kind not in "iu":
            raise _refusals.needs_dtype(operation, "I64", str(array.dtype))
        return Value(device.from_host(array, I64._numpy), device)


def _padding(operation: str, index: int | None) -> int | None:
    if index is None:
        return None
    return int(as_element(operation, whole_number(operation, "padding_idx", index), I64._numpy))


def _coordinates(tuples: Value) -> Value:
    """To a lookup, tuples of one coordinate are plain indices."""
    if tuples.data.shape[-1] > 1:
        return tuples
    return Value(tuples.device.index(tuples.data, (..., 0)), tuples.device)
