"""A device, as users see it."""

from abc import ABC, abstractmethod

from dfpy._devices.interface.traits import untraced


class Device(ABC):
    """Where a tensor's numbers are kept. A device equals its name: `x.device == "cpu"`."""

    name: str
    """`"cpu"`, `"cuda:0"` and so on, as `device=` takes it."""
    allow_tf32: bool = False
    """Whether F32 products and convolutions on a GPU may round operands to 11 bits, for speed."""

    def __repr__(self) -> str:
        return self.name

    def __eq__(self, other: object) -> bool:
        return self is other or self.name == other

    def __hash__(self) -> int:
        return hash(self.name)

    @untraced
    @abstractmethod
    def empty_cache(self) -> None:
        """Give back the memory that is being kept for reuse."""

    def synchronize(self) -> None:  # noqa: B027
        """Wait for the work that is queued on a GPU, and raise any error that it has met."""
