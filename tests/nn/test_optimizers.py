"""Update rules, and the promise that an update changes all parameters or none."""

import copy
import pickle
import signal

import numpy as np
import pytest

import dfpy as df
from dfpy import Tensor1D, nn, optim
from dfpy._backends import CPU
from tests.helpers import PLAIN, tensor
from tests.nn.training import copied_state, cubic_gradients, move, restore


def sgd(p, g, state, step, momentum=0, dampening=0, nesterov=False):
    v = state["v"] = g if step == 1 else momentum * state["v"] + (1 - dampening) * g
    return p - 0.01 * (g + momentum * v if nesterov else v)


def adam(p, g, state, step, betas=(0.9, 0.999), eps=1e-8, amsgrad=False):
    m = state["m"] = betas[0] * state.get("m", 0) + (1 - betas[0]) * g
    v = state["v"] = betas[1] * state.get("v", 0) + (1 - betas[1]) * g * g
    if amsgrad:
        v = state["peak"] = np.maximum(state.get("peak", 0), v)
    return p - 0.01 * m / (1 - betas[0] ** step) / (np.sqrt(v / (1 - betas[1] ** step)) + eps)


def rmsprop(p, g, state, step, alpha=0.99, eps=1e-8, momentum=0, centered=False):
    m = state["m"] = alpha * state.get("m", 0) + (1 - alpha) * g
    v = state["v"] = alpha * state.get("v", 0) + (1 - alpha) * g * g
    state["b"] = momentum * state.get("b", 0) + g / (np.sqrt(v - centered * m * m) + eps)
    return p - 0.01 * state["b"]


SETTINGS = [
    (optim.SGD, sgd, {}),
    (optim.SGD, sgd, {"momentum": 0.9, "dampening": 0.3}),
    (optim.SGD, sgd, {"momentum": 0.5, "nesterov": True}),
    (optim.Adam, adam, {}),
    (optim.Adam, adam, {"betas": (0.5, 0.6), "eps": 0.1, "amsgrad": True}),
    (optim.RMSprop, rmsprop, {"eps": 1e-3}),
    (optim.RMSprop, rmsprop, {"alpha": 0.8, "eps": 0.1, "momentum": 0.5, "centered": True}),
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


def test_adamw_decays_apart_from_the_gradient(device):
    w = nn.parameter(tensor(1, device=device))
    optim.AdamW(w, lr=0.1, weight_decay=0.5).update(w.trace().backward())
    assert w.item() == pytest.approx(0.85)


@pytest.mark.parametrize(
    ("kind", "lr"), [(optim.Adam, 1e-3), (optim.AdamW, 1e-3), (optim.RMSprop, 1e-4)]
)
def test_half_floats_have_wide_moments(kind, lr, device):
    # In F16, the gradient's square would be 0, and so would eps.
    w = nn.parameter(tensor([0.01, 0] * 50, df.F16, device))
    kind(w, lr=lr).update(cubic_gradients(w))
    assert w.dtype is df.F16
    np.testing.assert_allclose(w.numpy(), [0.009, 0] * 50, rtol=2e-3)


def test_a_steady_gradient_leaves_the_centered_variance_a_number(rng):
    w, slope = nn.parameter(Tensor1D.zeros(100)), tensor(rng.uniform(1, 2, 100))
    opt = optim.RMSprop(w, alpha=0.6, centered=True)
    for _ in range(60):
        opt.update((w.trace() * slope).sum().backward())
    assert (w.numpy() < 0).all()


def test_a_schedule_counts_updates_and_can_be_replaced():
    w = nn.parameter(tensor(0))
    opt = optim.SGD(w, lr=lambda step: 2 - step)
    for expected in (2, 1, 0):
        assert opt.lr == expected
        opt.update(w.trace().backward())
    with pytest.raises(df.ArgumentError, match="lr at step 3 is -1"):
        opt.update(w.trace().backward())
    assert (w.item(), opt.steps) == (-3, 3)
    opt.lr = 10
    opt.update(w.trace().backward())
    opt.lr = lambda step: 100 * step
    opt.update(w.trace().backward())
    assert w.item() == -413


def test_groups_scale_the_rate_and_replace_the_decay():
    a, b, c = (nn.parameter(tensor(1)) for _ in range(3))
    groups = [optim.Group([a, a], lr_scale=2), optim.Group(b, weight_decay=0), optim.Group([])]
    optim.SGD([a, b, c], lr=0.1, weight_decay=1, groups=groups).update(cubic_gradients(a, b, c))
    assert [a.item(), b.item(), c.item()] == pytest.approx([0.2, 0.7, 0.6])


LAYER = nn.Linear(1, 1)


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (
            lambda: optim.SGD(LAYER, groups=[optim.Group(LAYER), optim.Group(LAYER.bias)]),
            df.ArgumentError,
            "bias is in two groups",
        ),
        (lambda: optim.SGD(LAYER.bias, groups=[optim.Group(LAYER)]), df.ArgumentError, "not train"),
        (lambda: optim.SGD(LAYER, groups=[{"params": LAYER}]), df.OperandError, "optim.Group"),
        (lambda: optim.SGD(LAYER, groups=optim.Group(LAYER)), df.OperandError, "a list"),
        (lambda: optim.Group(LAYER, lr_scale=-1), df.ArgumentError, "lr_scale is -1"),
        (lambda: optim.AdamW(LAYER, weight_decay=np.inf), df.ArgumentError, "AdamW: weight_decay"),
        (lambda: optim.RMSprop(LAYER, alpha=1), df.ArgumentError, "below 1"),
        (lambda: optim.RMSprop(LAYER, alpha=0, centered=True), df.ArgumentError, "above 0"),
    ],
)
def test_bad_settings(call, error, text):
    with pytest.raises(error, match=text):
        call()


