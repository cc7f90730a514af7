"""Element types: nothing is promoted, labels and indices are integers, and masks are booleans."""

from typing import Literal, NewType

import numpy as np

import dfpy as df
from dfpy import Tensor1D, Tensor2D, Tensor4D, nn

Batch = NewType("Batch", int)


def batch() -> tuple[Tensor2D[Batch, Literal[8]], Tensor1D[Batch, df.NoneTape, df.I64]]:
    return Tensor2D.randn(Batch(5), 8), Tensor1D.zeros(Batch(5), dtype=df.I64)


def ok_double_data_into_a_float_model() -> None:
    x = Tensor2D.new(np.ones((5, 8)), shape=(5, 8), dtype=df.F64)
    model = nn.Sequential(nn.Linear(8, 4), nn.ReLU())
    print(model(x.astype(df.F32)))


def bug_double_data_into_a_float_model() -> None:
    x = Tensor2D.new(np.ones((5, 8)), shape=(5, 8), dtype=df.F64)
    model = nn.Sequential(nn.Linear(8, 4), nn.ReLU())
    print(model(x))  # error: dtype DTypeError


def ok_one_layer_left_in_single_precision() -> None:
    x = batch()[0].astype(df.F16)
    model = nn.Sequential(nn.Linear(8, 4, dtype=df.F16), nn.Linear(4, 2, dtype=df.F16))
    print(model(x))


def bug_one_layer_left_in_single_precision() -> None:
    x = batch()[0].astype(df.F16)
    model = nn.Sequential(nn.Linear(8, 4, dtype=df.F16), nn.Linear(4, 2))
    print(model(x))  # error: dtype DTypeError


def ok_float_labels() -> None:
    x, _ = batch()
    labels = Tensor1D.new(np.zeros(5), shape=(x.shape[0],), dtype=df.I64)
    print(nn.cross_entropy(x, labels))


def bug_float_labels() -> None:
    x, _ = batch()
    labels = Tensor1D.new(np.zeros(5), shape=(x.shape[0],))
    print(nn.cross_entropy(x, labels))  # error: dtype DTypeError


def ok_integer_targets_in_mse() -> None:
    x, counts = batch()
    print(nn.mse(x.sum(axis=1), counts.astype(df.F32)))


def bug_integer_targets_in_mse() -> None:
    x, counts = batch()
    print(nn.mse(x.sum(axis=1), counts))  # error: dtype DTypeError


def ok_predicted_classes_for_logits() -> None:
    x, labels = batch()
    print(nn.cross_entropy(x, labels))


def bug_predicted_classes_for_logits() -> None:
    x, labels = batch()
    print(nn.cross_entropy(x.argmax(axis=1), labels[0]))  # error: dtype DTypeError


def ok_float_token_ids() -> None:
    embed = nn.Embedding(10, 4)
    print(embed(Tensor2D.new([[1, 2, 3]], dtype=df.I64)))


def bug_float_token_ids() -> None:
    embed = nn.Embedding(10, 4)
    print(embed(Tensor2D.new([[1, 2, 3]])))  # error: dtype DTypeError


def ok_float_indices() -> None:
    x, _ = batch()
    picks = Tensor1D.new([0.0, 0.5]) * 4
    print(x.take(picks.astype(df.I64)))


def bug_float_indices() -> None:
    x, _ = batch()
    picks = Tensor1D.new([0.0, 0.5]) * 4
    print(x.take(picks))  # error: dtype DTypeError


def ok_mean_of_a_mask() -> None:
    x, labels = batch()
    hits = x.argmax(axis=1).eq(labels)
    print(hits.astype(df.F32).mean())


def bug_mean_of_a_mask() -> None:
    x, labels = batch()
    hits = x.argmax(axis=1).eq(labels)
    print(hits.mean())  # error: dtype DTypeError


def ok_sum_of_a_mask() -> None:
    x, labels = batch()
    hits = x.argmax(axis=1).eq(labels)
    print(hits.astype(df.I64).sum().item() / len(labels))


