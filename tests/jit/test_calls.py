"""When a function is traced, what it may take and give, and what is refused."""

import inspect
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytest

import dfpy as df
from dfpy import nn, optim
from dfpy._jit.cache import MOST_TRACES
from tests.helpers import PLAIN, run_python, tensor


def counted(f):
    runs = []
    return df.jit(lambda *args, **kwargs: (runs.append(1), f(*args, **kwargs))[1]), runs


def test_it_traces_again_only_for_a_change_that_matters():
    f, runs = counted(lambda x, y, scale=1.0: (x + y) * scale)
    x, y = tensor([1, 2]), tensor([3, 4])
    calls = [
        (lambda: f(x, y), [4, 6]),
        (lambda: f(x, x), [2, 4]),
        (lambda: f(x[:1], y[:1]), [4]),
        (lambda: f(x.astype(df.F64), y.astype(df.F64)), [4, 6]),
        (lambda: f(x.to(PLAIN), y.to(PLAIN)), [4, 6]),
        (lambda: f(x, y, 2.0), [8, 12]),
        (lambda: f(x, y, scale=3.0), [12, 18]),
    ]
    for count, (call, expected) in enumerate(calls, 1):
        assert call().tolist() == call().tolist() == expected
        assert len(runs) == count
    assert f(y.flip(), x).tolist() == [5, 5]
    assert len(runs) == len(calls)


def test_a_change_of_structure_is_seen():
    class Model(nn.Module):
        def __init__(self):
            self.blocks, self.scale = [nn.ReLU()], 2

        def __call__(self, x):
            return nn.Sequential(*self.blocks)(x) * self.scale

    model, x = Model(), tensor([-1, 1])
    jitted = df.jit(model)
    assert isinstance(jitted, Model)
    assert jitted(x).tolist() == [0, 2]
    jitted.scale = 3
    assert jitted(x).tolist() == [0, 3]
    model.blocks.append(abs)
    model.blocks[0] = lambda x: x * 2
    assert jitted(x).tolist() == [6, 6]


def test_nested_arguments_and_results():
    class Pair(NamedTuple):
        left: object
        right: object

    @dataclass(frozen=True)
    class Batch:
        x: object
        name: str

    f, runs = counted(lambda batch, more: Pair({batch.name: batch.x + more["y"][0]}, [None, 3]))
    for n in range(3):
        result = f(Batch(tensor(n), "sum"), more={"y": [tensor(10)]})
        assert (result.left["sum"].item(), result.right) == (10 + n, [None, 3])
    assert len(runs) == 1


def test_methods_signatures_and_nesting():
    class Model(nn.Module):
        def __init__(self, n):
            self.w = nn.parameter(tensor(n))

        @df.jit
        def __call__(self, x: int, *, k=1):
            """Scales."""
            return x * self.w

    outer = df.jit(lambda x: Model.__call__(two, x) + three(x))
    two, three = Model(2), Model(3)
    assert [two(tensor(5)).item(), three(tensor(5)).item(), outer(tensor(1)).item()] == [10, 15, 5]
    assert (two.__call__.__doc__, str(inspect.signature(two))) == ("Scales.", "(x: int, *, k=1)")


def test_a_taped_argument_runs_eagerly():
    f, runs = counted(lambda x: x.square())
    x = tensor(3)
    assert [f(x.trace()).backward()[x].item() for _ in range(2)] == [6, 6]
    assert df.grad(f, x).item() == 6
    assert len(runs) == 3


def test_returned_gradients_accumulate_and_update():
    w = nn.parameter(tensor([1, 2]))
    gradients, runs = counted(lambda x: (x.trace() * w).square().sum().backward())
    opt = optim.SGD([w], lr=0.125)
    for expected in ([-0.25, -0.5], [0.0625, 0.125]):
        x, y = tensor([1, 1]), tensor([2, 2])
        total = gradients(x) + gradients(y)
        assert total[y].tolist() == (4 * w.square()).tolist()
        df.jit(opt.update)(total)
        assert w.tolist() == expected
    assert len(runs) == 1
    with pytest.raises(df.LostGradientError):
        opt.update(total)


def test_returned_gradients_are_refused_for_what_an_argument_was_made_from():
    data, scale = tensor([1, 2, 3]), tensor([4, 5])
    gradients = df.jit(lambda x: (x.trace() * scale).sum().backward())
    for x in (data[1:], data[:2] * 2):
        grads = gradients(x)
        assert (grads[x].tolist(), grads[scale].tolist()) == ([4, 5], x.tolist())
        with pytest.raises(df.LostGradientError):
            grads[data]


def test_results_keep_their_pasts():
    w, x = nn.parameter(tensor([1, 2])), tensor([3, 4])
    f = df.jit(lambda x: (x * w, (x * w).detach(), x.exp(), x[::-1], w[::-1]))
    for x in (tensor([0, 0]), tensor([3, 4])):
        scaled, detached, computed, view, weights = f(x)
        with pytest.raises(df.LostGradientError):
            x.trace() * scaled
        grads = (detached.trace() * weights).sum().backward()
        assert grads[w].tolist() == detached.flip().tolist()
        assert (x.trace() + view).sum().backward()[x].tolist() == [2, 2]
        with pytest.raises(df.LostGradientError):
            (x.trace() + computed).sum().backward()[x]


