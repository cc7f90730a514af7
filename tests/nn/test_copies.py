"""A copy of a model computes with its own weights, whatever functions it holds."""

import copy
import functools

import pytest

import dfpy as df
from dfpy import nn, optim
from tests.helpers import tensor

X = tensor([1, 2])
SHARED = nn.Linear(2, 2)


def through_a_helper(model):
    def helper(x):
        return model.layer(x)

    return lambda x: helper(x)


def calling(layer):
    return lambda x: layer(x)


ROUTES = {
    "self": lambda model: lambda x: model.layer(x),
    "layer": lambda model: calling(model.layer),
    "default": lambda model: lambda x, w=model.layer.weight, b=model.layer.bias: x @ w.T + b,
    "helper": through_a_helper,
    "list": lambda model: lambda x, layers=[model.layer]: layers[0](x),
    "method": lambda model: model.apply,
    "bound inside": lambda model: calling(model.apply),
    "partial": lambda model: functools.partial(lambda _, x: model.layer(x), None),
    "jitted": lambda model: df.jit(lambda x: model.layer(x)),
}
COPIES = {
    "deepcopy": copy.deepcopy,
    "copy": copy.copy,
    "EMA": lambda model: optim.EMA(model).model,
    "astype": lambda model: model.astype(df.F32),
    "in a dict": lambda model: copy.deepcopy({"best": [model]})["best"][0],
}


class Model(nn.Module):
    def __init__(self, route):
        self.layer = nn.Linear(2, 2)
        self.body, self.steps = nn.Sequential(route(self), nn.Tanh()), {"last": (route(self),)}

    def apply(self, x):
        return self.layer(x)

    def __call__(self, x):
        return self.steps["last"][0](self.body(x))


@pytest.mark.parametrize("way", COPIES)
@pytest.mark.parametrize("route", ROUTES)
def test_each_runs_its_own_weights(route, way):
    model = Model(ROUTES[route])
    expected = model(X).tolist()
    twin = COPIES[way](model)
    model.layer.weight.assign(df.zeros_like(model.layer.weight))
    assert twin(X).tolist() == expected
    assert model(X).tolist() == model.layer.bias.tolist()
    assert twin.layer.weight in twin(X.trace()).sum().backward()


def test_a_function_that_reaches_no_weights_is_shared():
    log = []
    model = nn.Sequential(nn.Linear(2, 2), lambda x: log.append(1) or x)
    twin = copy.deepcopy(model)
    twin(X)
    assert (twin[1], log) == (model[1], [1])


def test_what_cannot_be_redirected_warns():
    with pytest.warns(df.DfpyWarning, match="through the global SHARED"):
        copy.deepcopy(nn.Sequential(SHARED, lambda x: SHARED(x)))
    parent = Model(ROUTES["self"])
    parent.part = nn.Sequential(parent.layer, lambda x: parent.layer(x))
    with pytest.warns(df.DfpyWarning, match="a Model that is not being copied"):
        copy.deepcopy(parent.part)
