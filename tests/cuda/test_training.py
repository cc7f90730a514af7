"""Whole training steps: their results, their errors, and what they ask of the host."""

import ctypes
import pickle

import numpy as np
import pytest

import dfpy as df
from dfpy import nn, optim
from tests.cuda import emulator, stand_in
from tests.cuda.models import Everything, Training
from tests.helpers import PLAIN, tensor
from tests.nn.training import cubic_gradients


def test_training_follows_the_cpu_and_repeats_exactly(gpu):
    runs = [Training(on) for on in (gpu, gpu, PLAIN)]
    losses = [[run.step().item() for _ in range(3)] for run in runs]
    np.testing.assert_allclose(losses[0], losses[2], rtol=1e-5)
    first, second, expected = (run.state() for run in runs)
    np.testing.assert_equal(first, second)
    for name, found in first.items():
        np.testing.assert_allclose(found, expected[name], atol=1e-5, err_msg=name)


def test_derivatives_of_derivatives(gpu):
    def hessian(on):
        weight = tensor([[1, -2, 0.5], [0, 1, 3]], device=on)
        return df.hessian(lambda x: (x @ weight).softmax()[1], tensor([0.3, -0.2], device=on))

    np.testing.assert_allclose(hessian(gpu).numpy(), hessian(PLAIN).numpy(), atol=1e-6)


def test_a_step_never_waits_and_a_read_waits_once(machine):
    training = Training("cuda")
    training.step()
    machine.counts.clear()
    loss = training.step()
    assert machine.counts.pop("launches") > machine.counts.pop("products") > 0
    assert machine.counts == {"uploads": 3}  # the ids, the labels and dropout's key
    loss.item()
    assert machine.counts["waits"] == 1


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        ({"first_id": 11}, "id 11 is out of range"),
        ({"first_label": -1}, "label -1 is out of range"),
    ],
)
def test_a_bad_index_holds_all_state_until_a_read_reports_it(bad, words, gpu):
    training = Training(gpu)
    training.step()
    before = training.state()
    kept = training.model.head.weight.detach()  # so that one update is not in place
    training.step(**bad)
    loss = training.step()
    with pytest.raises(df.OutOfRangeError, match=f"{words}.*skipped every update"):
        loss.item()
    before["model.seen"] = before["model.seen"] + 6  # counted before the bad index was met
    np.testing.assert_equal(training.state(), before)
    assert np.isfinite(training.step().item())
    assert (training.model.head.weight.numpy() != kept.numpy()).any()


@pytest.mark.parametrize(
    "read",
    [
        repr,
        pickle.dumps,
        np.asarray,
        lambda t: t.to("cpu"),
        lambda t: t.__dlpack__(),
        lambda t: t.device.synchronize(),
    ],
)
def test_every_way_of_reading_reports_once(read, gpu):
    x = tensor([1, 2], device=gpu)
    x.take([0, -3], axis=0)
    with pytest.raises(IndexError, match="-3 is out of range for axis 0"):
        read(x)
    read(x)


def test_detect_anomaly_reports_at_the_call(gpu):
    x, positions = tensor([1, 2], device=gpu), tensor([2], df.I64, gpu)
    with df.detect_anomaly(), pytest.raises(df.OutOfRangeError):
        x.take(positions, axis=0)


def test_an_update_in_place_leaves_every_view_as_it_was(gpu):
    for view_of in (lambda w: w[1:], lambda w: w[::-1].reshape(2, 2)):
        w = nn.parameter(tensor([1, 2, 3, 4], device=gpu))
        view = view_of(w).detach()
        before = view.tolist()
        optim.SGD(w, lr=0.5).update(cubic_gradients(w))
        assert view.tolist() == before
        assert w.tolist() == [-0.5, -4, -10.5, -20]


def test_running_out_of_memory_changes_no_parameter(machine):
    model = nn.Sequential(nn.Linear(8, 8), nn.Linear(8, 64)).to("cuda")
    opt, x = optim.Adam(model), df.Tensor2D.ones(4, 8, device="cuda")
    before = {name: value.numpy() for name, value in model.state_dict().items()}
    failures = 0
    for room in range(0, 1 << 16, 512):
        machine.limit = machine.used[0] + room
        try:
            opt.update(model(x.trace()).sum().backward(wrt=model))
            break
        except df.OutOfMemoryError:
            failures += 1
        machine.limit = 1 << 32
        np.testing.assert_equal({n: v.numpy() for n, v in model.state_dict().items()}, before)
    assert failures > 3
    assert opt.steps == 1


def test_a_tensor_too_large_for_the_gpu_is_refused(gpu):
    with pytest.raises(df.OutOfMemoryError, match="cuda:0 has no room"):
        df.Tensor2D.zeros(1 << 22, 1 << 22, device=gpu)
    gpu.empty_cache()
    assert df.Tensor1D.ones(2, device=gpu).tolist() == [1, 1]


def test_checkpoints_move_between_devices(gpu, tmp_path):
    training, path = Training(gpu), tmp_path / "model.safetensors"
    training.step()
    on_cpu, back = Everything(), Everything().to(gpu)
    training.model.save(path)
    on_cpu.load(path)
    on_cpu.save(path)
    back.load(path)
    for model in (on_cpu, back, pickle.loads(pickle.dumps(training.model))):
        assert model.head.weight.device == ("cpu" if model is on_cpu else gpu)
        assert model.head.weight.tolist() == training.model.head.weight.tolist()


def test_a_second_gpu_trains_while_the_first_stays_current(machine):
    first, second = Training("cuda:0"), Training("cuda:1")
    assert [second.step().item() for _ in "12"] == [first.step().item() for _ in "12"]
    assert machine.current == 0


def test_products_follow_the_current_stream_and_the_tf32_setting(machine, monkeypatch):
    def last(name):
        return ctypes.c_longlong.in_dll(emulator.runtime(), f"last_{name}").value

    x = df.Tensor2D.ones(2, 2, device="cuda")
    with (stream := stand_in.Stream()):
        x @ x
    assert (last("stream"), last("compute_type")) == (stream.ptr, 68)
    monkeypatch.setattr(x.device, "allow_tf32", True)
    x @ x
    assert (last("stream"), last("compute_type")) == (0, 77)


def test_work_on_another_stream_gives_the_same_result(gpu, cupy):
    expected = Training(gpu).step().item()
    with cupy.cuda.Stream():
        assert Training(gpu).step().item() == expected
