"""A bad file is refused, before it can take memory or change a parameter."""

import re
import tracemalloc
import zipfile

import numpy as np
import pytest
import safetensors.numpy

import dfpy as df
from tests.checkpoints.models import (
    bits,
    both_suffixes,
    holding,
    npy,
    write_safetensors,
    write_zip,
)
from tests.helpers import ROOT


def refusal(path, **options):
    model = holding(w=[0, 0])
    tracemalloc.start()
    try:
        with pytest.raises(df.CheckpointError) as caught:
            model.load(path, **options)
        assert tracemalloc.get_traced_memory()[1] < 2**21
    finally:
        tracemalloc.stop()
    assert model.w.tolist() == [0, 0]
    return str(caught.value)


@both_suffixes
def test_every_cut_is_refused_and_no_flipped_bit_is_loaded(suffix, tmp_path):
    source, path = holding(w=[1.5, 2.5], v=[[3.5]]), tmp_path / f"m{suffix}"
    source.save(path)
    whole, model = path.read_bytes(), holding(w=[0, 0], v=[[0]])
    blank, before = model.state_dict(), bits(model)

    def is_refused(data):
        path.write_bytes(data)
        try:
            model.load(path)
        except df.CheckpointError:
            assert bits(model) == before
            return True
        assert bits(model) == bits(source)  # the flip was in something like a time stamp
        model.load_state_dict(blank)
        return False

    assert all(is_refused(whole[:length]) for length in range(len(whole)))
    numbers = {whole.index(data) + i for data in bits(source).values() for i in range(len(data))}
    for position in range(len(whole)):
        for mask in (1, 1 << position % 7 + 1, 255):
            flipped = bytearray(whole)
            flipped[position] ^= mask
            assert is_refused(flipped) or position not in numbers


@both_suffixes
def test_a_mismatch_lists_every_key(suffix, tmp_path):
    holding(a=[1], b=[1], c=[1], x=[1], y=[1]).save(tmp_path / f"m{suffix}")
    model = holding(a=[0], b=[0, 0], c=[[0]], d=[0], e=[0])
    with pytest.raises(df.CheckpointError) as caught:
        model.load(tmp_path / f"m{suffix}")
    for line in ("missing: d", "missing: e", "extra: x", "extra: y", "b has shape", "c has shape"):
        assert line in str(caught.value)
    assert model.a.tolist() == [0]


@both_suffixes
def test_a_newer_version_is_refused(suffix, tmp_path):
    path = tmp_path / f"m{suffix}"
    holding(w=[1, 2]).save(path)
    data = path.read_bytes()
    path.write_bytes(data.replace(b'n":"1"', b'n":"3"').replace(b"version=1", b"version=3"))
    message = refusal(path)
    assert "format version 3, and this dfpy reads up to 2. Upgrade" in message
    assert "in your clone" in message


def test_no_message_sends_anyone_to_the_package_of_that_name_on_pypi():
    installs = re.compile(r"""pip install (-\S+ )*\\?["']?dfpy(?!\S* @)""")
    files = [ROOT / "README.md", *ROOT.glob("docs/**/*.md"), *ROOT.glob("dfpy/**/*.py")]
    assert installs.search("pip install --upgrade dfpy")
    assert [each.name for each in files if installs.search(each.read_text("utf-8"))] == []


@pytest.mark.parametrize(
    "edit",
    [
        lambda tensors: {"w": tensors["w"].astype(np.float16)},
        lambda tensors: {"w": tensors["w"] + np.float32(0.5)},
        lambda tensors: {"v": tensors["w"]},
    ],
)
def test_a_file_that_a_tool_changed_says_so_and_how_to_load_it(edit, tmp_path):
    path = tmp_path / "m.safetensors"
    holding(w=[1, 2]).save(path)
    with safetensors.safe_open(path, "numpy") as file:
        metadata = file.metadata()
    changed = edit(safetensors.numpy.load_file(path))
    safetensors.numpy.save_file(changed, path, metadata)
    message = refusal(path, rename={"v": "w"})
    assert "was changed after dfpy saved it" in message

    model, (name,) = holding(w=[0, 0]), changed
    assert "model.load_state_dict(safetensors.numpy.load_file(path))" in message
    model.load_state_dict(safetensors.numpy.load_file(path), rename={"v": "w"})
    assert model.w.tolist() == changed[name].tolist()


def described(shape=(2,), offsets=(0, 8), dtype="F32"):
    return {"dtype": dtype, "shape": shape, "data_offsets": offsets}


@pytest.mark.parametrize(
    "header",
    [
        {"w": described([2**40])},
        {"w": described([2**40], [0, 2**42])},
        {"w": described(), "v": described([0, 10**30], [8, 8])},
        {"w": described([-2, -1])},
        {"w": described([2.0])},
        {"w": described(offsets=[-8, 0])},
        {"w": described(dtype="F8_E4M3")},
        {"w": described(), "v": described()},
        {"w": described(), "__metadata__": [1]},
        {"w": 1},
        [],
        pytest.param(b"[" * 20_000, id="deep"),
        b'{"w": 1, "w": 2}',
    ],
    ids=str,
)
def test_absurd_headers(header, tmp_path):
    write_safetensors(tmp_path / "m.safetensors", header, bytes(8))
    refusal(tmp_path / "m.safetensors", rename={"w": ("w", np.asarray), "v": ("w", np.asarray)})


def test_an_absurd_header_length(tmp_path):
    (tmp_path / "m.safetensors").write_bytes((2**62).to_bytes(8, "little") + b"{}")
    assert "declares a header" in refusal(tmp_path / "m.safetensors")


@pytest.mark.parametrize("rename", [None, {"w": ("w", lambda w: w[:2])}, {"w": "other"}])
def test_a_zip_bomb_is_not_unpacked(rename, tmp_path):
    write_zip(tmp_path / "m.npz", {"w": npy([2**21], bytes(2**23))}, zipfile.ZIP_DEFLATED)
    refusal(tmp_path / "m.npz", rename=rename)


@pytest.mark.parametrize(
    "member",
    [npy([2**40], bytes(8)), npy([2], bytes(9)), b"\x93NUMPY\2\0\xff\xff\xff\xff", b"text"],
    ids=["shape", "length", "header", "no array"],
)
def test_absurd_members(member, tmp_path):
    write_zip(tmp_path / "m.npz", {"w": member})
    assert "corrupt" in refusal(tmp_path / "m.npz")


def test_nothing_is_unpickled(tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    np.savez(tmp_path / "m.npz", w=np.array([Trap(), Trap()]))
    assert "pickled objects" in refusal(tmp_path / "m.npz")
    assert not (tmp_path / "ran").exists()


def test_bad_paths(tmp_path):
    (tmp_path / "folder.npz").mkdir()
    for path in (tmp_path / "m.pt", tmp_path / "no" / "m.npz", tmp_path / "folder.npz", None):
        refusal(path)
        with pytest.raises(df.CheckpointError):
            holding(w=[1]).save(path)
    assert [path.name for path in tmp_path.iterdir()] == ["folder.npz"]
