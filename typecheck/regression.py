"""Regression and classification on tables, with layers and by hand."""

from typing import Final, Literal, NewType

import numpy as np

import dfpy as df
from dfpy import Tensor1D, Tensor2D, nn, optim

Train = NewType("Train", int)
Test = NewType("Test", int)
FEATURES: Final = 13
HIDDEN: Final = 32
CLASSES: Final = 3


def houses() -> tuple[Tensor2D[Train, Literal[13]], Tensor1D[Train]]:
    return Tensor2D.randn(Train(20), FEATURES), Tensor1D.randn(Train(20))


def held_out() -> tuple[Tensor2D[Test, Literal[13]], Tensor1D[Test]]:
    return Tensor2D.randn(Test(7), FEATURES), Tensor1D.randn(Test(7))


def flowers() -> tuple[Tensor2D[Train, Literal[4]], Tensor1D[Train, df.NoneTape, df.I64]]:
    n = Train(20)
    return Tensor2D.randn(n, 4), Tensor1D.new(np.arange(n) % CLASSES, shape=(n,), dtype=df.I64)


def ok_column_against_vector_in_mse() -> None:
    x, prices = houses()
    model = nn.Linear(FEATURES, 1)
    loss = nn.mse(model(x.trace())[:, 0], prices)
    optim.SGD(model).update(loss.backward())


def bug_column_against_vector_in_mse() -> None:
    x, prices = houses()
    model = nn.Linear(FEATURES, 1)
    nn.mse(model(x.trace()), prices)  # error: shape ShapeError


def ok_vector_against_column_in_residuals() -> None:
    x, prices = houses()
    w = nn.parameter(Tensor1D.zeros(FEATURES))
    targets = prices[:, None]
    residuals = x.trace() @ w[:, None] - targets
    residuals.square().mean().backward()


def bug_vector_against_column_in_residuals() -> None:
    x, prices = houses()
    w = nn.parameter(Tensor1D.zeros(FEATURES))
    targets = prices[:, None]
    x.trace() @ w - targets  # error: shape ShapeError


def ok_weight_not_transposed() -> None:
    x, _ = houses()
    layer = nn.Linear(FEATURES, HIDDEN)
    print(x @ layer.weight.T)


def bug_weight_not_transposed() -> None:
    x, _ = houses()
    layer = nn.Linear(FEATURES, HIDDEN)
    print(x @ layer.weight)  # error: shape ShapeError


def ok_gradient_of_least_squares() -> None:
    x, prices = houses()
    w = Tensor1D.zeros(FEATURES)
    for _ in range(3):
        errors = x @ w - prices
        w = w - 0.01 * (x.T @ errors)


def bug_gradient_of_least_squares() -> None:
    x, prices = houses()
    w = Tensor1D.zeros(FEATURES)
    for _ in range(3):
        errors = x @ w - prices
        w = w - 0.01 * (x @ errors)  # error: shape ShapeError


def ok_bias_added_without_broadcast() -> None:
    x, _ = houses()
    w, b = Tensor2D.randn(FEATURES, HIDDEN), Tensor1D.zeros(HIDDEN)
    h = x @ w
    print(h + b.broadcast_like(h))


def bug_bias_added_without_broadcast() -> None:
    x, _ = houses()
    w, b = Tensor2D.randn(FEATURES, HIDDEN), Tensor1D.zeros(HIDDEN)
    h = x @ w
    print(h + b)  # error: shape ShapeError


def ok_bias_of_the_input_width() -> None:
    x, _ = houses()
    h = x @ Tensor2D.randn(FEATURES, HIDDEN)
    b = Tensor1D.zeros(HIDDEN)
    print(h + b.broadcast_like(h))


def bug_bias_of_the_input_width() -> None:
    x, _ = houses()
    h = x @ Tensor2D.randn(FEATURES, HIDDEN)
    b = Tensor1D.zeros(FEATURES)
    print(h + b.broadcast_like(h))  # error: shape ShapeError


def ok_standardized_along_the_wrong_axis() -> None:
    x, _ = houses()
    centred = x - x.mean(axis=0).broadcast_like(x)
    print(centred / x.std(axis=0).broadcast_like(x))


def bug_standardized_along_the_wrong_axis() -> None:
    x, _ = houses()
    x - x.mean(axis=1).broadcast_like(x)  # error: shape ShapeError


def ok_row_norm_without_keepdims() -> None:
    x, _ = houses()
    norms = x.square().sum(axis=1, keepdims=True).sqrt()
    print(x / norms.broadcast_like(x))


def bug_row_norm_without_keepdims() -> None:
    x, _ = houses()
    norms = x.square().sum(axis=1).sqrt()
    print(x / norms.broadcast_like(x))  # error: shape ShapeError


def ok_test_predictions_against_training_targets() -> None:
    (x, prices), (test_x, test_prices) = houses(), held_out()
    w = x.T @ prices / len(x)
    print(nn.mse(test_x @ w, test_prices), prices.var())


