"""What the ranks of a job check. Starting one is slow, so a single job makes all the checks."""

import copy
import itertools
import multiprocessing
import socket
import sys
import tempfile
import warnings
import zlib
from pathlib import Path

import numpy as np
import pytest

import dfpy as df
from dfpy import Tensor1D, Tensor2D, data, nn, optim
from dfpy import distributed as dist
from dfpy._backends import CPU
from dfpy._backends.cpu.runtime import abi, limits
from dfpy._core.dispatch import current_tracer
from dfpy.distributed import _buckets
from dfpy.distributed._launch import current_group
from tests.cuda import stand_in
from tests.helpers import output_of, tensor

RANK, RANKS = dist.rank(), dist.world_size()
IS_LAST = RANK == RANKS - 1
CHECKS = {}


def check(function):
    CHECKS[function.__name__] = function
    return function


def gathered(own):
    from mpi4py import MPI

    return MPI.COMM_WORLD.allgather(own)


def bits(*parts):
    return [{n: t.numpy().tobytes() for n, t in part.state_dict().items()} for part in parts]


def assert_same_everywhere(own):
    assert gathered(own) == [own] * RANKS


def refused(words, error=df.DistributedError):
    return pytest.raises(error, match=words)


def perceptron():
    return nn.Sequential(nn.Linear(6, 20), nn.Tanh(), nn.Linear(20, 3))


def examples(**options):
    """Batches of 7, 7 and 1: uneven shards, and then empty ones."""
    rng = np.random.default_rng(0)
    x, y = rng.standard_normal((15, 6)), rng.integers(3, size=15)
    return data.Batches(data.column(x, 6), data.column(y, dtype=df.I64), batch_size=7, **options)


def linear_gradients(*pairs):
    """The gradient for each parameter is the number beside it."""
    grads = df.Gradients()
    for parameter, number in pairs:
        grads += (parameter.trace() * number).sum().backward()
    return grads


def vector(size=3, **options):
    return nn.parameter(Tensor1D.zeros(size, **options))


def compare_training(wrap=lambda f: f, device="cpu", wrap_step=lambda f: f):
    df.seed(RANK)  # so that the ranks begin with different weights and orders
    model, batches = perceptron().to(device), dist.shard(examples(device=device))
    dist.broadcast(model)
    reference, joined = copy.deepcopy(model).to("cpu"), examples()
    joined.load_state_dict(batches.state_dict())
    opt, reference_opt = (optim.SGD(each, lr=0.1, momentum=0.9) for each in (model, reference))

    @wrap
    def differentiate(x, y):
        loss = nn.cross_entropy(model(x.trace()), y)
        return loss, loss.backward(wrt=model)

    @wrap_step
    def train(x, y):
        loss, grads = differentiate(x, y)
        wrap(opt.update)(dist.average(grads, wrt=model, weight=len(x)))
        return loss

    for _ in range(2):
        for (x, y), (all_x, all_y) in zip(batches, joined, strict=True):
            loss = train(x, y)
            whole = nn.cross_entropy(reference(all_x.trace()), all_y)
            reference_opt.update(whole.backward())
            assert dist.average(loss.item(), weight=len(x)) == pytest.approx(whole.item(), 1e-5)
    assert opt.steps == 6
    for found, expected in zip(model.parameters(), reference.parameters(), strict=True):
        scale = abs(expected.numpy()).max()
        np.testing.assert_allclose(found.numpy(), expected.numpy(), rtol=0, atol=1e-5 * scale)
    assert_same_everywhere(bits(model, opt))


@check
def the_first_small_average_needs_no_kernel():
    w = vector()
    mean = dist.average(df.Gradients({w: slope_of(RANK)}), wrt=w, weight=1)
    assert mean[w].tolist() == pytest.approx([(RANKS - 1) / 2] * 3)
    assert CPU.started is None


@check
def training_equals_one_process_on_the_joined_batch():
    compare_training()


@check
def training_with_jit_around_the_average():
    compare_training(df.jit)


def compiled(f):
    """`df.jit`, where a call that would run eagerly fails."""

    def traced_only(*arguments):
        assert current_tracer() is not None
        return f(*arguments)

    return df.jit(traced_only)


