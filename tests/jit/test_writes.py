"""What a jitted function writes outside itself, and the functions that no trace can stand for."""

import ctypes
import dataclasses
import functools
import itertools
import logging
import queue
import random
import time
import types
from collections import Counter, deque

import numpy as np
import pytest

import dfpy as df
from dfpy import Tensor1D, nn, optim
from tests.helpers import tensor
from tests.jit.twins import outcome, programs_in, runs_of

X = tensor([1, 2])
CALLS = 12
H = X
COUNT = 0


class Plain:
    pass


class Slotted:
    __slots__ = ("h",)


@dataclasses.dataclass
class Record:
    h: object = None


@pytest.mark.parametrize("make", [Plain, Slotted, Record, types.SimpleNamespace, nn.Module])
@pytest.mark.parametrize("is_argument", [False, True])
def test_a_field(make, is_argument):
    def program(jit):
        def add(owner, x):
            owner.h = owner.h + x
            return owner.h

        owner = make()
        step = jit(add) if is_argument else jit(lambda _, x: add(owner, x))
        for n in range(CALLS):
            if n % 5 == 0:
                owner.h = X * n
            yield step(owner if is_argument else None, X), owner.h

    assert runs_of(program) <= 2


@pytest.mark.parametrize("make", [lambda h: {0: h}, lambda h: [h], lambda h: deque([h])])
def test_an_item_of_an_argument(make):
    def program(jit):
        @jit
        def step(state, x):
            state["inner"][0] = state["inner"][0] + x
            return state["inner"][0]

        first, second = ({"inner": make(X * n)} for n in (1, 5))
        for state in [first, first, second] * 4:
            yield step(state, X), first["inner"][0], second["inner"][0]

    assert runs_of(program) == 1


def stores_a_nonlocal(jit):
    h = X

    @jit
    def step(x):
        nonlocal h
        h = h * 0.5 + x

    for _ in range(CALLS):
        yield step(X), h


def stores_a_global(jit):
    global H
    H = X

    @jit
    def step(x):
        global H
        H += x

    for _ in range(CALLS):
        yield step(X), H


def stores_a_total_that_starts_as_a_number(jit):
    total = 0

    @jit
    def step(x):
        nonlocal total
        total += x.sum()

    for _ in range(CALLS):
        yield step(X), total


def stores_a_recurrent_state(jit):
    lstm, state = nn.LSTM(2, 3), None
    opt = optim.SGD(lstm, lr=0.1)

    @jit
    def step(x):
        nonlocal state
        y, (h, c) = lstm(x[None].trace(), state)
        opt.update(y.sum().backward(wrt=lstm))
        state = h.detach(), c.detach()

    for _ in range(CALLS):
        yield step(X), state


def stores_losses_in_a_list_and_a_deque(jit):
    w, losses, recent = nn.parameter(X), [], deque(maxlen=3)
    opt = optim.SGD([w], lr=0.1)

    @jit
    def step():
        loss = w.trace().square().sum()
        opt.update(loss.backward())
        losses.append(loss)
        recent.append({"loss": loss.detach()})

    for n in range(CALLS):
        if n == 5:
            losses.clear()
        yield step(), list(losses), list(recent)


def stores_under_keys_that_it_computes(jit):
    seen = {}

    @jit
    def step(x):
        for depth in range(2):
            seen[f"layer {depth}"] = x = x * 2

    for n in range(CALLS):
        yield step(X + n), seen


def stores_in_a_window_that_it_reads(jit):
    window = [X, X]

    @jit
    def step(x):
        window.append(x + window.pop(0))

    for n in range(CALLS):
        yield step(X + n), window


def stores_a_cache_and_a_flag(jit):
    cache, owner = {}, Plain()

    @jit
    def step(x):
        if len(x) not in cache:
            cache[len(x)] = df.arange(len(x)).astype(df.F32)
        owner.was_called = True
        return x * cache[len(x)]

    for _ in range(CALLS):
        owner.was_called = False
        yield step(X), owner.was_called


def stores_a_value_that_was_there_already(jit):
    owner = Plain()
    owner.phase = "train"

    @jit
    def step(x):
        owner.phase = "train"

    for n in range(CALLS):
        yield step(X), owner.phase
        owner.phase = "eval" if n % 2 else "train"


def stores_in_a_dict_that_it_returns(jit):
    state = {"h": X}

    @jit
    def step(x):
        state["h"] += x
        return state

    for _ in range(CALLS):
        yield step(X) is state, state


def stores_and_deletes_in_an_argument(jit):
    @jit
    def step(batch):
        batch["y"] = batch.pop("x") * 2

    for n in range(CALLS):
        batch = {"x": X + n}
        yield step(batch), batch


def stores_a_random_tensor_in_a_cache(jit):
    @functools.lru_cache
    def projection(size):
        return Tensor1D.randn(size)

    step = jit(lambda x: x * projection(2))
    for _ in range(12):
        yield step(X), projection(2)


