"""A compiled step reads and writes state as an eager one does."""

import copy
import signal
import threading

import numpy as np
import pytest

import dfpy as df
from dfpy import nn, optim
from tests.helpers import PLAIN, tensor


class Run:
    def __init__(self, compile, make=optim.Adam, dtype=df.F32, device="cpu"):
        self.rng, self.dtype, self.device = np.random.default_rng(0), dtype, device
        settings = {"rng": self.rng, "dtype": dtype, "device": device}
        self.model = nn.Sequential(
            nn.Linear(6, 20, **settings),
            nn.BatchNorm1D(20, dtype=dtype, device=device),
            nn.ReLU(),
            nn.Dropout(0.2),
            nn.Linear(20, 3, **settings),
        )
        self.model[0].bias = None  # batch norm leaves it a gradient of rounding errors alone
        self.opt, self.average = make(self.model), optim.EMA(self.model, 0.9)
        self.traces, self.step = 0, compile(self.eager_step)

    def eager_step(self, x, y):
        self.traces += 1
        loss = nn.cross_entropy(self.model(x.trace()), y)
        self.opt.update(loss.backward(wrt=self.model).clip_norm(0.5))
        self.average.update()
        return loss

    def batch(self, size=16):
        x, y = self.rng.standard_normal((size, 6)), self.rng.integers(3, size=size)
        return tensor(x, self.dtype, self.device), tensor(y, df.I64, self.device)

    def train(self, size=16):
        return [self.step(*self.batch(size)) for _ in range(3)]

    def state(self):
        parts = self.model, self.opt, self.average
        return [value.numpy().copy() for part in parts for value in part.state_dict().values()]


def eventful(run):
    df.seed(0)
    losses = run.train()
    saved = run.model.state_dict(), run.opt.state_dict()
    run.opt.lr = 0.03
    losses += run.train()
    losses += [run.eager_step(*run.batch()), *run.train(5), *run.train()]
    run.model.mode = "eval"
    losses += run.train()
    run.model.mode = "auto"
    run.model.load_state_dict(saved[0])
    run.opt.load_state_dict(saved[1])
    df.seed(1)
    losses += run.train()
    run.model[0].freeze()
    losses += run.train()
    run.model[0].unfreeze()
    run.opt.lr = optim.schedules.exponential(0.01, 0.9)
    losses += run.train()
    return [*(loss.numpy() for loss in losses), *run.state(), *map(np.asarray, saved[0].values())]


@pytest.mark.parametrize(
    "make", [optim.AdamW, lambda model: optim.SGD(model, 0.1, momentum=0.9, dampening=0.1)]
)
def test_steps_agree_through_every_event(make, device):
    runs = [Run(compile, make, device=device) for compile in (df.jit, lambda f: f)]
    for actual, expected in zip(*map(eventful, runs), strict=True):
        np.testing.assert_allclose(actual, expected, 0, 1e-5 * abs(expected).max())
    assert runs[0].traces <= 7


def test_half_precision():
    runs = [Run(compile, dtype=df.F16) for compile in (df.jit, lambda f: f)]
    for run in runs:
        df.seed(0)
        run.train()
    for actual, expected in zip(*(run.state() for run in runs)):
        np.testing.assert_allclose(actual, expected, 0, 4e-3 * abs(expected).max())


def test_two_updates_and_a_rate_set_inside():
    def weights(compile):
        w = nn.parameter(tensor([1, 2]))
        opt = optim.Adam([w])

        @compile
        def step():
            for rate in (0.1, 0.01):
                opt.lr = rate
                opt.update(w.trace().square().sum().backward())

        for _ in range(3):
            step()
        return [*w.tolist(), opt.steps, opt.lr]

    assert weights(df.jit) == weights(lambda f: f)


def test_what_was_read_before_a_step_does_not_change():
    w = nn.parameter(df.Tensor1D.ones(100))
    opt = optim.SGD([w], lr=0.25)
    step = df.jit(lambda: opt.update(w.trace().sum().backward()))
    step()
    for read in (lambda: w.ref, lambda: w.numpy()[2:], lambda: w[3:], w.detach):
        kept = read()
        before = float(kept[0])
        step()
        assert (float(kept[0]), w[0].item()) == (before, before - 0.25)
    del kept
    grads = w.trace().sum().backward()
    step()
    with pytest.raises(df.LostGradientError):
        opt.update(grads)
    address = w.numpy().ctypes.data
    step()
    assert w.numpy().ctypes.data == address  # nothing could see it, so it was overwritten


def test_assignments_that_swap_and_share():
    a, b, c = (nn.buffer(df.Tensor1D.full(100, value=n)) for n in (1, 2, 0))

    @df.jit
    def step():
        old = a.detach()
        a.assign(b + 1)
        c.assign(b + 1)
        b.assign(old * 2)
        return old

    assert [step()[0].item() for _ in range(4)] == [1, 3, 3, 7]
    c.assign(c * 0)
    assert (a[0].item(), b[0].item()) == (7, 14)


@pytest.mark.parametrize("device", ["cpu", PLAIN], ids=str)
def test_a_bad_label_changes_nothing_and_names_the_line(device):
    run = Run(df.jit, device=device)
    run.train()
    before, (x, y) = run.state(), run.batch()
    with pytest.raises(df.OutOfRangeError, match=r"(?s)label.*loss = nn.cross_entropy"):
        run.step(x, y + 2)
    assert all(map(np.array_equal, before, run.state()))
    assert np.isfinite(run.train()[-1].item())


def test_a_first_call_that_raises_changes_nothing():
    count = nn.buffer(tensor(0))

    @df.jit
    def step():
        count.assign(count + 1)
        raise KeyError

    with pytest.raises(KeyError):
        step()
    assert count.item() == 0
    assert (count + 1).item() == 1


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs interval timers")
def test_an_interrupted_step_is_whole_or_not_taken(rng):
    weights = [nn.parameter(df.Tensor1D.zeros(n)) for n in (3, 50_000, 7)]
    opt = optim.SGD(weights, lr=1)
    step = df.jit(lambda: opt.update(df.meld(weights[0].trace(), *weights[1:]).sum().backward()))
    step()
    earlier = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        for delay in rng.uniform(1e-5, 1e-3, 200):
            try:
                signal.setitimer(signal.ITIMER_REAL, delay)
                while True:
                    step()
            except KeyboardInterrupt:
                assert {-n for w in weights for n in (w[0].item(), w[-1].item())} == {opt.steps}
    finally:
        signal.signal(signal.SIGALRM, earlier)


def test_threads_share_a_function_while_others_run_eagerly():
    model = nn.Sequential(nn.Linear(8, 300), nn.Tanh(), nn.Linear(300, 2))
    jitted, twin, failures = df.jit(model), copy.deepcopy(model), []

    def work(number):
        for turn in range(40):
            x = df.Tensor2D.randn(200 + turn % 2, 8, rng=100 * number + turn)
            if not np.allclose(jitted(x).numpy(), twin(x).numpy(), atol=1e-5):
                failures.append(turn)

    threads = [threading.Thread(target=work, args=(n,)) for n in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert not failures


def test_a_model_that_moves_is_traced_again():
    model = nn.Linear(2, 2)
    jitted = df.jit(lambda: model.weight.sum())
    expected = jitted().item()
    model.to(PLAIN)
    assert (jitted().device, jitted().item()) == (PLAIN, expected)
