"""Shape rules of cutting, joining and picking along an axis. Each takes a checked axis."""

from collections.abc import Sequence
from typing import cast

from dfpy._errors import ShapeError
from dfpy._shapes.axes import check_rank, check_sizes
from dfpy._shapes.rules import same
from dfpy._shapes.sizes import (
    UNKNOWN,
    D,
    Dim,
    Dims,
    better_known,
    differ,
    factors,
    shapes_differ,
    show,
)


def with_size(shape: Dims, axis: int, size: Dim) -> Dims:
    return (*shape[:axis], size, *shape[axis + 1 :])


def concat(shapes: Sequence[Dims], axis: int) -> Dims:
    known = with_size(shapes[0], axis, UNKNOWN)
    for shape in shapes[1:]:
        if shapes_differ(known, shape):
            raise ShapeError(
                f"concat: cannot join {show(with_size(known, axis, shapes[0][axis]))} and "
                f"{show(shape)} along axis {axis}. They must agree on every other axis."
            )
        known = with_size(better_known(known, shape), axis, UNKNOWN)
    return with_size(known, axis, sum(shape[axis] for shape in shapes))


def stack(shapes: Sequence[Dims], count: Dim, axis: int) -> Dims:
    known = shapes[0]
    for shape in shapes[1:]:
        known = same("stack", known, shape)
    result = (*known[:axis], count, *known[axis:])
    check_rank("stack", result)
    return result


def nothing_to_stack() -> ShapeError:
    return ShapeError("stack: there are no tensors, so the shape is unknown. Pass at least one.")


def check_split(shape: Dims, sizes: Sequence[Dim], axis: int) -> None:
    check_sizes("split", sizes)
    total = sum(sizes)
    # As in reshape, a name may hide any number.
    if not sizes or (differ(total, shape[axis]) and factors(total)[1] == factors(shape[axis])[1]):
        raise ShapeError(
            f"split: the sizes {show(sizes)} add up to {total}, and axis {axis} of {show(shape)} "
            f"has {shape[axis]}. Give sizes that add up to it."
        )


def sizes_of_at_most(length: int, size: int) -> list[int]:
    if size < 1:
        raise ShapeError(f"split: cannot cut pieces of size {size}. Use a size of 1 or more.")
    return [min(size, length - start) for start in range(0, max(length, 1), size)]


def chunk_size(shape: tuple[D, ...], count: D, axis: int) -> D:
    size: Dim = shape[axis]
    if isinstance(count, int) and (count < 1 or (isinstance(size, int) and size % count)):
        raise ShapeError(
            f"chunk: cannot cut axis {axis} of {show(shape)} into {count} equal pieces. "
            "Use a count that divides it, or give the sizes to split."
        )
    return cast("D", size // cast("Dim", count))


def take(operation: str, shape: Dims, indices: Dims, axis: int) -> Dims:
    result = (*shape[:axis], *indices, *shape[axis + 1 :])
    check_rank(operation, result)
    return result
