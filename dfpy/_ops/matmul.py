"""Matrix products."""

import math
from collections.abc import Sequence
from typing import Final, final

from dfpy._autodiff.builder import Builder, Wire
from dfpy._autodiff.op import Emit, Op
from dfpy._autodiff.value import Operand, Value
from dfpy._devices.interface import Array, Backend
from dfpy._ops.reductions import total
from dfpy._ops.views import reshape, swap_axes


@final
class _Product(Op):
    """`left @ right`, either of them transposed first, plus an optional bias on every row."""

    name = "matmul"

    def __init__(self, transposed: tuple[bool, bool]) -> None:
        self.transposed = transposed

    def forward(self, device: Backend, operands: Sequence[Array]) -> Array:
        bias = operands[2] if len(operands) == 3 else None
        return device.matmul(operands[0], operands[1], self.transposed, bias)

    def save(self, operands: Sequence[Operand], result: Value) -> Sequence[Operand]:
        return operands[:2]

    def backward(
        self, emit: Emit, upstream: Value, saved: Sequence[Value], wanted: tuple[bool, ...]
    ) -> Sequence[Value | None]:
        left, right = saved
        flip_left, flip_right = self.transposed
        gradients: list[Value | None] = [None] * len(wanted)
        if wanted[0]:
            gradients[0] = _gradient(emit, left, flip_left, upstream, False, right, not flip_right)
        if wanted[1]:
            gradients[1] = _gradient(emit, right, flip_right, left, not flip_left, upstream, False)
        if len(wanted) == 3 and wanted[2]:
            gradients[2] = total(emit, upstream, (0,))
        return gradients

    def to_onnx(self, graph: Builder, operands: Sequence[Wire]) -> Wire:
        if len(operands[0].shape) > 2:  # only derivatives transpose a batch
            return graph.node("MatMul", *operands)
        return graph.node("Gemm", *operands, transA=self.transposed[0], transB=self.transposed[1])


_PRODUCTS: Final = {(a, b): _Product((a, b)) for a in (False, True) for b in (False, True)}


def _gradient(
    emit: Emit, of: Value, flip: bool, a: Value, flip_a: bool, b: Value, flip_b: bool
) -> Value:
    """`a @ b`, with each flipped as said, laid out in memory as `of` is.

    So in `x @ w.T` the gradient that reaches `w` is contiguous.
    """
    strides = of.data.strides
    is_transposed_view = strides[-2] < strides[-1]
    if flip == is_transposed_view:
        product = emit(_PRODUCTS[flip_a, flip_b], a, b)
    else:
        product = emit(_PRODUCTS[not flip_b, not flip_a], b, a)
    return swap_axes(emit, product, -2, -1) if is_transposed_view else product


def matmul(emit: Emit, left: Value, right: Value) -> Value:
    left_shape, right_shape = left.data.shape, right.data.shape
    if len(right_shape) > 2:
        return emit(_PRODUCTS[False, False], left, right)
    if len(right_shape) == 1:
        right = reshape(emit, right, (*right_shape, 1))
    product = emit(_PRODUCTS[False, False], as_rows(emit, left), right)
    return reshape(emit, product, left_shape[:-1] + right_shape[1:])


def linear(emit: Emit, x: Value, weight: Value, *bias: Value) -> Value:
    if x.data.ndim == 2:
        return emit(_PRODUCTS[False, True], x, weight, *bias)
    product = emit(_PRODUCTS[False, True], as_rows(emit, x), weight, *bias)
    return reshape(emit, product, (*x.data.shape[:-1], weight.data.shape[0]))


def as_rows(emit: Emit, x: Value) -> Value:
    """A matrix with the same last axis."""
    shape = x.data.shape
    return x if len(shape) == 2 else reshape(emit, x, (math.prod(shape[:-1]), shape[-1]))
