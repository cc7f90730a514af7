"""The workloads in dfpy."""

import itertools

import dfpy as df
from dfpy import Tensor1D, Tensor2D, nn, optim
from tests.benchmarks.workloads import LEARNING_RATE


def perceptron(mode, layers, batches):
    modules = []
    for weight, bias in layers:
        linear = nn.Linear(*weight.shape[::-1])
        linear.load_state_dict({"weight": weight, "bias": bias})
        modules += [linear, nn.ReLU()]
    model = nn.Sequential(*modules[:-1])
    opt = optim.Adam(model, lr=LEARNING_RATE)
    data = itertools.cycle([(Tensor2D.new(x), Tensor1D.new(y, dtype=df.I64)) for x, y in batches])

    def step():
        x, y = next(data)
        loss = nn.cross_entropy(model(x.trace()), y)
        opt.update(loss.backward(wrt=model))
        return loss.item()

    return step


def chain(mode, a, b):
    a, b = Tensor2D.new(a), Tensor2D.new(b)

    def step():
        loss = ((a.trace() * b).tanh().maximum(b).sigmoid() - b).square().mean()
        grads = loss.backward()
        return loss.item(), grads[a][0, 0].item(), grads[b][0, 0].item()

    return step


def operation(mode, codes, arrays, mask):
    x, *others = operands = [Tensor1D.new(array) for array in arrays]
    f = eval(f"lambda x, y=None: {codes[0]}", {"mask": Tensor1D.new(mask, dtype=df.Bool)})

    def step():
        total = f(x.trace(), *others).sum()
        grads = total.backward()
        return total.item(), *[grads[operand] for operand in operands]

    return step