@check
def training_with_the_average_inside_jit():
    compare_training(wrap_step=compiled)


@check
def jitted_and_eager_ranks_train_together():
    compare_training(wrap_step=compiled if IS_LAST else lambda f: f)


def sloped(w, slope):
    return (w.trace() * slope).sum().backward(wrt=w)


def slope_of(number, size=3, **options):
    return Tensor1D.full(size, value=number, **options)


@check
def a_jitted_average_has_the_bits_of_an_eager_one():
    table, frozen, unused = vector(1 << 19), nn.Linear(2, 2).freeze(), vector()
    parts = [vector(n, dtype=each) for n in (0, 37) for each in (df.BF16, df.F16, df.F32, df.F64)]
    dist.broadcast(frozen)

    def means(weight, ids, *slopes):
        grads = sum(map(sloped, parts, slopes), table.trace().take(ids).sum().backward())
        return dist.average(grads, wrt=[*parts, table, frozen, unused], weight=weight)

    jitted, rng = compiled(means), np.random.default_rng(RANK)
    for turn in range(3):  # each time, another rank has no weight
        weight = (RANK + turn) % RANKS
        slopes = [rng.standard_normal(p.shape) if weight else p.numpy() * np.nan for p in parts]
        slopes = [tensor(each, p.dtype) for each, p in zip(slopes, parts)]
        ids = tensor([RANK, turn], df.I64)
        found, expected = jitted(tensor(weight, df.I64), ids, *slopes), means(weight, ids, *slopes)
        assert len(found) == len(expected) == len(parts) + 1
        for p in (*parts, table):
            assert np.isfinite(found[p].numpy()).all()
            assert found[p].numpy().tobytes() == expected[p].numpy().tobytes()
    with refused("weight is -1", df.ArgumentError if IS_LAST else df.DistributedError):
        jitted(tensor(-1 if IS_LAST else 1, df.I64), ids, *slopes)
    with refused("0 on every rank", df.ArgumentError):
        jitted(tensor(0, df.I64), ids, *slopes)


@check
def jitted_averages_keep_their_order_and_all_run():
    first, second, dropped = vector(), vector(), vector()

    def means(x):
        shared = x.exp()  # it is fused with the last line, which could hold the first average back
        a = dist.average(df.Gradients({first: shared}), wrt=first, weight=1)
        dist.average(sloped(dropped, x), wrt=dropped, weight=1)
        b = dist.average(df.Gradients({second: x}), wrt=second, weight=1)
        return a[first], b[second], shared + x

    a, b, _ = (compiled(means) if IS_LAST else means)(slope_of(RANK))
    assert a.tolist() == pytest.approx([np.exp(range(RANKS)).mean()] * 3)
    assert b.tolist() == pytest.approx([(RANKS - 1) / 2] * 3)


@check
def a_step_that_fails_has_averaged_at_most_once():
    w = vector()
    opt = optim.SGD(w, lr=1)

    @compiled
    def train(x, before, after):
        mean = dist.average(sloped(w, x.take(before)), wrt=w, weight=1)
        own = mean[w]
        opt.update(mean)
        sums = own.cumsum().cumsum().cumsum()  # 1, 4 and 10; they could take the mean's memory
        return x.take(sums.round().astype(df.I64) * after)

    good, bad = tensor([0, 0, 0], df.I64), tensor([0, 0, 7], df.I64)
    if IS_LAST:
        with refused("take: 7 is", df.OutOfRangeError):
            train(slope_of(1), bad, good)
        with refused("take: 70 is", df.OutOfRangeError):
            train(slope_of(1), good, bad)
    else:
        train(slope_of(1), good, good)
    assert w.tolist() == pytest.approx([0 if IS_LAST else -1] * 3)


@check
def a_trace_and_a_profile_do_not_communicate():
    w = vector()
    in_numpy = df.custom_vjp(lambda x: tensor(2 * x.numpy()), lambda grad, *_: (grad,))

    def doubled(x):
        return in_numpy(dist.average(sloped(w, x), wrt=w, weight=1)[w])

    if IS_LAST:
        assert "average" in df.explain(doubled, slope_of(1)).profile(runs=2)
    dist.barrier()
    found = (compiled(doubled) if IS_LAST else doubled)(slope_of(RANK))
    assert found.tolist() == pytest.approx([RANKS - 1] * 3)


