"""A jitted function follows all that it reads from outside, and is traced only if that changes."""

import argparse
import array
import contextlib
import contextvars
import dataclasses
import enum
import functools
import operator
import os
import sys
import threading
import types
import weakref
from collections import OrderedDict, UserDict, defaultdict, deque
from unittest import mock

import numpy as np
import pytest

import dfpy as df
from dfpy import nn, optim
from tests.helpers import tensor
from tests.jit.twins import programs_in, runs_of

X = tensor([1, 2])
BETA = 0.0


class Plain:
    beta = 0.0


class Slotted:
    __slots__ = ("beta",)


@dataclasses.dataclass
class Config:
    beta: float = 0.0


class Computed(Plain):
    @property
    def twice(self):
        return 2 * self.beta

    def __mul__(self, other):
        return other * self.beta

    def scaled(self, x):
        return x * self.beta


class Inheriting(Computed):
    def scaled(self, x):
        return super().scaled(x) + 1


class Dotted(dict):
    __getattr__, __setattr__ = dict.__getitem__, dict.__setitem__


class Delegating:
    def __init__(self):
        vars(self)["inner"] = Plain()

    def __getattr__(self, name):
        return getattr(self.inner, name)

    def __setattr__(self, name, value):
        setattr(self.inner, name, value)


def global_beta():
    return BETA


def by_attribute(owner, x):
    return x * owner.beta


def by_import(x):
    from tests.jit.test_reads import BETA

    return x * BETA


def by_match(owner, x):
    match owner:
        case Config(beta=beta):
            return x * beta


def decorated(f):
    return functools.wraps(f)(lambda *args: f(*args))


@contextlib.contextmanager
def scale_of(owner):
    yield owner.beta


def by_context(owner, x):
    with scale_of(owner) as beta:
        return x * beta


def follows(f, change, *arguments):
    """It is called three times for each value, and may be traced once for each."""

    def program(jit):
        step = jit(f)
        for beta in (0.0, 0.5, 1.0):
            change(beta)
            yield [step(*arguments, X) for _ in range(3)]

    assert runs_of(program) <= 3


def test_a_closure():
    beta = None

    def change(value):
        nonlocal beta
        beta = value

    def helper():
        return beta

    follows(lambda x: x * beta, change)
    follows(lambda x: x * helper(), change)
    follows(lambda x: sum([x * beta for _ in range(2)], x), change)
    follows(lambda x: df.unary_map(x, lambda each: each * beta), change)
    layers = nn.Sequential(nn.ReLU(), lambda x: x * beta)
    follows(lambda x: layers(x), change)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x * BETA,
        lambda x: x * global_beta(),
        lambda x: x * sys.modules[__name__].BETA,
        lambda x, read=global_beta: x * read(),
        lambda x: x * decorated(global_beta)(),
        lambda x: x + 1 if BETA else x,
        by_import,
    ],
)
def test_a_global(f, monkeypatch):
    follows(f, lambda beta: monkeypatch.setitem(globals(), "BETA", beta))


OWNERS = [Plain, Slotted, Config, Dotted, Delegating, types.SimpleNamespace, argparse.Namespace]
OWNERS += [nn.Module, threading.local, lambda: type("Class", (), {}), lambda: types.ModuleType("m")]


@pytest.mark.parametrize("make", OWNERS)
@pytest.mark.parametrize(
    "reach",
    [
        lambda owner: lambda x: x * owner.beta,
        lambda owner: lambda x: by_attribute(owner, x),
        lambda owner: lambda x: by_context(owner, x),
        lambda owner: lambda x, all=[{"a": (owner,)}]: x * all[0]["a"][0].beta,
        lambda owner: lambda x: x * sum(each.beta for each in [owner]),
        lambda owner: lambda x: x * (owner if len(x) else None).beta,
        lambda owner: lambda x: x * getattr(owner, "beta", 1),
        lambda owner: lambda x: x * getattr(owner, "be" + "ta".lower()),
        lambda owner: functools.partial(by_attribute, owner),
    ],
)
def test_an_attribute(make, reach):
    owner = make()
    follows(reach(owner), functools.partial(setattr, owner, "beta"))


