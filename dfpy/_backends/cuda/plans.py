"""How a program is launched for given shapes. Plans are cached, since training repeats them."""

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, Final, NamedTuple

import numpy as np

from dfpy._backends.cuda.compiler import THREADS
from dfpy._backends.cuda.gpu import Gpu, Kernel
from dfpy._backends.cuda.rendering import Fold, Form, Purpose, Walk, fold_source, map_source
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


# From so many elements on, a kernel is compiled for their layout. Below, one serves every layout.
LARGE = 1 << 15
_PACK: Final = 4
_LEAST_RANK: Final = 4
_WARP: Final = 32
_BUSY_THREADS: Final = 1 << 18
_LEAST_SHARE: Final = 8  # packs for each thread, if a group is to be cut into parts


def lanes_for(count: int, groups: int, most: int = THREADS) -> int:
    """How many threads share each group's `count` items: a power of two that leaves each a few."""
    lanes = min(1 << (max(count - 1, 0) // 4).bit_length(), most)
    # A warp combines its values without a barrier.
    while lanes > _WARP and groups * lanes > _BUSY_THREADS and count < 32 * lanes:
        lanes //= 2
    return lanes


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
    gpu: Gpu, program: Program, shape: Shape, dtype: StorageType, purpose: Purpose, *forms: Form
) -> MapPlan:
    """`forms` are the operands' and then the outputs', whose last gives the order of the work."""
    axes = sorted(axes_of(shape, forms), key=lambda axis: -abs(axis.strides[-1]))
    walk, fields = _walk(merged(axes), [], forms)
    kernel = fields[0] and _map_kernel(gpu, program, dtype, walk, purpose, *_bare(forms))
    return MapPlan(kernel, fields[0], struct(*fields))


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
    walk, fields = _walk(reduced, kept, forms)
    groups, packs = math.prod(result), fields[0]
    # Neighbouring threads should read neighbouring elements.
    if kept and reduced and _distance(kept[0]) < _distance(reduced[0]):
        abreast = _WARP if groups * packs > _BUSY_THREADS else _WARP // 4
        lanes = lanes_for(packs, 1, THREADS // min(abreast, 1 << (groups - 1).bit_length()))
        step = THREADS // lanes
    else:
        lanes, step = lanes_for(packs, groups), 1
    tiles = -(-groups * lanes // THREADS)
    parts = max(1, min(_BUSY_THREADS // max(groups * lanes, 1), packs // (lanes * _LEAST_SHARE)))
    if parts > 1:
        fold, types = fold._replace(finish=None), (dtype,) * len(fold.terms.outputs)
        result = (parts, *result)
    places = layout(kept, walk.rank, _arrays(forms))
    grouping = struct(groups, lanes, step, tiles, parts, *places, *fields)
    kernel = _fold_kernel(gpu, fold, dtype, types, walk, *_bare(forms))
    return FoldPlan(kernel, tiles * parts * THREADS, grouping, result, types, parts > 1)


def _walk(axes: list[Axis], others: list[Axis], forms: Sequence[Form]) -> tuple[Walk, list[int]]:
    """Along `axes`, with the fields of its struct. The kernel also moves along the `others`."""
    arrays = _arrays(forms)
    inner, *outer = axes or [Axis(1, (0,) * arrays)]
    every, rank = [*axes, *others], max(len(outer), len(others), 1)
    elements = math.prod([axis.size for axis in every])
    if elements < LARGE:
        walk = Walk(max(rank, _LEAST_RANK))
    else:
        reach = sum([axis.size * max(map(abs, axis.strides)) for axis in every])
        steps = tuple([{0: "ZERO", 1: "ONE"}.get(step, "ANY") for step in inner.strides])
        pack = _PACK if inner.size >= _PACK else 1
        walk = Walk(rank, pack, steps, inner.size % pack == 0, max(reach, elements) < 1 << 30)
    in_row = -(-inner.size // walk.pack)
    packs = in_row * math.prod([axis.size for axis in outer])
    return walk, [packs, in_row, inner.size, *inner.strides, *layout(outer, walk.rank, arrays)]


def _arrays(forms: Sequence[Form]) -> int:
    return sum([isinstance(form, tuple) for form in forms])


def _distance(axis: Axis) -> int:
    return abs(axis.strides[0])


def _bare(forms: tuple[Form, ...]) -> list[Form]:
    """Without the strides, which a kernel takes as arguments."""
    return [(form[0], ()) if isinstance(form, tuple) else form for form in forms]


@lru_cache(4096)
def _map_kernel(
    gpu: Gpu, program: Program, dtype: StorageType, walk: Walk, purpose: Purpose, *forms: Form
) -> Kernel:
    return gpu.load(map_source(program, dtype, forms, walk, purpose), "run")


@lru_cache(4096)
def _fold_kernel(
    gpu: Gpu,
    fold: Fold,
    dtype: StorageType,
    types: tuple[StorageType, ...],
    walk: Walk,
    *forms: Form,
) -> Kernel:
    results = [(each, ()) for each in types]
    return gpu.load(fold_source(fold, dtype, forms, results, walk), "run")
