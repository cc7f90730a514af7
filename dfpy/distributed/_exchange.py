"""The ranks' part in a mean of gradients. Eager and jitted calls make the same one."""

from __future__ import annotations

import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, Final, NamedTuple, TypeAlias, final

from dfpy._core.device import Array, Backend, Shape
from dfpy._core.primitive import Layout, as_constant
from dfpy._core.value import Number, Value
from dfpy._dtypes import WIDE, StorageType
from dfpy._errors import ArgumentError, DistributedError, JitError
from dfpy._ops.effects import Effect
from dfpy._ops.views import moved, narrow, reshape
from dfpy._spec.settings import read_setting
from dfpy.distributed._buckets import Bucket, buckets_of
from dfpy.distributed._group import Group, Terms, description
from dfpy.distributed._launch import current_group

OPERATION: Final = "average(grads)"
# A parameter's name, whether it is frozen, and its shape, dtype and device.
_Entry: TypeAlias = tuple[str, bool, Shape, StorageType, str]

# How many averages each model has had, by its serial.
_averages: Final = Counter[int]()


class Model(NamedTuple):
    """All that is known of the parameters but their numbers, in the order of their names."""

    serial: int  # its first parameter's
    entries: tuple[_Entry, ...]

    def buckets(self, unused: Sequence[int]) -> list[Bucket]:
        """For all the parameters but those at these places."""
        left_out = set(unused)
        parts = [(at, *each[2:]) for at, each in enumerate(self.entries) if at not in left_out]
        return buckets_of(tuple(parts))


def shares_of(weights: Sequence[float]) -> list[float]:
    """Terms are scaled before they are added, so a sum overflows only if the mean does."""
    if not (largest := max(weights)):
        raise ArgumentError(
            "average: the weight is 0 on every rank, so there is no mean. Skip an empty batch."
        )
    total = sum([weight / largest for weight in weights])
    return [weight / largest / total for weight in weights]


def exchanged(
    group: Group, model: Model, values: Sequence[Value], own: Sequence[Value | None], weight: float
) -> list[Value | None]:
    """For each of `values` the mean gradient, or `None` if no rank that counts has one."""
    share, unused = _negotiate(group, model, values, _missing(own), weight, is_jitted=False)
    gradients = [each.data if each and share else None for each in own]
    means: list[Value | None] = [None] * len(own)
    with group.transferring():
        for bucket in model.buckets(unused):
            device = values[bucket.members[0].place].device
            sums = device.empty(*bucket.layout)
            group.sum(device, partial(bucket.pack, device, gradients, share), sums)
            for place, shape, start, stop in bucket.members:
                part = device.index(sums, (slice(start, stop),))
                means[place] = Value(device.reshape(part, shape), device)
    return means


def traced(
    model: Model, values: Sequence[Value], own: Sequence[Value | None], weight: Value | float
) -> list[Value | None]:
    """`exchanged`, as a step of a compiled function. Its results are those that `own` has."""
    device, op = values[0].device, _Average(model, _missing(own))
    count = moved(weight, device, WIDE) if isinstance(weight, Value) else Number(weight, device)
    results = as_constant(op, count, *values, *filter(None, own))
    means: list[Value | None] = [None] * len(own)
    for bucket, sums in zip(model.buckets(op.missing), results):
        for place, shape, start, stop in bucket.members:
            means[place] = reshape(as_constant, narrow(as_constant, sums, 0, start, stop), shape)
    return means


@final
class _Average(Effect):
    """Takes the weight, the parameters, and the gradients that are not missing. Gives buckets."""

    model: Model
    missing: tuple[int, ...]
    is_rehearsal: bool = False

    name = "average"

    def layouts(self) -> list[Layout]:
        return [bucket.layout for bucket in self.model.buckets(self.missing)]

    def rehearsal(self) -> Effect:
        return replace(self, is_rehearsal=True)

    def perform(self, device: Backend, operands: Sequence[Any], results: Sequence[Array]) -> None:
        weight, *arrays = operands
        count, given, missing = len(self.model.entries), iter(arrays), set(self.missing)
        values = [Value(next(given), device) for _ in range(count)]
        own = [None if place in missing else next(given) for place in range(count)]
        with (Group() if self.is_rehearsal else current_group()).meeting(OPERATION) as group:
            share = 1.0
            if not self.is_rehearsal:
                if not isinstance(weight, float):
                    weight = read_setting("average", "weight", device.to_host(weight).item())
                share, _ = _negotiate(
                    group, self.model, values, self.missing, weight, is_jitted=True
                )
            gradients = own if share else [None] * count
            with group.transferring():
                for bucket, sums in zip(self.model.buckets(self.missing), results):
                    group.sum(device, partial(bucket.pack, device, gradients, share), sums)


def _missing(own: Sequence[Value | None]) -> tuple[int, ...]:
    return tuple([place for place, gradient in enumerate(own) if gradient is None])


def _negotiate(
    group: Group,
    model: Model,
    values: Sequence[Value],
    missing: tuple[int, ...],
    weight: float,
    *,
    is_jitted: bool,
) -> tuple[float, list[int]]:
    """This rank's share, and the places for which no rank that counts has a gradient."""
    _averages[model.serial] += 1
    # At powers of 2, so that its cost fades, and an early slip is found early.
    wants_comparison = _averages[model.serial].bit_count() == 1
    absent = sum([1 << place for place in missing])  # as bits, a large model's fit in a header
    offers = group.agree(_terms(model.entries), (weight, absent, is_jitted, wants_comparison))
    weights, absences, jitted, wishes = zip(*offers)
    shares, unused = shares_of(weights), -1
    for share, each in zip(shares, absences):
        unused &= each if share else -1
    for rank, each in enumerate(absences):
        if jitted[rank] and each != unused:
            raise _other_gradients(model, rank, each, unused)
    group.connect({value.device.name: value.device for value in values}.values())
    if any(wishes):
        _compare(group, model, values)
    return shares[group.rank], [at for at in range(unused.bit_length()) if unused >> at & 1]


@lru_cache(32)
def _terms(entries: tuple[_Entry, ...]) -> Terms:
    return {each[0]: "frozen " * each[1] + description(*each[2:]) for each in entries}


def _other_gradients(model: Model, rank: int, absent: int, unused: int) -> JitError:
    place = (absent ^ unused).bit_length() - 1
    own, others = ("no", "another rank") if absent >> place & 1 else ("a", "no rank that counts")
    return JitError(
        f"average: the jitted step on rank {rank} has {own} gradient for "
        f"{model.entries[place][0]}, and {others} has one. A compiled step cannot change which "
        "parameters it updates. Use the same ones on every rank, or average outside it."
    )


def _compare(group: Group, model: Model, values: Sequence[Value]) -> None:
    """A mean of gradients that were taken at different weights is the gradient of nothing."""
    names = [entry[0] for entry in model.entries]
    first, *others = group.agree({}, [zlib.crc32(v.to_host().tobytes()) for v in values])
    for rank, checksums in enumerate(others, 1):
        if differing := [name for name, a, b in zip(names, first, checksums) if a != b]:
            del _averages[model.serial]  # so a retry is compared too
            raise DistributedError(
                f"average: {differing[0]} has different values on ranks 0 and {rank}, as do "
                f"{len(differing) - 1} other parameters. Call broadcast(model, opt) after making "
                "or loading them, and give every rank the same update, from averaged gradients."
            )