@check
def a_jitted_step_makes_the_same_checks():
    df.seed(RANK)
    w, other = nn.parameter(Tensor1D.randn(3)), vector()
    opt, before = optim.SGD([w, other], lr=1), w.tolist()

    @compiled
    def train(x, weight=1, uses_other=False):
        grads = sloped(w, x) + (sloped(other, x) if uses_other else df.Gradients())
        opt.update(dist.average(grads, wrt=[w, other], weight=weight), allow_unused=True)

    with refused("different values"):
        train(slope_of(1))
    assert (w.tolist(), opt.steps) == (before, 0)
    dist.broadcast(w)
    with refused("weight is -1", df.ArgumentError if IS_LAST else df.DistributedError):
        train(slope_of(1), -1 if IS_LAST else 1)
    with refused("rank 0 has no gradient for parameter 1, and another rank has", df.JitError):
        train(slope_of(1), 1, IS_LAST)
    with refused("has a gradient for parameter 1, and no rank that counts", df.JitError):
        train(slope_of(1), int(not IS_LAST), IS_LAST)
    with refused("vmap", df.TransformError):
        df.vmap(lambda x: dist.average(sloped(w, x), wrt=w, weight=1)[w])(Tensor2D.ones(2, 3))
    train(slope_of(1))
    assert (other.tolist(), opt.steps) == ([0] * 3, 1)


@check
def shards_join_up_to_the_batch():
    for count in (0, 1, 7):
        rows = np.arange(2 * count).reshape(count, 2)
        shards = gathered(dist.shard(rows))
        np.testing.assert_equal(np.concatenate(shards), rows)
        assert len(shards[0]) - len(shards[-1]) in (0, 1)
        np.testing.assert_equal(dist.shard(tensor(rows)).numpy(), shards[RANK])
    ordered = dist.shard(data.Batches(data.column(np.arange(9)), batch_size=5, shuffle=False))
    expected = [dist.shard(each).tolist() for each in (np.arange(5), np.arange(5, 9))]
    assert [x.tolist() for x in ordered] == expected
    with refused("batch_size is 1 on rank 0, and 2 on rank 1"):
        dist.shard(data.Batches(data.column(np.arange(9)), batch_size=1 + RANK))


@check
def gradients_on_some_ranks_only():
    everywhere, first, weightless, nowhere = parameters = [vector() for _ in range(4)]
    pairs = [(everywhere, RANK + 1)] + [(first, 6)] * (RANK == 0)
    mean = dist.average(linear_gradients(*pairs), wrt=parameters, weight=RANK + 1)
    weights = np.arange(1, RANKS + 1)
    assert mean[everywhere].tolist() == pytest.approx([weights @ weights / weights.sum()] * 3)
    assert mean[first].tolist() == pytest.approx([6 / weights.sum()] * 3)
    assert nowhere not in mean

    pairs = [(everywhere, np.nan), (weightless, 1)] if IS_LAST else [(everywhere, 2)]
    mean = dist.average(linear_gradients(*pairs), wrt=parameters, weight=int(not IS_LAST))
    assert mean[everywhere].tolist() == [2] * 3
    assert weightless not in mean
    with refused("0 on every rank", df.ArgumentError):
        dist.average(df.Gradients(), wrt=parameters, weight=0)

    many = [vector() for _ in range(100)]  # more than a header can list
    mean = dist.average(linear_gradients((many[RANK], RANKS)), wrt=many, weight=1)
    assert [p in mean for p in many] == [place < RANKS for place in range(100)]


@check
def ranks_read_different_rows_of_a_large_table():
    table = vector(1 << 19)
    grads = table.trace().take([RANK, -1]).sum().backward()
    expected = np.zeros(1 << 19)
    expected[:RANKS], expected[-1] = 1 / RANKS, 1
    mean = dist.average(grads, wrt=table, weight=1)
    np.testing.assert_allclose(mean[table].numpy(), expected, rtol=1e-6)


