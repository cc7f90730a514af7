"""How a program is launched for given shapes. Plans are cached, since training repeats them."""

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, Final, NamedTuple

import numpy as np

from dfpy._backends.cuda.compiler import THREADS
from dfpy._backends.cuda.gpu import Gpu, Kernel
from dfpy._backends.cuda.rendering import PACK, Fold, Form, fold_source, map_source
from dfpy._core.device import Array, Shape
from dfpy._dtypes import StorageType
from dfpy._expressions.program import Program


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


_LEAST_RANK: Final = 4  # so that one kernel serves every layout of a tensor
_WARP: Final = 32
# Groups are cut into parts until there are so many blocks, if each thread keeps so many elements.
_BUSY_BLOCKS: Final = 1024
_LEAST_SHARE: Final = 32


class MapPlan(NamedTuple):
    kernel: Kernel
    threads: int
    walk: Array


class FoldPlan(NamedTuple):
    kernel: Kernel
    threads: int
    grouping: Array
    shape: Shape  # of each result
    types: tuple[StorageType, ...]
    # The results are totals, with a first axis of parts that is still to be folded.
    is_partial: bool


@lru_cache(4096)
def plan_map(
    gpu: Gpu, program: Program, shape: Shape, dtype: StorageType, is_update: bool, *forms: Form
) -> MapPlan:
    """`forms` are the operands' and then the outputs'."""
    arrays = sum([isinstance(form, tuple) for form in forms])
    inner, *outer = merged(axes_of(shape, forms)) or [Axis(1, (0,) * arrays)]
    rank, in_row = max(len(outer), _LEAST_RANK - 1), -(-inner.size // PACK)
    packs = in_row * math.prod([axis.size for axis in outer])
    walk = struct(packs, in_row, inner.size, *inner.strides, *layout(outer, rank, arrays))
    if not packs:
        return MapPlan(None, 0, walk)
    return MapPlan(_map_kernel(gpu, program, dtype, rank, is_update, *_bare(forms)), packs, walk)


@lru_cache(4096)
def plan_fold(
    gpu: Gpu,
    fold: Fold,
    shape: Shape,
    axes: Shape,
    dtype: StorageType,
    types: tuple[StorageType, ...],
    *forms: Form,
) -> FoldPlan:
    """The first operand is an array, and its strides choose the order of the work."""
    every = axes_of(shape, forms)
    kept = [axis for n, axis in enumerate(every) if n not in axes]
    result = tuple([axis.size for axis in kept])
    kept = merged(kept)
    reduced = merged(sorted([every[n] for n in axes], key=_distance, reverse=True))
    groups, count = math.prod(result), math.prod([axis.size for axis in reduced])
    # Neighbouring threads should read neighbouring elements.
    if kept and reduced and _distance(kept[0]) < _distance(reduced[0]):
        lanes = lanes_for(count, THREADS // min(_WARP, 1 << (groups - 1).bit_length()))
        step = THREADS // lanes
    else:
        lanes, step = lanes_for(count, THREADS), 1
    tiles = -(-groups * lanes // THREADS)
    parts = max(1, min(_BUSY_BLOCKS // max(tiles, 1), count // (lanes * _LEAST_SHARE)))
    if parts > 1:
        fold, types = fold._replace(finish=None), (dtype,) * len(fold.terms.outputs)
        result = (parts, *result)
    rank, arrays = max(len(shape), _LEAST_RANK), sum([isinstance(form, tuple) for form in forms])
    layouts = [field for each in (kept, reduced) for field in layout(each, rank, arrays)]
    grouping = struct(groups, count, lanes, step, tiles, parts, *layouts)
    kernel = _fold_kernel(gpu, fold, dtype, types, rank, *_bare(forms))
    return FoldPlan(kernel, tiles * parts * THREADS, grouping, result, types, parts > 1)


def _distance(axis: Axis) -> int:
    return abs(axis.strides[0])


def _bare(forms: tuple[Form, ...]) -> list[Form]:
    """Without the strides, which a kernel takes as arguments."""
    return [(form[0], ()) if isinstance(form, tuple) else form for form in forms]


@lru_cache(4096)
def _map_kernel(
    gpu: Gpu, program: Program, dtype: StorageType, rank: int, is_update: bool, *forms: Form
) -> Kernel:
    return gpu.load(map_source(program, dtype, forms, rank, is_update), "run")


@lru_cache(4096)
def _fold_kernel(
    gpu: Gpu,
    fold: Fold,
    dtype: StorageType,
    types: tuple[StorageType, ...],
    rank: int,
    *forms: Form,
) -> Kernel:
    results = [(each, ()) for each in types]
    return gpu.load(fold_source(fold, dtype, forms, results, rank), "run")
