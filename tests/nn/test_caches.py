"""Key-value caches in users' own attention, and with a capacity, against attention with none."""

import copy
import itertools

import numpy as np
import pytest

import dfpy as df
from dfpy import nn
from dfpy._backends import CPU
from tests.helpers import PLAIN, tensor


def pieces(sizes):
    return [slice(*ends) for ends in itertools.pairwise([0, *itertools.accumulate(sizes)])]


@pytest.mark.parametrize(
    ("dtype", "tolerance"), [(df.F64, 1e-12), (df.F32, 1e-5), (df.BF16, 2e-2), (df.F16, 3e-3)]
)
@pytest.mark.parametrize("way", ["grows", "fixed", "jit"])
def test_a_text_in_pieces_gives_what_it_gives_whole(way, dtype, tolerance, device, rng):
    for case in range(4 if device is CPU else 1):
        sizes = [int(rng.choice([1, 5, 97, 190])), 1, 1, 3, 1, 6]
        length, (width, breadth) = sum(sizes), rng.choice([3, 16, 40, 70], 2)
        capacity = None if way == "grows" else length + case
        shapes = (2, 6, length, width), (2, 2, length, width), (2, 2, length, breadth)
        q, k, v = (
            tensor(rng.standard_normal(each), dtype).astype(df.F64).numpy() for each in shapes
        )
        present = rng.random((2, length + case)) < 0.8
        k, v = (np.where(present[:, None, :length, None], each, np.nan) for each in (k, v))
        biases = rng.integers(-2, 2, (1, 6, length, length + case))
        cache = nn.KeyValueCache(capacity=capacity)

        def attend(q, k, v, present, biases, cache=cache, has_mask=case % 2):
            mask = biases if has_mask else None
            return nn.attention(
                q, k, v, mask=mask, key_mask=present, causal=True, cache=cache, layer=0
            )

        def given(rows, keys, dtype, device, q=q, k=k, v=v, present=present, biases=biases):
            own = [tensor(each[:, :, rows], dtype, device) for each in (q, k, v)]
            masks = tensor(present[:, :keys], df.Bool, device), biases[:, :, rows, :keys]
            return *own, masks[0], tensor(masks[1], dtype, device)

        wanted = attend(*given(slice(None), length, df.F64, PLAIN), cache=None).numpy()
        f = df.jit(attend) if way == "jit" else attend
        for rows in pieces(sizes):
            found = f(*given(rows, capacity or rows.stop, dtype, device)).astype(df.F64)
            np.testing.assert_allclose(found.numpy(), wanted[:, :, rows], atol=tolerance)
            assert len(cache) == rows.stop


class Head(nn.Module):
    """Attention that is written out by hand."""

    def __init__(self, rng):
        self.project, self.rotary = nn.Linear(4, 12, rng=rng), nn.RotaryEmbedding(4)

    def __call__(self, x, positions, cache):
        q, k, v = self.project(x).chunk(3, axis=-1)
        q, k = self.rotary(q, positions), self.rotary(k, positions)
        if cache is not None:
            k, v = cache.update(k, v, layer=self)
        scores = q @ k.permute(0, 2, 1)
        places = df.arange(k.shape[1]).broadcast(len(positions), axis=0)
        is_seen = places.le(positions.unsqueeze(1).broadcast())
        return scores.where(is_seen.broadcast(), -np.inf).softmax() @ v


@pytest.fixture
def model(rng):
    layers = [Head(rng), Head(rng)]

    def run(x, cache=None):
        positions = df.arange(x.shape[1]) if cache is None else cache.positions(x.shape[1])
        for layer in layers:
            x = layer(x, positions, cache)
        return x

    return run


@pytest.mark.parametrize(("capacity", "wrap"), [(None, lambda f: f), (9, lambda f: f), (9, df.jit)])
def test_one_cache_serves_a_users_layers_and_can_start_again(model, capacity, wrap, rng):
    cache, step = nn.KeyValueCache(capacity=capacity), wrap(model)
    for batch in (2, 2, 3):
        x = tensor(rng.standard_normal((batch, 7, 4)))
        found = df.concat(*[step(x[:, rows], cache) for rows in pieces([4, 1, 1, 1])], axis=1)
        np.testing.assert_allclose(found.numpy(), model(x).numpy(), atol=1e-5)
        cache.reset()
        assert len(cache) == 0


