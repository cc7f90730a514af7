"""Folders, shards, joined entries, partial loads, and weights that are never drawn."""

import copy
import json
import os
import pickle
import threading

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import dfpy as df
from dfpy import nn, optim
from dfpy._backends import CPU
from dfpy._checkpoints import reads, safetensors_format
from dfpy._ops.random import Random

INDEX = "model.safetensors.index.json"


def network(rng):
    return nn.Sequential(nn.Linear(3, 4, rng=rng), nn.Linear(4, 2, rng=rng))


def numbers(model):
    return {name: each.tolist() for name, each in model.state_dict().items()}


@pytest.fixture
def folder(tmp_path):
    """As in Hugging Face's cache, the shards are links to files elsewhere."""
    (folder := tmp_path / "snapshot").mkdir()
    state, homes = network(0).state_dict(), {}
    for layer in "01":
        own = {name: each.numpy() for name, each in state.items() if name[0] == layer}
        save_file(own, tmp_path / layer)
        (folder / f"model-{layer}.safetensors").symlink_to(f"../{layer}")
        homes |= dict.fromkeys(own, f"model-{layer}.safetensors")
    (folder / INDEX).write_text(json.dumps({"metadata": {}, "weight_map": homes}))
    return folder


def test_shards_an_index_and_a_folder_with_one_file(folder):
    network(0).save(folder.parent / "model.safetensors")
    for path in (folder, str(folder / INDEX), folder.parent):
        (model := network(1)).load(path)
        assert numbers(model) == numbers(network(0))


def moved_to(shard):
    def change(folder):
        index = json.loads((folder / INDEX).read_text())
        index["weight_map"]["1.bias"] = shard
        (folder / INDEX).write_text(json.dumps(index))

    return change


def cut_off(folder):
    (folder / "../1").write_bytes((folder / "../1").read_bytes()[:-3])


@pytest.mark.parametrize("strict", [True, False])
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda folder: (folder / "../1").unlink(), "cannot read .*model-1.safetensors"),
        (cut_off, "model-1.safetensors is cut off"),
        (moved_to("model-0.safetensors"), "says that model-0.safetensors holds 1.bias"),
        (moved_to("../x.safetensors"), "outside its folder"),
        (moved_to("a/../../x.safetensors"), "outside its folder"),
        (moved_to("..\\x.safetensors"), "outside its folder"),
        (moved_to("/x.safetensors"), "outside its folder"),
        (moved_to("pytorch_model.bin"), "Pickles are never read"),
        (moved_to(3), "no weight_map"),
        (lambda folder: (folder / INDEX).write_text('{"weight_map": {'), "not JSON"),
        (lambda folder: (folder / INDEX).unlink(), "holds neither"),
    ],
)
def test_a_bad_folder_changes_nothing(spoil, message, strict, folder):
    spoil(folder)
    with pytest.raises(df.CheckpointError, match=message):
        (model := network(1)).load(folder, strict=strict)
    assert numbers(model) == numbers(network(1))


def test_chosen_tensors_are_saved_and_loaded_alone(tmp_path):
    source, model, path = network(0), network(1), tmp_path / "part.safetensors"
    df.save(path, {"1.weight": source[1].weight, "other": source[0].bias})
    assert sorted(load_file(path)) == ["1.weight", "other"]
    with pytest.raises(df.CheckpointError, match=r"missing: 0\.weight"):
        model.load(path)
    assert model.load(path, strict=False) == (["0.weight", "0.bias", "1.bias"], ["other"])
    assert numbers(model) == numbers(network(1)) | {"1.weight": source[1].weight.tolist()}
    with pytest.raises(df.CheckpointError, match=r"0.bias has shape \(5,\)"):
        model.load_state_dict({"0.bias": np.ones(5), "1.bias": np.ones(2)}, strict=False)
    assert model[1].bias.tolist() == network(1)[1].bias.tolist()
    with pytest.raises(df.OperandError, match="mapping from names to tensors"):
        df.save(path, {"model": model})


def test_a_part_of_a_run_loads_into_a_larger_model(tmp_path):
    source, model = network(0), nn.Sequential(*network(1), nn.Linear(2, 1))
    df.save(tmp_path / "run.npz", model=source, optimizer=optim.Adam(source))
    assert model.load(tmp_path / "run.npz", strict=False) == (["2.weight", "2.bias"], [])
    assert numbers(source).items() <= numbers(model).items()


def test_entries_are_joined_in_the_order_of_their_positions(tmp_path, rng):
    q, k, v = rng.standard_normal((3, 2, 4)).astype(np.float32)
    np.savez(path := tmp_path / "apart.npz", v=v.T, k=np.asfortranarray(k[:1]), q=q)
    layer = nn.Linear(4, 5, bias=False)
    rename = {"q": ("weight", 0), "k": ("weight", 1), "v": ("weight", 2, np.transpose)}
    layer.load(path, rename=rename)
    assert layer.weight.tolist() == np.concat([q, k[:1], v]).tolist()
    for change, message in [
        ({"k": None}, r"positions \[0, 2\]"),
        ({"v": None}, r"from q and k\) has shape \(3, 4\)"),
        ({"v": ("weight", 2)}, "cannot be joined"),
    ]:
        with pytest.raises(df.CheckpointError, match=message):
            layer.load(path, rename=rename | change, strict=False)


