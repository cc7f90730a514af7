"""Training beside PyTorch, from the same weights and batches. Needs the `peers` extra."""

import itertools

import numpy as np
import pytest
from scipy import stats

import dfpy as df
from dfpy import nn, optim
from docs.examples.image_data import read_mnist_folder
from tests.helpers import FASHION_MNIST, tensor

torch = pytest.importorskip("torch", reason='install the "peers" extra')


def both_models(widths, dtype):
    torch.manual_seed(0)

    def layers(library, **options):
        pairs = [
            (library.Linear(*w, **options), library.ReLU()) for w in itertools.pairwise(widths)
        ]
        return library.Sequential(*list(itertools.chain(*pairs))[:-1])

    theirs = layers(torch.nn, dtype=torch.float64 if dtype is df.F64 else torch.float32)
    ours = layers(nn, dtype=dtype)
    ours.load_state_dict(theirs.state_dict())
    return ours, theirs


def step_both(models, optimizers, x, y, loss="cross_entropy"):
    dtype = models[0].layers[0].weight.dtype
    target = tensor(y, df.I64 if loss == "cross_entropy" else dtype)
    ours = getattr(nn, loss)(models[0](tensor(x, dtype).trace()), target)
    optimizers[0].update(ours.backward(wrt=models[0]))
    function = getattr(torch.nn.functional, {"mse": "mse_loss"}.get(loss, loss))
    theirs = function(models[1](torch.tensor(x)), torch.tensor(y))
    optimizers[1].zero_grad()
    theirs.backward()
    optimizers[1].step()
    return ours.item(), theirs.item()


@pytest.mark.parametrize("loss", ["cross_entropy", "mse"])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("SGD", {}),
        ("SGD", {"lr": 0.05, "momentum": 0.9, "dampening": 0.1, "weight_decay": 0.01}),
        ("SGD", {"lr": 0.05, "momentum": 0.9, "nesterov": True, "maximize": True}),
        ("Adam", {}),
        ("Adam", {"lr": 0.01, "betas": (0.8, 0.9), "weight_decay": 0.1, "amsgrad": True}),
    ],
)
def test_twenty_steps(name, options, loss, rng):
    models = both_models((19, 67, 33, 7), df.F64)
    optimizers = [
        getattr(library, name)(model.parameters(), **options)
        for library, model in zip((optim, torch.optim), models)
    ]
    for _ in range(20):
        y = rng.integers(7, size=45) if loss == "cross_entropy" else rng.standard_normal((45, 7))
        ours, theirs = step_both(models, optimizers, rng.standard_normal((45, 19)), y, loss)
        assert ours == pytest.approx(theirs, rel=1e-9)
    for key, value in models[1].state_dict().items():
        np.testing.assert_allclose(models[0].state_dict()[key], value, rtol=1e-8, atol=1e-11)


def test_a_convolutional_network(rng):
    def network(library, conv, pool, **options):
        return library.Sequential(
            conv(2, 6, 3, stride=(2, 1), padding=1, **options),
            library.Tanh(),
            pool(3, 2, 1),
            conv(6, 4, (2, 3), padding=(0, 2), dilation=(1, 2), groups=2, bias=False, **options),
            library.Flatten(),
            library.Linear(4 * 3 * 6, 5, **options),
        )

    models = (
        network(nn, nn.Conv2D, nn.MaxPool2D, dtype=df.F64),
        network(torch.nn, torch.nn.Conv2d, torch.nn.MaxPool2d, dtype=torch.float64),
    )
    models[0].load_state_dict(models[1].state_dict())
    optimizers = optim.SGD(models[0], lr=0.05), torch.optim.SGD(models[1].parameters(), lr=0.05)
    for _ in range(20):
        x, y = rng.standard_normal((9, 2, 14, 11)), rng.integers(5, size=9)
        ours, theirs = step_both(models, optimizers, x, y)
        assert ours == pytest.approx(theirs, rel=1e-9)


@pytest.mark.parametrize("value", [0, 2.5, -np.inf])
@pytest.mark.parametrize("axis", [-1, -2, -4])
def test_pad(axis, value, device, rng):
    array = rng.standard_normal((2, 3, 4, 5))
    x, theirs = tensor(array, df.F64, device), torch.tensor(array, requires_grad=True)
    expected = torch.nn.functional.pad(theirs, (0, 0) * (-1 - axis) + (1, 3), value=value)
    y = x.trace().pad(1, 3, axis=axis, value=value)
    np.testing.assert_array_equal(y.numpy(), expected.detach().numpy(), strict=True)
    upstream = rng.standard_normal(y.shape)
    expected.backward(torch.tensor(upstream))
    grads = (y * tensor(upstream, df.F64, device)).sum().backward()
    np.testing.assert_array_equal(grads[x].numpy(), theirs.grad.numpy())


def test_randint_has_the_same_range_and_distribution():
    torch.manual_seed(0)
    ours = df.Tensor1D.randint(200_000, low=-3, high=9, rng=0).numpy()
    theirs = torch.randint(-3, 9, (200_000,)).numpy()
    values, counts = zip(*(np.unique(x, return_counts=True) for x in (ours, theirs)))
    np.testing.assert_array_equal(*values, strict=True)
    assert stats.chi2_contingency(counts).pvalue > 1e-3


def test_tensors_pass_both_ways():
    x = df.Tensor2D.new(torch.arange(6).reshape(2, 3).T)
    exported = torch.from_dlpack(x[::-1])
    assert exported.tolist() == [[2, 5], [1, 4], [0, 3]]
    exported.zero_()
    assert x.sum().item() == 15


@pytest.mark.slow
@pytest.mark.skipif(not FASHION_MNIST.is_dir(), reason="install Debian's dataset-fashion-mnist")
def test_fashion_mnist_is_learnt_as_well_as_by_pytorch(rng):
    training, test = read_mnist_folder(FASHION_MNIST)
    models = both_models((784, 512, 128, 32, 10), df.F32)
    optimizers = optim.Adam(models[0]), torch.optim.Adam(models[1].parameters(), fused=True)
    images, labels = training.images / np.float32(255), training.labels.astype(np.int64)
    for _ in range(3):
        for chosen in rng.permutation(len(labels)).reshape(-1, 32):
            step_both(models, optimizers, images[chosen], labels[chosen])
    x = test.images / np.float32(255)
    scores = models[0](tensor(x)).numpy(), models[1](torch.tensor(x)).detach().numpy()
    ours, theirs = (100 * (each.argmax(1) == test.labels).mean() for each in scores)
    print(f"test accuracy: dfpy {ours:.2f}%, PyTorch {theirs:.2f}%")
    assert ours == pytest.approx(theirs, abs=1)
    assert ours > 85
