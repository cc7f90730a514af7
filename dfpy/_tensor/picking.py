"""What `x[index]` and `x.at[index]` take, and the updates."""

from __future__ import annotations

from collections.abc import Sequence
from types import EllipsisType
from typing import TYPE_CHECKING, Any, Generic, SupportsIndex, TypeAlias, cast, final

import numpy as np
from typing_extensions import TypeVar

from dfpy._core.device import Array, Shape
from dfpy._core.primitive import Emit, as_constant
from dfpy._core.value import Value, leaf
from dfpy._dtypes import I32, I64, INDEX, MASK, Bool
from dfpy._errors import DfpyError
from dfpy._ops import picking
from dfpy._ops.picking import COMBINED, Mode, Selection
from dfpy._ops.pointwise import WHERE
from dfpy._ops.reductions import broadcast_along, broadcast_to
from dfpy._ops.views import full
from dfpy._spec import errors, views
from dfpy._spec.axes import whole_number
from dfpy._spec.picking import Picks, of_mask, pick
from dfpy._tensor.broadcasting import Broadcasting
from dfpy._tensor.conversion import read_numbers
from dfpy._tensor.core import Core, as_element, wrap
from dfpy._tensor.types import NoneTape, Scalar

if TYPE_CHECKING:
    from dfpy._tensor.tensor import Tensor

IndexItem: TypeAlias = SupportsIndex | slice | EllipsisType | None
_Picks: TypeAlias = (
    "Tensor[Any, NoneTape, I64] | Tensor[Any, NoneTape, I32] | Tensor[Any, NoneTape, Bool]"
    " | list[Any] | range | np.ndarray[Any, Any]"
)
PickingIndex: TypeAlias = "_Picks | tuple[IndexItem | _Picks, ...]"
_New: TypeAlias = "Tensor[Any, NoneTape, Any] | Broadcasting[Any, Any] | Scalar | list[Any]"
T = TypeVar("T", covariant=True)
_Part = TypeVar("_Part", covariant=True, default=Any)


def read_index(x: Core[Any, Any, Any], index: object) -> tuple[Any, ...]:
    """Its items, with a `Value` for each tensor, list or array."""
    return tuple(
        [_read_item(x, item) for item in (index if isinstance(index, tuple) else (index,))]
    )


def _read_item(x: Core[Any, Any, Any], item: object) -> int | slice | EllipsisType | Value | None:
    if item is None or isinstance(item, EllipsisType):
        return item
    if isinstance(item, slice):
        bounds = item.start, item.stop, item.step
        return slice(*(n if n is None else whole_number("index", "a bound", n) for n in bounds))
    if isinstance(item, Core):
        return x._untaped("index", item, Bool) if item.dtype is Bool else x._indices("index", item)
    if isinstance(item, list | range) or (isinstance(item, np.ndarray) and item.ndim):
        array, device = read_numbers("index", item, INDEX), x._value.device
        if array.size and array.dtype.kind not in "iub":
            raise errors.needs_dtype("index", "I64", str(array.dtype))
        return Value(device.from_host(array, MASK if array.dtype == MASK else INDEX), device)
    # Testing for the protocol takes longer than all the rest of indexing.
    if type(item) is not int and (isinstance(item, bool) or not isinstance(item, SupportsIndex)):
        raise errors.not_an_index(type(item).__name__)
    return whole_number("index", "a position", item)


def numbers_for_size(operation: str, value: Value, fix: str) -> Array:
    """Those that decide the size of a result."""
    try:
        return value.to_host()
    except DfpyError as error:
        if not hasattr(value.data, "read"):  # an error that a GPU had met
            raise
        raise type(error)(
            f"{operation}: the size of the result depends on the data, which jit, vmap and export "
            f"cannot follow. {fix}"
        ) from None


def selection(x: Value, items: Sequence[Any]) -> Selection:
    described, indices = list(items), []
    for at, item in enumerate(items):
        if type(item) is Value and item.data.dtype == MASK:
            fix = "Keep the shape, with x.where(mask, 0), and divide a sum by mask.count_nonzero()."
            places = np.flatnonzero(numbers_for_size("index", item, fix))
            described[at] = of_mask(item.data.shape, len(places))
            indices.append(Value(x.device.from_host(places, INDEX), x.device))
        elif type(item) is Value:
            described[at] = Picks(item.data.shape)
            indices.append(item)
    return Selection(pick(x.data.shape, described), indices)


