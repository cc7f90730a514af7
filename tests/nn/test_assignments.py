"""An assignment that looks like a change makes it, or warns that it does not."""

import operator
import pickle

import numpy as np
import pytest

import dfpy as df
from dfpy import nn, optim
from tests.helpers import tensor

each_way = pytest.mark.parametrize("wrap", [lambda f: f, df.jit], ids=["eager", "jit"])


@pytest.mark.parametrize("make", [nn.parameter, nn.buffer])
@pytest.mark.parametrize("name", ["add", "sub", "mul", "truediv", "pow", "matmul"])
def test_an_operator_in_place_on_state_warns_and_gives_what_it_gave(make, name):
    state = make(tensor([[1, 2], [3, 4]]))
    other = tensor([[2, 0], [0, 2]]) if name == "matmul" else 2
    with pytest.warns(df.DfpyWarning, match=r"p\.assign") as caught:
        result = getattr(operator, f"i{name}")(state, other)
    assert caught[0].filename == __file__
    assert result.tolist() == getattr(operator, name)(state, other).tolist()
    assert state.tolist() == [[1, 2], [3, 4]]


def test_a_hand_written_update_warns_and_a_running_total_does_not():
    model = nn.Linear(2, 1)
    grads, total = model(tensor([1, 2]).trace()).sum().backward(), tensor(0)
    for p in model.parameters():
        total += p.sum()
        with pytest.warns(df.DfpyWarning, match="assign"):
            p -= 0.1 * grads[p]


def trained(make, wrap, change=lambda opt: None):
    """The step has run, and so been traced, before the change."""
    w = nn.parameter(tensor([1, -2, 3], df.F64))
    opt = make([w])
    step = wrap(lambda: opt.update(w.trace().cube().sum().backward()))
    untrained = opt.state_dict()
    first = w.detach()
    step(), step()
    opt.load_state_dict(untrained), w.assign(first)
    change(opt)
    for _ in range(3):
        step()
    return w.tolist()


SETTINGS = [
    (optim.SGD, {}, "weight_decay", 0.9),
    (optim.SGD, {"weight_decay": 0.5}, "weight_decay", 0),
    (optim.SGD, {"momentum": 0.9}, "momentum", 0.5),
    (optim.SGD, {"momentum": 0.9, "dampening": 0.5}, "momentum", 0),
    (optim.SGD, {"momentum": 0.9}, "dampening", 0.5),
    (optim.Adam, {}, "weight_decay", 0.9),
    (optim.Adam, {}, "betas", (0.5, 0.6)),
    (optim.Adam, {}, "eps", 0.1),
    (optim.AdamW, {}, "weight_decay", 0.9),
    (optim.RMSprop, {}, "alpha", 0.5),
    (optim.RMSprop, {}, "eps", 0.1),
    (optim.RMSprop, {"momentum": 0.9}, "momentum", 0.5),
]


@each_way
@pytest.mark.parametrize(("kind", "given", "name", "value"), SETTINGS)
def test_a_setting_acts_as_the_argument_does(kind, given, name, value, wrap):
    def making(**changed):
        return lambda parameters: kind(parameters, lr=0.01, **given | changed)

    def change(opt):
        setattr(opt, name, value)
        assert getattr(pickle.loads(pickle.dumps(opt)), name) == value

    changed = trained(making(), wrap, change)
    assert changed == pytest.approx(trained(making(**{name: value}), lambda f: f), rel=1e-14)
    assert changed != pytest.approx(trained(making(), lambda f: f), rel=1e-9)


def test_a_groups_own_decay_stays():
    a, b = nn.parameter(tensor([1])), nn.parameter(tensor([1]))
    opt = optim.SGD([a, b], lr=1, groups=[optim.Group([b], weight_decay=0.25)])
    opt.weight_decay = 0.5
    opt.update(((a.trace() + b) * 0).sum().backward())
    assert (a.tolist(), b.tolist()) == ([0.5], [0.75])


@each_way
def test_an_averages_decay(wrap):
    model = nn.Linear(1, 1)
    model.bias.assign(tensor([0]))
    ema = optim.EMA(model, decay=0.5)
    update = wrap(lambda: ema.update())
    update(), update()
    ema.decay = 0.75
    model.bias.assign(tensor([1]))
    update()
    assert ema.model.bias.tolist() == [0.25]


@pytest.mark.parametrize(
    ("name", "value"), [("weight_decay", -1), ("betas", (0.9, 1)), ("betas", 0.9), ("eps", np.nan)]
)
def test_a_bad_setting_is_refused(name, value):
    opt = optim.Adam(nn.Linear(1, 1))
    before = getattr(opt, name)
    with pytest.raises(df.ArgumentError, match=name):
        setattr(opt, name, value)
    assert getattr(opt, name) == before


@pytest.mark.parametrize(
    ("make", "name", "words"),
    [
        (optim.Adam, "learning_rate", "Set lr instead"),
        (optim.Adam, "LR", "Set lr instead"),
        (optim.Adam, "param_groups", "Set lr instead"),
        (optim.Adam, "beta1", "Set betas instead"),
        (optim.AdamW, "weight_deacy", "Set weight_decay instead"),
        (optim.Adam, "amsgrad", "Make a new one with amsgrad="),
        (optim.SGD, "momentum", "Make it with a momentum"),
        (optim.Group, "lr_scale", "Make a new one"),
        (optim.EMA, "use_buffers", "Make a new one"),
        (lambda model: model, "training", "Set mode instead"),
    ],
)
def test_what_would_be_ignored_warns(make, name, words):
    owner = make(nn.Linear(1, 1))
    with pytest.warns(df.DfpyWarning, match=words) as caught:
        setattr(owner, name, 0.1)
    assert caught[0].filename == __file__


def test_a_note_and_a_subclasss_own_attributes_stay_quiet():
    class Mine(optim.SGD):
        def __init__(self, model):
            self.learning_rate = self.weight_decay = 0.5
            super().__init__(model, lr=0.5, weight_decay=0.5)

    opt = optim.Adam(nn.Linear(1, 1))
    opt.label = "generator"
    mine = Mine(nn.Linear(1, 1))
    assert (opt.label, mine.learning_rate, mine.weight_decay) == ("generator", 0.5, 0.5)