def stores_a_running_sum_beside_its_count(jit):
    meter = types.SimpleNamespace(total=X, count=0)

    @jit
    def step(x):
        meter.total += x
        meter.count += 2

    for _ in range(12):
        yield step(X), meter.total / meter.count


@pytest.mark.parametrize("name", programs_in(globals(), "stores_"))
def test_a_store_is_made_at_every_call_of_a_few_traces(name):
    assert runs_of(globals()[name]) <= 3


def test_a_call_that_raises_stores_nothing():
    state = {"h": X}

    @df.jit
    def step(ids):
        state["h"] = state["h"].take(ids) + 1
        assert len(ids) == 2

    good, bad = tensor([1, 0], df.I64), tensor([0, 5], df.I64)
    for _ in range(3):
        step(good)
        before = state["h"]
        with pytest.raises(df.OutOfRangeError):
            step(bad)
        with pytest.raises(AssertionError):
            step(good[:1])
        assert state["h"] is before


def test_explaining_stores_and_draws_nothing():
    state, rng = {"h": X}, np.random.default_rng(0)
    explanation = df.explain(lambda x: state.update(h=x * rng.random()), X)
    assert explanation.text().startswith("# Calls run eagerly, because it draws from rng")
    assert (state["h"] is X, rng.random()) == (True, np.random.default_rng(0).random())


def test_counters_and_prints_run_at_the_trace(capsys):
    class Model(nn.Module):
        calls = 0

        def __call__(self, x):
            self.calls += 1
            return x * 2

    model, owner, log, counts, n = Model(), Plain(), [], Counter(), 0
    owner.seen, ticks, logger = 0, itertools.count(), logging.getLogger(__name__)

    @df.jit
    def step(x):
        global COUNT
        nonlocal n
        n += 1
        COUNT = COUNT + 1
        owner.seen += len(x)
        counts["steps"] += 1
        log.append(x.shape)
        print("call", n, next(ticks), f"at {time.time():.0f}")
        logger.debug("%d of %d", n, len(log))
        y = model(x)
        if n % 100 == 0:
            print("a hundred")
        return y

    assert [step(X + n).tolist() for n in range(40)] == [[2 + 2 * n, 4 + 2 * n] for n in range(40)]
    assert (n, owner.seen, counts["steps"], log, model.calls) == (1, 2, 1, [(2,)], 1)
    assert capsys.readouterr().out.startswith("call 1 0")


def draws_through_dfpy_from_a_closure(jit):
    rng = np.random.default_rng(0)
    step = jit(lambda x: x + Tensor1D.randn(2, rng=rng) + Tensor1D.randn(2))
    for _ in range(CALLS):
        yield step(X), rng.random()


def draws_from_a_generator_that_it_seeds(jit):
    @jit
    def step(x):
        rng = np.random.default_rng(3)
        return x + Tensor1D.randn(2, rng=rng) * rng.random() + Tensor1D.randn(2, rng=rng)

    for _ in range(CALLS):
        yield step(X)


def draws_in_a_layer_that_it_makes(jit):
    step = jit(lambda x: nn.Dropout(0.5, rng=1)(x.trace()).detach())
    for _ in range(CALLS):
        yield step(df.arange(20.0))


def draws_from_a_generator_that_it_makes_with_no_seed(jit):
    step = jit(lambda: Tensor1D.randn(2, rng=np.random.default_rng()))
    yield len({step()[0].item() for _ in range(CALLS)})


@pytest.mark.parametrize("name", programs_in(globals(), "draws_"))
def test_dfpys_own_draws_are_compiled(name):
    assert runs_of(globals()[name]) == 1


def calling(make):
    """A program whose function adds what `make()` gives at each call."""

    def program(jit):
        np.random.seed(0)  # noqa: NPY002
        random.seed(0)
        number = make()
        step = jit(lambda x: x + number())
        for _ in range(CALLS):
            yield step(X)

    return program


def filled_queue():
    items = queue.Queue()
    list(map(items.put, range(CALLS)))
    return items


def mixed_draws():
    rng = np.random.default_rng(0)
    return lambda: Tensor1D.randn(2, rng=rng) * rng.random() + Tensor1D.randn(2, rng=rng)


def read_counter():
    n = 0

    def warm_up():
        nonlocal n
        n += 1
        return float(n > 5)

    return warm_up