def bug_sum_of_a_mask() -> None:
    x, labels = batch()
    hits = x.argmax(axis=1).eq(labels)
    print(hits.sum().item() / len(labels))  # error: dtype DTypeError


def ok_dropout_by_a_boolean_product() -> None:
    x, _ = batch()
    keep = Tensor2D.rand(*x.shape).gt(0.1)
    print(x * keep.astype(df.F32) / 0.9)


def bug_dropout_by_a_boolean_product() -> None:
    x, _ = batch()
    keep = Tensor2D.rand(*x.shape).gt(0.1)
    print(x * keep / 0.9)  # error: dtype DTypeError


def ok_float_mask() -> None:
    x, _ = batch()
    keep = df.ones_like(x)
    print(x.where(keep.gt(0), 0.0))


def bug_float_mask() -> None:
    x, _ = batch()
    keep = df.ones_like(x)
    print(x.where(keep, 0.0))  # error: dtype DTypeError


def ok_integer_pixels_divided() -> None:
    pixels = Tensor4D.full(2, 1, 4, 4, value=128, dtype=df.I64)
    print(pixels.astype(df.F32) / 255)


def bug_integer_pixels_divided() -> None:
    pixels = Tensor4D.full(2, 1, 4, 4, value=128, dtype=df.I64)
    print(pixels / 255)  # error: dtype DTypeError


def ok_integer_pixels_into_a_convolution() -> None:
    pixels = Tensor4D.full(2, 1, 4, 4, value=128, dtype=df.I64)
    conv = nn.Conv2D(1, 2, 3)
    print(conv(pixels.astype(df.F32)))


def bug_integer_pixels_into_a_convolution() -> None:
    pixels = Tensor4D.full(2, 1, 4, 4, value=128, dtype=df.I64)
    conv = nn.Conv2D(1, 2, 3)
    print(conv(pixels))  # error: dtype DTypeError


def ok_labels_smoothed_as_integers() -> None:
    _, labels = batch()
    print(labels.astype(df.F32) * 0.9 + 0.05)


def bug_labels_smoothed_as_integers() -> None:
    _, labels = batch()
    print(labels * 0.9 + 0.05)  # error: dtype DTypeError


def ok_logarithm_of_counts() -> None:
    _, counts = batch()
    print((counts + 1).astype(df.F32).log())


def bug_logarithm_of_counts() -> None:
    _, counts = batch()
    print((counts + 1).log())  # error: dtype DTypeError


def ok_probabilities_compared_with_labels() -> None:
    x, labels = batch()
    predicted = x[:, 0].sigmoid().gt(0.5)
    print(predicted.astype(df.I64).eq(labels))


def bug_probabilities_compared_with_labels() -> None:
    x, labels = batch()
    predicted = x[:, 0].sigmoid().gt(0.5)
    print(predicted.eq(labels))  # error: dtype DTypeError


def ok_category_joined_to_floats() -> None:
    x, category = batch()
    print(df.concat(x, category.astype(df.F32)[:, None], axis=1))


def bug_category_joined_to_floats() -> None:
    x, category = batch()
    print(df.concat(x, category[:, None], axis=1))  # error: dtype DTypeError


def ok_double_accumulator() -> None:
    x, _ = batch()
    total = Tensor1D.zeros(8, dtype=df.F64)
    total += x.sum(axis=0).astype(df.F64)
    print(total)


def bug_double_accumulator() -> None:
    x, _ = batch()
    total = Tensor1D.zeros(8, dtype=df.F64)
    total += x.sum(axis=0)  # error: dtype DTypeError


def ok_double_projection() -> None:
    x, _ = batch()
    basis = Tensor2D.randn(8, 2, dtype=df.F64)
    print(df.matmul(x.astype(df.F64), basis))


def bug_double_projection() -> None:
    x, _ = batch()
    basis = Tensor2D.randn(8, 2, dtype=df.F64)
    print(df.matmul(x, basis))  # error: dtype DTypeError


