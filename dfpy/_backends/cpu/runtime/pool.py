"""The thread pool's native half.

The launching thread takes tasks from the front and workers take them from the back, so a thread
tends to meet the same part of a tensor in one kernel after another. The launcher waits only for
tasks that were begun: a worker that is asleep or has no core delays nobody.
"""

from __future__ import annotations

import sys
from typing import Final

import numpy as np

from dfpy._backends.cpu.compiler.intrinsics import (
    address,
    atomic_add,
    atomic_exchange,
    atomic_load,
    c_function,
    call_address,
    compare_exchange,
    pause,
    shift,
    stack_words,
    words,
    yield_core,
)
from dfpy._backends.cpu.compiler.lanes import I32, I64
from dfpy._backends.cpu.compiler.translation import Words, helper
from dfpy._backends.cpu.compiler.vectors import prefetch
from dfpy._backends.cpu.runtime import abi
from dfpy._backends.cpu.runtime.layouts import BODY, TYPE

# Some 200 microseconds: longer than the Python between two kernels of one training step.
_SPINS: Final = 8192
_AHEAD_BYTES: Final = 1 << 16  # of each stream: together, a part of the second-level cache
_HALF: Final = 1 << 32
_IS_LINUX: Final = sys.platform == "linux"
_CORE_WORDS: Final = 16  # of a set of cores

_as_integer = c_function("PyLong_AsLongLong", I64)
_error_is_set = c_function("PyErr_Occurred", I64)
_no_memory = c_function("PyErr_NoMemory", I64)
_bad_call = c_function("PyErr_BadArgument", I32)
_add_reference = c_function("Py_IncRef")
_release_gil = c_function("PyEval_SaveThread", I64)
_take_gil = c_function("PyEval_RestoreThread")
_acquire = c_function("PyThread_acquire_lock", I32)
_release = c_function("PyThread_release_lock")
_allocate = c_function("PyMem_RawMalloc", I64)
_free = c_function("PyMem_RawFree")
_current_core = c_function("sched_getcpu", I32)
_get_cores = c_function("sched_getaffinity", I32)
_set_cores = c_function("sched_setaffinity", I32)


def launch(state: Words, arguments: Words, count: int) -> int:
    """A Python built-in function, bound to the array that holds the pool's state."""
    pool = words(state[BODY])
    slots = stack_words(abi.MAX_SLOTS)
    if count * abi.ARRAY_SLOTS > abi.MAX_SLOTS:
        _bad_call()
        return 0
    _unpack(pool, arguments, count, slots)
    if _error_is_set():
        return 0
    kernel, tasks = slots[0], slots[1]

    # While another Python thread has the pool, this one works alone.
    has_pool = compare_exchange(pool, abi.BUSY, 0, 1)
    scratch = pool[abi.OWN_SCRATCH] if has_pool else _allocate(abi.SCRATCH_BYTES + 64)
    if not scratch:
        _no_memory()
        return 0
    thread = 0 if tasks == abi.BRIEF else _release_gil()
    if has_pool and tasks > 1:
        share_out(pool, kernel, address(shift(slots, 2)), tasks, scratch)
    else:
        call_address(kernel, address(shift(slots, 2)), 0, 1, aligned(scratch))
    if has_pool:
        atomic_exchange(pool, abi.BUSY, 0)
    else:
        _free(scratch)
    if thread:
        _take_gil(thread)

    none: int = pool[abi.NONE]
    _add_reference(none)
    return none


def work(worker: Words) -> None:
    """A worker thread's whole life. It never touches the interpreter."""
    pool, cores = words(worker[abi.POOL]), stack_words(_CORE_WORDS)
    is_first, place = address(worker) == address(shift(pool, abi.WORKERS)), (0, 0)
    while True:
        atomic_exchange(worker, abi.ASLEEP, 1)
        # Whoever clears ASLEEP for us also releases the lock, and then we must take it.
        if not _has_tasks(pool) or not atomic_exchange(worker, abi.ASLEEP, 0):
            _acquire(worker[abi.LOCK], np.int32(1))
        if _IS_LINUX:
            _leave(pool[abi.LAUNCHERS_CORE], cores)
        spins = 0
        while spins < _SPINS:
            if _run_one(pool, worker[abi.SCRATCH], True):
                spins = 0
            else:
                spins += 1
                if is_first:
                    place = _read_ahead(pool, place, True)
                else:
                    pause()


