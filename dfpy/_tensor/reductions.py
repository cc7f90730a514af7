"""Methods that work along axes."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, Self, TypeAlias, cast, overload

from dfpy._core.device import Axes
from dfpy._core.primitive import Emit
from dfpy._core.value import Value
from dfpy._dtypes import FLOATS, I64, MASK, Bool
from dfpy._ops import reductions
from dfpy._ops.indexing import summed_exactly
from dfpy._ops.norms import variance
from dfpy._ops.reductions import ArgReduce, Reduce
from dfpy._ops.scans import TopK, cumsum
from dfpy._ops.softmax import softmax
from dfpy._ops.views import full, reshape
from dfpy._spec import rules
from dfpy._spec.settings import read_setting
from dfpy._tensor.core import Core
from dfpy._tensor.types import E, H, NoneTape, S

if TYPE_CHECKING:
    from dfpy._tensor.ranks import Tensor0D
    from dfpy._tensor.tensor import Tensor

Axis: TypeAlias = int | tuple[int, ...] | None


class Reductions(Core[S, H, E]):
    __slots__ = ()

    @overload
    def sum(self) -> Tensor0D[H, E]: ...
    @overload
    def sum(self, axis: Axis = None, *, keepdims: bool = False) -> Tensor[Any, H, E]: ...
    def sum(self, axis: Axis = None, *, keepdims: bool = False) -> Tensor[Any, H, E]:
        """The sum over `axis`, or of all elements. Floats are accumulated in 64 bits.

        Here and in every reduction, `keepdims` leaves the reduced axes in place, with size 1.
        """
        return self._run("sum", _sum, axis, keepdims)

    @overload
    def mean(self) -> Tensor0D[H, E]: ...
    @overload
    def mean(self, axis: Axis = None, *, keepdims: bool = False) -> Tensor[Any, H, E]: ...
    def mean(self, axis: Axis = None, *, keepdims: bool = False) -> Tensor[Any, H, E]:
        """The mean over `axis`, or of all elements."""
        return self._run("mean", reductions.mean, axis, keepdims)

    @overload
    def max(self) -> Tensor0D[H, E]: ...
    @overload
    def max(self, axis: Axis = None, *, keepdims: bool = False) -> Tensor[Any, H, E]: ...
    def max(self, axis: Axis = None, *, keepdims: bool = False) -> Tensor[Any, H, E]:
        """The largest element along `axis`, or of all. Ties share the gradient evenly."""
        return self._run("max", partial(_extreme, "max"), axis, keepdims)

    @overload
    def min(self) -> Tensor0D[H, E]: ...
    @overload
    def min(self, axis: Axis = None, *, keepdims: bool = False) -> Tensor[Any, H, E]: ...
    def min(self, axis: Axis = None, *, keepdims: bool = False) -> Tensor[Any, H, E]:
        """The smallest element along `axis`, or of all. Ties share the gradient evenly."""
        return self._run("min", partial(_extreme, "min"), axis, keepdims)

    @overload
    def logsumexp(self) -> Tensor0D[H, E]: ...
    @overload
    def logsumexp(self, axis: Axis = None, *, keepdims: bool = False) -> Tensor[Any, H, E]: ...
    def logsumexp(self, axis: Axis = None, *, keepdims: bool = False) -> Tensor[Any, H, E]:
        """log(sum(exp(x))) over `axis`, or of all elements, without overflow."""
        return self._run("logsumexp", reductions.logsumexp, axis, keepdims)

    @overload
    def var(self, *, correction: float = 0) -> Tensor0D[H, E]: ...
    @overload
    def var(
        self, axis: Axis = None, *, keepdims: bool = False, correction: float = 0
    ) -> Tensor[Any, H, E]: ...
    def var(
        self, axis: Axis = None, *, keepdims: bool = False, correction: float = 0
    ) -> Tensor[Any, H, E]:
        """The variance: squared deviations, divided by their count less `correction`."""
        return self._run("var", _variance("var", correction), axis, keepdims)

    @overload
    def std(self, *, correction: float = 0) -> Tensor0D[H, E]: ...
    @overload
    def std(
        self, axis: Axis = None, *, keepdims: bool = False, correction: float = 0
    ) -> Tensor[Any, H, E]: ...
    def std(
        self, axis: Axis = None, *, keepdims: bool = False, correction: float = 0
    ) -> Tensor[Any, H, E]:
        """The square root of `var`. Where it is 0, so is its gradient."""
        return self._run("std", _variance("std", correction), axis, keepdims)

    @overload
    def argmax(self) -> Tensor0D[NoneTape, I64]: ...
    @overload
    def argmax(
        self, axis: int | None = None, *, keepdims: bool = False
    ) -> Tensor[Any, NoneTape, I64]: ...
    def argmax(
        self, axis: int | None = None, *, keepdims: bool = False
    ) -> Tensor[Any, NoneTape, I64]:
        """The position of the first largest element along `axis`, or among all. Only borrows."""
        return self._run("argmax", partial(_position, "max"), axis, keepdims)

    @overload
    def argmin(self) -> Tensor0D[NoneTape, I64]: ...
    @overload
    def argmin(
        self, axis: int | None = None, *, keepdims: bool = False
    ) -> Tensor[Any, NoneTape, I64]: ...
    def argmin(
        self, axis: int | None = None, *, keepdims: bool = False
    ) -> Tensor[Any, NoneTape, I64]:
        """The position of the first smallest element along `axis`, or among all. Only borrows."""
        return self._run("argmin", partial(_position, "min"), axis, keepdims)

    @overload
    def any(self) -> Tensor0D[NoneTape, Bool]: ...
    @overload
    def any(self, axis: Axis = None, *, keepdims: bool = False) -> Tensor[Any, NoneTape, Bool]: ...
    def any(self, axis: Axis = None, *, keepdims: bool = False) -> Tensor[Any, NoneTape, Bool]:
        """Whether some element of a mask is true, along `axis` or among all. Only borrows."""
        return self._run("any", partial(_truth, "any"), axis, keepdims)

    @overload
    def all(self) -> Tensor0D[NoneTape, Bool]: ...
    @overload
    def all(self, axis: Axis = None, *, keepdims: bool = False) -> Tensor[Any, NoneTape, Bool]: ...
    def all(self, axis: Axis = None, *, keepdims: bool = False) -> Tensor[Any, NoneTape, Bool]:
        """Whether every element of a mask is true, along `axis` or among all. Only borrows."""
        return self._run("all", partial(_truth, "all"), axis, keepdims)

    def softmax(self, axis: int = -1) -> Self:
        """exp(x), scaled to sum to 1 along `axis`. A row that is all -inf gives zeros."""
        return cast("Self", self._run("softmax", partial(softmax, log=False), axis))

    def log_softmax(self, axis: int = -1) -> Self:
        """The logarithm of `softmax`, without underflow."""
        return cast("Self", self._run("log_softmax", partial(softmax, log=True), axis))

    def cumsum(self, axis: int = -1) -> Self:
        """The running sum along `axis`. Floats are accumulated in 64 bits."""
        return cast("Self", self._run("cumsum", cumsum, axis))

    def topk(
        self, k: int, axis: int = -1, *, largest: bool = True
    ) -> tuple[Tensor[Any, H, E], Tensor[Any, NoneTape, I64]]:
        """The `k` largest elements along `axis`, in order, and their positions.

        NaN counts as the largest number, and of equal elements the first comes first.
        """
        found = self._run(
            "topk", lambda emit, x, *at: emit(TopK(at[0], at[1], bool(largest)), x), k, axis
        )
        return cast("tuple[Tensor[Any, H, E], Tensor[Any, NoneTape, I64]]", found)


def _sum(emit: Emit, x: Value, axes: Axes) -> Value:
    if x.data.dtype in FLOATS:
        return emit(reductions.summing(axes), x)
    return summed_exactly(emit, "sum", x, lambda terms: emit(Reduce("sum", axes), terms))


def _extreme(which: Literal["max", "min"], emit: Emit, x: Value, axes: Axes) -> Value:
    return emit(Reduce(which, axes), x)


def _position(which: Literal["max", "min"], emit: Emit, x: Value, axis: int | None) -> Value:
    flat = reshape(emit, x, (x.data.size,)) if axis is None else x
    return emit(ArgReduce(which, axis or 0), flat)


def _truth(name: str, emit: Emit, mask: Value, axes: Axes) -> Value:
    if not mask.data.size:
        return full(mask.device, rules.reduce(mask.data.shape, axes, False), name == "all", MASK)
    return emit(Reduce("min" if name == "all" else "max", axes), mask)


def _variance(name: str, correction: float) -> Callable[[Emit, Value, Axes], Value]:
    amount = read_setting(name, "correction", correction)
    return partial(variance, correction=amount, root=name == "std")
