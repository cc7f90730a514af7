"""Joining arrays, and picking from them, on the CPU."""

import math
from collections.abc import Sequence
from typing import Final

from dfpy._devices.cpu.plans import ELEMENT_GRAIN, Planner, remembered
from dfpy._devices.cpu.storage import CARRIERS, MOVE_GRAIN, CpuStorage
from dfpy._devices.interface import Array, StorageType
from dfpy._devices.interface.indexing import Lookup

# Every task of a scatter along the first axis reads all the indices, so it takes slices this long
# for more threads to pay.
_SHARED_SLICE: Final = 32


class CpuIndexing(CpuStorage):
    def triangle(self, array: Array, diagonal: int, *, lower: bool) -> Array:
        if array.size <= self._small:
            return super().triangle(array, diagonal, lower=lower)
        planner = self._planner or self._start()
        kernel = planner.kernel("strided.triangle", CARRIERS[array.itemsize])
        result = self.empty(array.shape, array.dtype)
        tasks = planner.tasks(array.size // MOVE_GRAIN)
        planner.launch(kernel, tasks, result, self.contiguous(array), array.size, diagonal, lower)
        return result

    def _join(self, arrays: Sequence[Array], axis: int, result: Array) -> None:
        if result.size <= self._small * len(arrays):
            self._xp.concatenate(arrays, axis, result)
        else:
            super()._join(arrays, axis, result)

    def _gather(self, table: Array, indices: Array, picked: Array, lookup: Lookup) -> None:
        if table.size and picked.size and self._is_worth_a_kernel(picked.size):
            self._look_up(table, indices, picked, lookup, False)
        else:
            super()._gather(table, indices, picked, lookup)

    def _scatter(self, table: Array, indices: Array, picked: Array, lookup: Lookup) -> None:
        if table.size and picked.size and self._is_worth_a_kernel(max(table.size, picked.size)):
            self._look_up(table, indices, picked, lookup, True)
        else:
            super()._scatter(table, indices, picked, lookup)

    def _is_worth_a_kernel(self, size: int) -> bool:
        """The kernel is faster at any size, with the same bits, but small work loads no LLVM."""
        return size > self._small or self._planner is not None

    def _look_up(
        self, table: Array, indices: Array, picked: Array, lookup: Lookup, scatters: bool
    ) -> None:
        planner = self._planner or self._start()
        failed = self._flag()
        arguments = _lookup_plan(planner, lookup, table.dtype, scatters)
        planner.launch(*arguments, table, indices, picked, failed)
        if failed[0]:
            self._checked(indices, lookup)


@remembered
def _lookup_plan(
    planner: Planner, lookup: Lookup, dtype: StorageType, scatters: bool
) -> tuple[int, ...]:
    _, table, picked, axis, depth, is_elementwise, wraps, padding = lookup
    element = dtype.name if scatters and dtype.kind == "i" else CARRIERS[dtype.itemsize]
    tasks = planner.tasks((math.prod(picked) + scatters * math.prod(table)) // ELEMENT_GRAIN)
    if scatters and axis == 0 and (is_elementwise or math.prod(table[depth:]) < _SHARED_SLICE):
        tasks = min(tasks, 1)
    settings = axis, depth, is_elementwise, wraps, padding is not None, padding or 0
    return planner.kernel("lookup.run", element), tasks, scatters, *settings
