"""Runs a list of recorded launches, with no Python between them.

The code is a run of records, ended by a 0. Each is a kernel, its tasks, its numbers of slots and of
links, the slots, and the links. A link is a slot and a position in the tuple `given`: the slot
holds an offset, to which that array's address, or that float's bits, are added.
"""

from __future__ import annotations

from dfpy._backends.cpu.compiler.intrinsics import address, call_address, shift, stack_words, words
from dfpy._backends.cpu.compiler.translation import IntArray, RemainingSlots, Words, helper
from dfpy._backends.cpu.runtime import abi
from dfpy._backends.cpu.runtime.layouts import BODY, FIRST_ITEM
from dfpy._backends.cpu.runtime.pool import aligned, share_out


def run(
    task: int,
    tasks: int,
    scratch: Words,
    pool: IntArray,
    code: IntArray,
    given: int,
    failed: IntArray,
) -> None:
    """It stops after a launch that sets `failed`."""
    slots, record = stack_words(abi.MAX_SLOTS), code.data
    has_pool = address(scratch) == aligned(pool.data[abi.OWN_SCRATCH])
    while record[0] and not failed.data[0]:
        kernel, count = record[0], record[1]
        record = _link(record, given, slots)
        if has_pool and count > 1:
            share_out(pool.data, kernel, address(slots), count, address(scratch))
        else:
            call_address(kernel, address(slots), 0, 1, address(scratch))


def repeat(
    task: int,
    tasks: int,
    scratch: Words,
    pool: IntArray,
    times: int,
    kernel: int,
    count: int,
    slots: RemainingSlots,
) -> None:
    """Launches a kernel of `count` tasks so many times, with the round as its first argument."""
    has_pool = address(scratch) == aligned(pool.data[abi.OWN_SCRATCH])
    for number in range(times):
        slots[0] = number
        if has_pool and count > 1:
            share_out(pool.data, kernel, address(slots), count, address(scratch))
        else:
            call_address(kernel, address(slots), 0, 1, address(scratch))


def announce(
    task: int, tasks: int, scratch: Words, pool: IntArray, size: int, matrix: IntArray
) -> None:
    """Tells the threads that wait what to read ahead."""
    pool.data[abi.UPCOMING], pool.data[abi.UPCOMING_BYTES] = address(matrix.data), size


def tiles(task: int, tasks: int, scratch: Words, codes: IntArray, given: int) -> None:
    """`codes` holds the addresses of independent lists, each of which one thread runs whole."""
    slots, count = stack_words(abi.MAX_SLOTS), codes.shape[0]
    for number in range(count * task // tasks, count * (task + 1) // tasks):
        record = words(codes.data[number])
        while record[0]:
            kernel = record[0]
            record = _link(record, given, slots)
            call_address(kernel, address(slots), 0, 1, address(scratch))


@helper
def _link(record: Words, given: int, slots: Words) -> Words:
    """Fills `slots`, and gives the next record. Position -1 links to the tuple itself."""
    count, links = record[2], shift(record, 4 + record[2])
    for at in range(count):
        slots[at] = record[4 + at]
    for at in range(0, 2 * record[3], 2):
        position = links[at + 1]
        base = given if position < 0 else words(words(given)[FIRST_ITEM + position])[BODY]
        slots[links[at]] += base
    following: Words = shift(links, 2 * record[3])
    return following
