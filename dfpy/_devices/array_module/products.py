"""Matrix products."""

from dfpy._devices.array_module.storage import ArrayStorage, quiet
from dfpy._devices.interface import Array
from dfpy._dtypes import computing_type


class ArrayProducts(ArrayStorage):
    @quiet
    def matmul(
        self,
        left: Array,
        right: Array,
        transposed: tuple[bool, bool] = (False, False),
        bias: Array | None = None,
    ) -> Array:
        dtype = computing_type(left.dtype)
        a, b = (
            self._array(matrix.swapaxes(-1, -2) if swap else matrix, dtype)
            for matrix, swap in zip((left, right), transposed, strict=True)
        )
        result = self._xp.matmul(a, b, out=self.empty((*a.shape[:-1], b.shape[-1]), dtype))
        if bias is not None:
            result += bias
        return self._array(result, left.dtype)
