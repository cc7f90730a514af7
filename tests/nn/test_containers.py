"""Shortcuts, repeats, heads and indexing."""

import numpy as np
import pytest

import dfpy as df
from dfpy import nn
from dfpy.nn import Heads, Repeated
from tests.helpers import tensor


def linear(weight):
    layer = nn.Linear(len(weight[0]), len(weight), bias=False)
    layer.weight.assign(tensor(weight))
    return layer


def test_a_shortcut_is_added_and_trained():
    block, x = nn.Residual(linear([[1, 2]]), shortcut=linear([[30, 40]])), tensor([1, 10])
    assert list(block.state_dict()) == ["layer.weight", "shortcut.weight"]
    y = block(x.trace())
    assert y.tolist() == block(x).tolist() == [451]
    grads = y.sum().backward()
    assert grads[x].tolist() == [31, 42]
    assert [grads[p].tolist() for p in block.parameters()] == [[[1, 10]], [[1, 10]]]


def test_a_shortcut_must_keep_the_tape():
    with pytest.raises(df.OperandError, match="shortcut must pass"):
        nn.Residual(nn.ReLU(), shortcut=lambda x: x.detach())(tensor([1]).trace())


def test_repeats_start_apart_and_run_in_turn():
    model, x = Repeated(lambda: nn.Linear(2, 2, bias=False), 3), tensor([1, 2])
    assert list(model.state_dict()) == ["0.weight", "1.weight", "2.weight"]
    a, b, c = (p.numpy() for p in model.parameters())
    assert len({a.tobytes(), b.tobytes(), c.tobytes()}) == len(model) == 3
    np.testing.assert_allclose(model(x).numpy(), c @ b @ a @ x.numpy(), atol=1e-6)
    assert Repeated(nn.ReLU, 0)(x) is x
    with pytest.raises(df.ArgumentError, match=r"Repeated: count is -1.*0 or more"):
        Repeated(nn.ReLU, -1)


def test_every_head_sends_gradient_to_the_body():
    heads = Heads(linear([[2]]), Heads(linear([[30]]), lambda x: x * 400))
    model, x = nn.Sequential(linear([[1, 2]]), heads), tensor([1, 10])
    assert list(model.state_dict()) == ["0.weight", "1.0.weight", "1.1.0.weight"]
    a, (b, c) = model(x.trace())
    assert (a.tolist(), b.tolist(), c.tolist()) == ([42], [630], [8400])
    assert (b + a.ref + c.ref).sum().backward()[model[0].weight].tolist() == [[432, 4320]]


@pytest.mark.parametrize("build", [Heads, lambda a, b: nn.Residual(a, shortcut=b)])
def test_a_branch_that_raises_moves_nothing(build):
    x = tensor([1, 2]).trace()
    with pytest.raises(df.ShapeError):
        build(nn.ReLU(), nn.Linear(3, 2))(x)
    build(nn.ReLU(), nn.Linear(2, 2))(x)
    with pytest.raises(df.TapeMovedError):
        x.sum()


def test_indexing_shares_the_layers():
    layers = nn.Linear(1, 2), nn.ReLU(), nn.Linear(2, 1)
    model = nn.Sequential(*layers)
    assert (model[0], model[np.int64(1)], model[-1]) == layers
    assert model[1:].layers == layers[1:]
    for error, index in ((df.OutOfRangeError, -4), (df.OperandError, "0")):
        with pytest.raises(error):
            model[index]


def test_pooling_before_relu_changes_no_value_or_gradient(rng):
    data = rng.integers(-2, 3, (2, 3, 7, 7)).astype(float)  # with ties and zeros
    data[0, 0, 0, 0], data[1, 0, 3, 3] = float("nan"), float("-inf")
    x, outcomes = df.Tensor4D.new(data), []
    for f in (
        nn.Sequential(nn.ReLU(), nn.MaxPool2D(3, 2, 1)),
        lambda t: t.relu().max_pool2d(3, 2, 1),
    ):
        y = f(x.trace())
        outcomes.append(repr((y.tolist(), y.sum().backward()[x].tolist())))
    assert outcomes[0] == outcomes[1]
