"""What the real CuPy and NVRTC can show with no GPU."""

import contextlib
import itertools
import re
from types import SimpleNamespace

import numpy as np
import pytest

import dfpy as df
from dfpy import nn
from dfpy._backends import resolve
from dfpy._backends.cuda import compiler
from dfpy._backends.cuda.gpu import Gpu
from dfpy._backends.cuda.rendering import Walk, map_source
from dfpy._expressions.nodes import inputs
from dfpy._expressions.program import Program
from tests.cuda import sample, stand_in
from tests.cuda.models import Training
from tests.helpers import FLOATS, PLAIN, tensor
from tests.ops.records import RECORDS
from tests.ops.test_records import gradients

both_targets = pytest.mark.parametrize("target", ["sm_80", "sm_90"])


@pytest.fixture
def real():
    return pytest.importorskip("cupy", reason="CuPy is not installed")


@pytest.fixture
def nvrtc(real):
    try:
        real.cuda.nvrtc.getVersion()
    except RuntimeError:
        pytest.skip("NVRTC is not installed")
    return real.cuda.nvrtc


@contextlib.contextmanager
def collected():
    """The sources that the block asks for. Nothing is compiled or run."""
    sources = {}

    def load(gpu, source, name):
        sources[source] = None
        return lambda *launch: None

    with stand_in.installed({}), pytest.MonkeyPatch.context() as patch:
        patch.setattr(Gpu, "load", load)
        yield sources


def together(sources):
    """One translation unit, to pay NVRTC's start-up once."""
    return "\n".join(
        f"namespace module{n} {{\n{re.sub(r'(?m)^KERNEL ', f'KERNEL module{n}_', source)}\n}}"
        for n, source in enumerate(sources)
    )


def test_a_kernel_from_each_file_compiles(nvrtc):
    with collected() as sources:
        Training("cuda").step()
        df.Tensor1D.zeros(3, device="cuda").argmax()
        df.Tensor1D.zeros(3, device="cuda").argsort()
        x = df.Tensor2D.zeros(32, 8, device="cuda")
        nn.attention(x, x, x, causal=True)
    # A generated module starts with the same comments as the others from its template.
    each_file = {tuple(re.findall(r"(?m)^// .*", source)): source for source in sources}
    assert len(each_file) == 12
    for source, target in zip(each_file.values(), itertools.cycle(["sm_80", "sm_90"])):
        assert compiler.compiled(nvrtc, source, target).startswith(b"\x7fELF")


@pytest.mark.slow
@both_targets
def test_every_kernel_compiles(target, nvrtc, rng, monkeypatch):
    with collected() as sources:
        for dtype in (df.F32, df.F64, df.F16, df.BF16):
            sample.work(dtype)
        for record in RECORDS:
            shapes = max(record.shapes, key=lambda case: sum(map(np.prod, case)))
            for dtype in [*FLOATS, *[df.I64] * record.takes_integers]:
                operands = [tensor(np.ones(shape), dtype, "cuda") for shape in shapes]
                result = record.run(*operands)
                if dtype in FLOATS and not record.is_constant:
                    gradients(record, operands, np.ones(result.shape))
    if nvrtc.getVersion() >= (12, 9):  # optimizing them all would take many minutes
        monkeypatch.setattr(compiler, "OPTIONS", (*compiler.OPTIONS, "--Ofast-compile=max"))
    sources = list(sources)
    assert len(sources) > 500
    for first in range(0, len(sources), 25):
        compiler.compiled(nvrtc, together(sources[first : first + 25]), target)


def test_pointwise_code_moves_whole_vectors_and_rounds_each_step(nvrtc):
    a, b = inputs(2)
    single = np.dtype(np.float32)
    source = map_source(
        Program(a * b + a / b), single, [(single, ())] * 3, Walk(1, 4, ("ONE",) * 3), "map"
    )
    ptx = compiler.compiled(nvrtc, source, "compute_80").decode()
    for wanted in (
        "ld.global.v4.f32",
        "st.global.v4.f32",
        "mul.rn.f32",
        "add.rn.f32",
        "div.rn.f32",
    ):
        assert wanted in ptx
    assert not re.search(r"fma\.|\.ftz|\.approx|\.f64|\.local", ptx)


def test_a_compiler_error_shows_the_log(nvrtc):
    with pytest.raises(df.DeviceError, match='"missing" is undefined'):
        compiler.compiled(nvrtc, "int f() { return missing; }", "sm_80")


def test_the_stand_in_has_only_names_that_cupy_has(real):
    def check(ours, theirs):
        for name, part in vars(ours).items():
            if isinstance(part, SimpleNamespace):
                check(part, getattr(theirs, name))
            elif isinstance(part, type):
                methods = [n for n in vars(part) if n[0] != "_" and not n.startswith("check_")]
                assert all(hasattr(getattr(theirs, name), each) for each in methods), name
            else:
                assert callable(getattr(theirs, name))

    with stand_in.installed():
        check(stand_in.cupy, real)


def test_cupys_views_are_numpys(machine, rng):
    device, host = resolve("tests", "cuda"), np.arange(24, dtype=np.float32).reshape(4, 1, 6)
    arrays = (device, device.from_host(host, host.dtype)), (PLAIN, host)

    def part():
        start, stop = (rng.choice([None, -(10**30), 10**30, *range(-8, 9)]) for _ in "12")
        return slice(start, stop, rng.choice([None, 1, -1, 2, -3, 10**30]))

    def described(device, array, index, order):
        view = device.index(array, index).transpose(order)
        view = device.broadcast(device.reshape(view, (1, *view.shape)), (2, *view.shape))
        steps = [stride for size, stride in zip(view.shape, view.strides) if size > 1]
        offset = device.address(view) - device.address(array)
        return view.shape, view.dtype is host.dtype, view.size and (steps, offset)

    for _ in range(500):
        index = (part(), None, 0, part()) if rng.random() < 0.5 else (part(), ..., part())
        order = tuple(rng.permutation(3).tolist())
        found, expected = (described(*each, index, order) for each in arrays)
        assert found == expected, index
