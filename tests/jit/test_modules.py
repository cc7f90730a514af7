"""Modules and other objects around a jitted function."""

import argparse
import copy
import gc
import pickle
import weakref
from collections import UserDict, UserList, deque
from types import MappingProxyType, SimpleNamespace

import pytest

import dfpy as df
from dfpy import nn, optim
from tests.helpers import tensor


class Scale(nn.Module):
    def __init__(self):
        self.w, self.is_ready = nn.parameter(tensor(2)), False
        self.act = df.jit(self.__call__)

    def __call__(self, x):
        if not self.is_ready:
            self.w.assign(x)
            self.is_ready = True
        return x * self.w


def test_an_attribute_that_is_set_inside_is_followed():
    model = Scale()
    assert [model.act(tensor(n)).item() for n in (3, 4, 5)] == [9, 12, 15]
    model.is_ready = False
    assert [model.act(tensor(n)).item() for n in (6, 7)] == [36, 42]


def test_a_copy_uses_its_own_parameters():
    model = Scale()
    model(tensor(2))
    twin = copy.deepcopy(model)
    twin.w.assign(tensor(5))
    assert (model.act(tensor(1)).item(), twin.act(tensor(1)).item()) == (2, 5)


def test_functions_that_each_set_a_mode_are_not_traced_again_and_again():
    model, runs = nn.Sequential(df.jit(nn.Dropout(1.0))), []

    @df.jit
    def run(x, mode):
        runs.append(mode)
        model.mode = mode
        return model(x)

    for mode, expected in [("train", 0), ("eval", 1)] * 5:
        assert run(tensor(1), mode).item() == model(tensor(1)).item() == expected
    assert len(runs) <= 3


def test_a_module_made_inside_causes_no_more_traces():
    runs = []
    f = df.jit(lambda x: (runs.append(1), nn.Sequential(nn.LeakyReLU(0.5), nn.ReLU())(x))[1])
    assert [f(tensor(n)).item() for n in (1, -1, 2)] == [1, 0, 2]
    assert len(runs) == 1


def test_a_jitted_module_is_one():
    model, x = nn.Sequential(nn.Linear(2, 2), nn.ReLU()), tensor([1, 2])
    jitted = df.jit(model)
    assert (len(jitted), jitted.parameters()) == (2, model.parameters())
    assert pickle.loads(pickle.dumps(jitted))(x).tolist() == model(x).tolist()


def test_a_method_does_not_keep_its_instances():
    f = df.jit(lambda model, x: model(x))
    models = [nn.Linear(1, 1), nn.Linear(1, 1)]
    f(models[0], tensor([1]))
    weight = weakref.ref(models.pop(0).weight)
    f(models[0], tensor([1]))
    gc.collect()
    assert weight() is None


def test_arguments_that_change_in_place():
    f = df.jit(lambda batch, options: batch.xs[0] * options.scale)
    batch, options = SimpleNamespace(xs=deque([tensor(1)])), argparse.Namespace(scale=2)
    assert f(batch, options).item() == 2
    batch.xs[0], options.scale = tensor(10), 3
    assert f(batch, options).item() == 30
    for n in (4, 5):
        options.scale = tensor(n)
        assert f(batch, options).item() == 10 * n


def test_a_count_that_is_read_after_the_update():
    w = nn.parameter(tensor(1))
    opt = optim.SGD([w])

    @df.jit
    def step():
        opt.update(w.trace().backward())
        return opt.steps

    assert [step() for _ in range(4)] == [1, 2, 3, 4]


def test_a_first_call_that_must_run_eagerly_counts_and_draws_once():
    def outcome(compile):
        df.seed(0)
        w, x = nn.parameter(tensor([1, 2])), tensor([3, 4])
        opt = optim.Adam([w])

        @compile
        def step(a, b):
            opt.update((a.trace() * b * w * df.Tensor1D.rand(2)).sum().backward())

        for b in (x.flip(), x.flip(), tensor([5, 6]), tensor([5, 6])):
            step(x, b)
            df.explain(lambda: df.Tensor1D.rand(2)).profile(runs=1)
        return w.tolist(), opt.steps, df.Tensor0D.rand().item()

    assert outcome(df.jit) == outcome(lambda f: f)


def test_gradients_of_a_buffer_and_of_a_result():
    b = nn.buffer(tensor(1))
    f = df.jit(lambda h: (b.trace() * h).backward(wrt=b)[b])
    assert f(tensor(2)).item() == 2
    with pytest.raises(df.LostGradientError):
        f(b * 2)
    z, grads = df.jit(lambda x: (z := x.exp().detach(), z.trace().square().backward()))(tensor(0))
    assert grads[z].item() == 2


def test_results_that_a_kernel_made_in_one_block():
    norm, x = nn.LayerNorm(64, dtype=df.F64), df.Tensor2D.randn(5, 64, dtype=df.F64)

    def gradients(x):
        grads = norm(x.trace()).cube().sum().backward()
        return grads[norm.weight], grads[norm.bias]

    jitted = df.jit(gradients)
    for actual, expected in zip(jitted(x), gradients(x)):
        assert actual.tolist() == pytest.approx(expected.tolist())


@pytest.mark.parametrize("holder", [dict, UserDict, MappingProxyType])
def test_a_layer_that_is_replaced_in_any_mapping_is_seen(holder):
    table = {"a": nn.ReLU()}
    model = nn.Module()
    model.layers = holder(table)
    f = df.jit(lambda x: model.layers["a"](x))
    assert f(tensor(-2)).item() == 0
    (table if holder is MappingProxyType else model.layers)["a"] = nn.Abs()
    assert f(tensor(-2)).item() == 2


@pytest.mark.parametrize("holder", [UserDict, UserList, MappingProxyType])
def test_tensors_in_any_container_are_read_at_every_call(holder):
    items = [tensor(1)] if holder is UserList else {0: tensor(1)}
    batch, runs = holder(items), []
    f = df.jit(lambda batch: (runs.append(1), batch[0] * 2)[1])
    assert f(batch).item() == 2
    (items if holder is MappingProxyType else batch)[0] = tensor(3)
    assert (f(batch).item(), len(runs)) == (6, 1)


class Plain:
    pass


class Slotted:
    __slots__ = ("part",)


class Called:
    def __call__(self):
        pass


@pytest.mark.parametrize("kind", [Plain, Slotted, Called])
@pytest.mark.parametrize(
    ("make", "use"),
    [
        (float, lambda part, x: x * part),
        (lambda n: [tensor(n)], lambda part, x: x * part[0]),
        (lambda n: set(range(n)), lambda part, x: x * len(part)),
        (nn.LeakyReLU, lambda part, x: part(x)),
    ],
)
def test_any_attribute_of_an_argument_may_be_replaced(kind, make, use):
    owner, runs = kind(), []
    f = df.jit(lambda owner, x: (runs.append(1), use(owner.part, x))[1])
    for count in (1, 2):
        owner.part = make(count)
        assert f(owner, tensor(-1)).item() == f(owner, tensor(-1)).item() == -count
        assert len(runs) == count


def test_a_set_that_changes_in_place():
    chosen, f = {1}, df.jit(lambda x, chosen: x * len(chosen))
    assert f(tensor(1), chosen).item() == 1
    chosen.add(2)
    assert f(tensor(1), chosen).item() == 2
