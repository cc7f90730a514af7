"""Update rules, and the promise that an update changes all parameters or none."""

import copy
import pickle
import signal

import numpy as np
import pytest

import dfpy as df
from dfpy import Tensor1D, nn, optim
from dfpy._devices import CPU
from tests.helpers import tensor


def cubic_gradients(*parameters):
    loss = df.Tensor0D.zeros(dtype=parameters[0].dtype, device=parameters[0].device).trace()
    for parameter in parameters:
        loss += (parameter.trace(on=loss) * parameter * parameter).sum().ref
    return loss.backward()


def sgd(p, g, state, step, momentum=0, dampening=0, nesterov=False):
    v = state["v"] = g if step == 1 else momentum * state["v"] + (1 - dampening) * g
    return p - 0.01 * (g + momentum * v if nesterov else v)


def adam(p, g, state, step, betas=(0.9, 0.999), eps=1e-8, amsgrad=False):
    m = state["m"] = betas[0] * state.get("m", 0) + (1 - betas[0]) * g
    v = state["v"] = betas[1] * state.get("v", 0) + (1 - betas[1]) * g * g
    if amsgrad:
        v = state["peak"] = np.maximum(state.get("peak", 0), v)
    return p - 0.01 * m / (1 - betas[0] ** step) / (np.sqrt(v / (1 - betas[1] ** step)) + eps)


SETTINGS = [
    (optim.SGD, sgd, {}),
    (optim.SGD, sgd, {"momentum": 0.9, "dampening": 0.3}),
    (optim.SGD, sgd, {"momentum": 0.5, "nesterov": True}),
    (optim.Adam, adam, {}),
    (optim.Adam, adam, {"betas": (0.5, 0.6), "eps": 0.1, "amsgrad": True}),
]


@pytest.mark.parametrize("size", [3, 40_001])
@pytest.mark.parametrize(("decay", "sign"), [(0, 1), (0.2, -1)])
@pytest.mark.parametrize(("kind", "rule", "options"), SETTINGS)
def test_trajectories_follow_the_published_rules(
    kind, rule, options, decay, sign, size, device, rng
):
    expected, state = rng.uniform(-0.5, 0.5, size), {}
    w = nn.parameter(tensor(expected, df.F64, device))
    opt = kind(w, lr=0.01, weight_decay=decay, maximize=sign < 0, **options)
    for step in range(1, 11):
        opt.update(cubic_gradients(w))
        expected = rule(expected, sign * 3 * expected**2 + decay * expected, state, step, **options)
    np.testing.assert_allclose(w.numpy(), expected, rtol=1e-9, atol=1e-12)


def test_adam_keeps_its_moments_wide_for_half_floats():
    w = nn.parameter(Tensor1D.full(100, value=0.01, dtype=df.F16))
    optim.Adam(w).update(cubic_gradients(w))  # the gradient's square would be 0 in F16
    assert w.dtype is df.F16
    np.testing.assert_allclose(w.numpy(), 0.009, rtol=2e-3)


def test_a_parameter_reachable_twice_is_updated_once():
    model = nn.Module()
    model.first = model.second = w = nn.parameter(tensor(1))
    opt = optim.SGD([model, w], lr=5)
    opt.lr = 0.1
    opt.update(w.trace().backward())
    assert w.item() == pytest.approx(0.9)


def test_unused_parameters():
    model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
    used, unused = (layer.bias for layer in model.layers)
    before, opt = (used.tolist(), unused.tolist()), optim.Adam(model)
    grads = model.layers[0](tensor([1, 2]).trace()).sum().backward()
    with pytest.raises(df.UnusedParametersError, match=r"1\.weight, 1\.bias.*allow_unused"):
        opt.update(grads)
    assert (used.tolist(), unused.tolist()) == before
    opt.update(grads, allow_unused=True)
    assert used.tolist() == pytest.approx(np.subtract(before[0], 0.001), abs=1e-6)
    assert unused.tolist() == before[1]


@pytest.mark.parametrize("size", [100, 100_000])
@pytest.mark.parametrize(
    "read",
    [
        lambda w: w.ref,
        lambda w: w.detach(),
        lambda w: w[1:][::2],
        lambda w: w.broadcast(2, axis=0).detach(),
        lambda w: w.numpy()[1:].reshape(1, -1),
        lambda w: w[1:].numpy(),
        lambda w: memoryview(w.numpy()),
        lambda w: np.from_dlpack(w, copy=False),
    ],
)
def test_what_was_read_before_an_update_does_not_change(read, size):
    w = nn.parameter(Tensor1D.ones(size))
    opt, earlier = optim.Adam(w), read(w)
    for _ in range(3):
        opt.update(cubic_gradients(w))
    assert (np.asarray(earlier) == 1).all()
    assert (w.numpy() < 1).all()


def test_an_unspent_tape_keeps_the_value_that_it_recorded():
    w, x = nn.parameter(Tensor1D.ones(100_000)), Tensor1D.ones(100_000)
    pending = (x.trace() * w).sum()
    optim.SGD(w, lr=1).update(cubic_gradients(w))
    assert (pending.backward()[x].numpy() == 1).all()


def test_an_unseen_parameter_keeps_its_memory():
    w = nn.parameter(Tensor1D.ones(100_000))
    address = w.numpy().ctypes.data
    optim.Adam(w).update(cubic_gradients(w))
    assert w.numpy().ctypes.data == address


def test_running_out_of_memory_changes_nothing(monkeypatch):
    first, second = (nn.parameter(Tensor1D.ones(size)) for size in (1000, 2000))
    opt, grads, full = optim.Adam([first, second], lr=0.5), cubic_gradients(first, second), CPU.full
    with monkeypatch.context() as patch:
        patch.setattr(
            CPU, "full", lambda shape, *rest: full((10**15,) if 2000 in shape else shape, *rest)
        )
        with pytest.raises(MemoryError):
            opt.update(grads)
    assert first[0].item() == second[0].item() == 1
    opt.update(grads)
    assert first[0].item() == second[0].item() == pytest.approx(0.5)


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs interval timers")
def test_an_interrupt_leaves_every_parameter_at_the_same_step(rng):
    parameters = [nn.parameter(Tensor1D.ones(200_000)) for _ in range(8)]
    opt, outcomes = optim.Adam(parameters), set()
    opt.update(cubic_gradients(*parameters))
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        for delay in 10 ** rng.uniform(-5, -2, 60):
            grads, before = cubic_gradients(*parameters), parameters[0][0].item()
            try:
                signal.setitimer(signal.ITIMER_REAL, delay)
                opt.update(grads)
                signal.setitimer(signal.ITIMER_REAL, 0)
            except KeyboardInterrupt:
                outcomes.add(parameters[0][0].item() == before)
            assert len({p[end].item() for p in parameters for end in (0, -1)}) == 1
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    assert False in outcomes  # some interrupts came while the parameters were being written


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m, 5))])
def test_a_copied_run_continues_bit_for_bit(clone):
    w = nn.parameter(Tensor1D.randn(30_000, rng=0))
    opt = optim.Adam(w)
    opt.update(cubic_gradients(w))
    runs = [(w, opt), clone((w, opt))]
    for parameter, optimizer in runs * 3:
        optimizer.update(cubic_gradients(parameter))
    np.testing.assert_array_equal(runs[0][0].numpy(), runs[1][0].numpy())
