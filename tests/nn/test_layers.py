"""What `tests/peers/test_layers.py` cannot compare: modes, state, randomness and refusals."""

import copy
from functools import partial

import numpy as np
import pytest

import dfpy as df
from dfpy import Tensor1D, Tensor2D, Tensor3D, nn
from tests.helpers import PLAIN, tensor


def state_of(layer):
    return {name: value.tolist() for name, value in layer.state_dict().items()}


@pytest.mark.parametrize(
    ("mode", "is_traced", "trains"),
    [("auto", True, True), ("auto", False, False), ("train", False, True), ("eval", True, False)],
)
def test_when_layers_train(mode, is_traced, trains, device):
    norm, dropout = nn.BatchNorm1D(1, eps=0, momentum=0.5, device=device), nn.Dropout(1)
    nn.Sequential(norm, dropout).mode = mode
    x = tensor([[2.0], [6.0]], device=device)
    assert norm(x.trace() if is_traced else x).tolist() == ([[-1], [1]] if trains else x.tolist())
    running = (
        *norm.running_mean.tolist(),
        *norm.running_var.tolist(),
        norm.num_batches_tracked.item(),
    )
    assert running == ((2, 4.5, 1) if trains else (0, 1, 0))
    assert dropout(x.trace() if is_traced else x).tolist() == ([[0], [0]] if trains else x.tolist())


def test_a_transform_does_not_train():
    model, x = nn.Sequential(nn.BatchNorm1D(2, eps=0), nn.Dropout(1)), Tensor2D.randn(3, 2, rng=0)
    assert df.grad(lambda t: model(t).sum(), x).tolist() == [[1, 1]] * 3
    assert model[0].num_batches_tracked.item() == 0


def test_a_batch_norm_that_raises_changes_nothing(device):
    norm = nn.BatchNorm1D(3, device=device)
    before, one = state_of(norm), Tensor2D.ones(1, 3, device=device)
    taped = one.trace()
    with pytest.raises(df.ShapeError, match=r"BatchNorm1D: .* one sample"):
        norm(taped)
    assert one in taped.sum().backward()
    assert norm(one).shape == (1, 3)

    norm.weight.assign(Tensor1D.full(3, value=np.inf, device=device))
    before["weight"] = norm.weight.tolist()
    with df.detect_anomaly(), pytest.raises(df.DfpyError):
        norm(Tensor2D.ones(2, 3, device=device).trace())
    assert state_of(norm) == before


def test_an_empty_batch_leaves_the_statistics(device):
    norm = nn.BatchNorm1D(3, device=device)
    before = state_of(norm)
    assert norm(Tensor2D.zeros(0, 3, device=device).trace()).shape == (0, 3)
    assert state_of(norm) == before


def test_one_image_is_a_batch_of_one(device):
    single, batched = nn.BatchNorm2D(2, device=device), nn.BatchNorm2D(2, device=device)
    image = Tensor3D.randn(2, 3, 4, rng=0, device=device)
    assert single(image.trace()).tolist() == batched(image[None].trace())[0].tolist()
    assert state_of(single) == state_of(batched)


def test_statistics_that_a_tape_has_read_do_not_change():
    norm, x = nn.BatchNorm1D(1, eps=0), tensor([[2.0], [6.0]])
    norm.mode = "eval"
    earlier = norm(x.trace())
    norm.mode = "train"
    norm(x)
    assert earlier.sum().backward()[norm.weight].tolist() == [8]


@pytest.mark.parametrize(
    "make", [nn.LayerNorm, nn.RMSNorm, partial(nn.GroupNorm, 1), nn.BatchNorm1D, nn.PReLU]
)
def test_f16_layers_keep_their_type(make, device):
    narrow, wide = make(4, dtype=df.F16, device=device), make(4, device=device)
    x = (Tensor2D.randn(5, 4, rng=0, device=device) * 100).astype(df.F16)
    y = narrow(x.trace())
    assert y.dtype is df.F16
    assert {each.dtype for each in vars(narrow).values() if isinstance(each, df.Tensor)} <= {
        df.F16,
        df.I64,
    }
    np.testing.assert_allclose(y.numpy(), wide(x.astype(df.F32).trace()).numpy(), rtol=2e-3)


def test_group_norm_trains_the_same_jitted(rng):
    def trained(compile):
        norm = nn.GroupNorm(2, 6)
        opt = df.optim.SGD(norm, lr=0.1)
        step = compile(lambda x: opt.update(norm(x.trace()).sin().mean().backward(wrt=norm)))
        for x in batches:
            step(x)
        return [norm.weight.numpy(), norm.bias.numpy()]

    batches = [tensor(rng.standard_normal((3, 6, 4, 5))) for _ in range(3)]
    np.testing.assert_allclose(trained(df.jit), trained(lambda f: f), rtol=1e-5)


def test_dropout_draws_anew_from_its_own_generator_or_the_default(device):
    ones = Tensor1D.ones(4000, device=device)

    def two_draws(layer):
        return [layer(ones.trace()).tolist() for _ in range(2)]

    first, second = two_draws(nn.Dropout(0.75, rng=1))
    assert first != second
    assert set(first) == {0, 4}
    assert np.mean(first) == pytest.approx(1, abs=0.1)
    assert two_draws(copy.copy(nn.Dropout(0.75, rng=1))) == [first, second]
    unseeded = nn.Dropout(0.75)
    df.seed(1)
    assert two_draws(unseeded) == [first, second]


