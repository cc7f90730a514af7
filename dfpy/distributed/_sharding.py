"""Each rank's share of a batch."""

from __future__ import annotations

from typing import Any, TypeVar, overload

import numpy as np

from dfpy._core.device import Call
from dfpy._core.state import commit
from dfpy._errors import OperandError, ShapeError
from dfpy._tensor.ranks import Tensor1D, Tensor2D, Tensor3D, Tensor4D
from dfpy._tensor.tensor import Tensor
from dfpy._tensor.types import Dyn, E, NoneTape, Size
from dfpy.data._batches import Batches, share
from dfpy.distributed._group import Group
from dfpy.distributed._launch import current_group

T = TypeVar("T")
A = TypeVar("A", bound=Size)
B = TypeVar("B", bound=Size)
C = TypeVar("C", bound=Size)
D = TypeVar("D", bound=np.dtype[Any])


@overload
def shard(batches: Batches[T], /) -> Batches[T]: ...
@overload
def shard(batch: Tensor1D[Any, NoneTape, E], /) -> Tensor1D[Dyn, NoneTape, E]: ...
@overload
def shard(batch: Tensor2D[Any, A, NoneTape, E], /) -> Tensor2D[Dyn, A, NoneTape, E]: ...
@overload
def shard(batch: Tensor3D[Any, A, B, NoneTape, E], /) -> Tensor3D[Dyn, A, B, NoneTape, E]: ...
@overload
def shard(batch: Tensor4D[Any, A, B, C, NoneTape, E], /) -> Tensor4D[Dyn, A, B, C, NoneTape, E]: ...
@overload
def shard(batch: np.ndarray[Any, D], /) -> np.ndarray[tuple[Any, ...], D]: ...
def shard(given: Any, /) -> Any:
    """This rank's rows of a tensor or an array, or `Batches` that read only its rows of each batch.

    Shares differ by at most one row, and may be empty. `Batches` take rank 0's order and place,
    so every rank must make that call.
    """
    group = current_group()
    if isinstance(given, Batches):
        with group.collective("shard"):
            commit(adopting_place(group, given))
        return given._sharded(group.rank, group.size)
    if not isinstance(given, Tensor | np.ndarray):
        raise OperandError(
            f"shard: got {type(given).__name__}. Pass data.Batches, a tensor or a NumPy array."
        )
    if not given.shape:
        raise ShapeError("shard: got shape (). Pass a batch, whose first axis is its examples.")
    batch: Any = given
    return batch[share(0, len(batch), group.rank, group.size)]


def adopting_place(group: Group, batches: Batches[Any]) -> list[Call]:
    """The write that gives `batches` rank 0's order, and its place in that."""
    settings = {
        "the number of examples": batches._count,
        "batch_size": batches._size,
        "shuffle": batches._shuffle,
        "drop_last": batches._drop_last,
    }
    places = group.agree({name: str(each) for name, each in settings.items()}, batches._place.value)
    return [batches._place.write(places[0])]