def test_a_frozen_parameter_waits_with_its_own_count():
    model = nn.Linear(1, 1)
    opt, start = optim.AdamW(model, lr=0.1, weight_decay=0), model.bias.tolist()

    def gradients(wrt):
        return model(tensor([1]).trace()).sum().backward(wrt=wrt)

    model.bias._is_frozen = True
    assert [model.bias in gradients(wrt) for wrt in (model, [model], model.bias)] == [0, 0, 1]
    for wrt in (model, None):
        opt.update(gradients(wrt))
    assert model.bias.tolist() == start
    model.bias._is_frozen = False
    opt.update(gradients(model))  # Adam's first step has the length of the rate
    assert model.bias.tolist() == pytest.approx([start[0] - 0.1], abs=1e-6)


def test_moments_follow_their_parameter():
    moving, staying = (nn.parameter(tensor([1, 2, 3], df.F64)) for _ in range(2))
    opt, reference = optim.Adam(moving, lr=0.3), optim.Adam(staying, lr=0.3)
    for device, dtype in [(CPU, df.F64), (PLAIN, df.F64), (PLAIN, df.F32), (CPU, df.F64)]:
        move(moving, device, dtype)
        assert opt._saved()["parameter 0.mean"].device is device
        opt.update(cubic_gradients(moving))
        reference.update(cubic_gradients(staying))
        for cell in opt._slots[0].moments:
            assert (cell.value.device, cell.value.data.dtype) == (device, dtype._numpy)
    np.testing.assert_allclose(moving.numpy(), staying.numpy(), atol=1e-6)


VARIANTS = [
    (optim.SGD, {}),
    (optim.SGD, {"maximize": True}),
    (optim.SGD, {"momentum": 0.9, "dampening": 0.5}),
    (optim.SGD, {"momentum": 0.9, "nesterov": True}),
    (optim.Adam, {}),
    (optim.Adam, {"amsgrad": True}),
    (optim.AdamW, {}),
    (optim.RMSprop, {}),
    (optim.RMSprop, {"momentum": 0.9}),
    (optim.RMSprop, {"centered": True}),
]


@pytest.mark.parametrize("before", [0, 3])
@pytest.mark.parametrize(
    ("kind", "options", "dtype"), [(optim.Adam, {}, df.F16), *[(*v, df.F32) for v in VARIANTS]]
)
def test_a_restored_run_continues_bit_for_bit(kind, options, dtype, before):
    def start(w):
        return w, kind(w, lr=optim.schedules.cosine(0.01, 10), **options)

    def run(w, opt, steps):
        for _ in range(steps):
            opt.update(cubic_gradients(w))
        return w.numpy()

    w, opt = start(nn.parameter(Tensor1D.randn(100, rng=0, dtype=dtype)))
    run(w, opt, before)
    resumed = start(copy.copy(w))
    restore(resumed[1], copied_state(opt))
    np.testing.assert_array_equal(run(*resumed, 3), run(w, opt, 3))


def test_no_two_variants_save_the_same_names():
    names = {frozenset(kind(LAYER, **options)._saved()) for kind, options in VARIANTS}
    assert len(names) == len(VARIANTS)


def test_restoring_the_rate():
    fixed, scheduled = optim.SGD(LAYER, lr=0.5), optim.SGD(LAYER, lr=[].__getitem__)
    with pytest.raises(df.CheckpointError, match="followed a schedule"):
        restore(fixed, copied_state(scheduled))
    restore(scheduled, copied_state(fixed))
    assert scheduled.lr == 0.5


@pytest.mark.parametrize(("name", "number"), [("lr", np.nan), ("bias.steps", -1)])
def test_corrupt_numbers_are_refused(name, number):
    state = copied_state(optim.Adam(LAYER))
    state[name].data[...] = number
    with pytest.raises(df.CheckpointError, match=name):
        restore(optim.Adam(LAYER), state)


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
    opt, grads = optim.Adam([first, second], lr=0.5), cubic_gradients(first, second)
    empty = CPU.empty
    with monkeypatch.context() as patch:
        patch.setattr(
            CPU, "empty", lambda shape, *rest: empty((10**15,) if 2000 in shape else shape, *rest)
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
    opt = optim.Adam(w, lr=optim.schedules.warmup(2, optim.schedules.cosine(0.1, 5)))
    opt.update(cubic_gradients(w))
    runs = [(w, opt), clone((w, opt))]
    for parameter, optimizer in runs * 3:
        optimizer.update(cubic_gradients(parameter))
    np.testing.assert_array_equal(runs[0][0].numpy(), runs[1][0].numpy())
