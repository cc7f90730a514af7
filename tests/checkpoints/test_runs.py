"""Whole runs in one file."""

import numpy as np
import pytest

import dfpy as df
from dfpy import Tensor2D, nn, optim
from tests.checkpoints.models import bits, both_suffixes, holding


def new_run(seed):
    df.seed(seed)
    model = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 1))
    return {"model": model, "optimizer": optim.Adam(model, 0.1), "rng": np.random.default_rng(seed)}


def train(steps, model, optimizer, rng):
    for _ in steps:
        x, y = Tensor2D.randn(5, 3), Tensor2D.new(rng.random((5, 1), np.float32))
        optimizer.update(nn.mse(model(x.trace()), y).backward(wrt=model))


@both_suffixes
def test_a_resumed_run_continues_bit_for_bit(suffix, tmp_path):
    first, path = new_run(0), tmp_path / f"run{suffix}"
    train(range(3), **first)
    df.save(path, step=3, **first)
    train(range(3, 7), **first)
    second = new_run(1)
    train(range(df.load(path, **second)["step"], 7), **second)
    assert bits(second["model"]) == bits(first["model"])


@pytest.mark.parametrize("kind", ["PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64"])
def test_every_generator_resumes(kind, tmp_path):
    first, second = (np.random.Generator(getattr(np.random, kind)(seed)) for seed in (0, 1))
    first.random(3, np.float32)  # which leaves half a word unused
    df.save(tmp_path / "run.npz", rng=first)
    df.load(tmp_path / "run.npz", rng=second)
    assert first.random(700, np.float32).tolist() == second.random(700, np.float32).tolist()


def test_numbers_keep_their_kind(tmp_path):
    df.save(tmp_path / "run.npz", step=2**60 + 1, loss=np.float32(0.5), best=float("inf"))
    saved = df.load(tmp_path / "run.npz")
    assert repr(saved) == repr({"step": 2**60 + 1, "loss": 0.5, "best": float("inf")})


@pytest.mark.parametrize(
    ("field", "words"), [("state.pos", [10**6, 0]), ("state.key", [2**40] * 624)]
)
def test_an_impossible_generator_changes_no_part(field, words, tmp_path):
    path, rng = tmp_path / "run.npz", np.random.Generator(np.random.MT19937(0))
    df.save(path, model=holding(w=[1]), rng=rng)
    with np.load(path) as archive:
        arrays = {**archive, f"rng.MT19937.{field}": words}
    np.savez(path, **arrays)
    model = holding(w=[0])
    with pytest.raises(df.CheckpointError, match="generator"):
        df.load(path, model=model, rng=rng)
    assert model.w.tolist() == [0]


def test_one_part_that_does_not_fit_stops_them_all(tmp_path):
    path = tmp_path / "run.safetensors"
    df.save(path, a=holding(w=[1]), rng=np.random.default_rng(0), b=holding(w=[1, 2]))
    a, rng = holding(w=[0]), np.random.default_rng(1)
    df.seed(2)
    with pytest.raises(df.CheckpointError, match=r"(?s)missing: c\.w.*b\.w has shape"):
        df.load(path, a=a, rng=rng, b=holding(w=[0]), c=holding(w=[0]))
    assert a.w.tolist() == [0]
    assert rng.random() == np.random.default_rng(1).random()
    assert Tensor2D.rand(1, 2).tolist() == Tensor2D.rand(1, 2, rng=2).tolist()


def test_a_model_alone_is_loaded_from_a_run(tmp_path):
    path = tmp_path / "run.safetensors"
    df.save(path, net=holding(w=[1]), old=holding(v=[2]), new=holding(v=[3]), epoch=1)
    alone, named, renamed = holding(w=[0]), holding(v=[0]), holding(u=[0])
    df.seed(2)
    alone.load(path)
    assert Tensor2D.rand(1, 2).tolist() == Tensor2D.rand(1, 2, rng=2).tolist()
    with pytest.raises(df.CheckpointError, match=r"new, old, as in df\.load"):
        named.load(path)
    df.load(path, new=named, model=renamed, rename={"old.v": "model.u"})
    assert (alone.w.tolist(), named.v.tolist(), renamed.u.tolist()) == ([1], [3], [2])


def test_what_cannot_be_a_part(tmp_path):
    path = tmp_path / "run.npz"
    for error, parts in [
        (df.OperandError, {"note": "text"}),
        (df.ArgumentError, {"a.b": 1}),
        (df.ArgumentError, {"rename": 1}),
        (df.DTypeError, {"step": 2**70}),
    ]:
        with pytest.raises(error):
            df.save(path, **parts)
    assert not path.exists()
    with pytest.raises(df.OperandError, match="returned"):
        df.load(path, epoch=0)


@both_suffixes
def test_a_layers_own_generator_resumes(suffix, tmp_path):
    first, second, third = (nn.Sequential(nn.Dropout(rng=seed)) for seed in (1, 2, 3))
    x, path = df.Tensor1D.ones(99), tmp_path / f"run{suffix}"
    first(x.trace())
    df.save(path, model=first, other=third, epoch=3)
    assert df.load(path, model=second) == {"epoch": 3}
    assert second(x.trace()).tolist() == first(x.trace()).tolist()
    assert df.load(path, model=nn.Sequential(nn.Dropout())) == {"epoch": 3}


def test_generators_in_a_modules_containers_resume(tmp_path):
    first, second = holding(w=[1]), holding(w=[1])
    first.noise, second.noise = ({"a": [np.random.default_rng(seed)]} for seed in (1, 2))
    df.save(tmp_path / "run.npz", model=first)
    df.load(tmp_path / "run.npz", model=second)
    assert second.noise["a"][0].random() == first.noise["a"][0].random()