def filled_in_place():
    numbers = np.zeros(2)
    return lambda: tensor(np.add(numbers, 1, out=numbers))


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: np.random.default_rng(0).normal, "draws from"),
        (lambda: np.random.RandomState(0).randn, "draws from"),
        (lambda: lambda: np.random.randn(), "draws from"),  # noqa: NPY002
        (lambda: lambda: random.random(), "draws from"),
        (lambda: random.Random(0).random, "draws from"),
        (mixed_draws, "draws from rng"),
        (lambda: iter(range(CALLS)).__next__, "takes items"),
        (lambda: lambda it=(n * n for n in range(CALLS)): next(it), "takes items from it"),
        (lambda: filled_queue().get, "takes items"),
        (lambda: list(range(CALLS)).pop, "keeps changing"),
        (read_counter, "n keeps changing"),
        (filled_in_place, "changes numbers"),
        (lambda: np.ones(1 << 22).sum, "too large"),
    ],
)
def test_what_a_replay_cannot_repeat_runs_eagerly_with_a_warning(make, reason):
    with pytest.warns(df.JitWarning, match=reason):
        assert runs_of(calling(make)) == CALLS


@pytest.mark.parametrize(
    "number",
    [
        lambda: time.perf_counter_ns() % 1000_000,
        lambda: np.random.default_rng().random(),
        lambda: random.SystemRandom().random(),
    ],
)
def test_clocks_and_the_systems_entropy_are_read_anew(number):
    step = df.jit(lambda x: x * number())
    assert len({step(X)[0].item() for _ in range(6)}) > 3


def test_a_file_is_read_anew(tmp_path):
    path = tmp_path / "beta"
    step = df.jit(lambda x: x * float(path.read_text()))
    for beta in range(3):
        path.write_text(str(beta))
        assert step(X)[0].item() == beta


def eager_for_an_argument_with_two_names(jit):
    shared = {"h": X}

    @jit
    def step(a, b):
        a["h"] = a["h"] + 1
        return b["h"], shared["h"]

    for a, b in [({"h": X}, {"h": X}), (twice := {"h": X}, twice), (shared, {"h": X})] * 2:
        yield step(a, b)


def eager_for_a_counter_in_an_argument(jit):
    @jit
    def step(stats, x):
        stats["calls"] += 1
        stats["log"].append(x * 2)

    stats = {"calls": 0, "log": []}
    for _ in range(8):
        yield step(stats, X), stats


def eager_for_tensors_in_an_object_that_it_makes(jit):
    class Output:
        def __init__(self, y):
            self.y = y

    owner = Plain()
    first, second = (
        jit(lambda x: Output(x * 2)),
        jit(lambda x: setattr(owner, "last", Output(x * 3))),
    )
    for n in range(4):
        yield first(X + n).y, second(X + n), owner.last.y


def eager_for_gradients_that_it_accumulates(jit):
    w, total = nn.parameter(X), df.Gradients()

    @jit
    def step(x):
        nonlocal total
        total += (w.trace() * x).sum().backward(wrt=w)

    for n in range(4):
        yield step(X + n), total[w]


def eager_for_a_counter_that_a_schedule_reads(jit):
    w, n = nn.parameter(X), 0
    opt = optim.SGD([w], lr=lambda _: 1 / (1 + n))

    @jit
    def step():
        nonlocal n
        n += 1
        opt.update(w.trace().sum().backward())

    for _ in range(6):
        yield step(), w, n


def eager_for_a_read_whose_refusal_it_catches(jit):
    @jit
    def step(x):
        try:
            return float(x.sum())
        except RuntimeError:
            return None

    for n in range(4):
        yield step(X + n)


def eager_for_numbers_as_text(jit):
    step = jit(lambda x: f"{x.sum()}")
    for n in range(4):
        yield step(X + n)


def eager_for_an_array_or_an_object_that_it_makes(jit):
    class Report:
        def __init__(self):
            self.count = 0

    owner = Plain()
    stores = jit(lambda x: setattr(owner, "array", np.zeros(1)) or x * 2)
    returns = jit(lambda x: (x * 2, Report()))
    for _ in range(4):
        stores(X)
        report = returns(X)[1]
        owner.array += 1
        report.count += 1
        yield owner.array.tolist(), report.count


def eager_for_an_argument_whose_identity_it_tests(jit):
    outside = jit(lambda x: x * (2 if x is X else 3))
    paired = jit(lambda x, y: x * (2 if x is y else 3))
    labels = X.astype(df.I64)
    for other in (X + 0, X, X + 0, X):
        yield outside(other), paired(X, other), paired(labels, labels)


def eager_for_state_that_only_a_library_holds(jit):
    class Base:
        pass

    class Derived(Base):
        beta = 0

    log, shared = logging.Logger("step"), ctypes.c_double()
    steps = [
        jit(lambda x: x * log.isEnabledFor(logging.INFO)),
        jit(lambda x: x * shared.value),
        jit(lambda x: x * sum(each.beta for each in Base.__subclasses__())),
    ]
    for n in range(4):
        log.disabled, shared.value, Derived.beta = n % 2, n, n
        yield [step(X) for step in steps]


@pytest.mark.parametrize("name", programs_in(globals(), "eager_for_"))
def test_other_calls_that_a_trace_cannot_serve(name):
    program = globals()[name]
    assert outcome(program, df.jit) == outcome(program, lambda f: f)