def bug_test_predictions_against_training_targets() -> None:
    (x, prices), (test_x, test_prices) = houses(), held_out()
    w = x.T @ prices / len(x)
    print(nn.mse(test_x @ w, prices), test_prices.var())  # error: shape ShapeError


def ok_labels_of_another_batch() -> None:
    x, labels = Tensor2D.randn(150, 4), Tensor1D.zeros(150, dtype=df.I64)
    model = nn.Linear(4, CLASSES)
    loss = nn.cross_entropy(model(x[:8].trace()), labels[:8])
    loss.backward()


def bug_labels_of_another_batch() -> None:
    x, labels = Tensor2D.randn(150, 4), Tensor1D.zeros(150, dtype=df.I64)
    model = nn.Linear(4, CLASSES)
    nn.cross_entropy(model(x[:8].trace()), labels[:16])  # error: shape ShapeError


def ok_labels_as_a_column() -> None:
    x, labels = flowers()
    logits = nn.Linear(4, CLASSES)(x.trace())
    nn.cross_entropy(logits, labels.reshape(-1)).backward()


def bug_labels_as_a_column() -> None:
    x, labels = flowers()
    logits = nn.Linear(4, CLASSES)(x.trace())
    nn.cross_entropy(logits, labels.reshape(-1, 1)).backward()  # error: shape ShapeError


def ok_argmax_over_the_batch() -> None:
    x, labels = flowers()
    logits = nn.Linear(4, CLASSES)(x)
    hits = logits.argmax(axis=1).eq(labels)
    print(hits.astype(df.F32).mean().item())


def bug_argmax_over_the_batch() -> None:
    x, labels = flowers()
    logits = nn.Linear(4, CLASSES)(x)
    logits.argmax(axis=0).eq(labels)  # error: shape ShapeError


def ok_softmax_axis_out_of_range() -> None:
    x, _ = flowers()
    scores = nn.Linear(4, CLASSES)(x[0])
    print(scores.softmax(axis=0))


def bug_softmax_axis_out_of_range() -> None:
    x, _ = flowers()
    scores = nn.Linear(4, CLASSES)(x[0])
    print(scores.softmax(axis=1))  # error: shape ShapeError


def ok_axis_already_reduced() -> None:
    x, _ = houses()
    errors = (x - nn.Linear(FEATURES, FEATURES)(x)).square()
    print(errors.sum(axis=1).mean(axis=0))


def bug_axis_already_reduced() -> None:
    x, _ = houses()
    errors = (x - nn.Linear(FEATURES, FEATURES)(x)).square()
    print(errors.sum(axis=0).mean(axis=1))  # error: shape ShapeError


def ok_intercept_column_forgotten_in_the_weights() -> None:
    x, _ = houses()
    design = df.concat(Tensor2D.ones(x.shape[0], 1), x, axis=1)
    print(design @ Tensor1D.zeros(FEATURES + 1))


def bug_intercept_column_forgotten_in_the_weights() -> None:
    x, _ = houses()
    design = df.concat(Tensor2D.ones(x.shape[0], 1), x, axis=1)
    print(design @ Tensor1D.zeros(FEATURES))  # error: shape ShapeError


def ok_features_joined_as_rows() -> None:
    x, _ = houses()
    extra = Tensor2D.randn(x.shape[0], 2)
    wide = df.concat(x, extra, axis=1)
    print(nn.Linear(15, 1)(wide))


def bug_features_joined_as_rows() -> None:
    x, _ = houses()
    extra = Tensor2D.randn(x.shape[0], 2)
    df.concat(x, extra)  # error: shape ShapeError


def ok_vector_joined_to_a_table() -> None:
    x, prices = houses()
    print(df.concat(x, prices[:, None], axis=1))


def bug_vector_joined_to_a_table() -> None:
    x, prices = houses()
    print(df.concat(x, prices, axis=1))  # error: shape ShapeError


def ok_target_column_left_in_the_features() -> None:
    table = Tensor2D.randn(Train(20), FEATURES + 1)
    model = nn.Linear(FEATURES, 1)
    print(nn.mse(model(table[:, :-1]), table[:, -1:]))


def bug_target_column_left_in_the_features() -> None:
    table = Tensor2D.randn(Train(20), FEATURES + 1)
    model = nn.Linear(FEATURES, 1)
    print(nn.mse(model(table), table[:, -1:]))  # error: shape ShapeError


def ok_column_past_the_end() -> None:
    x, _ = houses()
    print(x[:, FEATURES - 1].mean())


def bug_column_past_the_end() -> None:
    x, _ = houses()
    print(x[:, FEATURES].mean())  # error: shape OutOfRangeError


def ok_too_many_indices() -> None:
    _, prices = houses()
    print(prices[0].item())


def bug_too_many_indices() -> None:
    _, prices = houses()
    print(prices[0, 0].item())  # error: shape ShapeError


def ok_item_of_a_vector() -> None:
    x, prices = houses()
    errors = (x @ Tensor1D.zeros(FEATURES) - prices).abs()
    print(errors.mean().item())