def test_arguments_keep_their_pasts():
    w, x = nn.parameter(tensor([1, 2])), tensor([3, 4])
    f = df.jit(lambda a, b: (a.trace() * b).sum().backward()[a])
    assert f(x, tensor([5, 6])).tolist() == [5, 6]
    assert f(x, x).tolist() == [6, 8]
    assert f(x, x.flip()).tolist() == [8, 6]
    assert f(w.ref, w.flip()).tolist() == [4, 2]
    for computed in (w * 2, x * 2):
        with pytest.raises(df.LostGradientError):
            f(x, computed)
    g = df.jit(lambda a: (a.trace() * x).sum().backward()[a])
    assert [g(each).tolist() for each in (x, x.detach(), x)] == [[6, 8], [3, 4], [6, 8]]


@pytest.mark.parametrize(
    "read",
    [
        lambda x: x.item(),
        lambda x: 1 if x.gt(0) else 2,
        lambda x: x.numpy(),
        lambda x: np.asarray(x),
        lambda x: f"{x:.2f}",
        lambda x: df.Tensor0D.new(x),
        lambda x: x.trace().exp().backward().norm(),
        lambda x: x.to(PLAIN),
    ],
)
def test_reading_a_traced_tensor_is_refused_at_the_users_line(read):
    with pytest.raises(df.JitError, match=r"(?s)cannot be read.*test_calls.py.*lambda x: "):
        df.jit(read)(tensor(1))


def test_shapes_and_constants_can_be_read(capsys):
    f = df.jit(lambda x: (print(x), x * len(x) * tensor([1, 2]).sum().item())[1])
    assert f(tensor([1, 2])).tolist() == [6, 12]
    assert "<traced>, shape=(2,)" in capsys.readouterr().out


def test_other_refusals():
    w = nn.parameter(tensor([1, 2]))
    view, x, model = w[:], tensor([1, 2]), nn.Linear(1, 1)
    attention, cache = nn.MultiHeadAttention(2, 1), nn.KeyValueCache()
    for f, words in [
        (lambda x: x.trace().exp(), "still recording"),
        (lambda x: nn.parameter(x), "Make it outside"),
        (lambda x: model.freeze(), "wrt="),
        (lambda x: df.seed(0), "rng="),
        (lambda x: df.detect_anomaly().__enter__(), "around the call"),
        (lambda x: attention(x[None], cache=cache), "cache"),
        (lambda x: optim.SGD([w]), "Make it outside"),
        (lambda x: (x.trace() * view * w).sum().backward(), "Take it inside"),
    ]:
        with pytest.raises(df.JitError, match=words):
            df.jit(f)(x)
    with pytest.raises(df.JitError, match="NumPy array"):
        df.jit(abs)(np.ones(2))
    with pytest.raises(KeyError) as caught:
        df.jit(lambda x: {}[x * 2])(x)
    kept = caught.value.args
    for use in (lambda: kept[0].tolist(), lambda: (x + kept[0]).tolist(), kept[0].sum):
        with pytest.raises(df.JitError, match="kept from inside"):
            use()


def test_a_rate_that_is_read_inside_is_followed():
    opt = optim.SGD([nn.parameter(tensor(1))], lr=2)
    f = df.jit(lambda x: x * opt.lr)
    assert f(tensor(1)).item() == 2
    opt.lr = 3
    assert f(tensor(1)).item() == 3


def test_retracing_says_why_and_the_cache_is_bounded():
    f = df.jit(lambda x, n=0: x + n)
    with pytest.warns(df.RetraceWarning, match=r"shape of .* 0 changed from \(8,\) to \(9,\)"):
        [f(df.Tensor1D.zeros(n)) for n in range(10)]
    f = df.jit(lambda model, n: model.weight + n)
    model = nn.Linear(1, 1)
    with pytest.warns(df.RetraceWarning, match="no tensor changed from 8 to 9"):
        [f(model, n) for n in range(10)]
    f, runs = counted(lambda n: tensor(n))
    with pytest.warns(df.RetraceWarning):
        [f(n) for n in (*range(MOST_TRACES), 0, MOST_TRACES, 0, 1)]
    assert len(runs) == MOST_TRACES + 2  # 1 was dropped, as the longest unused


def test_anomalies_are_found_eagerly():
    f = df.jit(lambda x: x.log())
    f(tensor(1))
    with df.detect_anomaly(), pytest.raises(df.AnomalyError, match="log"):
        f(tensor(-1))


def test_a_name_that_a_library_loads_late_causes_no_second_trace():
    done = run_python(
        "-c",
        "import dfpy as df\n"
        "from dfpy._jit import cache\n"
        "compile_call = cache.compile_call\n"
        "cache.compile_call = lambda *a, **k: print('traced') or compile_call(*a, **k)\n"
        "f = df.jit(lambda x: df.concat(x, x, axis=0).astype(df.F64))\n"
        "f(f(df.Tensor1D.ones(2))[:2].astype(df.F32))\n",
    )
    assert done.stdout.split() == ["traced"], done.stderr