def test_a_buffer_that_is_not_persistent(tmp_path):
    layer = nn.Linear(2, 2)
    layer.table = nn.buffer(df.Tensor1D.ones(3), persistent=False)
    for each in (
        layer,
        copy.deepcopy(layer),
        pickle.loads(pickle.dumps(layer)),
        layer.astype(df.F64),
    ):
        assert list(each.state_dict()) == ["weight", "bias"]
        df.save(tmp_path / "run.npz", model=each)
        df.load(tmp_path / "run.npz", model=each)
        assert (each.table.tolist(), each.table.dtype) == ([1, 1, 1], each.weight.dtype)


def test_weights_that_are_loaded_over_are_never_drawn(tmp_path, monkeypatch):
    def large(rng):
        return nn.Sequential(nn.Embedding(300, 300, rng=rng), nn.Linear(300, 300, False, rng=rng))

    (source := large(0)).save(path := tmp_path / "model.safetensors")
    draws, kernel = [], CPU.kernels[Random]
    monkeypatch.setitem(CPU.kernels, Random, lambda *given: draws.append(1) or kernel(*given))
    (model := large(1)).load(path)
    assert (numbers(model), draws) == (numbers(source), [])


def test_weights_are_the_same_whenever_they_are_first_read():
    rng, x = np.random.default_rng(0), df.Tensor1D.ones(300)
    first, second = (nn.Linear(300, 300, bias=False, rng=rng) for _ in range(2))
    found = [df.jit(second)(x).tolist(), df.vmap(first)(x.unsqueeze(0))[0].tolist()]
    rng, bound = np.random.default_rng(0), 300**-0.5
    wanted = [df.Tensor2D.rand(300, 300, rng=rng) * (2 * bound) - bound for _ in range(2)]
    assert [first.weight.tolist(), second.weight.tolist()] == [each.tolist() for each in wanted]
    np.testing.assert_allclose(found[::-1], [(each @ x).numpy() for each in wanted], atol=1e-5)


@pytest.fixture(params=["ours", "theirs"])
def many_bytes(request, tmp_path, monkeypatch):
    """A file of bfloat16 that several threads read, each tensor in several pieces."""
    monkeypatch.setattr(reads, "_THREAD_BYTES", 1)
    monkeypatch.setattr(safetensors_format, "_CACHED", 3)
    monkeypatch.setattr(safetensors_format, "_JOB", 5)
    source, path = network(0).astype(df.BF16), tmp_path / "model.safetensors"
    if request.param == "ours":
        source.save(path)
    else:
        save_file({name: each.numpy() for name, each in source.state_dict().items()}, path)
    return path, numbers(source)


@pytest.mark.parametrize("reads_in_place", [hasattr(os, "preadv"), False])
@pytest.mark.parametrize("dtype", [df.BF16, df.F32, df.F64])
def test_a_loaded_model_is_independent_of_its_file(many_bytes, dtype, reads_in_place, monkeypatch):
    monkeypatch.setattr(safetensors_format, "_READS_IN_PLACE", reads_in_place)
    (path, wanted), model = many_bytes, network(1).astype(dtype)
    model.load(path)
    with path.open("r+b") as file:
        file.write(bytes(path.stat().st_size))
        file.flush()
        assert numbers(model) == wanted
        file.truncate(0)
    assert numbers(model) == wanted


@pytest.mark.skipif(not hasattr(os, "preadv"), reason="a buffer would hold the whole file")
@pytest.mark.parametrize("dtype", [df.BF16, df.F32])
def test_a_file_that_is_cut_while_it_is_read_changes_nothing(many_bytes, dtype):
    (path, _), model, threads = many_bytes, network(1).astype(dtype), threading.active_count()
    before, size = numbers(model), path.stat().st_size
    with pytest.raises(df.CheckpointError, match=r"model\.safetensors is cut off"):
        model.load(path, rename=lambda key: os.truncate(path, size - 1) or key)
    assert (numbers(model), threading.active_count()) == (before, threads)


@pytest.mark.parametrize("many_bytes", ["ours"], indirect=True)
@pytest.mark.parametrize("dtype", [df.BF16, df.F32])
def test_every_way_of_reading_tests_the_checksum(many_bytes, dtype):
    data = (path := many_bytes[0]).read_bytes()
    path.write_bytes(data[:-1] + bytes([data[-1] ^ 1]))
    with pytest.raises(df.CheckpointError, match="does not match its checksum"):
        network(1).astype(dtype).load(path)
