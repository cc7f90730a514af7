"""A step of a compiled function that acts outside the process."""

from collections.abc import Sequence
from typing import Any, Final

from dfpy._core.device import Array, Backend, Kernel
from dfpy._core.primitive import Layout, MultiPrimitive, Primitive
from dfpy._dtypes import MASK

_TOKEN: Final = Layout((), MASK)


class Effect(MultiPrimitive):
    """It runs once at each call, in its order among the others, and never while tracing.

    Its last result is a token, with no meaning. The next effect takes that as a further operand,
    which keeps the two in order. It runs Python, so no CUDA graph may capture it.
    """

    may_raise = True

    def layouts(self) -> list[Layout]:
        """Of its results, but for the token."""
        raise NotImplementedError

    def perform(self, device: Backend, operands: Sequence[Any], results: Sequence[Array]) -> None:
        """Fill the results. It must keep no array, since a compiled step reuses its memory."""
        raise NotImplementedError

    def rehearsal(self) -> "Effect":
        """One with results of the same layouts, which nothing outside can notice."""
        raise NotImplementedError

    def infer(self, *operands: Any) -> list[Layout]:
        return [*self.layouts(), _TOKEN]

    def compute(self, device: Backend, *operands: Any) -> tuple[Array, ...]:
        results = tuple([device.empty(*each) for each in self.infer()])
        self.perform(device, operands, results[:-1])
        return results

    @classmethod
    def fallback(cls, *, is_host: bool) -> Kernel:
        return Primitive._by_reference
