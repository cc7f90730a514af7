"""Running sums and the first elements in order, of contiguous arrays."""

from __future__ import annotations

from dfpy._backends.cpu.compiler.intrinsics import share, shift
from dfpy._backends.cpu.compiler.translation import FloatArray, Floats, IntArray, Words, helper


def cumsum(
    task: int, tasks: int, scratch: Words, outer: int, length: int, inner: int, totals: FloatArray
) -> None:
    """In place, along the middle axis."""
    first, last = share(outer, task, tasks, 1)
    for number in range(first, last):
        slab = shift(totals.data, number * length * inner)
        if inner == 1:
            total = slab[0]
            for i in range(1, length):
                slab[i] = total = total + slab[i]
        else:
            for i in range(1, length):
                row, above = shift(slab, i * inner), shift(slab, (i - 1) * inner)
                for j in range(inner):
                    row[j] += above[j]


def topk(
    task: int,
    tasks: int,
    scratch: Words,
    rows: int,
    length: int,
    k: int,
    largest: int,
    source: FloatArray,
    out: IntArray,
) -> None:
    """The positions in each row. They are kept as a heap whose root is the one that comes last."""
    first, last = share(rows, task, tasks, 1)
    for number in range(first, last):
        row, heap = shift(source.data, number * length), shift(out.data, number * k)
        for at in range(k - 1, -1, -1):
            _sink(row, heap, k, at, at, largest)
        for position in range(k, length):
            if _leads(row, position, heap[0], largest):
                _sink(row, heap, k, 0, position, largest)
        for size in range(k - 1, 0, -1):
            position, heap[size] = heap[size], heap[0]
            _sink(row, heap, size, 0, position, largest)


@helper
def _leads(row: Floats, first: int, second: int, largest: int) -> bool:
    high, low = (row[first], row[second]) if largest else (row[second], row[first])
    if high < low:
        return False
    is_tie = high == low or (high != high and low != low)
    return first < second if is_tie else high > low or high != high


@helper
def _sink(row: Floats, heap: Words, size: int, at: int, position: int, largest: int) -> None:
    """Put `position` in the hole `at`, or below it."""
    child = 2 * at + 1
    while child < size:
        if child + 1 < size and _leads(row, heap[child], heap[child + 1], largest):
            child += 1
        if not _leads(row, position, heap[child], largest):
            break
        heap[at] = heap[child]
        at, child = child, 2 * child + 1
    heap[at] = position