@check
def large_gradients_that_some_ranks_lack():
    shapes = [(700, 1001), (3,), (1200, 1003), (90_001,)]
    parameters = [nn.parameter(tensor(np.zeros(shape))) for shape in shapes]
    rng, weights = np.random.default_rng(0), np.arange(1, RANKS + 1)
    for turn in range(3):  # so that memory is used again
        slopes = [rng.integers(-99, 99, (RANKS, *shape), np.int8) for shape in shapes]
        pairs = []
        for place, (parameter, each) in enumerate(zip(parameters, slopes)):
            each[(place + turn) % RANKS] = 0
            if each[RANK].any():
                own = tensor(each[RANK].T).T if each.ndim == 3 else tensor(each[RANK])
                pairs.append((parameter, own))
        mean = dist.average(df.Gradients(pairs), wrt=parameters, weight=RANK + 1)
        for parameter, each in zip(parameters, slopes):
            assert abs(mean[parameter].numpy() - np.average(each, 0, weights)).max() < 2e-5
        assert_same_everywhere([zlib.crc32(mean[p].numpy()) for p in parameters])


@check
def parameters_are_matched_by_name():
    model = nn.Module()
    model.parts = {name: vector() for name in ("ab" if RANK else "ba")}
    model.parts["a"].assign(Tensor1D.full(3, value=RANK + 1))
    dist.broadcast(model)
    assert (model.parts["a"].tolist(), model.parts["b"].tolist()) == ([1] * 3, [0] * 3)
    grads = linear_gradients((model.parts["a"], 1), (model.parts["b"], 5))
    mean = dist.average(grads, wrt=model, weight=1)
    assert [mean[model.parts[name]][0].item() for name in "ab"] == pytest.approx([1, 5])


@check
def buckets_of_every_type_and_size():
    from dfpy.distributed import _mpi, _shared_memory

    shapes = [(), (0, 2), (3, 5), (40, 9), (2,), (7, 3), (9, 4), (3,)]
    kinds = [(shape, dtype) for shape in shapes for dtype in (df.F16, df.F32, df.F64)]
    parameters = [nn.parameter(tensor(np.zeros(shape), dtype)) for shape, dtype in kinds]
    rng, grads, expected = np.random.default_rng(0), df.Gradients(), []
    for parameter in parameters:
        slopes = rng.integers(-99, 99, (RANKS, *parameter.shape))
        expected.append(slopes.mean(axis=0))
        own, traced = slopes[RANK], parameter.trace()
        if own.ndim == 2:  # so that the gradient is not contiguous
            own, traced = own.T, traced.T
        grads += (traced * tensor(own, parameter.dtype)).sum().backward(wrt=parameter)
    group = current_group()
    assert bool(group._shared) == (len(set(gathered(socket.gethostname()))) == 1)
    sizes = [(1 << 22, 1 << 20), (200, 64), (1 << 22, 128)]
    for (bucket, message), shared in itertools.product(sizes, [group._shared, None]):
        _buckets.buckets_of.cache_clear()
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(group, "_shared", shared)
            patch.setattr(_shared_memory, "SLOT_BYTES", message)
            patch.setattr(_shared_memory, "SMALLEST_BYTES", 0)
            sums = []
            patch.setattr(group, "sum", lambda *a, to=sums, f=group.sum: to.append(f(*a)))
            patch.setattr(_buckets, "BUCKET_BYTES", bucket)
            patch.setattr(_mpi, "MESSAGE_BYTES", message)
            mean = dist.average(grads, wrt=parameters, weight=1)
        assert len(sums) == 3 if bucket > 200 else 3 < len(sums) < len(kinds)
        for parameter, each in zip(parameters, expected):
            assert (mean[parameter].dtype, mean[parameter].shape) == (parameter.dtype, each.shape)
            tolerance = {df.F16: 0.04, df.F32: 2e-5, df.F64: 1e-13}[parameter.dtype]
            np.testing.assert_allclose(mean[parameter].numpy(), each, rtol=0, atol=tolerance)


