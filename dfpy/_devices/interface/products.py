"""Matrix products."""

from abc import ABC, abstractmethod

from dfpy._devices.interface.arrays import Array


class Products(ABC):
    @abstractmethod
    def matmul(
        self,
        left: Array,
        right: Array,
        transposed: tuple[bool, bool] = (False, False),
        bias: Array | None = None,
    ) -> Array:
        """Products of matrices with equal batch axes, plus `bias` on every row."""
