"""Products and convolutions: tensor cores, and bounded scratch memory."""

import ctypes

import numpy as np
import pytest

import dfpy as df
from dfpy import nn
from dfpy._backends.cuda import unfolding
from dfpy._ops.convolution import Conv, ConvBackwardInput, ConvBackwardWeight
from dfpy._spec.windows import read_window
from tests.cpu.test_precision import BILINEAR, rounded
from tests.cuda import emulator
from tests.helpers import PLAIN, tensor


@pytest.mark.parametrize("wrap", [lambda f: f, df.jit], ids=["eager", "jit"])
@pytest.mark.parametrize("name", BILINEAR)
def test_sums_are_not_rounded_in_either_pass(name, wrap, slow_gpu, rng):
    f, *shapes = BILINEAR[name]

    def run(x, w, upstream):
        with df.matmul_precision(df.BF16):
            y = f(x.trace(), w)
        grads = (y.fork() * upstream).sum().backward()
        return y.detach(), grads[x], grads[w]

    arrays = [rounded(rng.standard_normal(shape)) for shape in shapes]
    arrays.append(rounded(rng.standard_normal(f(*map(tensor, arrays)).shape)))
    wanted = run(*[tensor(each, df.F64) for each in arrays])
    for found, exact in zip(wrap(run)(*[tensor(x, device=slow_gpu) for x in arrays]), wanted):
        assert found.dtype is df.F32
        np.testing.assert_allclose(
            found.numpy(), exact.numpy(), atol=3e-6 * abs(exact).max().item()
        )


@pytest.mark.parametrize(("dtype", "code"), [(df.F32, 14), (df.BF16, 14), (df.F16, 2)])
@pytest.mark.parametrize(
    "f", [lambda x: x @ x, lambda x: x.conv2d(x), lambda x: nn.attention(x, x, x)]
)
def test_cublas_gets_16_bit_operands_and_sums_in_32(f, dtype, code, machine):
    with df.matmul_precision(df.BF16):
        f(df.Tensor4D.ones(1, 1, 16, 16, dtype=dtype, device="cuda"))
    last = [f"last_{name}_type" for name in ("operand", "compute")]
    assert [ctypes.c_longlong.in_dll(emulator.runtime(), x).value for x in last] == [code, 68]


@pytest.mark.parametrize("most", [1, 200, 3000, 1 << 26])
def test_convolutions_of_small_integers_are_exact_in_any_pieces(most, gpu, rng, monkeypatch):
    monkeypatch.setattr(unfolding, "MOST_SCRATCH", most)
    for _ in range(6):
        groups = int(rng.choice([1, 2]))
        takes, gives = (groups * rng.integers(1, 5, 2)).tolist()
        kernel, stride, dilation = (rng.integers(1, top, 2).tolist() for top in (4, 4, 3))
        window = read_window("test", kernel, stride, rng.integers(0, 4, 4).tolist(), dilation)
        shape = (int(rng.integers(1, 4)), takes, *rng.integers(5, 9, 2).tolist())
        shapes = shape, (gives, takes // groups, *kernel), (shape[0], gives, *window.grid(shape))
        arrays = [rng.integers(-3, 4, each).astype(np.float32) for each in shapes]
        for kind in (Conv, ConvBackwardInput, ConvBackwardWeight):
            op, given = kind("test", window, groups, shape), [arrays[n] for n in kind.roles[:2]]
            found = gpu.run(op, *[gpu.from_host(each, each.dtype) for each in given])
            np.testing.assert_array_equal(gpu.to_host(found), PLAIN.run(op, *given), f"{op}")


def test_the_scratch_memory_of_a_convolution_is_bounded(machine, monkeypatch):
    monkeypatch.setattr(unfolding, "MOST_SCRATCH", 1 << 13)
    x, weight = (df.Tensor4D.ones(1, 1, n, n, device="cuda") for n in (64, 9))
    weight.conv2d(weight)  # cuBLAS takes its workspace
    machine.limit = machine.used[0] + 10 * 64 * 64 * 4  # all the windows would take 81 images
    grads = x.trace().conv2d(weight, padding=4).sum().backward()
    assert grads[x].max().item() == 81
