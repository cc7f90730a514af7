"""Checks of the sizes and axes that users pass."""

from collections.abc import Sequence
from operator import index
from typing import Final, SupportsIndex, cast

from dfpy._errors import OutOfMemoryError, ShapeError
from dfpy._spec.formulas import DynamicInt, current_watch
from dfpy._spec.sizes import Dim, show

MAX_RANK: Final = 6
_MAX_SPAN: Final = 1 << 59  # strides would overflow, even in a view or beside an empty axis


def whole_number(operation: str, what: str, given: object) -> int:
    if type(given) is int:
        return given if (watch := current_watch()) is None else cast("int", watch.recovered(given))
    if type(given) is DynamicInt:
        return given
    if isinstance(given, SupportsIndex) and not isinstance(given, bool):
        try:
            return whole_number(operation, what, index(given))
        except TypeError:  # arrays of any size have __index__
            pass
    fix = "Pass each number as its own argument." if isinstance(given, tuple | list) else ""
    raise ShapeError(f"{operation}: {what} must be an int, not {given!r}. {fix}".rstrip())


def read_sizes(operation: str, sizes: Sequence[object]) -> tuple[int, ...]:
    return tuple([whole_number(operation, "a size", size) for size in sizes])


def check_sizes(operation: str, shape: Sequence[Dim]) -> None:
    span = 1
    for size in shape:
        if isinstance(size, int):
            if size < 0:
                raise ShapeError(
                    f"{operation}: shape {show(shape)} has a negative size. Sizes are 0 or more."
                )
            span *= size or 1
    if span > _MAX_SPAN:
        raise OutOfMemoryError(
            f"{operation}: no memory can hold the shape {show(shape)}. Use smaller sizes."
        )


def check_rank(operation: str, shape: Sequence[Dim]) -> None:
    if len(shape) > MAX_RANK:
        raise ShapeError(
            f"{operation}: the result {show(shape)} would have {len(shape)} axes, and a tensor has "
            f"at most {MAX_RANK}. Merge two axes with reshape first."
        )


def one_axis(operation: str, shape: Sequence[Dim], axis: object, *, new: bool = False) -> int:
    """`axis` counted from the front. A `new` axis may also come after the last."""
    number = whole_number(operation, "an axis", axis)
    rank = len(shape) + new
    if -rank <= number < rank:
        return number % rank
    fix = f"Use an axis from {-rank} to {rank - 1}." if rank else "It has no axes."
    raise ShapeError(f"{operation}: axis {number} is out of range for shape {show(shape)}. {fix}")


def some_axes(operation: str, shape: Sequence[Dim], axis: object) -> tuple[int, ...]:
    """The sorted axes that `axis=` names: one, a tuple of them, or all for `None`."""
    if axis is None:
        return tuple(range(len(shape)))
    if not isinstance(axis, tuple):
        return (one_axis(operation, shape, axis),)
    axes = sorted(one_axis(operation, shape, each) for each in axis)
    if len(set(axes)) < len(axes):
        raise ShapeError(f"{operation}: {axis} names an axis twice. Name each once.")
    return tuple(axes)