@check
def sums_neither_overflow_nor_vanish():
    for dtype, number in [(df.F16, 65504), (df.F16, 2**-24), (df.F32, 3e38)]:
        w = vector(dtype=dtype)
        mean = dist.average(linear_gradients((w, number)), wrt=w, weight=1e308)
        assert mean[w].tolist() == pytest.approx([number] * 3, rel=1e-6, abs=0)


@check
def averaged_gradients_keep_the_rules_of_the_tape():
    w, other = vector(), vector()
    opt = optim.SGD(w, lr=1)
    grads = linear_gradients((w, 1), (other, 1))
    mean = dist.average(grads, wrt=w, weight=1)
    assert other not in mean  # it would be this rank's alone
    with refused("gradient", df.LostGradientError):
        w.trace() * mean[w]
    opt.update(mean)
    with refused("another value", df.LostGradientError):
        opt.update(mean)
    with refused("another value", df.LostGradientError if IS_LAST else df.DistributedError):
        dist.average(grads if IS_LAST else linear_gradients((w, 1)), wrt=w, weight=1)


@check
def different_weights_are_found():
    df.seed(RANK)
    model = perceptron()
    for _ in range(3):
        with refused(r"0\.bias has different values on ranks 0 and 1.*broadcast"):
            dist.average(df.Gradients(), wrt=model, weight=1)
    w = vector()
    grads = linear_gradients((w, RANK))
    dist.average(grads, wrt=w, weight=1)
    optim.SGD(w, lr=1).update(grads)
    with refused("different values"):
        dist.average(linear_gradients((w, 1)), wrt=w, weight=1)


class Tied(nn.Module):
    def __init__(self):
        self.first, self.second, self.frozen = nn.Linear(4, 4), nn.Linear(4, 4), nn.Linear(4, 4)
        self.second.weight = self.first.weight
        self.frozen.freeze()
        self.norm, self.drop = nn.BatchNorm1D(4), nn.Dropout(0.5, rng=0)
        self.mask = nn.buffer(tensor([RANK == 0, RANK != 0], df.Bool))
        self.zero = nn.buffer(tensor(1 if RANK else -0.0, df.F16))

    def __call__(self, x):
        return self.drop(self.second(self.norm(self.frozen(self.first(x)))))


def step(model, opt, average=lambda grads, **_: grads):
    grads = model(Tensor2D.randn(5, 4).trace()).square().mean().backward()
    opt.update(average(grads, wrt=model, weight=5))


@check
def a_broadcast_gives_all_of_the_state():
    df.seed(RANK)
    model, batches, single = Tied(), examples(), nn.parameter(Tensor1D.randn(2))
    opt = optim.Adam(model, lr=0.01 * (1 + RANK))
    ema = optim.EMA(model)
    for _ in zip(range(2 - RANK), batches):
        step(model, opt)
    before = gathered((bits(model, opt, ema, batches), single.tolist()))[0]
    dist.broadcast(model, opt, ema, batches, single)
    assert (bits(model, opt, ema, batches), single.tolist()) == before
    assert model.second.weight is model.first.weight
    step(model, opt, dist.average)
    assert_same_everywhere([p.numpy().tobytes() for p in model.parameters()])
    assert bits(model)[0]["frozen.weight"] == before[0][0]["frozen.weight"]


@check
def a_broadcast_that_fails_on_one_rank_changes_none():
    df.seed(RANK)
    model = perceptron()
    opt, before = optim.SGD(model, lr=0.1 if IS_LAST else lambda step: 0.1), bits(model)
    with refused("schedule", df.CheckpointError if IS_LAST else df.DistributedError):
        dist.broadcast(model, opt)
    assert bits(model) == before


@check
def ranks_draw_different_noise_and_a_resumed_run_repeats():
    df.seed(0)
    model = Tied()
    opt = optim.Adam(model)
    dist.broadcast(model)
    assert len(set(gathered(Tensor1D.randn(4).numpy().tobytes()))) == RANKS
    assert len(set(gathered(model.drop(Tensor1D.ones(64).trace()).numpy().tobytes()))) == RANKS
    step(model, opt, dist.average)
    with tempfile.TemporaryDirectory() as folder:
        path, results = Path(folder) / "run.npz", []
        for action in (df.save, df.load):
            if RANK == 0:
                action(path, model=model, opt=opt)
            dist.broadcast(model, opt)
            step(model, opt, dist.average)
            results.append(bits(model, opt))
    assert results[0] == results[1]


