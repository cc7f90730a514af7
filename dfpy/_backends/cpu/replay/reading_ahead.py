"""Keeps the memory busy between thin products, which is where decoding would lose its time.

Each is preceded by word of the next one's matrix, which threads fetch while they wait.
"""

from collections.abc import Sequence

from dfpy._backends.cpu.device import CPU
from dfpy._backends.cpu.replay.recorder import Launch
from dfpy._backends.cpu.runtime.plans import NOTHING, Streaming


def announced(launches: Sequence[Launch]) -> list[Launch]:
    matrices = [each.arguments[1] for each in launches if type(each.kernel) is Streaming]
    if not matrices[1:]:
        return list(launches)
    following = [(x.shape[1] * x.strides[1], x) for x in matrices[1:]] + [(0, NOTHING)]
    planner, upcoming, result = CPU.planner(), iter(following), []
    kernel = planner.kernel("runtime.replay.announce")
    for launch in launches:
        if type(launch.kernel) is Streaming:
            result.append(Launch(kernel, 1, [planner.pool, *next(upcoming)]))
        result.append(launch)
    return result
