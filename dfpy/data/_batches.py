"""The order in which examples are visited, and how far a run has come in it."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping
from typing import Any, Generic, NamedTuple, Required, Self, TypedDict, TypeVar, Unpack, overload

import numpy as np

from dfpy._backends import resolve
from dfpy._checkpoints.saveable import Saveable
from dfpy._checkpoints.scalars import restored_count, saved_number
from dfpy._core.device import Array, Call, Device
from dfpy._core.state import Cell
from dfpy._core.value import Value
from dfpy._errors import CheckpointError, OperandError, ShapeError
from dfpy._spec.settings import read_count
from dfpy._spec.wording import counted
from dfpy._tensor.random import generator
from dfpy._tensor.types import Seed
from dfpy.data._columns import Column

Item = TypeVar("Item", covariant=True)
T = TypeVar("T")
U = TypeVar("U")
V = TypeVar("V")
W = TypeVar("W")
X = TypeVar("X")
Y = TypeVar("Y")


class _Options(TypedDict, total=False):
    batch_size: Required[int]
    shuffle: bool
    drop_last: bool
    rng: Seed | None
    device: str | Device


class _Place(NamedTuple):
    """An epoch's order follows from `seed` and `epoch` alone, in any process."""

    seed: int
    epoch: int
    position: int = 0  # how many of the epoch's examples have been given out
    is_restored: bool = False


class Batches(Saveable, Generic[Item]):
    """Batches of the same rows of each column: a tuple of tensors, or one column's tensor.

    Each `for` loop is one epoch, in a fresh order. The first after a load finishes the saved epoch.
    """

    @overload
    def __init__(self: Batches[T], a: Column[T], /, **options: Unpack[_Options]) -> None: ...
    @overload
    def __init__(
        self: Batches[tuple[T, U]], a: Column[T], b: Column[U], /, **options: Unpack[_Options]
    ) -> None: ...
    @overload
    def __init__(
        self: Batches[tuple[T, U, V]],
        *columns: *tuple[Column[T], Column[U], Column[V]],
        **options: Unpack[_Options],
    ) -> None: ...
    @overload
    def __init__(
        self: Batches[tuple[T, U, V, W]],
        *columns: *tuple[Column[T], Column[U], Column[V], Column[W]],
        **options: Unpack[_Options],
    ) -> None: ...
    @overload
    def __init__(
        self: Batches[tuple[T, U, V, W, X]],
        *columns: *tuple[Column[T], Column[U], Column[V], Column[W], Column[X]],
        **options: Unpack[_Options],
    ) -> None: ...
    @overload
    def __init__(
        self: Batches[tuple[T, U, V, W, X, Y]],
        *columns: *tuple[Column[T], Column[U], Column[V], Column[W], Column[X], Column[Y]],
        **options: Unpack[_Options],
    ) -> None: ...
    def __init__(
        self,
        *columns: Column[Any],
        batch_size: int,
        shuffle: bool = True,
        drop_last: bool = False,
        rng: Seed | None = None,
        device: str | Device = "cpu",
    ) -> None:
        self._columns, self._count = columns, _count_examples(columns)
        self._size = read_count("Batches", "batch_size", batch_size)
        self._shuffle, self._drop_last = bool(shuffle), bool(drop_last)
        self._device = resolve("Batches", device)
        source = generator("Batches", rng)
        self._place = Cell(_Place(int(source.integers(2**63)) if shuffle else 0, 0))
        self._rank, self._ranks = 0, 1

    @property
    def epoch(self) -> int:
        """How many epochs are over. Resume a run with `for epoch in range(batches.epoch, n)`."""
        return self._place.value.epoch

    def __len__(self) -> int:
        """The number of batches in a whole epoch."""
        return len(self._starts(0))

    def __iter__(self) -> Iterator[Item]:
        seed, epoch, position, is_restored = self._place.value
        if position and not is_restored:  # the last loop was left early
            epoch, position = epoch + 1, 0
        order, starts = self._order(seed, epoch), self._starts(position)
        finished = _Place(seed, epoch + 1)
        if not starts:
            self._place.value = finished
        for start in starts:
            stop = start + self._size
            own = share(start, min(stop, self._count), self._rank, self._ranks)
            rows = own if order is None else order[own]
            tensors: Any = tuple([column._read(rows, self._device) for column in self._columns])
            self._place.value = _Place(seed, epoch, stop) if stop in starts else finished
            yield tensors if len(tensors) > 1 else tensors[0]
            if self._place.value.is_restored:  # by the body of this very loop
                yield from self
                return

    def __repr__(self) -> str:
        _, epoch, position, _ = self._place.held
        settings = f"batch_size={self._size}, shuffle={self._shuffle}"
        settings += ", drop_last=True" * self._drop_last
        columns = ", ".join(column._described() for column in self._columns)
        rank = f", for rank {self._rank} of {self._ranks}" * (self._ranks > 1)
        return (
            f"<Batches({settings}) of {counted(self._count, 'example')} as {columns}{rank}, "
            f"at example {position:,} of epoch {epoch}>"
        )

    def _sharded(self, rank: int, ranks: int) -> Self:
        """A twin that keeps the same place, and reads only one rank's share of each batch."""
        twin = copy.copy(self)
        twin._rank, twin._ranks = rank, ranks
        return twin

    def _order(self, seed: int, epoch: int) -> Array | None:
        if not self._shuffle:
            return None
        source = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=[epoch]))
        return source.permutation(self._count)

    def _starts(self, position: int) -> range:
        end = self._count - self._size + 1 if self._drop_last else self._count
        return range(position, end, self._size)

    def _saved(self) -> dict[str, Value]:
        seed, epoch, position, _ = self._place.value
        numbers = {"examples": self._count, "epoch": epoch, "position": position}
        numbers |= {"seed": seed} if self._shuffle else {}
        return {name: saved_number(number) for name, number in numbers.items()}

    def _restoring(self, values: Mapping[str, Value]) -> list[Call]:
        values = self._completed(values)
        saved = {name: restored_count(values, name) for name in values}
        if saved["examples"] != self._count or saved["position"] > self._count:
            raise CheckpointError(
                f"load: the saved run was at example {saved['position']} of {saved['examples']}, "
                f"and these batches have {self._count}, so nothing was loaded. Use the same data."
            )
        place = _Place(saved.get("seed", 0), saved["epoch"], saved["position"], is_restored=True)
        return [self._place.write(place)]


def share(start: int, stop: int, rank: int, ranks: int) -> slice:
    """One rank's part of a run of rows. The first ranks have one more where it does not divide."""
    each, spare = divmod(stop - start, ranks)
    first = start + rank * each + min(rank, spare)
    return slice(first, first + each + (rank < spare))


def _count_examples(columns: tuple[Column[Any], ...]) -> int:
    if not columns or not all(isinstance(column, Column) for column in columns):
        got = ", ".join(type(column).__name__ for column in columns) or "nothing"
        raise OperandError(
            f"Batches: expected columns, got {got}. Declare each array with the sizes of one "
            "example, as in data.column(images, 784) and data.column(labels, dtype=df.I64)."
        )
    counts = [len(column._array) for column in columns]
    if len(set(counts)) > 1:
        raise ShapeError(
            f"Batches: the columns have {counts} examples. Cut them to the same length."
        )
    return counts[0]
