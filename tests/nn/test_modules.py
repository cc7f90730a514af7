"""Finding, copying and loading a module's state."""

import collections
import copy
import pickle
from dataclasses import dataclass, make_dataclass
from types import MappingProxyType, SimpleNamespace

import numpy as np
import pytest

import dfpy as df
from dfpy import Tensor1D, nn, optim
from tests.helpers import PLAIN, tensor


@dataclass(slots=True)
class Head(nn.Module):
    out: nn.Linear
    scale: df.Tensor0D


class Net(nn.Module):
    def __init__(self):
        self.body = nn.Sequential(nn.Linear(2, 3), nn.ReLU(), nn.Linear(3, 3, bias=False))
        self.heads = {"a": [Head(nn.Linear(3, 1), nn.parameter(tensor(1)))]}
        self.tied = (self.body.layers[0].weight,)
        self.seen = nn.buffer(df.Tensor0D.zeros(dtype=df.I64))
        self.constant = tensor([1, 2])
        self.body.parent = self

    def __call__(self, x):
        head = self.heads["a"][0]
        return head.out(self.body(x)).sum() * head.scale


def numbers(module):
    return {name: value.tolist() for name, value in module.state_dict().items()}


def test_state_is_found_and_named_as_in_pytorch():
    net = Net()
    parameters = ["body.0.weight", "body.0.bias", "body.2.weight"]
    parameters += ["heads.a.0.out.weight", "heads.a.0.out.bias", "heads.a.0.scale"]
    assert list(net.named_parameters()) == parameters
    assert list(net.state_dict()) == [*parameters, "tied.0", "seen"]
    assert isinstance(net.parameters()[0], df.Tensor2D)


@pytest.mark.parametrize("shape", [(4,), (0, 4), (50, 4), (2, 3, 4), (2, 3, 50, 4)])
def test_linear(shape, rng):
    layer, data = nn.Linear(4, 5, rng=0, dtype=df.F64), rng.standard_normal(shape)
    weight, bias, x = layer.weight.numpy(), layer.bias.numpy(), tensor(data, df.F64)
    y = layer(x.trace())
    np.testing.assert_allclose(y.numpy(), data @ weight.T + bias)
    upstream = rng.standard_normal(y.shape)
    grads, rows = (y * tensor(upstream, df.F64)).sum().backward(), upstream.reshape(-1, 5)
    np.testing.assert_allclose(grads[x].numpy(), upstream @ weight)
    np.testing.assert_allclose(grads[layer.weight].numpy(), rows.T @ data.reshape(-1, 4))
    np.testing.assert_allclose(grads[layer.bias].numpy(), rows.sum(0))


def test_linear_starts_uniform_within_its_bound():
    weight = nn.Linear(400, 500, rng=0).weight.numpy()
    assert (weight.min(), weight.max(), weight.std()) == pytest.approx((-0.05, 0.05, 0.0289), 0.01)


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))]
)
def test_copies_are_independent_and_keep_their_ties(clone):
    net = Net()
    twin, before = clone(net), numbers(net)
    assert numbers(twin) == before
    grads = twin(tensor([1, 2]).trace()).backward()
    assert not any(parameter in grads for parameter in net.parameters())
    optim.SGD(twin, lr=1).update(grads)
    assert numbers(net) == before != numbers(twin)
    assert twin.tied[0] is twin.body.layers[0].weight


def test_loading_tensors_and_arrays():
    source, first, second = Net(), Net(), Net()
    first.load_state_dict(source.state_dict())
    arrays = {name: np.array(value, np.float64) for name, value in source.state_dict().items()}
    second.load_state_dict(arrays)
    arrays["body.0.bias"][:] = 9
    assert numbers(first) == numbers(second) == numbers(source)


def test_a_failed_load_lists_every_problem_and_changes_nothing():
    net, values = Net(), Net().state_dict()
    before = numbers(net)
    del values["body.0.bias"]
    values |= {
        "spare": 1,
        "body.2.weight": np.zeros((3, 4)),
        "seen": "7",
        "tied.0": np.zeros((3, 2)),
    }
    values["heads.a.0.scale"] = np.float64(1e300)
    with pytest.raises(df.CheckpointError) as caught:
        net.load_state_dict(values)
    for problem in (
        "missing: body.0.bias",
        "extra: spare",
        "(3, 4)",
        "'7'",
        "conflicting",
        "too large",
    ):
        assert problem in str(caught.value)
    assert numbers(net) == before


def test_assign_changes_only_what_comes_after():
    w, x = nn.parameter(tensor([1, 2])), tensor([1, 1])
    read, t = w.numpy(), x.trace() * w
    w.assign(w * 10)
    assert (w.tolist(), read.tolist()) == ([10, 20], [1, 2])
    assert t.sum().backward()[x].tolist() == [1, 2]
    for error, value in ((df.ShapeError, Tensor1D.ones(3)), (df.DTypeError, x.astype(df.F64))):
        with pytest.raises(error):
            w.assign(value)


def test_mode_reaches_the_children():
    net = Net()
    assert net.mode == "auto"
    net.mode = "eval"
    assert net.body.layers[1].mode == net.heads["a"][0].out.mode == "eval"
    with pytest.raises(df.ArgumentError, match="train"):
        net.mode = "test"


