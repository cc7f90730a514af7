"""Orders steps."""

import heapq
from collections.abc import Sequence

from dfpy._jit.graph import Step


def in_dependency_order(steps: Sequence[Step]) -> list[Step]:
    """As near to the given order as can be, with each step after those whose results it reads."""
    maker = {result: number for number, step in enumerate(steps) for result in step.results}
    waits = [{maker[x.buffer] for x in step.operands if x.buffer in maker} for step in steps]
    followers: list[list[int]] = [[] for _ in steps]
    for number, awaited in enumerate(waits):
        for earlier in awaited:
            followers[earlier].append(number)
    ready, ordered = [number for number, awaited in enumerate(waits) if not awaited], []
    while ready:
        number = heapq.heappop(ready)
        ordered.append(steps[number])
        for later in followers[number]:
            waits[later].remove(number)
            if not waits[later]:
                heapq.heappush(ready, later)
    assert len(ordered) == len(steps)
    return ordered
