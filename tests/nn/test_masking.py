"""What a query is masked from has no effect on it, even an infinity or NaN."""

import numpy as np
import pytest

import dfpy as df
from dfpy import Tensor3D, Tensor4D, nn
from tests.helpers import tensor

each_way = pytest.mark.parametrize("wrap", [lambda f: f, df.jit], ids=["eager", "jit"])
not_finite = pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])


def by_rows(query, key, value, allowed):
    """Each query of (length, width) attends to its own keys, and never meets the others."""
    rows = []
    for row, keep in zip(query, allowed):
        scores = key[keep] @ row / np.sqrt(len(row))
        weights = np.exp(scores - scores.max())
        rows.append(weights / weights.sum() @ value[keep])
    return np.array(rows)


def hiding_the_last(kind, length, device="cpu"):
    present = np.arange(length) < length - 1
    square = np.tile(present, (length, 1))
    return {
        "key_mask": {"key_mask": tensor(present, df.Bool, device)},
        "mask": {"mask": tensor(square, df.Bool, device)},
        "bias": {"mask": tensor(np.where(square, 0, -np.inf), df.F64, device)},
        "causal": {"causal": True},
    }[kind]


def test_the_mean_of_the_values_that_are_left(device):
    zeros, values = tensor([[0]] * 3, device=device), tensor([[2], [6], [np.nan]], device=device)
    present = tensor([True, True, False], df.Bool, device)
    assert nn.attention(zeros, zeros, values, key_mask=present).tolist() == [[4]] * 3


@each_way
@not_finite
@pytest.mark.parametrize("spoiled", ["key", "value", "both"])
@pytest.mark.parametrize("kind", ["key_mask", "mask", "bias", "causal"])
@pytest.mark.parametrize("length", [5, 131])
def test_results_and_gradients_are_those_without_the_last_position(
    length, kind, spoiled, bad, wrap, rng
):
    def run(query, key, value, masks):
        result = nn.attention(query.trace(), key, value, **masks)
        grads = result.fork()[: length - 1].square().sum().backward(wrt=[query, key, value])
        return result.detach(), grads[query], grads[key], grads[value]

    arrays = rng.standard_normal((3, length, 4))
    short = [tensor(each[:-1], df.F64) for each in arrays]
    expected = run(*short, {"causal": kind == "causal"})
    allowed = np.tri(length - 1, dtype=bool) | (kind != "causal")
    np.testing.assert_allclose(expected[0].numpy(), by_rows(*arrays[:, :-1], allowed), atol=1e-12)

    arrays[{"key": [1], "value": [2], "both": [1, 2]}[spoiled], -1, 2] = bad
    actual = wrap(run)(*[tensor(each, df.F64) for each in arrays], hiding_the_last(kind, length))
    for found, wanted in zip(actual, expected):
        np.testing.assert_allclose(found.numpy()[:-1], wanted.numpy(), atol=1e-12)
    for gradient in actual[1:]:
        assert gradient[-1].tolist() == [0] * 4


@not_finite
def test_what_is_not_masked_still_shows(bad, rng):
    query, key, value = rng.standard_normal((3, 4, 2))
    value[2, 1] = bad
    operands = [tensor(each, df.F64) for each in (query, key, value)]
    result = nn.attention(operands[0].trace(), *operands[1:], causal=True)
    expected = by_rows(query, key, value, np.tri(4, dtype=bool))
    np.testing.assert_allclose(result.numpy(), expected, atol=1e-12)
    gradient = result.sum().backward()[operands[0]].numpy()
    assert np.isnan(gradient).any(axis=1).tolist() == [False, False, True, True]

    ones, spoiled = tensor(np.ones((4, 1))), tensor([[1], [np.nan], [1], [1]])
    for operands, rows in [((ones, spoiled), [0, 1, 1, 1]), ((spoiled, ones), [0, 1, 0, 0])]:
        assert np.isnan(nn.attention(*operands, ones, causal=True).numpy()[:, 0]).tolist() == rows


@pytest.mark.parametrize(
    "layer", [nn.MultiHeadAttention(8, 2), nn.TransformerEncoder(8, 2, 16, num_layers=2)]
)
def test_padding_of_nan_reaches_no_other_position_of_a_layer(layer, rng):
    x = rng.standard_normal((2, 5, 8))
    padded = x.copy()
    padded[1, 3:] = np.nan
    present = tensor(np.isfinite(padded[..., 0]), df.Bool)
    for masks in ({"key_mask": present}, {"causal": True}):
        actual, expected = (layer(tensor(each), **masks).numpy() for each in (padded, x))
        np.testing.assert_array_equal(actual[present.numpy()], expected[present.numpy()])


@pytest.mark.parametrize("batch_axes", [(1, 2), (2, 1), (1, 1), (1,), (2,)])
@pytest.mark.parametrize("dtype", [df.Bool, df.F32])
def test_a_batch_axis_of_a_mask_may_have_size_one(batch_axes, dtype, rng):
    mask = rng.random((*batch_axes, 3, 3))
    mask = mask < 0.6 if dtype is df.Bool else mask
    whole = np.broadcast_to(mask if mask.ndim == 4 else mask[:, None], (2, 2, 3, 3))
    layer, x, heads = (
        nn.MultiHeadAttention(8, 2),
        Tensor3D.randn(2, 3, 8),
        Tensor4D.randn(2, 2, 3, 4),
    )
    for attend in (lambda m: layer(x, mask=m), lambda m: nn.attention(heads, heads, heads, mask=m)):
        assert attend(tensor(mask, dtype)).tolist() == attend(tensor(whole, dtype)).tolist()


def test_a_bias_for_each_head_gets_the_sum_over_the_batch():
    layer, x = nn.MultiHeadAttention(4, 2, dtype=df.F64), Tensor3D.randn(3, 3, 4, dtype=df.F64)
    bias = Tensor4D.randn(1, 2, 3, 3, dtype=df.F64)
    df.testing.check_gradients(lambda x, bias: layer(x, mask=bias), x, bias)
