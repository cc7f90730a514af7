"""Every primitive, written for a module with NumPy's interface.

A device inherits from this and overrides what it can do faster.
"""

import math
from collections.abc import Sequence
from types import ModuleType
from typing import Any, Final, Literal

import numpy as np

from dfpy._devices import windows
from dfpy._devices.interface import Array, Backend, Call, Index, Reduction, Shape, StorageType
from dfpy._dtypes import F64, I64, Bool, computing_type
from dfpy._errors import OutOfRangeError
from dfpy._expressions.program import Program
from dfpy._shapes import rules
from dfpy._shapes.views import check_position
from dfpy._shapes.windows import Window

# The operations whose name in the expression language is not NumPy's.
_FUNCTION_NAMES: Final = {
    "and": "logical_and",
    "or": "logical_or",
    "xor": "logical_xor",
    "not": "logical_not",
    "pow": "power",
}
_quiet: Final = np.errstate(all="ignore")


class ArrayModuleDevice(Backend):
    def __init__(self, name: str, module: ModuleType) -> None:
        self.name = name
        self._xp = module

    def empty(self, shape: Shape, dtype: StorageType) -> Array:
        """Every result is allocated here, so that a device can pool and limit its memory."""
        array: Array = self._xp.empty(shape, dtype)
        return array

    def empty_cache(self) -> None:
        pass

    def from_host(self, array: Array, dtype: StorageType) -> Array:
        return self.copy(self._xp.asarray(array), dtype)

    def to_host(self, array: Array) -> Array:
        return array

    @_quiet
    def full(self, shape: Shape, value: float, dtype: StorageType) -> Array:
        result = self.empty(shape, dtype)
        result.fill(value)
        return result

    def random(
        self,
        distribution: Literal["normal", "uniform"],
        shape: Shape,
        dtype: StorageType,
        generator: "np.random.Generator",
    ) -> Array:
        return self.from_host(draw(distribution, np.empty(shape, dtype), generator), dtype)

    @_quiet
    def copy(self, array: Array, dtype: StorageType) -> Array:
        result = self.empty(array.shape, dtype)
        result[...] = array
        return result

    def contiguous(self, array: Array) -> Array:
        return array if array.flags.c_contiguous else self.copy(array, array.dtype)

    def reshape(self, array: Array, shape: Shape) -> Array:
        return array.reshape(shape)

    def permute(self, array: Array, axes: tuple[int, ...]) -> Array:
        return array.transpose(axes)

    def broadcast(self, array: Array, shape: Shape) -> Array:
        result: Array = self._xp.broadcast_to(array, shape)
        return result

    def index(self, array: Array, index: Index) -> Array:
        # Without an ellipsis, an index on every axis would give a scalar.
        return array[index if ... in index else (*index, ...)]

    @_quiet
    def place(self, arrays: Sequence[Array], indices: Sequence[Index], shape: Shape) -> Array:
        result = self.full(shape, 0, arrays[0].dtype)
        for array, index in zip(arrays, indices):
            result[index] += array
        return result

    def concat(self, arrays: Sequence[Array], axis: int) -> Array:
        shape = list(arrays[0].shape)
        shape[axis] = sum(array.shape[axis] for array in arrays)
        result = self.empty(tuple(shape), arrays[0].dtype)
        self._xp.concatenate(arrays, axis, result)
        return result

    def take(self, array: Array, positions: Array, axis: int) -> Array:
        size = array.shape[axis]
        outside = positions[(positions < -size) | (positions >= size)]
        if outside.size:
            check_position("take", array.shape, axis, int(outside[0]))
        shape = (*array.shape[:axis], len(positions), *array.shape[axis + 1 :])
        result = self.empty(shape, array.dtype)
        if not array.flags.c_contiguous:  # take would copy all of it first
            index: Any = (*[slice(None)] * axis, positions)
            result[...] = array[index]
        elif result.size:
            self._xp.take(array, positions, axis, result, "wrap")
        return result

    @_quiet
    def scatter_add(self, slices: Array, positions: Array, axis: int, size: int) -> Array:
        dtype = computing_type(slices.dtype)
        result = self.full((*slices.shape[:axis], size, *slices.shape[axis + 1 :]), 0, dtype)
        self._xp.add.at(result, (*[slice(None)] * axis, positions), self._array(slices, dtype))
        return self._array(result, slices.dtype)

    def map(
        self, program: Program, operands: Sequence[Array | float], shape: Shape, dtype: StorageType
    ) -> Sequence[Array]:
        storage = Bool._numpy if program.gives_masks else dtype
        outputs = [self.empty(shape, storage) for _ in program.outputs]
        self._evaluate(program, operands, outputs, computing_type(dtype))
        return outputs

    def plan_update(
        self, program: Program, state: list[Array], others: Sequence[Array | float], reusable: bool
    ) -> tuple[Sequence[Array], Call]:
        outputs = [self.empty(array.shape, array.dtype) for array in state]
        self._evaluate(program, [*state, *others], outputs, computing_type(state[0].dtype))
        return outputs, (tuple,)  # nothing is left to do

    @_quiet
    def _evaluate(
        self,
        program: Program,
        operands: Sequence[Array | float],
        outputs: Sequence[Array],
        dtype: StorageType,
    ) -> None:
        xp = self._xp

        def load(operand: Array | float) -> Any:
            is_mask = getattr(operand, "dtype", None) is Bool._numpy
            return operand if is_mask else xp.asarray(operand, dtype)

        results = program.evaluate(
            [load(operand) for operand in operands],
            load,
            lambda name, arguments: getattr(xp, _FUNCTION_NAMES.get(name, name))(*arguments),
        )
        for output, result in zip(outputs, results, strict=True):
            output[...] = result

    @_quiet
    def reduce(self, reduction: Reduction, array: Array, axes: tuple[int, ...]) -> Array:
        shape = rules.reduce(array.shape, axes, keepdims=False)
        is_sum = reduction in ("sum", "mean")
        wide = F64._numpy if is_sum and array.dtype.kind == "f" else array.dtype
        result = self.empty(shape, wide)
        if is_sum:
            array.sum(axes, wide, result)
        else:
            getattr(array, reduction)(axes, result)
        if reduction == "mean":
            result /= math.prod([array.shape[axis] for axis in axes])
        return result if wide == array.dtype else self.copy(result, array.dtype)

    def arg_reduce(self, reduction: Literal["max", "min"], array: Array, axis: int) -> Array:
        rows = self.contiguous(self._xp.moveaxis(array, axis, -1))
        return self._array(getattr(rows, "arg" + reduction)(-1), I64._numpy)

    @_quiet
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

    def convolve(self, images: Array, weight: Array, window: Window, groups: int) -> Array:
        return windows.convolve(self, images, weight, window, groups)

    def convolve_to_images(
        self, outputs: Array, weight: Array, window: Window, groups: int, shape: Shape
    ) -> Array:
        return windows.convolve_to_images(self, outputs, weight, window, groups, shape)

    def convolve_to_weight(
        self, images: Array, outputs: Array, window: Window, groups: int
    ) -> Array:
        return windows.convolve_to_weight(self, images, outputs, window, groups)

    def pool_winners(self, images: Array, window: Window) -> Array:
        return windows.pool_winners(self, self._xp, images, window)

    @_quiet
    def softmax(self, array: Array, *, log: bool) -> Array:
        if not array.size:
            return self.empty(array.shape, array.dtype)
        xp = self._xp
        values = self._array(array, computing_type(array.dtype))
        top = values.max(-1, keepdims=True)
        masked = top == -math.inf
        shifted = values - xp.where(masked, 0, top)
        weights = xp.exp(shifted)
        total = xp.where(masked, 1, weights.sum(-1, F64._numpy, keepdims=True))
        return self.copy(shifted - xp.log(total) if log else weights / total, array.dtype)

    def one_hot(self, labels: Array, classes: int, dtype: StorageType) -> Array:
        return self.copy(labels[..., None] == self._xp.arange(classes), dtype)

    def cross_entropy(self, logits: Array, labels: Array) -> Array:
        check_labels(labels, logits.shape[1])
        scores = self.softmax(self._array(logits, computing_type(logits.dtype)), log=True)
        picked = scores[self._xp.arange(len(labels)), labels]
        return self.copy(self.reduce("mean", -picked, (0,)), logits.dtype)

    @_quiet
    def cross_entropy_gradient(self, upstream: Array, logits: Array, labels: Array) -> Array:
        dtype = computing_type(logits.dtype)
        excess = self.softmax(self._array(logits, dtype), log=False)
        excess[self._xp.arange(len(labels)), labels] -= 1
        excess *= self._array(upstream, dtype) / len(labels)
        return self._array(excess, logits.dtype)

    def _array(self, values: Any, dtype: StorageType) -> Array:
        array: Array = self._xp.asarray(values, dtype)
        return array


def check_labels(labels: Array, classes: int) -> None:
    outside = labels[(labels < 0) | (labels >= classes)]
    if outside.size:
        raise OutOfRangeError(
            f"cross_entropy: label {outside[0]} is out of range for {classes} classes. "
            f"Number the classes from 0 to {classes - 1}, or give the model more outputs."
        )


@_quiet
def draw(
    distribution: Literal["normal", "uniform"], out: Array, generator: "np.random.Generator"
) -> Array:
    """Fill a NumPy array with random numbers."""
    dtype = computing_type(out.dtype)
    numbers = out if dtype == out.dtype else np.empty(out.shape, dtype)
    if distribution == "normal":
        generator.standard_normal(dtype=dtype, out=numbers)
    else:
        generator.random(dtype=dtype, out=numbers)
    if numbers is not out:
        if distribution == "uniform":  # rounding to nearest could give 1
            grain = np.finfo(out.dtype).epsneg
            numbers = np.floor(numbers / grain) * grain
        out[...] = numbers
    return out
