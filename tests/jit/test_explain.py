"""The passes, as `explain` shows them."""

import re

import dfpy as df
from dfpy import Tensor1D, Tensor2D, nn, optim


def steps(explanation, **options):
    return re.findall(r"^(\| )?.* = (\w+)\S*.*\(", explanation.text(**options), re.MULTILINE)


def test_dead_and_repeated_work_is_removed():
    def f(x):
        x.softmax()
        return x @ x.T, x @ x.T

    explanation = df.explain(f, Tensor2D.randn(3, 4))
    assert [name for _, name in steps(explanation, fused=False)] == ["softmax", "matmul", "matmul"]
    assert steps(explanation) == [("", "matmul")]


def test_a_chain_its_gradient_and_its_mean_are_one_pass():
    def f(a, b):
        loss = (a.trace() * b).tanh().maximum(b).reshape(-1).square().mean()
        return loss, loss.backward()

    explanation = df.explain(f, Tensor2D.randn(300, 300), Tensor2D.randn(300, 300))
    assert steps(explanation) == [("| ", "pointwise"), ("| ", "mean")]
    assert explanation.graphviz().count("subgraph cluster") == 1
    assert explanation.graphviz(fused=False).count("shape=box") == len(
        steps(explanation, fused=False)
    )


def test_a_product_is_fused_with_what_follows():
    model = nn.Sequential(nn.Linear(16, 64), nn.Tanh(), abs)
    explanation = df.explain(model, Tensor2D.randn(3000, 16))
    assert steps(explanation) == [("| ", "matmul"), ("| ", "pointwise")]


def test_a_profile_lists_every_pass_and_changes_nothing(device):
    model = nn.Linear(4, 3, device=device)
    opt, before = optim.Adam(model), model.weight.tolist()

    def step(x, y):
        opt.update(nn.cross_entropy(model(x.trace()), y).backward())

    labels = Tensor1D.zeros(5, dtype=df.I64, device=device)
    explanation = df.explain(step, Tensor2D.randn(5, 4, device=device), labels)
    profile = explanation.profile(runs=2)
    assert len(re.findall(r"\d%.*test_explain.py:\d+", profile)) == len(steps(explanation))
    assert (model.weight.tolist(), opt.steps) == (before, 0)
