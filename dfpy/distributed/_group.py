"""What a call that all ranks make can ask of them."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Final, Self, TypeAlias, TypeVar

from dfpy._core.device import Array, Backend
from dfpy._core.dispatch import check_not_traced
from dfpy._core.value import Value
from dfpy._dtypes import name_of

T = TypeVar("T")
# What the ranks must agree on: a description of each thing, by its name.
Terms: TypeAlias = Mapping[str, str]

_OUTSIDE_JIT: Final = (
    "Call it outside: return the gradients from the jitted function, then average and update."
)


class Group:
    """The ranks of a job. This base class is a process on its own."""

    rank = local_rank = 0
    size = 1

    @contextmanager
    def collective(self, operation: str) -> Iterator[Self]:
        """Encloses a call, which checks its arguments, meets, and then transfers.

        An error before the ranks agree is raised on the other ranks too, as a `DistributedError`.
        """
        check_not_traced(operation, _OUTSIDE_JIT)
        yield self

    def agree(self, terms: Terms, note: T | None = None) -> list[T]:
        """Every rank's note, or an error unless all are in the same call with the same terms."""
        return [] if note is None else [note]

    def connect(self, devices: Iterable[Backend]) -> None:
        """Prepare to transfer from these devices. The ranks have agreed on their kinds."""

    def transferring(self) -> AbstractContextManager[None]:
        """Encloses work in which an error leaves the other ranks waiting, so the job must end."""
        return nullcontext()

    def sum(self, device: Backend, array: Array) -> None:
        """Replace a contiguous F32 or F64 array by the sum of all ranks', the same on each."""

    def broadcast(self, device: Backend, array: Array) -> None:
        """Overwrite a contiguous array with rank 0's."""


def described(value: Value) -> str:
    """Each rank has its own GPU, so only the kind of device is named."""
    kind = value.device.name.partition(":")[0]
    return f"{name_of(value.data.dtype)} of shape {value.data.shape} on {kind}"
