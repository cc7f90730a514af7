"""Methods that work along axes."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, Self, TypeAlias, cast, overload

from dfpy._core.device import Axes
from dfpy._core.primitive import Emit, as_constant
from dfpy._core.value import Value
from dfpy._dtypes import FLOATS, I64, MASK, Bool
from dfpy._ops import reductions
from dfpy._ops.indexing import summed_exactly
from dfpy._ops.norms import variance
from dfpy._ops.reductions import ArgReduce, Reduce
from dfpy._ops.softmax import softmax
from dfpy._ops.views import full, reshape
from dfpy._spec import rules
from dfpy._spec.axes import one_axis, some_axes
from dfpy._spec.settings import read_setting
from dfpy._tensor.core import Core, wrap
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
        return self._reduce("sum", _sum, self._numbers, axis, keepdims)

    @overload
    def mean(self) -> Tensor0D[H, E]: ...
    @overload
    def mean(self, axis: Axis = None, *, keepdims: bool = False) -> Tensor[Any, H, E]: ...
    def mean(self, axis: Axis = None, *, keepdims: bool = False) -> Tensor[Any, H, E]:
        """The mean over `axis`, or of all elements."""
        return self._reduce("mean", reductions.mean, self._floats, axis, keepdims)

    @overload
    def max(self) -> Tensor0D[H, E]: ...
    @overload
    def max(self, axis: Axis = None, *, keepdims: bool = False) -> Tensor[Any, H, E]: ...
    def max(self, axis: Axis = None, *, keepdims: bool = False) -> Tensor[Any, H, E]:
        """The largest element along `axis`, or of all. Ties share the gradient evenly."""
        return self._reduce("max", partial(_extreme, "max"), self._numbers, axis, keepdims)

    @overload
    def min(self) -> Tensor0D[H, E]: ...
    @overload
    def min(self, axis: Axis = None, *, keepdims: bool = False) -> Tensor[Any, H, E]: ...
    def min(self, axis: Axis = None, *, keepdims: bool = False) -> Tensor[Any, H, E]:
        """The smallest element along `axis`, or of all. Ties share the gradient evenly."""
        return self._reduce("min", partial(_extreme, "min"), self._numbers, axis, keepdims)

    @overload
    def logsumexp(self) -> Tensor0D[H, E]: ...
    @overload
    def logsumexp(self, axis: Axis = None, *, keepdims: bool = False) -> Tensor[Any, H, E]: ...
    def logsumexp(self, axis: Axis = None, *, keepdims: bool = False) -> Tensor[Any, H, E]:
        """log(sum(exp(x))) over `axis`, or of all elements, without overflow."""
        return self._reduce("logsumexp", reductions.logsumexp, self._floats, axis, keepdims)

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
        return self._reduce("var", _variance("var", correction), self._floats, axis, keepdims)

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
        return self._reduce("std", _variance("std", correction), self._floats, axis, keepdims)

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
        return self._find("max", axis, keepdims)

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
        return self._find("min", axis, keepdims)

    @overload
    def any(self) -> Tensor0D[NoneTape, Bool]: ...
    @overload
    def any(self, axis: Axis = None, *, keepdims: bool = False) -> Tensor[Any, NoneTape, Bool]: ...
    def any(self, axis: Axis = None, *, keepdims: bool = False) -> Tensor[Any, NoneTape, Bool]:
        """Whether some element of a mask is true, along `axis` or among all. Only borrows."""
        return self._test("any", axis, keepdims)

    @overload
    def all(self) -> Tensor0D[NoneTape, Bool]: ...
    @overload
    def all(self, axis: Axis = None, *, keepdims: bool = False) -> Tensor[Any, NoneTape, Bool]: ...
    def all(self, axis: Axis = None, *, keepdims: bool = False) -> Tensor[Any, NoneTape, Bool]:
        """Whether every element of a mask is true, along `axis` or among all. Only borrows."""
        return self._test("all", axis, keepdims)

    def softmax(self, axis: int = -1) -> Self:
        """exp(x), scaled to sum to 1 along `axis`. A row that is all -inf gives zeros."""
        return self._softmax("softmax", axis)

    def log_softmax(self, axis: int = -1) -> Self:
        """The logarithm of `softmax`, without underflow."""
        return self._softmax("log_softmax", axis)

    def _reduce(
        self,
        name: str,
        reduce: Callable[[Emit, Value, Axes], Value],
        checked: Callable[[str], Value],
        axis: Axis,
        keepdims: bool,
    ) -> Tensor[Any, H, E]:
        emit = self._own(name)
        x = checked(name)
        axes = some_axes(name, x.data.shape, axis)
        result = reduce(emit, x, axes)
        if keepdims:
            result = reshape(emit, result, rules.reduce(x.data.shape, axes, keepdims))
        return self._pass_on(name, result)

    def _find(
        self, which: Literal["max", "min"], axis: int | None, keepdims: bool
    ) -> Tensor[Any, NoneTape, I64]:
        name, x, shape = "arg" + which, self._value, self._value.data.shape
        axes = range(len(shape)) if axis is None else [one_axis(name, shape, axis)]
        rules.check_not_empty(name, shape, axes)
        x = reshape(as_constant, x, (x.data.size,)) if axis is None else x
        found = as_constant(ArgReduce(which, 0 if axis is None else axes[0]), x)
        return wrap(reshape(as_constant, found, rules.reduce(shape, axes, keepdims)))

    def _test(self, name: str, axis: Axis, keepdims: bool) -> Tensor[Any, NoneTape, Bool]:
        mask = self._matching(name, self._value, Bool)
        axes = some_axes(name, mask.data.shape, axis)
        shape = rules.reduce(mask.data.shape, axes, keepdims)
        if not mask.data.size:
            return wrap(full(mask.device, shape, name == "all", MASK))
        found = as_constant(Reduce("min" if name == "all" else "max", axes), mask)
        return wrap(reshape(as_constant, found, shape))

    def _softmax(self, name: str, axis: int) -> Self:
        emit = self._own(name)
        x = self._floats(name)
        result = softmax(emit, x, one_axis(name, x.data.shape, axis), log=name == "log_softmax")
        return cast("Self", self._pass_on(name, result))


def _sum(emit: Emit, x: Value, axes: Axes) -> Value:
    if x.data.dtype in FLOATS:
        return emit(Reduce("sum", axes), x)
    return summed_exactly(emit, "sum", x, lambda terms: emit(Reduce("sum", axes), terms))


def _extreme(which: Literal["max", "min"], emit: Emit, x: Value, axes: Axes) -> Value:
    rules.check_not_empty(which, x.data.shape, axes)
    return emit(Reduce(which, axes), x)


def _variance(name: str, correction: float) -> Callable[[Emit, Value, Axes], Value]:
    amount = read_setting(name, "correction", correction)
    return partial(variance, correction=amount, root=name == "std")
