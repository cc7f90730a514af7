"""The workloads in PyTorch, eager or compiled."""

import itertools

import torch

from tests.benchmarks.workloads import LEARNING_RATE


def perceptron(mode, layers, batches):
    modules = []
    for weight, bias in layers:
        linear = torch.nn.Linear(*weight.shape[::-1])
        linear.load_state_dict({"weight": torch.from_numpy(weight), "bias": torch.from_numpy(bias)})
        modules += [linear, torch.nn.ReLU()]
    model = torch.nn.Sequential(*modules[:-1])
    opt = torch.optim.Adam(model.parameters(), lr=LEARNING_RATE, fused=True)
    data = itertools.cycle([(torch.tensor(x), torch.tensor(y)) for x, y in batches])

    def forward(x, y):
        return torch.nn.functional.cross_entropy(model(x), y)

    forward = torch.compile(forward) if mode == "compile" else forward

    def step():
        loss = forward(*next(data))
        loss.backward()
        opt.step()
        opt.zero_grad()
        return loss.item()

    return step


def chain(mode, a, b):
    a, b = torch.tensor(a, requires_grad=True), torch.tensor(b, requires_grad=True)

    def forward(a, b):
        return ((a * b).tanh().maximum(b).sigmoid() - b).square().mean()

    forward = torch.compile(forward) if mode == "compile" else forward

    def step():
        loss = forward(a, b)
        grad_a, grad_b = torch.autograd.grad(loss, (a, b))
        return loss.item(), grad_a[0, 0].item(), grad_b[0, 0].item()

    return step


def operation(mode, codes, arrays, mask):
    operands = [torch.tensor(array, requires_grad=True) for array in arrays]
    scope = {"mask": torch.tensor(mask), "F": torch.nn.functional}
    f = eval(f"lambda x, y=None: {codes[1]}", scope)

    def step():
        total = f(*operands).sum()
        return total.item(), *torch.autograd.grad(total, operands)

    return step
