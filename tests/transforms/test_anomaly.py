import re
import threading

import numpy as np
import pytest

import dfpy as df
from dfpy import nn, optim
from tests.helpers import tensor


def names(operation, source):
    place = f'File "{re.escape(__file__)}", line \\d+\n +{re.escape(source)}'
    return pytest.raises(df.AnomalyError, match=f"(?s)^{operation}: .*{place}")


@pytest.mark.parametrize("is_taped", [False, True])
def test_forward(is_taped):
    x = tensor([1, 2])
    with df.detect_anomaly(), names("log", "y = shifted.log()"):
        shifted = (x.trace() if is_taped else x) - 1.5
        y = shifted.log()
        y.exp()
    assert shifted.sum().item() == 0  # nothing moved


def test_backward_names_the_public_operation_and_its_forward_line():
    x = tensor([0, 4])
    with df.detect_anomaly():
        root = x.trace().sqrt()
        loss = root.where(x.gt(0), 0).var()
        with names("sqrt", "root = x.trace().sqrt()"):
            loss.backward()


def test_a_nan_from_adding_two_gradients():
    x = tensor([0.0])
    with df.detect_anomaly():
        t = x.trace()
        first = t.fork().sqrt()
        loss = (t.sqrt() - first.ref).sum()
        with names("sqrt", "first = t.fork().sqrt()"):
            loss.backward()


def test_inside_a_layer_and_a_transform():
    model = nn.Sequential(nn.Linear(2, 2), nn.ReLU())
    with df.detect_anomaly():
        with pytest.raises(df.AnomalyError, match=r"layer 0 .*Linear: .*already held"):
            model(tensor([np.nan, 1]))
        with names("sqrt", "df.grad(lambda t: t.sqrt() * 0, tensor(0))"):
            df.grad(lambda t: t.sqrt() * 0, tensor(0))


def test_a_forward_pass_outside_the_block_has_no_line():
    loss = tensor(0).trace().sqrt() * 0
    with df.detect_anomaly(), pytest.raises(df.AnomalyError, match="forward pass inside"):
        loss.backward()


def test_it_is_silent_on_infinities_and_elsewhere():
    results = []
    with df.detect_anomaly():
        assert tensor([0, 1]).log().exp().tolist() == [0, 1]
        assert tensor([]).trace().sum().backward() is not None
        other = threading.Thread(target=lambda: results.append(tensor(-1).log().item()))
        other.start()
        other.join()
        with df.detect_anomaly(False):
            results.append(tensor(-1).log().item())
    assert np.isnan([*results, tensor(-1).log().item()]).tolist() == [True] * 3


@pytest.mark.parametrize("kind", [optim.Adam, optim.AdamW, optim.RMSprop])
@pytest.mark.parametrize(("slope", "eps"), [(0, 0), (np.inf, 1e-8)])
def test_an_update_that_makes_a_nan_changes_nothing(kind, slope, eps):
    w = nn.parameter(tensor([1, 2]))
    opt, grads = kind([w], eps=eps), (w.trace() * slope).sum().backward()
    with df.detect_anomaly(), names("update", "opt.update(grads)"):
        opt.update(grads)
    assert (w.tolist(), opt.steps) == ([1, 2], 0)


def test_averages_and_arithmetic_on_gradients():
    model = nn.Linear(1, 1)
    ema, grads = optim.EMA(model), (model.bias.trace() * np.inf).sum().backward()
    model.bias.assign(tensor([np.inf]))
    ema.update()
    model.bias.assign(tensor([-np.inf]))
    with df.detect_anomaly():
        with names("EMA.update", "ema.update()"):
            ema.update()
        with names("Gradients", "grads + grads * -1"):
            grads + grads * -1
        with names("Gradients", "grads.clip_norm(1)"):
            grads.clip_norm(1)