@pytest.mark.parametrize("make", OWNERS)
def test_an_attribute_of_an_argument_at_any_depth(make):
    owner, outer = make(), Plain()
    outer.parts = {"first": [owner]}
    change = functools.partial(setattr, owner, "beta")
    follows(by_attribute, change, owner)
    follows(lambda outer, x: x * outer.parts["first"][0].beta, change, outer)


@pytest.mark.parametrize(
    "reach",
    [
        lambda owner: owner.scaled,
        lambda owner: lambda x: owner.scaled(x),
        lambda owner: lambda x: x * owner.twice,
        lambda owner: lambda x: owner * x,
        lambda owner: lambda x: x * vars(owner)["beta"],
        lambda owner: lambda x: x * owner.__dict__["beta"],
        lambda owner: functools.partial(lambda weak, x: x * weak().beta, weakref.ref(owner)),
        lambda owner: functools.partial(lambda f, x: f(owner, x), df.jit(Computed.__mul__)),
    ],
)
@pytest.mark.parametrize("make", [Computed, Inheriting])
def test_methods_properties_and_reflection(make, reach):
    owner = make()
    follows(reach(owner), functools.partial(setattr, owner, "beta"))


@pytest.mark.parametrize(
    "read",
    [
        by_match,
        lambda config, x: x * dataclasses.asdict(config)["beta"],
        lambda config, x: x * dataclasses.replace(config).beta,
        lambda config, x: x * (config == Config(0.5)),
    ],
)
def test_a_dataclass_that_is_read_whole(read):
    config = Config()
    follows(lambda x: read(config, x), functools.partial(setattr, config, "beta"))


def test_a_class_attribute_and_an_instance_that_comes_to_hide_it(monkeypatch):
    owner = Inheriting()
    follows(owner.scaled, functools.partial(monkeypatch.setattr, Plain, "beta"))
    follows(lambda x: Computed().scaled(x), functools.partial(monkeypatch.setattr, Plain, "beta"))
    follows(
        owner.scaled, lambda beta: setattr(owner, "beta", beta + 2) if beta else vars(owner).clear()
    )


def test_a_method_that_is_replaced(monkeypatch):
    owner = Computed()

    def change(beta):
        monkeypatch.setattr(Computed, "scaled", lambda self, x: x + beta)

    follows(lambda x: owner.scaled(x), change)


@pytest.mark.parametrize(
    "make",
    [
        *(dict, OrderedDict, UserDict, lambda: defaultdict(float), lambda: [0], lambda: deque([0])),
        *(lambda: np.zeros(1), lambda: np.zeros(4)[::2], lambda: array.array("d", [0])),
    ],
)
def test_an_item(make):
    items, key = make(), 0
    change = functools.partial(items.__setitem__, 0)
    follows(lambda x: x * items[0], change)
    follows(lambda x: x * items[key], change)
    follows(lambda x: x * items[len(x) - 2], change)


def test_the_size_and_order_of_a_container():
    items, members, table = [], set(), {}
    follows(
        lambda x: x * len(items), lambda beta: items.__setitem__(slice(None), [0] * int(beta * 4))
    )
    follows(lambda x: x * (0.5 in members), lambda beta: (members.clear(), members.add(beta)))
    follows(
        lambda x: x * table.get("a", 7),
        lambda beta: table.update(a=beta) if beta else table.clear(),
    )
    follows(lambda x: x * next(iter(table)), lambda beta: (table.clear(), table.update({beta: 1})))


def test_a_function_that_is_changed_where_it_lies():
    def helper(x, scale=1.0, *, shift=0.0):
        return x * scale + shift

    def reload(beta):
        helper.__code__ = eval(f"lambda x, scale, *, shift: x * {beta}").__code__

    bound = functools.partial(helper, scale=1.0)
    follows(lambda x: helper(x), lambda beta: setattr(helper, "__defaults__", (beta,)))
    follows(lambda x: helper(x), lambda beta: helper.__kwdefaults__.update(shift=beta))
    follows(lambda x: bound(x), lambda beta: bound.keywords.update(scale=beta))
    follows(lambda x: helper(x), reload)


