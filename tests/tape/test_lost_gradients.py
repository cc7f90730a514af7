"""A gradient is right, or an error says why."""

import copy
import pickle

import pytest

import dfpy as df
from dfpy import nn, optim
from tests.helpers import tensor

BOTH_MENDS = r"(?s)(?=.*fork\(\))(?=.*trace\(on=)(?=.*detach\(\))"


@pytest.fixture
def x():
    return tensor([1, 2])


@pytest.fixture
def w():
    return nn.parameter(tensor([3, 4]))


@pytest.mark.parametrize(
    "make",
    [
        lambda t, w: w.square(),
        lambda t, w: (w[::-1] * 2)[::-1] + 1,
        lambda t, w: t.ref * 2,
        lambda t, w: (w.trace() * 2).ref,
        lambda t, w: w.trace().sum().backward()[w],
        lambda t, w: w.trace().sum().backward()[w].abs(),
    ],
)
def test_an_unrecorded_value_is_refused_until_detached(make, x, w):
    t = x.trace() * 1
    value = make(t, w)
    for use in (lambda: t * value, lambda: value.trace(on=t)):
        with pytest.raises(df.LostGradientError, match=BOTH_MENDS):
            use()
    assert (t * value.detach()).sum().backward()[x].tolist() == value.tolist()


def test_a_gradient_as_operand_names_grad(x):
    gradient = x.trace().square().sum().backward()[x]
    with pytest.raises(df.LostGradientError, match=r"df\.grad"):
        x.trace() * gradient


def test_a_recorded_penalty_trains(x, w):
    loss = (x.trace() * w).sum()
    assert (loss + w.trace(on=loss).square().sum().ref).backward()[w].tolist() == [7, 10]


def test_a_new_tape_stops_gradient_to_what_made_the_value(x, w):
    features = x * w
    t = features.trace()
    grads = (t * t.ref[::-1]).sum().backward()
    assert grads[features].tolist() == [16, 6]
    assert w not in grads


def test_a_new_tape_excuses_only_its_own_first_value(w):
    features = w * 2
    with pytest.raises(df.LostGradientError):
        features[0].trace() + features[1]


@pytest.mark.parametrize("steps", [1, 100])
def test_data_that_also_went_round_the_tape(steps, x, w):
    around = x[::-1]
    for _ in range(steps):
        around = around + tensor([1, 1])
    grads = (x.trace() * around * w).sum().backward()
    for store in (grads, df.Gradients() + grads * 2):
        with pytest.raises(df.LostGradientError, match=BOTH_MENDS):
            store[x]
    assert grads[w].tolist() == (x * around).tolist()


def test_unrelated_work_off_the_tape_is_no_obstacle(x):
    x.mean()
    scale = tensor([10, 20]) / 10
    t = x.trace()
    t.fork() * (x * 2)  # a branch that never reaches the loss
    assert (t * scale).sum().backward()[x].tolist() == [1, 2]


@pytest.mark.parametrize("wrt", [False, True])
@pytest.mark.parametrize("also_current", [False, True])
def test_an_earlier_value_of_a_parameter(also_current, wrt, x, w):
    stale_view, opt = w[::-1], optim.SGD(w, lr=1)
    w.assign(tensor([5, 6]))
    t = x.trace() * stale_view
    grads = (t * w if also_current else t).sum().backward(wrt=w if wrt else None)
    for use in (lambda: grads[w], lambda: opt.update(grads, allow_unused=True)):
        with pytest.raises(df.LostGradientError, match=BOTH_MENDS):
            use()
    assert w.tolist() == [5, 6]


def test_gradients_go_stale_with_an_update(x, w):
    before, opt = w.ref, optim.SGD(w, lr=1)
    grads = (x.trace() * w).sum().backward()
    opt.update(grads)
    with pytest.raises(df.LostGradientError, match="parameter 0"):
        opt.update(grads)
    with pytest.raises(df.LostGradientError):
        (grads + (x.trace() * w).sum().backward())[w]
    assert grads[before].tolist() == [1, 2]
    assert w.tolist() == [2, 2]


def test_an_earlier_value_of_a_buffer(x):
    state = nn.buffer(tensor([1, 1]))
    t = x.trace() * state
    state.assign(tensor([2, 2]))
    grads = (t * state).sum().backward()
    with pytest.raises(df.LostGradientError):
        grads[state]
    assert grads[x].tolist() == [2, 2]


def test_logging_data_does_not_mix_it_up_with_a_backbone(x, w):
    z = tensor([5, 6])
    z.mean()
    assert ((x * w).trace() * z).sum().backward()[z].tolist() == [3, 8]


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_a_copied_view_cannot_reach_either_parameter(clone, x, w):
    _, view = clone((w, w[::-1]))
    with pytest.raises(df.LostGradientError):
        x.trace() * view
    assert (x.trace() * clone(w.detach())).sum().backward()[x].tolist() == [3, 4]
