"""Random programs give the same results jitted and eagerly."""

import numpy as np
import pytest

import dfpy as df
from dfpy import nn, optim
from tests.helpers import tensor

# Each keeps the shape of t. `u` is an earlier value, `w` a square parameter and `b` a row of one.
STEPS = [
    "t * u",
    "t + u",
    "t - 0.5",
    "(t * 0.7).tanh()",
    "t.sigmoid()",
    "t.gelu()",
    "t.maximum(u)",
    "t.where(u.gt(0.1), u)",
    "t @ w",
    "t @ w.T + b.broadcast_like(u)",
    "t * b.broadcast_like(u)",
    "t.softmax()",
    "t.normalize(weight=b)",
    "t.fork() - t.mean(1, keepdims=True).broadcast_like(u).ref",
    "t.fork() * t.square().mean().broadcast_like(u).ref",
    "t.fork() + t.mean(0).broadcast_like(u).ref",
    "t.fork() + t.max(1).broadcast(u.shape[1], axis=1).ref",
    "t.flip(0)",
    "t.T.sin().T",
    "t.reshape(-1).cos().reshape(*u.shape)",
    "df.concat(t.fork()[1:], t[:1].ref)",
    "t.take(u[0].gt(0).astype(df.I64), axis=1) + u",
    "t.astype(df.F64).square().astype(df.F32)",
    "t.dropout(0.3, rng=rng)",
    "df.grad(lambda s: (s @ w).tanh().sum(), t)",
]


def training_step(codes, picks, width, device):
    state = nn.Linear(width, width, rng=0, device=device)
    opt = optim.SGD(state, lr=0.05, momentum=0.9)
    scope = {"df": df, "w": state.weight, "b": state.bias, "rng": np.random.default_rng(1)}

    def step(x):
        t, earlier = x.trace(), [x]
        for code, pick in zip(codes, picks):
            t = eval(code, scope | {"t": t, "u": earlier[pick % len(earlier)]})
            earlier.append(t.ref)
        loss = t.square().mean()
        grads = loss.backward()
        opt.update(grads, allow_unused=True)
        return loss, grads[x], earlier[picks[0] % len(earlier)], state.weight.detach()

    return step


@pytest.mark.parametrize(
    "seed", [*range(16), *(pytest.param(n, marks=pytest.mark.slow) for n in range(16, 300))]
)
def test_a_random_training_step(seed, device):
    rng = np.random.default_rng(seed)
    shape = [(3, 5), (37, 11), (1, 70), (2111, 37)][seed % 4]  # the last is cut into bands
    codes, picks = rng.choice(STEPS, rng.integers(2, 9)), rng.integers(100, size=9)
    eager, plain = (training_step(codes, picks, shape[1], device) for _ in "ab")
    jitted, results = df.jit(plain), []
    for _ in range(3):
        x = tensor(rng.standard_normal(shape), device=device)
        results += zip(jitted(x), eager(x), strict=True)
    for actual, expected in results:  # only now, since no later call may change an earlier result
        wanted = expected.numpy()  # a few programs diverge, and must then do so in the same places
        error = 1e-5 * abs(wanted[np.isfinite(wanted)]).max(initial=0)
        np.testing.assert_allclose(actual.numpy(), wanted, 0, error, err_msg=str(codes))
