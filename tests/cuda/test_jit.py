"""Compiled steps as CUDA graphs."""

import numpy as np
import pytest

import dfpy as df
from dfpy import nn, optim
from tests.helpers import PLAIN, tensor


class Run:
    def __init__(self, device, compile):
        self.rng, self.device = np.random.default_rng(0), device
        self.model = nn.Sequential(
            nn.Linear(4, 8, rng=0), nn.Tanh(), nn.Dropout(0.2, rng=1), nn.Linear(8, 3, rng=2)
        ).to(device)
        self.count = nn.buffer(tensor(0, device=device))
        self.opt = optim.Adam(self.model, optim.schedules.exponential(0.1, 0.5))
        self.compiled = compile(self.eager)

    def eager(self, x, y):
        loss = nn.cross_entropy(self.model(x.trace()), y)
        self.opt.update(loss.backward(wrt=self.model))
        self.count.assign(self.count + 1)
        return loss

    def step(self, label=0):
        x = tensor(self.rng.standard_normal((3, 4)), device=self.device)
        return self.compiled(x, tensor([label, 1, 2], df.I64, self.device))

    def state(self):
        return [each.numpy() for each in (*self.model.parameters(), self.count)]


def test_a_graph_follows_eager_steps_while_state_moves(gpu):
    def outcome(run):
        results = [run.step(), run.step()]
        results.append(run.model[0].weight.detach())  # so that the next step is not in place
        results += [run.step(), run.step(), run.step()]
        return [*(each.numpy() for each in results), *run.state()]

    for actual, expected in zip(outcome(Run(gpu, df.jit)), outcome(Run(PLAIN, lambda f: f))):
        np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_a_replay_is_one_launch_and_never_waits(machine):
    run = Run("cuda:1", df.jit)
    run.step()
    machine.counts.clear()
    run.step()
    assert machine.counts["graph launches"] == 1
    assert not {"launches", "products", "captures", "waits", "downloads"} & machine.counts.keys()


def test_a_bad_label_holds_all_state(gpu):
    run = Run(gpu, df.jit)
    run.step()
    before = run.state()
    loss = run.step(label=3)
    with pytest.raises(df.OutOfRangeError, match="label 3"):
        loss.item()
    np.testing.assert_equal(run.state(), before)


@pytest.mark.parametrize("dtype", [df.BF16, df.F16], ids=lambda dtype: dtype.__name__)
def test_16_bit_operations_fuse_and_still_round_at_each_step(dtype, gpu, rng):
    def f(x):
        y = x.astype(dtype)
        z = (y * 1.7 + y).tanh()
        return z, z.astype(df.F32) * x

    x = tensor(rng.standard_normal((9, 11)), device=gpu)
    assert [each.tolist() for each in df.jit(f)(x)] == [each.tolist() for each in f(x)]
    assert str(df.explain(f, x)).count("pointwise") == 1


def test_a_capture_keeps_the_current_stream(gpu, cupy):
    before, stream = cupy.cuda.get_current_stream(), cupy.cuda.Stream()
    stream.use()
    try:
        assert df.jit(abs)(tensor(-2, device=gpu)).item() == 2
        assert cupy.cuda.get_current_stream().ptr == stream.ptr
    finally:
        before.use()
