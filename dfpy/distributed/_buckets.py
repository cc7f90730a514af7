"""Sums many gradients in a few large messages."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Final, TypeAlias

from dfpy._core.device import Array
from dfpy._core.value import Value
from dfpy._dtypes import computing_type
from dfpy._expressions.nodes import inputs
from dfpy._expressions.program import Program
from dfpy._ops.views import Place
from dfpy.distributed._group import Group

# A parameter's value, and this rank's gradient for it.
_Part: TypeAlias = tuple[Value, Value | None]

# Gradients are packed together up to this size. A larger one travels alone, which spares a copy.
BUCKET_BYTES = 1 << 22
_x, _share = inputs(2)
_SCALED: Final = Program(_x * _share)


def summed(group: Group, parts: Sequence[_Part], share: float) -> list[Value]:
    """For each part, the sum over the ranks of `share` times its gradient, with `None` as zeros.

    The results are views of the buckets, so beyond them only one bucket's memory is needed.
    """
    sums: dict[int, Value] = {}
    for places in _buckets([value for value, _ in parts]):
        sums.update(zip(places, _summed_bucket(group, [parts[at] for at in places], share)))
    return [sums[place] for place in range(len(parts))]


def _buckets(values: Sequence[Value]) -> Iterator[list[int]]:
    """The places of values that travel together, which have one device and one dtype."""
    filling: dict[object, tuple[list[int], int]] = {}
    for place, value in enumerate(values):
        kind, size = (value.device, value.data.dtype), value.data.nbytes
        if size >= BUCKET_BYTES:
            yield [place]
            continue
        places, filled = filling.setdefault(kind, ([], 0))
        places.append(place)
        filling[kind] = places, filled + size
        if filled + size >= BUCKET_BYTES:
            yield filling.pop(kind)[0]
    yield from (places for places, _ in filling.values())


def _summed_bucket(group: Group, parts: Sequence[_Part], share: float) -> list[Value]:
    device, dtype = parts[0][0].device, parts[0][0].data.dtype
    edges = [0, *accumulate(value.data.size for value, _ in parts)]
    spans, shape = [(slice(*each),) for each in pairwise(edges)], (edges[-1],)
    present = [(each.data, span) for (_, each), span in zip(parts, spans) if each is not None]
    wide = computing_type(dtype)  # in F16, small shares would vanish, and each sum would round

    def flat(array: Array) -> Array:
        return device.reshape(array, (array.size,))

    if not present:
        bucket = device.full(shape, 0, wide)
    else:
        packed = present[0][0]
        if len(parts) > 1:
            packed = device.run(
                Place(shape, [s for _, s in present]), *[flat(a) for a, _ in present]
            )
        (scaled,) = device.map(_SCALED, [packed, share], packed.shape, wide)
        bucket = flat(device.contiguous(scaled))
    group.sum(device, bucket)
    if wide != dtype:
        bucket = device.copy(bucket, dtype)
    return [
        Value(device.reshape(device.index(bucket, span), value.data.shape), device)
        for (value, _), span in zip(parts, spans)
    ]
