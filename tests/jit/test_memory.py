"""A dropped trace gives its memory back, and a warm step takes none from the system."""

import gc
import sys

import pytest

import dfpy as df
from dfpy import nn, optim
from dfpy._backends import CPU
from tests.helpers import output_of, tensor
from tests.ops.records import RECORDS

ONE_OF_EACH = list({record.name: record for record in RECORDS}.values())
needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

GROWTH = """
import ctypes, gc, warnings
import dfpy as df
from dfpy import nn, optim

warnings.simplefilter("ignore", df.DfpyWarning)
model = nn.Sequential(nn.Linear(64, 128), nn.Tanh(), nn.Linear(128, 1))
opt, beta = optim.Adam(model), 1.0

def step(x):
    opt.update((model(x.trace()) * beta).square().mean().backward(wrt=model))

def resident():
    df.Tensor0D.zeros().device.empty_cache()
    gc.collect()
    getattr(ctypes.CDLL(None), "malloc_trim", int)(0)
    return int(open("/proc/self/statm").read().split()[1]) * 4096, len(gc.get_objects())

kept = df.jit(step)
for n in range(300 + {traces}):
    if n == 300:  # when the caches are full
        before = resident()
    x = df.Tensor2D.ones(600, 64)
    {statement}
after = resident()
print(after[0] - before[0], after[1] - before[1])
"""
WAYS_TO_DROP = {
    "with its function": "df.jit(step)(x)",
    "with its module": "df.jit(model)(x)",
    "for another shape": "kept(df.Tensor2D.ones(600 + n % 150, 64))",
    "for another model": "model = nn.Linear(64, 1); opt = optim.Adam(model); kept(x); kept(x)",
}


@needs_proc
@pytest.mark.parametrize(
    ("way", "traces"),
    [("with its function", 100)]
    + [pytest.param(way, 1000, marks=pytest.mark.slow) for way in WAYS_TO_DROP],
)
def test_memory_is_flat_while_traces_are_dropped(way, traces):
    script = GROWTH.format(traces=traces, statement=WAYS_TO_DROP[way])
    grown_bytes, grown_objects = map(int, output_of(script, timeout=900).split())
    assert grown_bytes < 10 << 20  # one trace's activations are 1 MiB
    assert grown_objects < traces


@pytest.mark.parametrize("jit", [df.jit, lambda f: f], ids=["jitted", "eager"])
@pytest.mark.parametrize("kind", [optim.Adam, optim.RMSprop, optim.SGD])
def test_an_update_is_made_in_place(kind, jit):
    model = nn.Linear(64, 64)
    opt = kind(model, lr=0.01)
    step = jit(lambda x: opt.update(model(x.trace()).sum().backward(wrt=model)))
    addresses = set()
    for _ in range(4):
        step(df.Tensor2D.ones(2, 64))
        addresses.add(model.weight.numpy().ctypes.data)
    assert len(addresses) == 1


@pytest.fixture
def no_collector():
    gc.collect()
    gc.disable()
    yield
    gc.enable()


@pytest.mark.parametrize("jit", [df.jit, lambda f: f], ids=["jitted", "eager"])
def test_a_warm_step_takes_no_new_block(jit, monkeypatch, no_collector):
    model = nn.Sequential(nn.Conv2D(1, 16, 3), nn.GroupNorm(4, 16), nn.SiLU(), nn.Conv2D(16, 1, 3))
    opt, images = optim.AdamW(model), df.Tensor4D.randn(16, 1, 48, 48)

    @jit
    def step(x):
        shift = df.Tensor1D.randint(16, high=5)
        scale = (shift * 2 + 1).astype(df.F32).sqrt()
        y = model((x * scale[:, None, None, None].broadcast_like(x)).trace())
        opt.update(y.square().mean().backward(wrt=model).clip_norm(1.0))

    for _ in range(3):
        step(images)
    taken, new_block = [], CPU.buffers._new_block
    monkeypatch.setattr(CPU.buffers, "_new_block", lambda *a: taken.append(a) or new_block(*a))
    for _ in range(5):
        step(images)
    assert not taken


@pytest.mark.parametrize("record", ONE_OF_EACH, ids=str)
def test_no_operation_leaves_its_arrays_to_the_collector(record, rng):
    """A cycle would keep them, or the whole arena that they lie in, for many steps."""

    def run():
        y = record.run(operands[0].trace(), *operands[1:])
        return y if record.is_constant else y.square().sum().backward()

    operands = [tensor(array) for array in record.draw(record.shapes_below(100)[-1], rng)]
    run()
    gc.collect(0)
    gc.disable()
    try:
        run()
        assert gc.collect(0) == 0
    finally:
        gc.enable()