@final
class At(Generic[T]):
    """`x.at`, which is there to be indexed."""

    __slots__ = ("_x",)
    __iter__ = None

    def __init__(self, x: T) -> None:
        self._x = x

    def __getitem__(self, index: IndexItem | PickingIndex) -> Updater[T]:
        """Any index that `x[...]` takes."""
        return Updater(self._x, index)


@final
class Updater(Generic[T, _Part]):
    """`x.at[index]`. Each method gives an updated copy of `x`, to which the tape moves.

    The value is a number, a `Tensor0D`, a tensor of the shape of `x[index]`, or `b.broadcast()`.
    """

    __slots__ = ("_index", "_x")

    def __init__(self, x: T, index: IndexItem | PickingIndex) -> None:
        self._x, self._index = cast("Core[Any, Any, Any]", x), index

    def set(self, value: _New, /) -> T:
        """Where an index repeats, the last wins, and only it gets a gradient."""
        return self._update("set", value)

    def add(self, value: _New, /) -> T:
        """Where an index repeats, all are added."""
        return self._update("add", value)

    def max(self, value: _New, /) -> T:
        """The largest of the element and the values for it. Ties share the gradient evenly."""
        return self._update("max", value)

    def min(self, value: _New, /) -> T:
        """The smallest of the element and the values for it. Ties share the gradient evenly."""
        return self._update("min", value)

    def _update(self, mode: Mode, given: object) -> T:
        x, emit = self._x._value, self._x._own("at")
        if mode != "set":
            self._x._numbers("at")
        items = read_index(self._x, self._index)
        tensors = [item for item in items if type(item) is Value]
        axes = _masked_axes(x, items, tensors) if tensors else None
        if not tensors:
            shape = views.index(x.data.shape, items)
            result = picking.updated(emit, mode, x, items, self._value(given, shape))
        elif axes is not None and _is_shared(given, x.data.ndim - axes.stop):
            result = self._masked(emit, mode, axes, tensors[0], given)
        else:
            chosen = selection(x, items)
            result = chosen.updated(emit, mode, x, self._value(given, chosen.plan.shape))
        return cast("T", self._x._pass_on("at", result))

    def _masked(self, emit: Emit, mode: Mode, axes: range, mask: Value, given: object) -> Value:
        """One value for all, so that nothing depends on how many the mask picks."""
        x, shape = self._x._value, self._x._value.data.shape
        others = tuple([axis for axis in range(len(shape)) if axis not in axes])
        value = self._value(given, shape)
        value = value if mode == "set" else emit(COMBINED[mode], x, value)
        return emit(WHERE, value, broadcast_along(as_constant, mask, shape, others), x)

    def _value(self, given: object, sizes: object) -> Value:
        x, shape = self._x._value, cast("Shape", sizes)
        if isinstance(given, list):
            array = read_numbers("at", given, x.data.dtype)
            given = wrap(leaf(x.device.from_host(array, x.data.dtype), x.device))
        if isinstance(given, Core | Broadcasting):
            return self._x._fitted("at", given, shape)
        number = full(x.device, (), as_element("at", given, x.data.dtype), x.data.dtype)
        return broadcast_to(as_constant, number, shape)


def _masked_axes(x: Value, items: Sequence[Any], tensors: Sequence[Value]) -> range | None:
    """Those of the mask, if the index is one mask among whole slices."""
    mask = tensors[0]
    others = [item for item in items if item is not mask]
    if tensors[1:] or mask.data.dtype != MASK or any(n not in (..., slice(None)) for n in others):
        return None
    return pick(x.data.shape, [of_mask(mask.data.shape) if n is mask else n for n in items]).axes[0]


def _is_shared(given: object, later_axes: int) -> bool:
    """Whether everything that a mask picks gets the same value."""
    if isinstance(given, Broadcasting):
        return given._value.data.ndim <= later_axes
    return not isinstance(given, list) and not getattr(given, "shape", ())
