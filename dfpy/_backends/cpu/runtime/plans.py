"""How a kernel is launched for given shapes. Plans are cached, since training repeats them."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, Final, NamedTuple, TypeVar, cast

import numpy as np

from dfpy._backends.cpu.runtime.buffers import Allocator, BufferPool
from dfpy._dtypes import StorageType

F = TypeVar("F", bound=Callable[..., Any])

# Up to this size NumPy takes microseconds, and nothing is compiled for the work.
SMALL: Final = 64
SMALL_PRODUCT: Final = 512  # multiplications
# The work that is worth handing to another thread: some ten microseconds of it.
ELEMENT_GRAIN: Final = 1 << 14
PRODUCT_GRAIN: Final = 1 << 19  # multiplications
_MOVE: Final = 5  # instructions that take as long as reading or writing an element
_PASS_GRAIN: Final = 5 << 17  # instructions
NOTHING: Final = np.zeros(())  # stands for an array argument that a kernel will not use


class Plan(NamedTuple):
    allocate: Allocator  # for the result
    arguments: tuple[object, ...]  # the launch's first ones: all that follow from shapes


class Streaming(int):
    """The address of a kernel that is bound by reading its second argument, a matrix, once."""


class Planner:
    """What plans are made from. Making one loads LLVM and starts the threads."""

    def __init__(self, buffers: BufferPool) -> None:
        from dfpy._backends.cpu.compiler.host import host
        from dfpy._backends.cpu.runtime import native

        threads = native.ThreadPool()
        self.allocator = buffers.allocator
        self.launch, self.tasks, self.threads = threads.launch, threads.tasks, threads.threads
        # From so many bytes on, a fresh result would not stay in the cache anyway. Writing past the
        # cache spares reading what it replaces.
        self.streams_from = 1 << 23
        self.pool, self.host = threads.state, host()
        self.kernel, self.vector_loop = native.kernel, native.vector_loop
        self.stencil = native.stencil


def grains(size: int, arrays: int, operations: int) -> int:
    """Of a pass over `size` elements of so many arrays, with so many instructions for each.

    What one thread has written, the next kernel's may have to fetch from its cache. So a pass that
    only moves its elements must be long to gain by sharing.
    """
    return size * max(operations, _MOVE * arrays) // _PASS_GRAIN


def cached_plan(make_plan: F) -> F:
    return cast("F", lru_cache(4096)(make_plan))


@cached_plan
def launcher(planner: Planner, kernel: str, dtype: StorageType, size: int) -> tuple[int, int]:
    """A launch's first arguments, for a kernel that passes over `size` elements."""
    return planner.kernel(kernel, dtype.name), planner.tasks(size // ELEMENT_GRAIN)
