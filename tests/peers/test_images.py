"""The image layers beside PyTorch's, from the same weights. Needs the `peers` extra."""

import numpy as np
import pytest

import dfpy as df
from dfpy import nn
from tests.helpers import tensor

torch = pytest.importorskip("torch", reason='install the "peers" extra')

IMAGES, SEQUENCES = (3, 4, 13, 10), (3, 4, 29)
WITH_WEIGHTS = [
    ("Conv1D", (4, 10, 5, 2, 3, 2, 2), {}),
    ("Conv2D", (4, 18, (3, 2), 2, (1, 2)), {}),
    ("Conv2D", (4, 4, 3), {"padding": "same", "groups": 4, "bias": False}),
    ("ConvTranspose2D", (4, 18, 4, 2, 1), {}),
    ("ConvTranspose2D", (4, 6, (3, 2), (3, 2), 1, (2, 1), 2, True, 2), {}),
]
BILINEAR = {"interpolation": "bilinear"}
LAYERS = [
    *WITH_WEIGHTS,
    ("AvgPool2D", (3, 2, 1), {}),
    ("MaxPool2D", ((3, 2), 2, 1), {}),
    ("MinPool2D", (3,), {}),
    *[(f"Global{kind}Pool2D", (), {}) for kind in ("Avg", "Max", "Min")],
    *[
        ("Upsample", (), {**target, **how})
        for target in ({"scale_factor": 3}, {"scale_factor": (1.7, 0.5)}, {"size": (1, 23)})
        for how in ({}, BILINEAR, {**BILINEAR, "align_corners": True})
    ],
]


def peer(name, arguments, options):
    if "Min" in name:
        largest = peer(name.replace("Min", "Max"), arguments, options)
        return lambda x: -largest(-x)
    if name.startswith("Global"):
        adaptive = peer(name.replace("Global", "Adaptive"), (1,), {})
        return lambda x: adaptive(x)[..., 0, 0]
    options = {key.replace("interpolation", "mode"): value for key, value in options.items()}
    torch.manual_seed(0)
    return getattr(torch.nn, name.replace("D", "d"))(*arguments, **options).double()


@pytest.mark.parametrize(("name", "arguments", "options"), LAYERS, ids=str)
def test_outputs_and_gradients(name, arguments, options, rng):
    theirs, has_weights = peer(name, arguments, options), name.startswith("Conv")
    ours = getattr(nn, name)(*arguments, **options, **({"dtype": df.F64} if has_weights else {}))
    if has_weights:
        ours.load_state_dict(theirs.state_dict())
    # Rounded, so that pooling meets ties.
    array = rng.standard_normal(SEQUENCES if name == "Conv1D" else IMAGES).round(1)
    x, their_x = tensor(array, df.F64), torch.tensor(array, requires_grad=True)
    y, their_y = ours(x.trace()), theirs(their_x)
    np.testing.assert_allclose(y.numpy(), their_y.detach(), atol=1e-12)
    grads = y.tanh().sum().backward()
    their_y.tanh().sum().backward()
    np.testing.assert_allclose(grads[x].numpy(), their_x.grad, atol=1e-12)
    for key, parameter in theirs.named_parameters() if has_weights else ():
        np.testing.assert_allclose(grads[getattr(ours, key)].numpy(), parameter.grad, atol=1e-11)


@pytest.mark.parametrize(("name", "arguments", "options"), WITH_WEIGHTS, ids=str)
def test_weights_start_in_the_same_range(name, arguments, options):
    ours = getattr(nn, name)(*arguments, **options, rng=0).weight.numpy()
    theirs = peer(name, arguments, options).weight.detach().numpy()
    assert abs(ours).max() == pytest.approx(abs(theirs).max(), rel=0.1)


def test_indices(rng):
    array = rng.integers(0, 3, IMAGES).astype(np.float32)
    _, theirs = torch.nn.functional.max_pool2d(torch.tensor(array), 3, 2, 1, return_indices=True)
    np.testing.assert_array_equal(tensor(array).max_pool2d_indices(3, 2, 1).numpy(), theirs)
