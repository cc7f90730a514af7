"""How a program is launched for given shapes. Plans are cached, since training repeats them."""

import math
from functools import lru_cache
from typing import Final, NamedTuple

from dfpy._devices.cuda.gpu import Gpu, Kernel
from dfpy._devices.cuda.layouts import (
    Axis,
    Form,
    axes_of,
    lanes_for,
    layout,
    merged,
    struct,
)
from dfpy._devices.cuda.rendering import PACK, Fold, fold_source, map_source
from dfpy._devices.cuda.sources import THREADS
from dfpy._devices.interface import Array, Shape, StorageType
from dfpy._expressions.program import Program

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