@pytest.mark.parametrize("layer", [nn.Identity(), nn.Dropout()], ids=repr)
def test_a_layer_that_changes_nothing_is_a_view(layer):
    w = nn.parameter(Tensor1D.ones(2))
    assert (Tensor1D.ones(2).trace() * layer(w)).sum().backward()[w].tolist() == [1, 1]


@pytest.mark.parametrize(("dtype", "eps"), [(df.F16, 2**-23), (df.F32, 2**-23), (df.F64, 2**-52)])
def test_rms_norm_has_one_default_eps(dtype, eps):
    x = tensor([eps**0.5], dtype)
    for y in (x.rms_normalize(), nn.RMSNorm(1, dtype=dtype)(x)):
        assert y.tolist() == pytest.approx([0.5**0.5], rel=1e-3)


@pytest.mark.parametrize(
    ("make", "error", "words"),
    [
        (lambda: nn.LayerNorm(-1), df.ShapeError, "LayerNorm: .* negative"),
        (lambda: nn.LayerNorm((2, 3)), df.ShapeError, "LayerNorm: .* one int"),
        (lambda: nn.LayerNorm(2, eps=-1), df.ArgumentError, "LayerNorm: eps is -1"),
        (lambda: nn.RMSNorm(2, dtype=df.I64), df.DTypeError, "RMSNorm: weights"),
        (lambda: nn.GroupNorm(4, 6), df.ShapeError, "GroupNorm: .* 6 channels among 4 .* divide"),
        (lambda: nn.GroupNorm(0, 6), df.ShapeError, "among 0 groups"),
        (lambda: nn.GroupNorm(2.0, 6), df.ShapeError, "num_groups must be an int"),
        (lambda: nn.GroupNorm(2, 6, eps=-1), df.ArgumentError, "GroupNorm: eps is -1"),
        (lambda: nn.BatchNorm2D(2, momentum=None), df.ArgumentError, "momentum is None"),
        (lambda: nn.Dropout(1.5), df.ArgumentError, "Dropout: p is 1.5"),
        (lambda: nn.Dropout(rng=-1), df.ArgumentError, "no seed"),
        (lambda: nn.GELU("fast"), df.ArgumentError, "approximate"),
        (lambda: nn.LeakyReLU("0.1"), df.ArgumentError, "negative_slope"),
        (lambda: nn.PReLU(init="a"), df.ArgumentError, "PReLU: init is 'a'"),
        (lambda: nn.Dropout(10**400), df.ArgumentError, "from 0 to 1"),
        (lambda: nn.HardTanh(1, -1), df.ArgumentError, "lower bound first"),
        (lambda: nn.Softmax(None), df.ShapeError, "Softmax: an axis"),
    ],
)
def test_a_bad_setting_is_refused_at_once(make, error, words):
    with pytest.raises(error, match=words):
        make()


@pytest.mark.parametrize(
    ("layer", "error", "words"),
    [
        (nn.LayerNorm(2, elementwise_affine=False), df.ShapeError, r"takes \(\.\.\., 2\)"),
        (nn.RMSNorm(3, dtype=df.F64), df.DTypeError, "cannot mix"),
        (nn.GroupNorm(1, 2), df.ShapeError, "C = 2.*num_channels"),
        (nn.GroupNorm(1, 3, dtype=df.F64), df.DTypeError, "GroupNorm: cannot mix"),
        (nn.GroupNorm(1, 3, device=PLAIN), df.DeviceError, "Move one"),
        (nn.BatchNorm1D(2), df.ShapeError, "C = 2"),
        (nn.BatchNorm1D(3, affine=False, dtype=df.F64), df.DTypeError, "cannot mix"),
        (nn.BatchNorm1D(3, device=PLAIN), df.DeviceError, "Move one"),
        (nn.BatchNorm2D(3), df.ShapeError, r"\(N, C, H, W\)"),
        (nn.PReLU(2), df.ShapeError, "num_parameters"),
        (nn.Softmax(2), df.ShapeError, "out of range"),
    ],
    ids=repr,
)
def test_a_wrong_input_is_refused_and_moves_nothing(layer, error, words):
    x = Tensor2D.ones(2, 3)
    taped = x.trace()
    with pytest.raises(error, match=words):
        layer(taped)
    assert x in taped.sum().backward()
    with pytest.raises(df.OperandError, match="expected a tensor"):
        layer(x.numpy())


@pytest.mark.parametrize("momentum", [0, 1, np.float64(0.25), np.int64(1)])
def test_a_batch_norms_settings_may_be_set_to_any_kind_of_number(momentum, rng):
    x, layer = rng.standard_normal((50, 100)) + 3, nn.BatchNorm1D(100)
    layer.momentum, layer.eps = momentum, 1
    y = layer(tensor(x).trace())
    np.testing.assert_allclose(y, (x - x.mean(0)) / np.sqrt(x.var(0) + 1), atol=1e-5)
    np.testing.assert_allclose(layer.running_mean, momentum * x.mean(0), rtol=1e-5)
    unbiased = x.var(0, ddof=1)
    np.testing.assert_allclose(layer.running_var, 1 + momentum * (unbiased - 1), rtol=1e-5)
    layer.eps = -1
    with pytest.raises(df.ArgumentError, match="eps is -1"):
        layer(tensor(x))
