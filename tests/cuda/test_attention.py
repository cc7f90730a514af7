"""Attention by blocks against plain primitives in F64."""

from functools import partial

import numpy as np
import pytest

import dfpy as df
from dfpy import nn
from dfpy._backends.cuda import attention
from tests.cpu.test_attention import draw_case, results
from tests.helpers import PLAIN, tensor

EXACT = [(df.F64, 1e-12), (df.F32, 2e-5)]


def assert_near(found, wanted, tolerance):
    for each, exact in zip(found, wanted, strict=True):
        assert np.linalg.norm(each - exact) <= tolerance * max(1, np.linalg.norm(exact))


def test_masks_dropout_and_shared_heads_over_two_blocks(gpu, rng):
    shapes = (1, 4, 133, 5), (1, 2, 140, 5), (1, 2, 140, 3), (1, 4, 133, 3)
    masks = {"mask": rng.standard_normal((133, 140)), "key_mask": rng.random((1, 140)) < 0.8}
    case = list(map(rng.standard_normal, shapes)), masks, {"causal": True, "dropout": 0.3, "rng": 5}
    assert_near(results(*case, df.F32, gpu), results(*case, device=PLAIN), 2e-6)


@pytest.mark.parametrize(("dtype", "tolerance"), EXACT)
@pytest.mark.parametrize("seed", range(3))
def test_values_and_gradients(seed, dtype, tolerance, slow_gpu, monkeypatch):
    monkeypatch.setattr(attention, "MOST_SCORES", 1 << 8 * seed + 8)
    rng = np.random.default_rng(seed)
    for _ in range(8):
        case = draw_case(rng)
        for found, wanted in zip(results(*case, dtype, slow_gpu), results(*case, device=PLAIN)):
            np.testing.assert_allclose(found, wanted, atol=tolerance * max(1, abs(wanted).max()))


@pytest.mark.parametrize("wrap", [lambda f: f, df.jit], ids=["eager", "jit"])
@pytest.mark.parametrize(("dtype", "tolerance"), [(df.F32, 0.02), (df.BF16, 0.02), (df.F16, 0.003)])
def test_16_bit_products_stay_near(dtype, tolerance, wrap, slow_gpu, rng):
    for _ in range(5):
        case = draw_case(rng)
        with df.matmul_precision(df.BF16):
            found = results(*case, dtype, slow_gpu, wrap)
        assert_near([x.astype(float) for x in found], results(*case, device=PLAIN), tolerance)


@pytest.mark.parametrize("flaw", [np.nan, np.inf])
@pytest.mark.parametrize("operand", range(3))
def test_a_flaw_reaches_only_the_queries_that_see_it(operand, flaw, slow_gpu, rng):
    arrays = [rng.standard_normal((1, heads, 150, 8)) for heads in (4, 2, 2, 4)]
    arrays[3][:, :, 110:] = 0  # the loss ignores those that do
    masks, settings = {"key_mask": np.arange(150)[None] != 20}, {"causal": True}
    clean = results(arrays, masks, settings, device=PLAIN)
    arrays[operand][0, 1, 110, 3] = flaw
    arrays[1][0, 0, 20] = arrays[2][0, 1, 20] = flaw
    found, plain = (results(arrays, masks, settings, device=each) for each in (slow_gpu, PLAIN))
    np.testing.assert_allclose(found[0], plain[0], atol=1e-12)
    assert not np.isfinite(found[0]).all()
    assert_near(found[1:], clean[1:], 1e-12)


def test_higher_derivatives_and_vmap_in_bfloat16(slow_gpu, rng):
    arrays = rng.standard_normal((3, 2, 40, 8))

    def derivatives(dtype, device):
        q, k, v = (tensor(x, dtype, device) for x in arrays)
        slope = partial(df.grad, lambda q: nn.attention(q, k, v, causal=True).square().sum())
        found = df.vmap(slope)(df.stack([q, 2 * q])), slope(q.trace()).square().sum().backward()[q]
        return [each.astype(df.F64).numpy() for each in found]

    assert_near(derivatives(df.BF16, slow_gpu), derivatives(df.F64, PLAIN), 0.03)


@pytest.mark.parametrize(("keys", "values", "upstream"), [(64, 30, 8000), (2048, 1, 1e-4)])
def test_f16_gradients_whose_terms_leave_its_range(keys, values, upstream, slow_gpu, rng):
    sizes = (8, 0.1), (keys, 0.1), (keys, values), (8, upstream)
    arrays = [np.float16(scale * rng.standard_normal((rows, 16))) for rows, scale in sizes]
    found, plain = (
        results(arrays, {}, {}, df.F16, on)[1].astype(float) for on in (slow_gpu, PLAIN)
    )
    assert np.linalg.norm(found - plain) < 0.02 * np.linalg.norm(plain)


def test_memory_and_launches_of_a_long_sequence(machine, monkeypatch):
    monkeypatch.setattr(attention, "MOST_SCORES", 1)
    x = df.Tensor2D.randn(1024, 4, device="cuda")
    x.T @ x  # cuBLAS takes its workspace
    machine.limit = machine.used[0] + 1024 * 1024 * 4 // 3  # a third of the scores
    nn.attention(x.trace(), x, x, causal=True).sum().backward()
    assert machine.counts["launches"] + machine.counts["products"] < 8 * 9 + 20