def ok_random_integers() -> None:
    print(Tensor1D.randint(5, high=10))


def bug_random_integers() -> None:
    print(Tensor1D.rand(5, dtype=df.I64) * 10)  # error: dtype DTypeError


def ok_random_steps() -> None:
    x, _ = batch()
    steps = Tensor1D.randint(x.shape[0], low=1, high=1000)
    print(x + nn.Embedding(1000, 8)(steps))


def bug_random_steps() -> None:
    x, _ = batch()
    steps = Tensor1D.randint(x.shape[0], low=1, high=1000)
    print(x.sum(axis=1) * steps)  # error: dtype DTypeError


def ok_random_range() -> None:
    print(Tensor2D.randint(2, 3, low=1, high=2))


def bug_random_range() -> None:
    print(Tensor2D.randint(2, 3, low=1, high=1))  # error: shape ArgumentError


def ok_integer_parameter() -> None:
    print(nn.buffer(Tensor1D.zeros(3, dtype=df.I64)))


def bug_integer_parameter() -> None:
    print(nn.parameter(Tensor1D.zeros(3, dtype=df.I64)))  # error: dtype DTypeError


def ok_array_for_a_tensor() -> None:
    x, _ = batch()
    noise = np.ones((5, 8))
    print(nn.mse(x, Tensor2D.new(noise)))


def bug_array_for_a_tensor() -> None:
    x, _ = batch()
    noise = np.ones((5, 8))
    print(nn.mse(x, noise))  # error: arg-type OperandError


def ok_accuracy() -> None:
    x, labels = batch()
    print(x.argmax(axis=1).eq(labels).astype(df.F32).mean().item())


def bug_accuracy() -> None:
    x, labels = batch()
    print(float(x.argmax(axis=1) == labels))  # error: operator OperandError


def ok_nonzero_loss() -> None:
    print(batch()[0].sum().item() != 0)


def bug_nonzero_loss() -> None:
    print(batch()[0].sum() != 0)  # error: operator OperandError


def ok_bytes_into_a_bfloat16_model() -> None:
    x = Tensor2D.zeros(5, 8, dtype=df.U8)
    print(nn.Linear(8, 4, dtype=df.BF16)(x.astype(df.BF16)))


def bug_bytes_into_a_bfloat16_model() -> None:
    x = Tensor2D.zeros(5, 8, dtype=df.U8)
    print(nn.Linear(8, 4, dtype=df.BF16)(x))  # error: dtype DTypeError


def ok_a_number_that_does_not_fit() -> None:
    print(Tensor1D.zeros(3, dtype=df.U8) + 255)


def bug_a_number_that_does_not_fit() -> None:
    print(Tensor1D.zeros(3, dtype=df.U8) + 256)  # error: dtype DTypeError


def ok_labels_that_are_too_narrow() -> None:
    print(nn.cross_entropy(Tensor2D.randn(5, 8), Tensor1D.zeros(5, dtype=df.I32)))


def bug_labels_that_are_too_narrow() -> None:
    labels = Tensor1D.zeros(5, dtype=df.U8)
    print(nn.cross_entropy(Tensor2D.randn(5, 8), labels))  # error: dtype DTypeError


def ok_a_running_count_of_a_mask() -> None:
    print(Tensor1D.randn(3).gt(0).astype(df.I32).cumsum())


def bug_a_running_count_of_a_mask() -> None:
    print(Tensor1D.randn(3).gt(0).cumsum())  # error: dtype DTypeError


def ok_every_byte() -> None:
    print(nn.Square()(df.arange(256, dtype=df.U8)), df.arange(5, -1, -1, dtype=df.U8))


def bug_every_byte() -> None:
    print(df.arange(257, dtype=df.U8))  # error: dtype DTypeError


def ok_a_layer_of_integers() -> None:
    print(nn.Linear(3, 2, dtype=df.BF16))


def bug_a_layer_of_integers() -> None:
    print(nn.Linear(3, 2, dtype=df.I8))  # error: dtype DTypeError
