"""What a call that all ranks make can ask of them."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Self, TypeAlias, TypeVar

from dfpy._core.device import Array, Backend, Shape
from dfpy._core.dispatch import check_not_traced
from dfpy._core.value import Value
from dfpy._dtypes import StorageType, computing_type, name_of

T = TypeVar("T")
# What the ranks must agree on: a description of each thing, by its name.
Terms: TypeAlias = Mapping[str, str]
# Fills a flat array with this rank's terms of a sum, from this element on, or else adds them to it.
Packer: TypeAlias = Callable[[Array, int, bool], None]


class Group:
    """The ranks of a job. This base class is a process on its own."""

    rank = local_rank = 0
    size = 1

    def collective(self, operation: str) -> AbstractContextManager[Self]:
        """`meeting`, for a call that cannot be in a jitted function."""
        check_not_traced(operation)
        return self.meeting(operation)

    def meeting(self, operation: str) -> AbstractContextManager[Self]:
        """Encloses a call, which checks its arguments, meets, and then transfers.

        An error before the ranks agree is raised on the other ranks too, as a `DistributedError`.
        """
        return nullcontext(self)

    def agree(self, terms: Terms, note: T | None = None) -> list[T]:
        """Every rank's note, or an error unless all are in the same call with the same terms."""
        return [] if note is None else [note]

    def connect(self, devices: Iterable[Backend]) -> None:
        """Prepare to transfer from these devices. The ranks have agreed on their kinds."""

    def transferring(self) -> AbstractContextManager[None]:
        """Encloses work in which an error leaves the other ranks waiting, so the job must end."""
        return nullcontext()

    def sum(self, device: Backend, pack: Packer, result: Array) -> None:
        """Fill a flat array with the sum of what the ranks pack, the same on each."""
        wide = computing_type(result.dtype)  # in F16, small terms would vanish, and sums round
        terms = result if wide == result.dtype else device.empty(result.shape, wide)
        pack(terms, 0, False)
        self._sum_in_place(device, terms)
        if terms is not result:
            device.write(result, terms)

    def _sum_in_place(self, device: Backend, array: Array) -> None:
        """Replace a contiguous F32 or F64 array by the sum of all ranks', the same on each."""

    def broadcast(self, device: Backend, array: Array) -> None:
        """Overwrite a contiguous array with rank 0's."""


def described(value: Value) -> str:
    return description(value.data.shape, value.data.dtype, value.device.name)


def description(shape: Shape, dtype: StorageType, device: str) -> str:
    """Each rank has its own GPU, so only the kind of device is named."""
    return f"{name_of(dtype)} of shape {shape} on {device.partition(':')[0]}"