def test_a_jitted_step_is_traced_once_and_writes_in_place(rng):
    cache, traces = nn.KeyValueCache(capacity=6), []

    @df.jit
    def step(x):
        y = nn.attention(x, x, x, cache=cache, layer="only")
        return y.sample_categorical(top_k=2), cache.positions(1)  # a check after the write

    def addresses():
        return [cell.held.data.ctypes.data for cell in cache._layers["only"]._store.cells]

    for count in range(1, 6):
        assert step(tensor(rng.standard_normal((1, 4))))[1].tolist() == [count]
        traces.append(addresses())
    assert traces[1:] == traces[-1:] * 4
    with pytest.raises(df.ArgumentError, match="NaN"):
        step(tensor(np.full((1, 4), np.nan)))
    assert step(tensor(np.ones((1, 4))))[1].tolist() == [6]


@pytest.mark.parametrize("wrap", [lambda f: f, df.jit])
def test_a_branch_and_a_full_cache(model, wrap, rng):
    x, other = (tensor(rng.standard_normal((1, 5, 4))) for _ in range(2))
    cache, step = nn.KeyValueCache(capacity=5), wrap(model)
    step(x[:, :3], cache)
    branch = copy.copy(cache)
    step(x[:, 3:4], cache)
    step(other[:, 3:4], branch)
    with pytest.raises(df.OutOfRangeError, match="holds 4 of 5 positions, and cannot take 3"):
        step(x[:, :3], cache)
    with pytest.raises(df.ShapeError, match="batch axes"):
        step(df.concat(x, x)[:, 4:], cache)
    np.testing.assert_allclose(step(x[:, 4:], cache).numpy(), model(x)[:, 4:].numpy(), atol=1e-5)
    with pytest.raises(df.OutOfRangeError, match="holds 5 of 5"):
        step(x[:, 4:], cache)
    assert (len(cache), len(branch)) == (5, 4)


@pytest.mark.parametrize("capacity", [None, 8])
def test_a_pass_that_was_cut_short_is_noticed(capacity):
    cache, x = nn.KeyValueCache(capacity=capacity), df.Tensor2D.ones(1, 2)
    for layer in (0, 1, 0):
        cache.update(x, x, layer=layer)
    for go_on in (lambda: cache.positions(1), lambda: cache.update(x, x, layer=0)):
        with pytest.raises(df.ArgumentError, match="cut short"):
            go_on()
    cache.reset()
    assert cache.positions(2).tolist() == [0, 1]


def test_a_jitted_steps_layers_share_a_span_only_if_they_share_a_cache():
    cache, x = nn.KeyValueCache(capacity=9), df.Tensor2D.ones(1, 2)
    for layer in (0, 1, 2):
        cache.update(x, x, layer=layer)
    branch = copy.copy(cache)

    def fill(x, caches=(cache, branch)):
        return [each.update(x, x, layer=layer)[0] for each in caches for layer in (0, 1, 2)]

    assert df.explain(fill, x).text().count("= drawn") == 2
    (step := df.jit(fill))(x * 2)
    fill(x * 3, [branch])
    found = [keys[:5, 0].tolist() for keys in step(x * 4)]
    assert found == [[1, 2, 4, 0, 0]] * 3 + [[1, 2, 3, 4, 0]] * 3
    cache.update(x, x, layer=0)
    with pytest.raises(df.ArgumentError, match="cut short"):
        step(x)
    assert (len(cache), len(branch)) == (3, 4)


@pytest.mark.parametrize("counts", [(1, 1, 1), (2, 1, 2)])
def test_several_passes_in_one_jitted_step(model, counts, rng):
    x, cache = tensor(rng.standard_normal((1, 2 * sum(counts), 4))), nn.KeyValueCache(capacity=10)
    step = df.jit(lambda x: df.concat(*[model(x[:, at], cache) for at in pieces(counts)], axis=1))
    found = df.concat(*map(step, x.chunk(2, axis=1)), axis=1)
    np.testing.assert_allclose(found.numpy(), model(x).numpy(), atol=1e-5)


def test_dropout_with_a_capacity_drops_only_the_keys_that_are_filled():
    cache, x = nn.KeyValueCache(capacity=50), df.Tensor2D.ones(40, 1)
    settings = {"causal": True, "dropout": 0.5, "training": True, "rng": 0}
    found = nn.attention(x, x, x, cache=cache, layer=0, **settings).numpy()[:, 0]
    kept = found * np.arange(1, 41) / 2  # each of n equal weights is 0 or 2 / n
    np.testing.assert_allclose(kept, kept.round(), atol=1e-4)
    assert 0.4 < kept.sum() / 820 < 0.6
    assert found.std() > 0.05


