"""The moving average of a model's weights."""

import numpy as np
import pytest

import dfpy as df
from dfpy import nn, optim
from dfpy._backends import CPU
from tests.helpers import PLAIN, tensor
from tests.nn.training import copied_state, move, restore


class Model(nn.Module):
    def __init__(self, dtype=df.F32, device=CPU):
        self.weight = self.tied = nn.parameter(tensor([np.nan] * 100, dtype, device))
        self.running = nn.buffer(tensor([0, -np.inf], dtype, device))
        self.count = nn.buffer(tensor(0, df.I64, device))

    def become(self, number):
        dtype, device = self.weight.dtype, self.weight.device
        self.weight.assign(tensor([number] * 100, dtype, device))
        self.running.assign(tensor([number, -np.inf], dtype, device))
        self.count.assign(tensor(int(number), df.I64, device))


def follow(model, ema, numbers):
    for number in numbers:
        model.become(number)
        ema.update()
    return ema.model.weight[0].item()


@pytest.mark.parametrize(("use_buffers", "running"), [(False, 8), (True, 5)])
def test_weights_are_averaged_and_buffers_copied(use_buffers, running, device):
    model = Model(device=device)
    ema = optim.EMA(model, 0.75, use_buffers=use_buffers)
    assert follow(model, ema, [4]) == 4
    earlier = ema.model.weight.detach()
    assert follow(model, ema, [8]) == 5
    assert (ema.model.running.tolist(), ema.model.count.item()) == ([running, -np.inf], 8)
    assert (earlier[0].item(), model.weight[0].item()) == (4, 8)


def test_a_scheduled_decay_gives_the_plain_mean():
    model = Model()
    assert follow(model, optim.EMA(model, lambda n: n / (n + 1)), [1, 2, 6]) == pytest.approx(3)


def test_half_floats_do_not_stall(device):
    model = Model(df.F16, device)
    average = follow(model, optim.EMA(model, 0.999), [1] + [1.25] * 100)
    assert average == pytest.approx(1.25 - 0.25 * 0.999**100, abs=1e-3)


def test_the_average_follows_the_model():
    model = Model()
    ema, expected = optim.EMA(model, 0.5), 0
    follow(model, ema, [0])
    for device, dtype in [(PLAIN, df.F32), (PLAIN, df.F16), (CPU, df.F16), (CPU, df.F64)]:
        move(model.weight, device, dtype)
        move(model.running, device, dtype)
        move(model.count, device, df.I64)
        expected = (expected + 16) / 2
        assert follow(model, ema, [16]) == expected
        assert (ema.model.weight.device, ema.model.weight.dtype) == (device, dtype)


@pytest.mark.parametrize("before", [0, 3])
@pytest.mark.parametrize("dtype", [df.F16, df.F32])
def test_a_restored_average_continues_bit_for_bit(dtype, before, rng):
    model = Model(dtype)
    ema, resumed = optim.EMA(model, 0.9), optim.EMA(model, 0.9)
    follow(model, ema, rng.random(before))
    restore(resumed, copied_state(ema))
    np.testing.assert_array_equal(resumed.model.weight, ema.model.weight)
    for number in rng.random(20):
        assert follow(model, resumed, [number]) == follow(model, ema, [number])
    assert ema._saved().keys() != optim.EMA(model, use_buffers=True)._saved().keys()


def test_bad_settings():
    with pytest.raises(df.OperandError, match=r"nn\.Module"):
        optim.EMA(Model().parameters())
    with pytest.raises(df.ArgumentError, match="decay is 1"):
        optim.EMA(Model(), 1)
    model = Model()
    ema = optim.EMA(model, lambda n: 2)
    with pytest.raises(df.ArgumentError, match="decay at step 1 is 2"):
        follow(model, ema, [1, 2])
    assert ema.model.count.item() == 1
