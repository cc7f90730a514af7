"""Today's package opens what each release saved, and goes on as that release did."""

import pickle

import numpy as np
import pytest

import dfpy as df
from dfpy import nn
from tests.release import subjects
from tests.release.commits import FIXTURES, RELEASES


@pytest.fixture(params=RELEASES)
def folder(request):
    return FIXTURES / request.param


def pickled(folder, group):
    return pickle.loads((folder / "objects.pickle").read_bytes())[group]


def check(actual, folder, group, *, exactly=False):
    """What is computed may round differently on another processor."""
    with np.load(folder / "expected.npz") as file:
        names = [name for name in file if name.startswith(f"{group} ")]
        expected = {name.partition(" ")[2]: file[name] for name in names}
    assert expected
    for name, value in expected.items():
        tolerance = (
            0 if exactly or value.dtype.kind != "f" else 10 * np.finfo(value.dtype).resolution
        )
        np.testing.assert_allclose(
            actual[name], value, tolerance, tolerance, err_msg=name, strict=True
        )


def test_there_are_releases():
    assert "2843493" in RELEASES


@pytest.mark.parametrize("suffix", ["safetensors", "npz"])
def test_a_run_loads_and_resumes(folder, suffix):
    run = subjects.Run(seed=1)
    assert df.load(folder / f"run.{suffix}", **vars(run)) == {"step": 3, "best": 0.25}
    check(run.state(), folder, "saved", exactly=True)
    run.train(4)
    check(run.state(), folder, "resumed")


def test_pickled_layers_compute_the_same_and_train(folder):
    layers = pickled(folder, "layers")
    check({name: subjects.output_of(*each) for name, each in layers.items()}, folder, "layers")
    for layer, (x, *others) in layers.values():
        result = layer(x.trace(), *others)
        grads = (result[0] if isinstance(result, tuple) else result).sum().backward()
        assert all(parameter in grads for parameter in layer.parameters())
        assert type(layer).__name__ in repr(layer)
    tied = layers["Tied"][0]
    assert tied.first.bias is tied.second.bias


def test_every_layer_is_pickled():
    kinds = [each for each in map(vars(nn).get, nn.__all__) if isinstance(each, type)]
    stock = {kind.__name__ for kind in kinds if issubclass(kind, nn.Module)} - {"Module"}
    assert stock <= subjects.layers().keys()


def test_pickled_tensors(folder):
    tensors = pickled(folder, "tensors")
    check({name: each.numpy() for name, each in tensors.items()}, folder, "tensors", exactly=True)
    weight = tensors["parameter"]
    assert weight.trace().sum().backward()[weight].tolist() == [[1] * 3] * 2
    tensors["buffer"].assign(weight)


def test_pickled_optimizers_go_on(folder):
    optimizers = pickled(folder, "optimizers")
    check({name: subjects.step(*each) for name, each in optimizers.items()}, folder, "optimizers")


def test_a_seed_gives_the_same_numbers(folder):
    check(subjects.draws(), folder, "draws")