@helper
def _leave(core: int, allowed: Words) -> None:
    """Linux may wake a worker on its waker's core, and leave another idle for a second or more."""
    if core < 0 or _current_core() != core or _get_cores(np.int32(0), 8 * _CORE_WORDS, allowed):
        return
    kept = allowed[core >> 6]
    allowed[core >> 6] = kept & ~(1 << (core & 63))
    _set_cores(np.int32(0), 8 * _CORE_WORDS, allowed)  # refused if it has no other
    allowed[core >> 6] = kept
    _set_cores(np.int32(0), 8 * _CORE_WORDS, allowed)


@helper
def _unpack(pool: Words, arguments: Words, count: int, slots: Words) -> None:
    filled = 0
    for position in range(count):
        item = words(arguments[position])
        if item[TYPE] == pool[abi.ARRAY_TYPE]:
            for field in range(abi.ARRAY_SLOTS):
                slots[filled + field] = item[BODY + field]
            slots[filled + 1] &= _HALF - 1  # the rank is a C int, followed by padding
            filled += abi.ARRAY_SLOTS
        else:
            is_float = item[TYPE] == pool[abi.FLOAT_TYPE]
            slots[filled] = item[BODY] if is_float else _as_integer(arguments[position])
            filled += 1


@helper
def share_out(pool: Words, kernel: int, slots: int, tasks: int, scratch: int) -> None:
    pool[abi.KERNEL], pool[abi.SLOTS], pool[abi.TASKS] = kernel, slots, tasks
    pool[abi.FINISHED] = 0
    atomic_exchange(pool, abi.UNCLAIMED, tasks * _HALF)
    for number in range(min(pool[abi.WORKER_COUNT], tasks - 1)):
        worker = shift(pool, abi.WORKERS + abi.WORKER_WORDS * number)
        if atomic_load(worker, abi.ASLEEP) and atomic_exchange(worker, abi.ASLEEP, 0):
            if _IS_LINUX:
                pool[abi.LAUNCHERS_CORE] = _current_core()
            _release(worker[abi.LOCK])
    while _run_one(pool, scratch, False):
        pass
    spins, place = 0, (0, 0)
    while atomic_load(pool, abi.FINISHED) < tasks:
        spins += 1
        if spins < _SPINS:
            place = _read_ahead(pool, place, False)
        else:
            yield_core()


@helper
def _read_ahead(pool: Words, place: tuple[int, int], from_back: bool) -> tuple[int, int]:
    """A moment's wait, in which it fetches a little more of the upcoming matrix if there is one.

    The front's tasks begin at the start of each stream, and the back's in the middle. `place` is
    the matrix and the offset reached. A stale address does no harm, since nothing is loaded.
    """
    matrix, half = atomic_load(pool, abi.UPCOMING), pool[abi.UPCOMING_BYTES] // (2 * abi.STREAMS)
    offset = place[1] if place[0] == matrix else 0
    if offset < min(half, _AHEAD_BYTES):
        for stream in range(abi.STREAMS):
            prefetch(words(matrix + (2 * stream + from_back) * half + offset))
    pause()
    return matrix, offset + 64


@helper
def _has_tasks(pool: Words) -> bool:
    unclaimed: int = atomic_load(pool, abi.UNCLAIMED)
    return unclaimed % _HALF < unclaimed // _HALF


@helper
def _run_one(pool: Words, scratch: int, from_back: bool) -> bool:
    while True:
        unclaimed = atomic_load(pool, abi.UNCLAIMED)
        start, end = unclaimed % _HALF, unclaimed // _HALF
        if start >= end:
            return False
        if compare_exchange(
            pool, abi.UNCLAIMED, unclaimed, unclaimed + (-_HALF if from_back else 1)
        ):
            break
    # The job is read only now: it cannot end, or be replaced, until this task is finished.
    task = end - 1 if from_back else start
    call_address(pool[abi.KERNEL], pool[abi.SLOTS], task, pool[abi.TASKS], aligned(scratch))
    atomic_add(pool, abi.FINISHED, 1)
    return True


@helper
def aligned(memory: int) -> int:
    return (memory + 63) & -64
