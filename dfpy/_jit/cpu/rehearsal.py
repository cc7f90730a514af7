"""A CPU device that computes nothing, and notes the launches that it would have made."""

from __future__ import annotations

import copy
import math
import sys
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, ClassVar, Final, NamedTuple, Never, final

import numpy as np

from dfpy._devices.cpu.device import CPU, CpuDevice
from dfpy._devices.cpu.plans import Planner
from dfpy._devices.interface import Array, Shape, StorageType


class NeedsNumPy(Exception):
    """The primitive computes with NumPy, so it cannot be replayed natively."""


@final
@dataclass(eq=False)
class Block:
    """Memory that a launch uses. Where it lies is decided later."""

    size: int


class Place(NamedTuple):
    """An array within a block."""

    block: Block
    offset: int
    shape: Shape
    strides: Shape
    dtype: StorageType


class Launch(NamedTuple):
    kernel: int
    tasks: int
    arguments: Sequence[Any]  # places, constant arrays and numbers


def _refuse(*_: object, **__: object) -> Never:
    raise NeedsNumPy


class _Blank(np.ndarray[Any, Any]):
    """A read-only array over untouched memory. It can be viewed, but not computed with."""

    __array_ufunc__ = __setitem__ = __float__ = __int__ = __bool__ = __index__ = _refuse
    fill = item = tolist = astype = copy = argmax = argmin = _refuse

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        _refuse()

    def __getitem__(self, index: Any) -> Any:
        items = index if isinstance(index, tuple) else (index,)
        if not all(isinstance(item, int | slice | type(...) | None) for item in items):
            _refuse()
        result = super().__getitem__(index)
        return result if isinstance(result, _Blank) else _refuse()


class _NoNumPy:
    __getattr__: ClassVar[Any] = _refuse


class _Memory(np.ndarray[Any, Any]):
    block: Block


class _Noted(threading.local):
    launches: list[Launch]


_noted: Final = _Noted()


def _blank(shape: Shape, dtype: StorageType) -> Array:
    size = math.prod(shape) * dtype.itemsize
    memory = _Memory(size + 1, np.uint8)  # so that even an empty array has its own address
    memory.flags.writeable, memory.block = False, Block(size)
    return _Blank(shape, dtype, memory)


def place_of(array: Array) -> Place | None:
    """`None` for a constant."""
    owner: Any = array
    while getattr(owner, "base", None) is not None:
        owner = owner.base
    if type(owner) is not _Memory:
        return _refuse() if isinstance(array, _Blank) else None
    offset = CPU.address(array) - CPU.address(owner)
    return Place(owner.block, offset, array.shape, array.strides, array.dtype)


def _note(kernel: int, tasks: int, *arguments: Any) -> None:
    noted = [
        (place_of(each) or each) if isinstance(each, np.ndarray) else each for each in arguments
    ]
    _noted.launches.append(Launch(kernel, tasks, noted))


@lru_cache(1)
def _noting_planner(real: Planner) -> Planner:
    """Plans are cached by their planner, so all rehearsals share one, which holds none of them."""
    planner: Any = copy.copy(real)
    planner.allocator, planner.launch = partial(partial, _blank), _note
    planner.streams_from = sys.maxsize  # a result may come to lie over state, at any address
    noting: Planner = planner
    return noting


class Rehearsal(CpuDevice):
    def __init__(self) -> None:
        super().__init__()
        self._xp = _NoNumPy()  # type: ignore[assignment]
        self._small = self._small_product = 0
        self._planner = _noting_planner(CPU.planner())
        self.failed = np.zeros(1, np.int64)

    def start_noting(self) -> list[Launch]:
        """The list to which this thread's launches go from now on."""
        _noted.launches = []
        return _noted.launches

    def empty(self, shape: Shape, dtype: StorageType) -> Array:
        return _blank(shape, dtype)

    def broadcast(self, array: Array, shape: Shape) -> Array:
        return np.broadcast_to(np.asarray(array), shape).view(type(array))

    def restride(self, array: Array, shape: Shape, strides: Shape, offset: int) -> Array:
        return super().restride(array, shape, strides, offset).view(type(array))

    def _flag(self) -> Array:
        return self.failed
