"""A parameter that is also used where the tape cannot see: all its gradient, or a warning."""

import numpy as np
import pytest

import dfpy as df
from dfpy import Tensor2D, nn, optim
from tests.helpers import tensor

IDS = tensor([0, 2, 1], df.I64)
X = tensor([[1, 2, 3], [-1, 0, 2]])


class Tied(nn.Module):
    def __init__(self):
        self.embed, self.layer = nn.Embedding(4, 3, rng=0), nn.Linear(3, 3, rng=1)


BEFORE_THE_TAPE = {
    "tied embedding": lambda m: m.embed(IDS).trace() @ m.embed.weight.T,
    "layer called twice": lambda m: m.layer(m.layer(X).relu().trace()),
    "through other layers": lambda m: m.layer(m.embed(IDS)).tanh().trace() @ m.embed.weight.T,
    "through a view": lambda m: m.layer(m.layer(X).T.T[:1].trace()),
    "scaled weight": lambda m: (m.layer.weight * 2).trace() @ m.layer.weight,
    "joined": lambda m: m.layer(df.concat(X, m.layer(X), axis=0).trace()),
}


@pytest.mark.parametrize("wrap", [lambda f: f, df.jit], ids=["eager", "jit"])
@pytest.mark.parametrize("name", BEFORE_THE_TAPE)
def test_an_update_with_part_of_a_gradient_warns(name, wrap):
    model = Tied()
    opt = optim.SGD(model)

    @wrap
    def step():
        opt.update(BEFORE_THE_TAPE[name](model).sum().backward(wrt=model), allow_unused=True)

    with pytest.warns(df.LostGradientWarning, match=r"before the tape.*detach\(\).trace") as caught:
        step()
    assert {each.filename for each in caught} == {__file__}


@pytest.mark.parametrize(
    "change", [lambda g: g, lambda g: g / 2, lambda g: g.clip_norm(1), lambda g: df.Gradients() + g]
)
def test_reading_it_warns_and_reading_another_does_not(change):
    model = Tied()
    grads = change(
        model.layer(model.embed(IDS).trace() @ model.embed.weight.T[:, :3]).sum().backward()
    )
    assert grads[model.layer.bias].shape == (3,)
    with pytest.warns(df.LostGradientWarning):
        grads[model.embed.weight]


def test_it_warns_when_the_first_value_came_into_a_jitted_function():
    model = Tied()
    opt = optim.SGD(model.embed)
    step = df.jit(lambda h: opt.update((h.trace() @ model.embed.weight.T).sum().backward()))
    step(model.embed(IDS).detach())
    with pytest.warns(df.LostGradientWarning):
        step(model.embed(IDS))


def test_tracing_the_input_gives_all_of_it():
    embed = nn.Embedding(4, 3, rng=0)
    weight = embed.weight.numpy()
    expected = np.tile(weight[[0, 2, 1]].sum(0), (4, 1)) + np.outer([1, 1, 1, 0], weight.sum(0))
    grads = (embed(IDS.trace()) @ embed.weight.T).sum().backward()
    np.testing.assert_allclose(grads[embed.weight].numpy(), expected, rtol=1e-6)


def test_what_is_meant_stays_quiet():
    model, lstm, state = Tied(), nn.LSTM(3, 2), None
    opt = optim.SGD([model, lstm])
    before = model.layer.weight.tolist()
    for _ in range(2):
        detached = model.embed(IDS).detach().trace() @ model.embed.weight.T
        opt.update(detached.sum().backward(), allow_unused=True)
        backbone = model.layer(model.embed(IDS).trace())
        opt.update(backbone.sum().backward(), allow_unused=True)
        carried = model.layer(backbone.ref.trace())
        opt.update(carried.sum().backward(), allow_unused=True)
        y, (h, c) = lstm(X.trace(), state)
        opt.update(y.sum().backward(), allow_unused=True)
        state = h.detach(), c.detach()
    assert model.layer.weight.tolist() != before


def through_the_layer(layer):
    return lambda w: layer(X.trace(on=w)).square().sum()


def test_transforms_at_a_parameter_see_its_use_through_the_module():
    layer = nn.Linear(3, 2, bias=False, rng=0)
    f, x, w = through_the_layer(layer), X.numpy(), layer.weight.numpy()
    gradient, v = 2 * w @ x.T @ x, Tensor2D.randn(2, 3, rng=1)
    for actual, expected in [
        (df.grad(f, layer.weight), gradient),
        (df.jit(lambda: df.grad(f, layer.weight))(), gradient),
        (df.vjp(f, layer.weight, tensor(3)), 3 * gradient),
        (df.jvp(f, layer.weight, v), (gradient * v.numpy()).sum()),
        (df.jacobian(f, layer.weight), gradient),
        (df.hessian(f, layer.weight), 2 * np.einsum("ac,bd->abcd", np.eye(2), x.T @ x)),
        (df.grad(lambda t: f(t) + t.square().sum().ref, layer.weight), gradient + 2 * w),
    ]:
        np.testing.assert_allclose(actual.numpy(), expected, rtol=1e-5, atol=1e-5)


def test_a_transform_at_a_view_of_a_parameter_warns_and_at_its_numbers_does_not():
    layer = nn.Linear(3, 2)
    for view in (layer.weight.T, layer.weight[0]):
        with pytest.warns(df.LostGradientWarning, match="f also uses the parameter"):
            df.grad(through_the_layer(layer), view)
    assert not df.grad(through_the_layer(layer), layer.weight.detach()).numpy().any()
