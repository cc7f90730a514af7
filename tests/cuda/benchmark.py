"""Pointwise bandwidth beside a plain copy's, and training steps beside PyTorch's."""

import importlib.util
import itertools
import statistics
import time

import dfpy as df
from dfpy import Tensor1D, Tensor2D, nn, optim
from tests.benchmarks.workloads import LEARNING_RATE, Perceptron

# With the arrays that each reads and writes.
POINTWISE = {"x + y": 3, "x * 1.7": 2, "x.relu()": 2, "x.exp()": 2, "x.tanh()": 2, "x.gelu()": 2}
ROUNDS = 5


def seconds(step, wait, repeats):
    """For each call, in the median round. A first round compiles the kernels."""
    rounds = []
    for _ in range(1 + ROUNDS):
        start = time.perf_counter()
        for _ in range(repeats):
            step()
        wait()
        rounds.append((time.perf_counter() - start) / repeats)
    return statistics.median(rounds[1:])


def bandwidths(gpu, elements, repeats):
    x, y = (Tensor1D.randn(elements, rng=seed, device=gpu) for seed in (0, 1))
    source, target = x._value.data, gpu.empty((elements,), x._value.data.dtype)

    def copy():
        target.data.copy_from_device_async(source.data, source.nbytes)

    plain = 2 * source.nbytes / seconds(copy, gpu.synchronize, repeats)
    yield f"{'':14}{'GB/s':>10}{'of a copy':>12}"
    yield f"{'copy':14}{plain / 1e9:10.1f}"
    for code, arrays in POINTWISE.items():
        step = eval(f"lambda: {code}", {"x": x, "y": y})
        rate = arrays * source.nbytes / seconds(step, gpu.synchronize, repeats)
        yield f"{code:14}{rate / 1e9:10.1f}{rate / plain:12.0%}"


def training(gpu, workloads, repeats):
    torch = importlib.import_module("torch") if importlib.util.find_spec("torch") else None
    has_peer, ratios = torch and torch.cuda.is_available(), []
    yield f"{'':14}{'dfpy, ms':>10}" + (f"{'PyTorch':>12}{'speed-up':>10}" if has_peer else "")
    for name, workload in workloads.items():
        arrays, is_perceptron = workload.arrays(), isinstance(workload, Perceptron)
        step = (perceptron if is_perceptron else chain)(gpu, *arrays)
        ours = seconds(step, gpu.synchronize, repeats)
        line = f"{name:14}{ours * 1e3:10.3f}"
        if has_peer:
            step = (torch_perceptron if is_perceptron else torch_chain)(torch, *arrays)
            theirs = seconds(step, torch.cuda.synchronize, repeats)
            ratios.append(theirs / ours)
            line += f"{theirs * 1e3:12.3f}{ratios[-1]:10.2f}"
        yield line
    if ratios:
        yield f"{'geometric mean':36}{statistics.geometric_mean(ratios):10.2f}"
    else:
        yield "No PyTorch with CUDA is installed to compare with."


def perceptron(gpu, layers, batches):
    modules = []
    for weight, bias in layers:
        modules += [nn.Linear(*weight.shape[::-1]), nn.ReLU()]
        modules[-2].load_state_dict({"weight": weight, "bias": bias})
    model = nn.Sequential(*modules[:-1]).to(gpu)
    opt = optim.Adam(model, lr=LEARNING_RATE)
    data = itertools.cycle(
        [
            (Tensor2D.new(x, device=gpu), Tensor1D.new(y, dtype=df.I64, device=gpu))
            for x, y in batches
        ]
    )

    def step():
        x, y = next(data)
        opt.update(nn.cross_entropy(model(x.trace()), y).backward(wrt=model))

    return step


def torch_perceptron(torch, layers, batches):
    modules = []
    for weight, bias in layers:
        modules += [torch.nn.Linear(*weight.shape[::-1]), torch.nn.ReLU()]
        modules[-2].load_state_dict({"weight": torch.tensor(weight), "bias": torch.tensor(bias)})
    model = torch.nn.Sequential(*modules[:-1]).cuda()
    opt = torch.optim.Adam(model.parameters(), lr=LEARNING_RATE, fused=True)
    data = itertools.cycle([(torch.tensor(x).cuda(), torch.tensor(y).cuda()) for x, y in batches])

    def step():
        x, y = next(data)
        torch.nn.functional.cross_entropy(model(x), y).backward()
        opt.step()
        opt.zero_grad()

    return step


def _chained(a, b):
    return ((a * b).tanh().maximum(b).sigmoid() - b).square().mean()


def chain(gpu, *arrays):
    a, b = (Tensor2D.new(array, device=gpu) for array in arrays)
    return lambda: _chained(a.trace(), b).backward()


def torch_chain(torch, *arrays):
    a, b = (torch.tensor(array, device="cuda", requires_grad=True) for array in arrays)
    return lambda: torch.autograd.grad(_chained(a, b), (a, b))