@check
def different_models_are_named():
    last = RANKS - 1
    untied, longer = Tied(), nn.Sequential(*[nn.Linear(2, 3) for _ in range(9)])
    untied.second.weight = copy.copy(untied.first.weight)
    linear = nn.Linear(2, 3)
    for usual, odd, words in [
        (linear, nn.Linear(4, 3), rf"weight is F32 of shape \(3, 2\).*\(3, 4\) .* rank {last}"),
        (linear, linear.astype(df.F64), "bias is F32 .* and F64"),
        (linear, nn.Linear(2, 3, bias=False), f"bias is .* and missing on rank {last}"),
        (Tied(), untied, r"second\.weight is"),
        (linear, longer, "and 15 more"),
    ]:
        model = odd if IS_LAST else usual
        with refused(words):
            dist.broadcast(model)
        with refused(words):
            dist.average(df.Gradients(), wrt=model, weight=1)
    with refused("and frozen F32"):
        dist.average(df.Gradients(), wrt=linear.freeze() if IS_LAST else linear, weight=1)


@check
def different_calls_are_named():
    with refused(r"rank 0 called barrier, and rank 1 called average\(number\)"):
        dist.average(1.0, weight=1) if RANK else dist.barrier()
    with refused("weight is -1", df.ArgumentError if IS_LAST else df.DistributedError):
        dist.average(1.0, weight=-1 if IS_LAST else 1)
    with refused("outside", df.JitError):
        df.jit(dist.barrier)()


@check
def cores_are_shared_out():
    cores = len(limits.usable_cores())
    assert CPU.planner().pool[abi.WORKER_COUNT] + 1 <= max(1, cores // RANKS)


def report_ranks():
    sys.exit(dist.world_size())


@check
def a_child_process_is_alone():
    assert output_of("from dfpy import distributed as d; d.barrier(); print(d.world_size())") == "1"
    child = multiprocessing.get_context("fork").Process(target=report_ranks)
    with warnings.catch_warnings(action="ignore"):  # that the process has threads
        child.start()
    child.join()
    assert child.exitcode == 1


def training_on_gpus():
    """For two ranks, since the stand-in has two GPUs."""
    with stand_in.installed():
        with refused("ranks 0 and 1 use the same GPU", df.DeviceError):
            dist.broadcast(perceptron().to("cuda"))
        gpu = dist.device()
        assert (gpu, stand_in.state.current) == (f"cuda:{RANK}", RANK)
        with refused("on cpu on rank 0, and F32 .* on cuda on rank 1"):
            dist.broadcast(perceptron().to(gpu if RANK else "cpu"))
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(stand_in.nccl, "available", RANK == 0)
            with refused(
                "pip install nvidia-nccl", df.DeviceError if RANK else df.DistributedError
            ):
                dist.broadcast(perceptron().to(gpu))
        compare_training(device=gpu)

        model = perceptron().to(gpu)
        dist.broadcast(model, optim.Adam(model))
        grads = linear_gradients(*[(p, 1) for p in model.parameters()])
        for _ in range(3):  # the first two compare the weights
            stand_in.state.counts.clear()
            dist.average(grads, wrt=model, weight=1)
        assert (stand_in.state.counts["nccl calls"], stand_in.state.counts["uploads"]) == (1, 0)

        nn.cross_entropy(Tensor2D.zeros(1, 3, device=gpu), tensor([5 * RANK], df.I64, gpu))
        with refused("out of range", df.OutOfRangeError if RANK else df.DistributedError):
            dist.average(grads, wrt=model, weight=1)
        with refused("may use one GPU", df.DeviceError):
            dist.broadcast(vector(device=f"cuda:{1 - RANK}"))


def jitted_training_on_gpus():
    """A CUDA graph would repeat the step's kernels, and not its communication."""
    with stand_in.installed():
        compare_training(device=dist.device(), wrap_step=compiled)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        globals()[name]()
        dist.barrier()
        if RANK == 0:
            print("passed", name, flush=True)