def test_an_array_that_is_refilled():
    numbers = np.zeros((2, 2), np.float32)
    follows(lambda x: x @ tensor(numbers), numbers.fill)
    follows(lambda x: x * float(numbers.T.sum()), numbers.fill)
    read_only = numbers.view()
    read_only.flags.writeable = False
    follows(lambda x: x @ tensor(read_only), numbers.fill)


@pytest.mark.parametrize(
    "make",
    [
        lambda table: partial_of(lambda view, x: x * sum(view), table.values()),
        lambda table: partial_of(lambda view, x: x * dict(view)["beta"], table.items()),
        lambda table: lambda x: x * table.get("beta"),
        lambda table: lambda x: x * table.get("beta", 7.0) * 2,
    ],
)
def test_a_dict_through_its_views_and_methods(make):
    table = {}
    follows(make(table), lambda beta: table.update(beta=beta))


def partial_of(f, first):
    return lambda x: f(first, x)


def test_fields_that_a_getter_a_format_or_a_comparison_reads():
    owner, other = Config(), Config(0.5)
    getter, weights = operator.attrgetter("beta"), {"0.0": 3, "0.5": 4, "1.0": 5}
    for f in (
        lambda x: x * getter(owner),
        lambda x: x * weights["{.beta}".format(owner)],  # noqa: UP032
        lambda x: x * (2 if owner == other else 3),
        lambda x: x * (2 if owner == Config(0.5) else 3),
    ):
        follows(f, lambda beta: setattr(owner, "beta", beta))


def test_the_overloads_of_singledispatch():
    @functools.singledispatch
    def scaled(x):
        raise TypeError

    class Scaler:
        @functools.singledispatchmethod
        def scaled(self, x):
            raise TypeError

        @scaled.register
        def _(self, x: df.Tensor):
            return x * self.beta

    owner = Scaler()
    scaled.register(df.Tensor, lambda x: x * owner.beta)
    for f in (lambda x: scaled(x), lambda x: owner.scaled(x)):
        follows(f, lambda beta: setattr(owner, "beta", beta))


def test_the_environment_and_a_context_variable():
    variable = contextvars.ContextVar("beta")
    follows(lambda x: x * variable.get(), variable.set)
    with mock.patch.dict(os.environ):
        for f in (lambda x: x * float(os.environ["BETA"]), lambda x: x * float(os.getenv("BETA"))):
            follows(f, lambda beta: os.environ.update(BETA=str(beta)))


def test_values_that_compare_equal_and_are_not_the_same():
    def program(jit):
        class Mode(enum.Enum):
            A, B = 1, 2

        step = jit(lambda x: (x / number if type(number) is float else x, repr(number)))
        for number in (0.0, -0.0, 1, True, 1.0, Mode.A, Mode.B, None):  # noqa: B007
            yield step(X), step(X), step(X)

    runs_of(program)


def test_a_tensor_that_gives_way_to_none():
    def program(jit):
        step = jit(lambda x: x if h is None else x + h)
        for make in (lambda: X * 2, lambda: None, lambda: X * 3, lambda: None):
            h = make()
            yield step(X)

    runs_of(program)


def test_each_fold_trains_its_own_model_and_the_last_is_let_go():
    weights = []

    def program(jit):
        @jit
        def step(x):
            opt.update(model(x.trace()).square().sum().backward(wrt=model))

        for fold in range(3):
            model = nn.Linear(2, 2, rng=fold)
            opt = optim.SGD(model, lr=0.1)
            for _ in range(4):
                step(X)
            yield model.weight
            weights.append(weakref.ref(model.weight))
            assert all(each() is None for each in weights[:-1])

    assert runs_of(program) == 3


def test_a_tensor_that_keeps_changing_becomes_an_input():
    def program(jit):
        owner, table = Plain(), {}
        step = jit(lambda x: x * h + owner.pair[1] + sum(table.values(), batch["x"]))
        for n in range(30):
            h, owner.pair, table["a"], batch = X * n, (X, X - n), X + n, {"x": X / (n + 1)}
            yield step(X)

    assert runs_of(program) == 2


