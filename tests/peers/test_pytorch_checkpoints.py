"""Files that pass between dfpy and PyTorch. Needs the `peers` extra."""

import numpy as np
import pytest

import dfpy as df
from dfpy import nn
from tests.helpers import tensor

torch = pytest.importorskip("torch", reason='install the "peers" extra')
files = pytest.importorskip("safetensors.torch")


def tied_model(library):
    model = library.Sequential(library.Linear(4, 4), library.Tanh(), library.Linear(4, 4))
    model[2].weight = model[0].weight
    return model


def assert_same_outputs(ours, theirs):
    x = np.random.default_rng(0).standard_normal((5, 4), np.float32)
    expected = theirs(torch.from_numpy(x)).detach().numpy()
    np.testing.assert_allclose(ours(tensor(x)).numpy(), expected, atol=1e-6)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_we_read_pytorchs_file_with_its_tied_weight_stored_once(dtype, tmp_path):
    torch.manual_seed(0)
    theirs, ours = tied_model(torch.nn).to(getattr(torch, dtype)), tied_model(nn)
    files.save_model(theirs, tmp_path / "m.safetensors")
    assert len(files.load_file(tmp_path / "m.safetensors")) == 3
    ours.load(tmp_path / "m.safetensors")
    for name, value in theirs.float().state_dict().items():
        np.testing.assert_array_equal(ours.state_dict()[name].numpy(), value.numpy())
    assert_same_outputs(ours, theirs)


def test_pytorch_reads_ours(tmp_path):
    theirs, ours = tied_model(torch.nn), tied_model(nn)
    ours.save(tmp_path / "m.safetensors")
    theirs.load_state_dict(files.load_file(tmp_path / "m.safetensors"))
    assert_same_outputs(ours, theirs)


@pytest.mark.parametrize(
    "make",
    [
        lambda library, norm: norm(4),
        lambda library, norm: library.Sequential(library.Linear(4, 4), norm(4)),
        lambda library, norm: library.Sequential(library.Sequential(norm(4)), norm(4)),
    ],
)
def test_a_file_with_no_count_of_batches(make, tmp_path):
    theirs, ours = make(torch.nn, torch.nn.BatchNorm1d), make(nn, nn.BatchNorm1D)
    theirs(torch.rand(8, 4))
    old = {key: each for key, each in theirs.state_dict().items() if "tracked" not in key}
    files.save_file(old, tmp_path / "m.safetensors")
    ours.load(tmp_path / "m.safetensors")
    assert_same_outputs(ours, theirs.eval())
    with pytest.raises(df.CheckpointError, match=r"missing: \S*running_var"):
        ours.load_state_dict({key: each for key, each in old.items() if "var" not in key})
