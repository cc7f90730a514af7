"""One process: the same script, the same refusals, and no MPI."""

import numpy as np
import pytest

import dfpy as df
from dfpy import Tensor0D, Tensor1D, nn, optim
from dfpy import distributed as dist
from dfpy._backends import CPU
from dfpy._backends.cpu.runtime import abi, limits
from tests.distributed.checks import compiled, linear_gradients, slope_of, sloped, vector
from tests.helpers import output_of, tensor


def test_a_script_runs_without_mpi4py():
    script = """
        import sys
        sys.modules["mpi4py"] = None
        from dfpy import distributed as dist, nn
        dist.broadcast(nn.Linear(2, 2))
        dist.barrier()
        print(dist.rank(), dist.world_size(), dist.average(2.5, weight=3))
    """
    assert output_of(script) == output_of(script, PMI_SIZE=1) == "0 1 2.5"


def test_nothing_is_copied_or_drawn():
    w, other = vector(), vector()
    grads = linear_gradients((w, 2), (other, 1))
    df.seed(0)
    dist.broadcast(w)
    assert Tensor1D.randn(3).tolist() == Tensor1D.randn(3, rng=0).tolist()
    mean = dist.average(grads, wrt=w, weight=4)
    assert mean[w]._value.data is grads[w]._value.data
    assert other not in mean
    optim.SGD(w, lr=1).update(mean)
    with pytest.raises(df.LostGradientError):
        dist.average(grads, wrt=w, weight=4)


@pytest.mark.parametrize("bad", [0, -1, np.nan, np.inf])
def test_a_jitted_step_checks_its_weight(bad):
    w = vector()
    opt = optim.SGD(w, lr=1)

    @compiled
    def train(x, weight):
        opt.update(dist.average(sloped(w, x), wrt=w, weight=weight))

    train(slope_of(2), tensor(5))
    with pytest.raises(df.ArgumentError, match="weight"):
        train(slope_of(2), tensor(bad))
    assert w.tolist() == [-2] * 3


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda: dist.average(1.0, weight=0), df.ArgumentError),
        (lambda: dist.average(1.0, weight=np.nan), df.ArgumentError),
        (lambda: dist.average(1.0, weight="1"), df.ArgumentError),
        (lambda: dist.average(1.0, wrt=vector(), weight=1), df.OperandError),
        (lambda: dist.average(Tensor0D.zeros(), weight=1), df.OperandError),
        (lambda: dist.average(df.Gradients(), weight=1), df.OperandError),
        (lambda: dist.average(df.Gradients(), wrt=vector(), weight=0), df.ArgumentError),
        (lambda: dist.average(df.Gradients(), wrt=nn.ReLU(), weight=1), df.ArgumentError),
        (lambda: dist.average(df.Gradients(), wrt=Tensor0D.zeros(), weight=1), df.OperandError),
        (lambda: dist.average(1.0, weight=Tensor1D.ones(1)), df.ShapeError),
        (lambda: dist.average(1.0, weight=Tensor0D.zeros()), df.ArgumentError),
        (lambda: dist.broadcast(Tensor1D.zeros(2)), df.OperandError),
        (lambda: dist.shard([1, 2]), df.OperandError),
        (lambda: dist.shard(Tensor0D.zeros()), df.ShapeError),
        (df.jit(lambda: dist.average(1.0, weight=1)), df.JitError),
        (df.jit(lambda: dist.broadcast(nn.ReLU())), df.JitError),
    ],
)
def test_bad_input(call, error):
    with pytest.raises(error):
        call()


@pytest.mark.parametrize(
    ("own", "neighbours", "quota", "setting", "threads"),
    [
        (range(6), [range(6)] * 2, "", "", 2),
        (range(8), [range(8)] * 2, "", "", 2),
        (range(2), [range(2)] * 4, "", "", 1),
        (range(4), [range(4, 8)], "", "", 4),  # bound to cores of its own
        (range(4), [range(4), range(4, 8), range(4, 8)], "", "", 2),  # bound to a socket
        (range(64), [range(64)], "600000 100000", "", 3),
        (range(4), [range(4)], "", "3", 3),
    ],
)
def test_a_rank_s_share_of_the_cores(own, neighbours, quota, setting, threads, monkeypatch):
    files = {"/proc/self/cgroup": "0::/", "/sys/fs/cgroup/cpu.max": quota}
    monkeypatch.setattr(limits, "_read", lambda path: files.get(path.as_posix(), ""))
    monkeypatch.setattr(limits, "usable_cores", lambda: set(own))
    monkeypatch.setattr(limits, "neighbours", list(map(set, neighbours)))
    monkeypatch.setenv("DFPY_NUM_THREADS", setting)
    assert limits.thread_count() == threads


def test_a_pool_that_has_started_gives_up_its_spare_threads(monkeypatch):
    monkeypatch.setenv("DFPY_NUM_THREADS", "4")
    monkeypatch.setattr(CPU, "started", None)
    x = Tensor1D.new(np.arange(1 << 18))
    before = x.sin().numpy()
    monkeypatch.delenv("DFPY_NUM_THREADS")
    monkeypatch.setattr(limits, "neighbours", ())
    cores = limits.usable_cores()
    CPU.share_cores([cores] * len(cores))
    assert CPU.planner().pool[abi.WORKER_COUNT] == 0
    np.testing.assert_equal(x.sin().numpy(), before)
