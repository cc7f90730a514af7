"""Each layer, moved to the GPU, against its copy on the host."""

import copy

import numpy as np
import pytest

import dfpy as df
from dfpy import nn
from tests.cpu import test_recurrent
from tests.cuda.test_attention import assert_near
from tests.helpers import PLAIN, tensor
from tests.ops.test_records import assert_close

IMAGES, VOLUMES = (2, 4, 6, 7), (2, 4, 3, 4, 5)
LAYERS = [
    ("nn.Linear(5, 3)", (2, 4, 5)),
    ("nn.Residual(nn.Sequential(nn.Linear(5, 5), nn.Tanh(), nn.Sigmoid(), nn.ReLU()))", (3, 5)),
    ("nn.Conv1D(4, 6, 3, stride=2, padding='same')", (2, 4, 9)),
    ("nn.Conv2D(4, 6, 3, padding=1, dilation=2, groups=2)", IMAGES),
    ("nn.ConvTranspose2D(4, 2, 3, stride=2, padding=1)", IMAGES),
    *[(f"nn.{kind}Pool2D(3, 2, 1)", IMAGES) for kind in ("Avg", "Max", "Min")],
    *[(f"nn.Global{kind}Pool2D()", IMAGES) for kind in ("Avg", "Max", "Min")],
    ("nn.Upsample(scale_factor=1.5, interpolation='bilinear')", IMAGES),
    ("nn.Conv3D(4, 6, 3, stride=(2, 1, 1), padding=1, groups=2)", VOLUMES),
    ("nn.ConvTranspose1D(4, 2, 3, stride=2, padding=1)", (2, 4, 9)),
    ("nn.ConvTranspose3D(4, 2, 3, stride=2, padding=1)", VOLUMES),
    ("nn.MaxPool3D(2, 2, 1, (1, 2, 2), ceil_mode=True)", VOLUMES),
    ("nn.AvgPool1D(3, 2, 1, True, False)", (2, 4, 8)),
    *[(f"nn.Adaptive{kind}Pool3D((2, 3, 2))", VOLUMES) for kind in ("Avg", "Max")],
    ("nn.Upsample(scale_factor=1.5, interpolation='bicubic')", IMAGES),
    ("nn.Flatten()", IMAGES),
    *[(f"nn.{name}(4)", (3, 4)) for name in ("LayerNorm", "RMSNorm", "BatchNorm1D", "PReLU")],
    ("nn.BatchNorm2D(4)", IMAGES),
    ("nn.GroupNorm(2, 4)", IMAGES),
    *[(f"nn.{name}()", (3, 5)) for name in ("Dropout", "GELU", "SiLU", "ELU", "Mish", "Softmax")],
    ("nn.MultiHeadAttention(4, 2, 0.1)", (2, 3, 4)),
    ("nn.TransformerEncoder(4, 2, 8, num_layers=2)", (2, 3, 4)),
    ("nn.LSTM(4, 3, 2, bidirectional=True)", (2, 3, 4)),
    ("nn.GRU(4, 3)", (2, 3, 4)),
]


@pytest.mark.parametrize(("code", "shape"), LAYERS)
def test_outputs_and_gradients(code, shape, slow_gpu, rng):
    check_layer(code, shape, slow_gpu, rng)


@pytest.mark.usefixtures("as_if_large")
@pytest.mark.parametrize(("code", "shape"), LAYERS)
def test_jitted_with_the_kernels_of_large_arrays(code, shape, slow_gpu, rng):
    check_layer(code, shape, slow_gpu, rng, df.jit)


@pytest.mark.parametrize("wrap", [lambda f: f, df.jit], ids=["eager", "jit"])
@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_recurrent_loops(kind, wrap, slow_gpu, rng):
    for number in range(6):
        case = test_recurrent.draw_case(kind, rng, df.F32)
        with df.matmul_precision(df.BF16 if number % 2 else df.F32):
            found = test_recurrent.results(*case, slow_gpu, wrap)
        assert_near(found, test_recurrent.results(*case, PLAIN), 0.02 if number % 2 else 1e-5)


def check_layer(code, shape, gpu, rng, wrap=lambda f: f):
    df.seed(0)
    layer, array = eval(code, {"nn": nn}), rng.standard_normal(shape)

    def results(on):
        df.seed(1)
        model = copy.deepcopy(layer).to(on)

        def step(x):
            y = model(x.trace())
            y = y[0] if isinstance(y, tuple) else y
            grads = y.fork().sin().sum().backward()
            return [y.detach(), *[grads[each] for each in (x, *model.parameters())]]

        return (wrap(step) if on is gpu else step)(tensor(array, device=on))

    for found, expected in zip(results(gpu), results(PLAIN), strict=True):
        assert found.device is gpu
        assert_close(found, expected.numpy(), 64 * float(np.finfo(np.float32).eps))


def test_running_statistics_are_held_while_an_error_is_pending(gpu):
    norm, x = nn.BatchNorm1D(2).to(gpu), tensor([[1, 2], [3, 5]], device=gpu)
    before = repr(norm.state_dict())
    norm(x.trace().take([0, 1, 2]))
    with pytest.raises(df.OutOfRangeError):
        gpu.synchronize()
    assert repr(norm.state_dict()) == before