def test_a_jitted_step_projects_its_memory_with_the_present_weights(rng):
    layer, cache = nn.MultiHeadAttention(4, 2, rng=rng), nn.KeyValueCache(capacity=8)
    x, memory = (tensor(rng.standard_normal((length, 4))) for length in (1, 3))
    step = df.jit(lambda x: layer(x, memory, cache=cache))
    for first, second in [(step.__wrapped__, step), (step, step.__wrapped__)]:
        found = [first(x).numpy(), second(x).numpy()]
        np.testing.assert_allclose(found, [layer(x, memory).numpy()] * 2, atol=1e-6)
        layer.reset_parameters()
        cache.reset()


def test_keys_that_were_handed_out_never_change():
    cache, ones = nn.KeyValueCache(capacity=2), df.Tensor2D.ones(1, 1)
    keys, _ = cache.update(ones, ones, layer=0)
    assert cache.update(ones * 2, ones, layer=0)[0].tolist() == [[1], [2]]
    assert keys.tolist() == [[1], [0]]


@pytest.mark.parametrize("wrap", [lambda f: f, df.jit])
@pytest.mark.parametrize("shared", [1, 2, 4])
def test_a_transformer_with_shared_heads_and_a_capacity(shared, wrap, rng):
    model = nn.TransformerDecoder(16, 4, 8, num_layers=2, num_kv_heads=shared, rng=rng)
    x, memory = (tensor(rng.standard_normal((2, 8, 16))) for _ in range(2))
    cache = nn.KeyValueCache(capacity=8)
    step = wrap(lambda x, memory: model(x, memory, cache=cache))
    for _ in range(2):
        with pytest.raises(df.ShapeError):  # after the first layer's self-attention
            model(x, memory, memory_key_mask=df.Tensor1D.ones(3).gt(0), cache=cache)
        found = df.concat(*[step(x[:, rows], memory) for rows in pieces([5, 1, 1, 1])], axis=1)
        np.testing.assert_allclose(found.numpy(), model(x, memory).numpy(), atol=1e-5)
        with pytest.raises(df.OutOfRangeError):
            step(x[:, :1], memory)
        cache.reset()


def test_shared_heads_are_heads_with_repeated_weights(rng):
    shared = nn.MultiHeadAttention(12, 6, num_kv_heads=2, rng=rng)
    shared.in_proj_bias.assign(df.randn_like(shared.in_proj_bias))

    def repeated(rows):
        return np.repeat(rows.reshape(2, 2, -1), 3, axis=0).reshape(12, *rows.shape[1:])

    state = {name: each.numpy() for name, each in shared.state_dict().items()}
    for name in ("in_proj_weight", "in_proj_bias"):
        rows = state[name]
        state[name] = np.concat([rows[:12], repeated(rows[12:16]), repeated(rows[16:])])
    (whole := nn.MultiHeadAttention(12, 6)).load_state_dict(state)
    x, key = (tensor(rng.standard_normal((length, 12))) for length in (5, 7))
    for given in [(x, key), (x,)]:
        np.testing.assert_allclose(shared(*given).numpy(), whole(*given).numpy(), atol=1e-6)
    with pytest.raises(df.ArgumentError, match="kdim"):
        nn.MultiHeadAttention(12, 6, num_kv_heads=2, kdim=5)


def test_gradient_flows_through_a_cache_that_grows(rng):
    x, cache = tensor(rng.standard_normal((5, 4)), df.F64), nn.KeyValueCache()
    traced = x.trace()
    parts = [traced.fork()[rows] for rows in pieces([3, 2])]
    found = [
        nn.attention(each, each.ref, each.ref, causal=True, cache=cache, layer=0) for each in parts
    ]
    wanted = nn.attention(x.trace(), x, x, causal=True)[3:].square().sum().backward()[x]
    np.testing.assert_allclose(found[1].square().sum().backward()[x].numpy(), wanted.numpy())


def test_misuse_is_refused(model):
    x, cache, layer = df.Tensor3D.ones(1, 2, 4), nn.KeyValueCache(capacity=8), nn.Linear(4, 4)

    def attend(x, key=x, layer=0):
        return nn.attention(x, key, key, cache=cache, layer=layer)

    with pytest.raises(df.ArgumentError, match="layer=self"):
        attend(x, layer=None)
    with pytest.raises(df.OperandError, match="no gradient flows"):
        attend(x.trace())
    with pytest.raises(df.TransformError, match="vmap"):
        df.vmap(attend)(x.unsqueeze(0))
    with pytest.raises(df.JitError, match="positions"):
        df.jit(lambda x: x * len(cache))(x)
    with pytest.raises(df.LostGradientError):
        (x.trace() + attend(x, layer(x))).sum().backward()
    with pytest.raises(df.ArgumentError, match="this layer has not seen"):
        model(x, cache)
    with pytest.raises(df.ArgumentError, match="capacity"):
        nn.KeyValueCache(capacity=0)
