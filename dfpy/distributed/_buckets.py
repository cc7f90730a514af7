"""Lays many gradients end to end, so that they are summed in a few large transfers."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate
from math import prod
from typing import Final, NamedTuple

from dfpy._core.device import Array, Backend, Shape
from dfpy._core.primitive import Layout
from dfpy._core.state import commit
from dfpy._dtypes import StorageType
from dfpy._expressions.nodes import inputs
from dfpy._expressions.program import Program

# Gradients are packed together up to this size. A larger one travels alone.
BUCKET_BYTES = 1 << 22
_sum, _gradient, _share = inputs(3)
_SCALED: Final = Program(_gradient * _share, also_reads=[0])
_ADDED: Final = Program(_sum + _gradient * _share)


class Member(NamedTuple):
    place: int  # among the parameters
    shape: Shape
    start: int
    stop: int


class Bucket(NamedTuple):
    """Its members have one device and one dtype."""

    layout: Layout
    members: list[Member]

    def pack(
        self,
        device: Backend,
        gradients: Sequence[Array | None],
        share: float,
        target: Array,
        first: int,
        adds: bool,
    ) -> None:
        """A `Packer` of `share` times the gradients, among which `None` stands for zeros."""
        last, program = first + target.size, _ADDED if adds else _SCALED
        for place, _, start, stop in self.members:
            low, high = max(start, first), min(stop, last)
            if low >= high:
                continue
            part = device.index(target, (slice(low - first, high - first),))
            if (gradient := gradients[place]) is None:
                if not adds:
                    device.write(part, device.full(part.shape, 0, part.dtype))
                continue
            gradient = device.reshape(gradient, (stop - start,))
            if high - low < stop - start:
                gradient = device.index(gradient, (slice(low - start, high - start),))
            (result,), fill = device.plan_update(program, [part], (gradient, share), True)
            commit([fill])
            if result is not part:  # NumPy has computed it
                device.write(part, result)


@lru_cache(32)
def buckets_of(parts: tuple[tuple[int, Shape, StorageType, str], ...]) -> list[Bucket]:
    """Each part is a parameter's place, shape, dtype and device."""
    buckets = []
    for together in _sorted_out(parts):
        places, shapes, dtypes, _ = zip(*[parts[at] for at in together])
        edges = [0, *accumulate(map(prod, shapes))]
        members = list(map(Member, places, shapes, edges, edges[1:]))
        buckets.append(Bucket(Layout((edges[-1],), dtypes[0]), members))
    return buckets


def _sorted_out(parts: Sequence[tuple[int, Shape, StorageType, str]]) -> Iterator[list[int]]:
    filling: dict[object, tuple[list[int], int]] = {}
    for at, (_, shape, dtype, device) in enumerate(parts):
        kind, size = (device, dtype), prod(shape) * dtype.itemsize
        if size >= BUCKET_BYTES:
            yield [at]
            continue
        together, filled = filling.setdefault(kind, ([], 0))
        together.append(at)
        filling[kind] = together, filled + size
        if filled + size >= BUCKET_BYTES:
            yield filling.pop(kind)[0]
    yield from (together for together, _ in filling.values())