def bug_item_of_a_vector() -> None:
    x, prices = houses()
    errors = (x @ Tensor1D.zeros(FEATURES) - prices).abs()
    print(errors.item())  # error: shape ShapeError


def ok_covariance_of_the_rows() -> None:
    x, _ = houses()
    ridge = Tensor2D.new(np.eye(FEATURES), shape=(FEATURES, FEATURES))
    print(x.T @ x + 0.1 * ridge)


def bug_covariance_of_the_rows() -> None:
    x, _ = houses()
    ridge = Tensor2D.new(np.eye(FEATURES), shape=(FEATURES, FEATURES))
    print(x @ x.T + 0.1 * ridge)  # error: shape ShapeError


def ok_elementwise_product_for_matmul() -> None:
    x, _ = houses()
    w = Tensor2D.randn(FEATURES, CLASSES)
    print((x @ w).softmax(axis=1))


def bug_elementwise_product_for_matmul() -> None:
    x, _ = houses()
    w = Tensor2D.randn(FEATURES, CLASSES)
    print((x * w).softmax(axis=1))  # error: shape ShapeError


def ok_literal_data_of_the_wrong_width() -> None:
    model = nn.Sequential(nn.Linear(2, 4), nn.Tanh(), nn.Linear(4, 1))
    print(model(Tensor2D.new([[0, 0], [0, 1], [1, 0], [1, 1]])))


def bug_literal_data_of_the_wrong_width() -> None:
    model = nn.Sequential(nn.Linear(2, 4), nn.Tanh(), nn.Linear(4, 1))
    print(model(Tensor2D.new([[0, 0, 1, 1], [0, 1, 0, 1]])))  # error: shape ShapeError


def ok_ragged_literal() -> None:
    print(Tensor2D.new([[5.1, 3.5, 1.4], [4.9, 3.0, 1.4]]))


def bug_ragged_literal() -> None:
    print(Tensor2D.new([[5.1, 3.5, 1.4], [4.9, 3.0]]))  # error: shape ShapeError


def ok_flat_literal_for_a_table() -> None:
    sample = Tensor2D.new([[5.1, 3.5, 1.4, 0.2]])
    print(nn.Linear(4, CLASSES)(sample))


def bug_flat_literal_for_a_table() -> None:
    Tensor2D.new([5.1, 3.5, 1.4, 0.2])  # error: shape ShapeError


def ok_known_width_beside_a_dynamic_batch() -> None:
    rows = np.ones((9, FEATURES))
    x = Tensor2D.new(rows, shape=(len(rows), FEATURES))
    print(nn.Linear(FEATURES, HIDDEN)(x))


def bug_known_width_beside_a_dynamic_batch() -> None:
    rows = np.ones((9, FEATURES))
    x = Tensor2D.new(rows, shape=(len(rows), FEATURES))
    print(nn.Linear(HIDDEN, FEATURES)(x))  # error: shape ShapeError


def ok_dynamic_data_checked_at_the_door() -> None:
    x = Tensor2D.new(np.ones((9, FEATURES))).expect_shape(Train(9), FEATURES)
    hidden = nn.Linear(FEATURES, HIDDEN)(x).relu()
    print(nn.Linear(HIDDEN, 1)(hidden))


def bug_dynamic_data_checked_at_the_door() -> None:
    x = Tensor2D.new(np.ones((9, FEATURES))).expect_shape(Train(9), FEATURES)
    hidden = nn.Linear(FEATURES, HIDDEN)(x).relu()
    print(nn.Linear(FEATURES, 1)(hidden))  # error: shape ShapeError


def ok_pairwise_distances() -> None:
    (x, _), (queries, _) = houses(), held_out()
    dots, norms = queries @ x.T, x.square().sum(axis=1)
    print(norms.broadcast(queries.shape[0], axis=0) - 2 * dots)


def bug_pairwise_distances() -> None:
    (x, _), (queries, _) = houses(), held_out()
    dots, norms = queries @ x.T, x.square().sum(axis=1)
    print(norms.broadcast(queries.shape[0], axis=1) - 2 * dots)  # error: shape ShapeError


def ok_pretrained_weight_in_another_layout() -> None:
    layer = nn.Linear(FEATURES, HIDDEN)
    kernel = Tensor2D.randn(FEATURES, HIDDEN)
    layer.weight.assign(kernel.T)


def bug_pretrained_weight_in_another_layout() -> None:
    layer = nn.Linear(FEATURES, HIDDEN)
    kernel = Tensor2D.randn(FEATURES, HIDDEN)
    layer.weight.assign(kernel)  # error: shape ShapeError


def ok_mask_of_rows_for_a_table() -> None:
    x, prices = houses()
    cheap = prices.lt(0)
    print(x.where(cheap.broadcast(FEATURES, axis=1), 0.0))


def bug_mask_of_rows_for_a_table() -> None:
    x, prices = houses()
    cheap = prices.lt(0)
    print(x.where(cheap, 0.0))  # error: shape ShapeError