def test_a_changing_tensor_whose_numbers_are_read():
    def program(jit):
        step = jit(lambda x: x * scale.item())
        for n in range(6):
            scale = tensor(n)
            yield step(X)

    runs_of(program)


def test_a_schedule_that_the_function_reads():
    def program(jit):
        opt = optim.SGD([nn.parameter(X)], lr=lambda step: rate)
        step = jit(lambda x: x * opt.lr)
        for rate in (1, 2):  # noqa: B007
            yield step(X), step(X)

    assert runs_of(program) == 2


def test_a_module_that_only_a_library_reaches():
    def program(jit):
        find = functools.cache(lambda: nn.LayerNorm(2))
        layer, step = find(), jit(lambda x: find()(-x))
        for layer.eps in (0.5, 0.25):
            yield step(X), step(X)

    assert runs_of(program) == 2


def unread_attributes(jit):
    class Trainer:
        def step(self, x):
            return self.scaled(x) * self.settings["scale"]

        def scaled(self, x):
            return x * self.beta

    trainer = Trainer()
    trainer.history, trainer.settings = [], {"scale": 2}
    step = jit(trainer.step)
    for n in range(30):
        trainer.epoch, trainer.settings["epoch"], trainer.beta = n, n, float("0.5")
        trainer.history.append(step(X))
    yield trainer.history


def unread_attributes_of_a_module(jit):
    class Model(nn.Module):
        def __call__(self, x):
            return self.layer(x)

    model = Model()
    model.layer, model.history = nn.Linear(2, 2), []
    step = jit(lambda x: model(x))
    for n in range(30):
        model.steps = n
        model.history.append(step(X))
    yield model.history


def unread_rows_and_the_shape_of_an_array(jit):
    numbers = np.ones((3, 2))
    step = jit(lambda x: x * tensor(numbers[0]) * numbers.shape[0])
    for n in range(30):
        numbers[1] = n
        yield step(X)


def unread_but_for_printing(jit):
    @jit
    def step(x):
        print(f"step {n}")
        if n % 10 == 0:
            print("step", str(n), file=sys.stderr)
        return x * 2

    for n in range(30):  # noqa: B007
        yield step(X)


def unread_field_of_a_dataclass_that_a_helper_gets(jit):
    @dataclasses.dataclass
    class Settings:
        beta: float = 2.0
        step: int = 0

    config = Settings()

    def scaled(x, settings):
        return x * settings.beta

    step = jit(lambda x: scaled(x, config))
    for config.step in range(30):
        yield step(X)


def unread_item_beside_one_that_it_gets(jit):
    config = {"beta": 2.0}
    step = jit(lambda x: x * config.get("beta", 1.0) + config.get("absent", 3))
    for config["step"] in range(30):
        yield step(X)


def unread_machinery_of_an_assert_that_pytest_rewrote(jit):
    @jit
    def step(x):
        assert x.shape == (2,)
        return x * 2

    for _ in range(30):
        yield step(X)


def unread_identity_of_a_bound_method(jit):
    owner, step = Computed(), jit(lambda x, method: method(x))
    for _ in range(30):
        yield step(X, owner.scaled)


@pytest.mark.parametrize("name", programs_in(globals(), "unread_"))
def test_what_it_does_not_read_may_change(name):
    assert runs_of(globals()[name]) == 1


def test_a_number_that_changes_at_every_call_stops_being_traced_until_it_settles():
    def program(jit):
        step = jit(lambda x: x * beta)
        for n in range(300):
            beta = min(n, 20)
            yield step(X)

    with pytest.warns(df.JitWarning, match="runs eagerly, because beta keeps changing") as caught:
        assert runs_of(program) == 32
    assert [each.filename for each in caught] == [__file__]


def test_a_change_for_each_long_epoch_gives_no_warning():
    step = df.jit(lambda x: x * beta)
    for beta in range(12):
        assert [step(X)[0].item() for _ in range(110)] == [beta] * 110
