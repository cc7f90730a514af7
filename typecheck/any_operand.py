"""Operands that would take a tensor's type away: `Any`, and NumPy arrays."""

import math
from typing import Any, Literal

import numpy as np

from dfpy import Tensor1D, Tensor2D, nn


def config() -> dict[str, Any]:
    return {"scale": 2.0}


def bug_square_root_by_power() -> None:
    scores, width = Tensor2D.randn(2, 3), len("four")
    print(scores / width**0.5)  # error: any-operand


def ok_square_root_by_power() -> None:
    scores, width = Tensor2D.randn(2, 3), len("four")
    print(scores / math.sqrt(width))


def bug_on_the_left() -> None:
    x = Tensor2D.randn(2, 3)
    print(config()["scale"] * x)  # error: any-operand


def ok_on_the_left() -> None:
    x = Tensor2D.randn(2, 3)
    print(float(config()["scale"]) * x)


def bug_augmented_assignment() -> None:
    x = Tensor2D.randn(2, 3)
    x *= config()["scale"]  # error: any-operand
    print(x)


def ok_augmented_assignment() -> None:
    x = Tensor2D.randn(2, 3)
    x *= float(config()["scale"])
    print(x)


def ok_unknown_size() -> None:
    x = Tensor1D.new(np.arange(3.0))
    print(x.sum() / len(x), x.sum() / x.shape[0])


def bug_untyped_matrix() -> None:
    loaded: dict[str, Any] = {"weight": Tensor2D.randn(3, 4)}
    weight = loaded["weight"]
    print(Tensor2D.randn(2, 3) @ weight)  # error: any-operand


def ok_untyped_matrix() -> None:
    loaded: dict[str, Any] = {"weight": Tensor2D.randn(3, 4)}
    weight: Tensor2D[Literal[3], Literal[4]] = loaded["weight"]
    print(Tensor2D.randn(2, 3) @ weight)


def bug_reported_once() -> None:
    x, width = Tensor2D.randn(2, 3), len("four")
    scaled = x / width**0.5  # error: any-operand
    print(x + scaled.relu()[:] * 2)


def ok_reported_once() -> None:
    x, width = Tensor2D.randn(2, 3), len("four")
    scaled = x / float(width**0.5)
    print(x + scaled.relu()[:] * 2)


def bug_array_on_the_right() -> None:
    x, offsets = Tensor1D.randn(3), np.ones(3)
    print(x + offsets)  # error: operator OperandError


def ok_array_on_the_right() -> None:
    x, offsets = Tensor1D.randn(3), np.ones(3)
    print(x + Tensor1D.new(offsets, shape=(3,)))


def bug_array_on_the_left() -> None:
    x, weights = Tensor1D.randn(3), np.ones(3)
    print(weights * x)  # error: operator OperandError


def ok_array_on_the_left() -> None:
    x, weights = Tensor1D.randn(3), np.ones(3)
    print(Tensor1D.new(weights, shape=(3,)) * x)


def bug_array_as_a_matrix() -> None:
    x, basis = Tensor2D.randn(2, 3), np.eye(3)
    print(x @ basis)  # error: operator OperandError


def ok_array_as_a_matrix() -> None:
    x, basis = Tensor2D.randn(2, 3), np.eye(3)
    print(x @ Tensor2D.new(basis, shape=(3, 3)))


def bug_array_added_in_place() -> None:
    x, noise = Tensor1D.randn(3), np.ones(3)
    x += noise  # error: operator OperandError
    print(x)


def ok_array_added_in_place() -> None:
    x, noise = Tensor1D.randn(3), np.ones(3)
    x += Tensor1D.new(noise, shape=(3,))
    print(x)


def ok_a_lambda_cannot_be_annotated() -> None:
    shift = Tensor1D.randn(3)
    print(nn.Sequential(nn.ReLU(), lambda x: x + shift)(Tensor1D.randn(3)))


def ok_numpy_numbers_and_arrays_apart() -> None:
    x = Tensor1D.randn(3)
    print(x * np.float32(2), np.float32(2) * x, np.ones(3) * x.numpy(), config()["scale"] * 2)
