"""Reductions over any axes, as launches that each reduce one run of adjacent axes."""

import itertools
import math
from collections.abc import Sequence
from typing import Final, NamedTuple

from dfpy._devices.cpu import abi
from dfpy._devices.cpu.plans import ELEMENT_GRAIN, Plan, Planner, remembered
from dfpy._devices.cpu.storage import CpuStorage
from dfpy._devices.interface import Array, Reduction, Shape, StorageType
from dfpy._devices.interface.reductions import group_size
from dfpy._dtypes import WIDE
from dfpy._shapes import rules

# Long reductions are cut into chunks of about this many elements.
_CHUNK: Final = 1 << 16
_REDUCTIONS: Final = {"sum": abi.SUM, "mean": abi.SUM, "max": abi.MAX, "min": abi.MIN}


class _Stage(NamedTuple):
    sizes: tuple[int, int, int, int]  # outer, length, inner and chunks
    groups: Shape  # the operand's shape, with 1 for the axes that this stage reduces
    partials: Shape  # the same, with the chunks on one of those axes
    is_last: bool


class Reordering(NamedTuple):
    """The permutations that take an array to the order of its memory, and back."""

    order: Shape
    axes: Shape  # where the reduced axes then are
    back: Shape
    group_order: Shape  # the same two for an array that lacks the reduced axes
    group_back: Shape


class CpuStages(CpuStorage):
    """These take contiguous F32 or F64 arrays that are not empty."""

    def reduce_in_stages(
        self,
        reduction: Reduction,
        array: Array,
        axes: Shape,
        factor: float = 1.0,
        dtype: StorageType | None = None,
    ) -> Array:
        """A sum is also multiplied by `factor`. The result has `dtype`, or else the array's."""
        planner = self._planner or self._start()
        types = array.dtype, array.dtype if dtype is None else dtype
        for allocate, arguments in _plans(planner, reduction, array.shape, axes, types, factor):
            source, array = array, allocate()
            planner.launch(*arguments, source, array)
        return array

    def _about_centres(
        self, kind: int, array: Array, other: Array, axes: Shape, centre: Array, scale: Array
    ) -> Sequence[Array]:
        """The one or two results of `kernels.distances` for each group."""
        planner = self._planner or self._start()
        stage = _stage(array.shape, axes)
        shape = centre.shape if stage.is_last else stage.partials
        if centre.size != math.prod(stage.groups):
            kept = rules.reduce(array.shape, axes, keepdims=True)
            centre, scale = (
                self.broadcast(self.reshape(each, kept), stage.groups) for each in (centre, scale)
            )
        results = [self.empty(shape, WIDE) for _ in range(1 if kind == abi.FIRST_MATCH else 2)]
        planner.launch(
            *launcher(planner, "distances.run", array.dtype, array.size),
            *(kind, *stage.sizes, array, other, self._doubles(centre), self._doubles(scale)),
            *(results[0], results[-1]),
        )
        if stage.is_last:
            return results
        merge: Reduction = "min" if kind == abi.FIRST_MATCH else "sum"
        return [self.reduce_in_stages(merge, partials, axes) for partials in results]

    def _doubles(self, array: Array) -> Array:
        is_ready = array.dtype == WIDE and array.flags.c_contiguous
        return array if is_ready else self.copy(array, WIDE)


@remembered
def launcher(planner: Planner, kernel: str, dtype: StorageType, size: int) -> tuple[int, int]:
    """A launch's first arguments, for a kernel that passes over `size` elements."""
    return planner.kernel(kernel, dtype.name), planner.tasks(size // ELEMENT_GRAIN)


def reordering(array: Array, axes: Shape) -> Reordering | None:
    """`None` unless the array is a permuted view of a contiguous one."""
    if array.flags.c_contiguous:
        return None
    order = tuple(sorted(range(array.ndim), key=lambda axis: -array.strides[axis]))
    if not array.transpose(order).flags.c_contiguous:
        return None
    group_back = _inverse([axis for axis in order if axis not in axes])
    moved = tuple([at for at, axis in enumerate(order) if axis in axes])
    return Reordering(order, moved, _inverse(order), _inverse(group_back), group_back)


def _inverse(order: Sequence[int]) -> Shape:
    return tuple(sorted(range(len(order)), key=order.__getitem__))


def runs(shape: Shape, axes: Shape) -> list[tuple[bool, list[int]]]:
    """Adjacent axes that are all reduced or all kept, and which. Axes of size 1 are left out."""
    longer = [axis for axis, size in enumerate(shape) if size > 1]
    return [(key, list(run)) for key, run in itertools.groupby(longer, axes.__contains__)]


@remembered
def _stage(shape: Shape, axes: Shape) -> _Stage:
    """The longest run goes first, which leaves the fewest partial results."""
    reduced = [run for is_reduced, run in runs(shape, axes) if is_reduced]
    if not reduced:
        return _Stage((1, 1, math.prod(shape), 1), shape, shape, is_last=True)
    run = max(reduced, key=lambda run: math.prod(shape[run[0] : run[-1] + 1]))
    before, inside, after = shape[: run[0]], shape[run[0] : run[-1] + 1], shape[run[-1] + 1 :]
    length, inner = math.prod(inside), math.prod(after)
    chunks = max(1, min(length * inner // _CHUNK, length // 256))
    rest = (1,) * (len(inside) - 1) + after
    return _Stage(
        (math.prod(before), length, inner, chunks),
        (*before, 1, *rest),
        (*before, chunks, *rest),
        is_last=len(reduced) == chunks == 1,
    )


@remembered
def _plans(
    planner: Planner,
    reduction: Reduction,
    shape: Shape,
    axes: Shape,
    types: tuple[StorageType, StorageType],
    factor: float,
) -> list[Plan]:
    count = group_size(shape, axes)
    # Partial sums are kept in a unit so large that they cannot overflow.
    unit = 1.0 if _stage(shape, axes).is_last else 2.0 ** count.bit_length()
    plans: list[Plan] = []
    while True:
        stage = _stage(shape, axes)
        source, target = WIDE if plans else types[0], types[1] if stage.is_last else WIDE
        if stage.is_last:
            scaling = float(count if reduction == "mean" else 1), factor * unit
            allocate = planner.allocator(rules.reduce(shape, axes, keepdims=False), target)
        else:
            scaling = 1.0, 1.0 if plans else 1 / unit
            allocate = planner.allocator(stage.partials, target)
        kernel = planner.kernel("reduce.run", source.name)
        tasks = planner.tasks(math.prod(shape) // (2 * ELEMENT_GRAIN))
        settings = _REDUCTIONS[reduction], *stage.sizes, *scaling, target.itemsize
        plans.append(Plan(allocate, (kernel, tasks, *settings)))
        if stage.is_last:
            return plans
        shape = stage.partials