def test_residual_adds_its_input_and_no_prefix():
    block = nn.Residual(nn.Sequential(nn.Linear(2, 2, bias=False)))
    block.load_state_dict({"0.weight": [[1, 2], [3, 4]]})
    x = tensor([1, 10])
    y = block(x.trace())
    assert y.tolist() == [22, 53]
    assert y.sum().backward()[x].tolist() == [5, 7]


def test_embedding_trains_the_rows_that_traced_ids_name():
    table = nn.Embedding(3, 2)
    rows = table(tensor([[2, 0], [2, 2]], df.I64).trace())
    assert rows.ref[0, 1].tolist() == table.weight[0].tolist()
    assert rows.sum().backward()[table.weight].tolist() == [[1, 1], [0, 0], [3, 3]]


def test_layers_in_plain_holders_are_found():
    model, layer = nn.Module(), nn.Linear(1, 1, bias=False)
    model.pair = make_dataclass("Pair", ["left"], slots=True)(SimpleNamespace(inner=layer))
    model.table = MappingProxyType({"key": layer})
    assert list(model.state_dict()) == ["pair.left.inner.weight", "table.key.weight"]


def test_a_layer_trains_on_a_traced_input_unless_its_mode_says():
    layer, x = nn.Module(), tensor([1])
    for mode, expected in {"auto": [0, 1], "train": [1, 1], "eval": [0, 0]}.items():
        layer.mode = mode
        assert [layer._trains_on(x), layer._trains_on(x.trace())] == expected


def test_a_model_prints_as_a_table():
    shared = nn.Linear(40, 40)
    model = nn.Sequential(nn.Linear(3, 40).freeze(), nn.Sequential(shared, nn.ReLU()), shared)
    assert str(model).splitlines() == [
        "Name  Layer           Parameters",
        "      Sequential           1,800",
        "0     Linear(3, 40)          160  frozen",
        "1     Sequential           1,640",
        "1.0   Linear(40, 40)       1,640",
        "1.1   ReLU()                   0",
        "2     Linear(40, 40)           0  shared",
        "1,800 parameters, 1,640 trainable",
    ]
    assert str(Net()).endswith("23 parameters, 23 trainable")
    assert repr(Net()) == "Net()"


def test_to_moves_the_same_parameters():
    net = Net()
    parameters, before = net.parameters(), numbers(net)
    assert net.to(PLAIN) is net
    assert all(each.device is PLAIN for each in (*parameters, net.seen))
    assert numbers(net) == before
    grads = net(tensor([1, 2], device=PLAIN).trace()).backward()
    assert all(parameter in grads for parameter in parameters)
    with pytest.raises(df.DeviceError):
        net.to("tpu")


def test_astype_gives_an_independent_converted_copy():
    net = Net()
    double = net.astype(df.F64)
    assert numbers(double) == numbers(net)
    assert {p.dtype for p in net.parameters()} == {df.F32}
    assert (double.seen.dtype, double.tied[0]) == (df.I64, double.body[0].weight)
    grads = double(tensor([1, 2], df.F64).trace()).backward()
    assert {grads[p].dtype for p in double.parameters()} == {df.F64}
    assert not any(parameter in grads for parameter in net.parameters())


@pytest.mark.parametrize(("name", "kind"), [("weight", "parameter"), ("running_mean", "buffer")])
def test_a_plain_tensor_cannot_take_the_place_of_state(name, kind):
    layer = nn.BatchNorm1D(3)
    held = getattr(layer, name)
    with pytest.raises(df.OperandError, match=rf"{name} .*assign\(t\).*nn.{kind}\(t\)"):
        setattr(layer, name, held * 0.5)
    with pytest.raises(df.OperandError, match="assign"):
        setattr(layer, name, np.ones(3))
    with pytest.raises(df.OperandError, match="assign"):
        df.jit(lambda: setattr(layer, name, held * 0.5))()
    assert getattr(layer, name) is held
    setattr(layer, name, getattr(nn, kind)(held * 0.5))
    assert name in layer.state_dict()


def test_plain_tensors_cannot_take_the_place_of_parameters_in_a_container():
    model = nn.Module()
    model.weights = {"a": [nn.parameter(tensor([1]))]}
    with pytest.raises(df.OperandError, match=r"weights\.a\.0 is a parameter"):
        model.weights = {"a": [model.weights["a"][0] * 0.5]}
    model.weights = {"a": model.weights["a"], "b": tensor([2])}
    assert list(model.state_dict()) == ["weights.a.0"]


def test_parameters_compare_by_identity():
    layer = nn.Linear(1, 1)
    assert [p == layer.bias for p in layer.parameters()] == [False, True]
    assert [p != layer.bias for p in layer.parameters()] == [True, False]


@pytest.mark.parametrize(
    "holder", [collections.UserList, lambda x: collections.ChainMap({0: x[0]})]
)
def test_layers_are_found_in_other_standard_containers(holder):
    model = nn.Module()
    model.parts = holder([nn.Linear(2, 2)])
    assert list(model.state_dict()) == ["parts.0.weight", "parts.0.bias"]


def test_a_set_of_layers_is_refused():
    model = nn.Module()
    model.words, model.parts = {"a"}, {nn.Linear(2, 2)}
    with pytest.raises(df.ArgumentError, match=r"parts is a set.*list"):
        model.parameters()


def test_parameters_can_be_looked_for_in_a_list():
    first, second = nn.Linear(2, 2), nn.Linear(2, 2)
    assert first.bias in first.parameters()
    assert first.bias not in second.parameters()
