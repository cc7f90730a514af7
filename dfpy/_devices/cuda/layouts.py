"""Sizes and strides, as the kernels' structs hold them."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from dfpy._devices.interface import Array, Shape, StorageType

# An array's type and strides in bytes, or a number's class.
Form: TypeAlias = tuple[StorageType, Shape] | type


class Axis(NamedTuple):
    size: int
    strides: Shape  # of each array, in elements


def forms_of(array_type: object, operands: Iterable[Any]) -> list[Form]:
    return [(x.dtype, x.strides) if type(x) is array_type else type(x) for x in operands]


def axes_of(shape: Shape, forms: Sequence[Form]) -> list[Axis]:
    """An array with no axes has its one element everywhere."""
    arrays = [form for form in forms if isinstance(form, tuple)]
    return [
        Axis(
            size, tuple([steps[axis] // dtype.itemsize if steps else 0 for dtype, steps in arrays])
        )
        for axis, size in enumerate(shape)
    ]


def merged(axes: Sequence[Axis]) -> list[Axis]:
    """The fewest axes that visit the same elements in the same order, with the innermost first."""
    result: list[Axis] = []
    for axis in reversed([axis for axis in axes if axis.size != 1]):
        inner = result[-1] if result else None
        if inner and axis.strides == tuple([inner.size * stride for stride in inner.strides]):
            result[-1] = Axis(inner.size * axis.size, inner.strides)
        else:
            result.append(axis)
    return result


def layout(axes: Sequence[Axis], rank: int, arrays: int) -> list[int]:
    """The fields of a `Layout` with room for `rank` axes."""
    padded = [*axes, *[Axis(1, (0,) * arrays)] * (rank - len(axes))]
    sizes = [axis.size for axis in padded]
    return [len(axes), *sizes, *[stride for axis in padded for stride in axis.strides]]


def struct(*fields: int) -> Array:
    """A kernel's argument for a struct of i64 fields."""
    return np.array(fields, np.int64).view(f"V{8 * len(fields)}")


def lanes_for(count: int, most: int) -> int:
    """How many threads share `count` elements: a power of two that leaves each a few."""
    return min(1 << (max(count - 1, 0) // 4).bit_length(), most)
