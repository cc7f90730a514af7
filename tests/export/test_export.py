"""Names, files, refusals, and what an export leaves behind."""

import functools
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import dfpy as df
from dfpy import nn, optim
from dfpy._backends import CPU
from dfpy._core.primitive import Primitive
from dfpy._ops.elementwise import Elementwise
from dfpy.export import to_onnx
from tests.export.running import Exported, normal
from tests.helpers import output_of


class Tied(nn.Module):
    def __init__(self):
        self.encoder = self.again = nn.Linear(3, 40, rng=0)

    def __call__(self, x):
        return (self.encoder(x) + self.again(x)) @ self.encoder.weight @ self.again.weight.T


def test_tied_weights_are_written_once_under_their_names(export, rng):
    model, x = Tied(), normal(rng, 2, 3)
    for given in (model, model.__call__, lambda x: model(x), df.jit(model)):
        exported = export(given, x, dynamic_batch=True)
        exported.check(normal(rng, 5, 3))
        assert exported.initializers == ["encoder.weight", "encoder.bias"]


def test_a_functions_modules_are_told_apart(export, rng):
    first, second = nn.Linear(3, 3), nn.Linear(3, 3)
    names = export(lambda x: second(first(x)), normal(rng, 2, 3)).initializers
    assert names == ["first.weight", "first.bias", "second.weight", "second.bias"]


def test_the_names_of_inputs_and_outputs(export, rng):
    def names(*arguments, **options):
        graph = export(*arguments, **options).proto.graph
        return [port.name for port in (*graph.input, *graph.output)]

    x, layer = normal(rng, 2, 3), nn.Linear(3, 3)
    assert names(layer, x) == ["input", "output"]
    assert names(lambda a, b: [b, b], (x, x)) == ["input_0", "input_1", "output_0", "output_1"]
    assert names(layer, x, input_names=["weight"], output_names=["Gemm_1"]) == ["weight", "Gemm_1"]


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (lambda x: x * x.sum().item(), "reads or tests"),
        (lambda x: x if x.detach().gt(0).any() else -x, "reads or tests"),
        (lambda x: x[int(x[:, 0].argmax())], "reads or tests"),
        (lambda x: df.Tensor2D.new(x.numpy()), "reads or tests"),
        (lambda x: df.Tensor2D.new(np.from_dlpack(x)), "reads or tests"),
        (lambda x: pickle.loads(pickle.dumps(x)), "reads or tests"),
        (lambda x: x + df.Tensor2D.randn(2, 3), "draws random numbers"),
        (lambda x: x.trace().dropout(), "draws random numbers"),
        (lambda x: df.grad(lambda t: t.normalize().sin().sum(), x), "derivatives"),
        (lambda x: x.trace().sum().backward()[x], "derivatives"),
    ],
)
def test_a_refusal_shows_the_users_line(model, words, path, rng):
    with pytest.raises(df.ExportError, match=words) as caught:
        to_onnx(model, normal(rng, 2, 3), path)
    assert f'"{__file__}", line {model.__code__.co_firstlineno}' in str(caught.value)
    assert list(path.parent.iterdir()) == []


def test_an_operation_without_a_form_is_refused_by_name(path, rng):
    class Novel(Primitive):
        name = "novel"

    with pytest.raises(df.ExportError, match="novel has no ONNX form"):
        to_onnx(lambda x: x._apply(Novel()), normal(rng, 3), path)


def test_weights_may_be_read_and_any_tensor_shown(export, rng):
    scale, shown = nn.parameter(df.Tensor0D.new(3)), []
    model = lambda x: shown.append(repr(x)) or x * scale.exp().item()  # noqa: E731
    export(model, normal(rng, 3)).check(normal(rng, 3))
    assert "<traced>" in shown[0]


@pytest.mark.parametrize("layer", [nn.BatchNorm1D(3), nn.Dropout()], ids=repr)
def test_training_is_refused_and_changes_nothing(layer, path, rng):
    x, before = normal(rng, 4, 3), {k: v.tolist() for k, v in layer.state_dict().items()}
    layer.mode = "train"
    df.seed(generator := np.random.default_rng(1))
    with pytest.raises(df.ExportError, match='mode = "eval"'):
        to_onnx(layer, x, path)
    assert {name: value.tolist() for name, value in layer.state_dict().items()} == before
    assert generator.random() == np.random.default_rng(1).random()


def test_other_changes_of_state_are_refused(path, rng):
    x, layer = normal(rng, 2, 3), nn.Linear(3, 3)
    grads, opt = layer(x.trace()).sum().backward(), optim.SGD(layer, lr=1)
    before = layer.bias.tolist()
    for change in (lambda: opt.update(grads), lambda: df.seed(0), layer.freeze):
        with pytest.raises(df.ExportError):
            to_onnx(lambda x, change=change: (change(), x)[1], x, path)
    assert (layer.bias.tolist(), opt.steps) == (before, 0)


def test_attributes_are_put_back_and_caches_stay_good(export, rng):
    mask = functools.cache(lambda: df.Tensor2D.ones(3, 3).tril())

    class Forgetful(nn.Module):
        def __call__(self, x):
            self.last = x @ mask()
            return self.last

    exported = export(model := Forgetful(), normal(rng, 2, 3), dynamic_batch=True)
    assert not hasattr(model, "last")
    exported.check(normal(rng, 4, 3))


def test_attributes_are_put_back_however_a_module_is_reached(export, rng):
    made_inside = functools.cache(lambda: nn.LeakyReLU(0.5))

    class Centring(nn.Module):
        mean = None

        def __call__(self, x):
            if self.mean is None:
                self.mean = x.mean()
            return made_inside()(x - self.mean.broadcast_like(x))

    models = [Centring()]
    exported = export(lambda x: models[0](x), normal(rng, 2, 3) + 100, dynamic_batch=True)
    assert models[0].mean is None
    exported.check(normal(rng, 4, 3))


LONG_SLICES = [slice(16), slice(-20, None), slice(8, None), slice(0, None, 9)]


@pytest.mark.parametrize("rows", [*LONG_SLICES, slice(-20, None, -1)])
def test_a_slice_that_is_longer_than_the_example(rows, export, rng):
    exported = export(lambda x: x[rows] * 2, normal(rng, 8, 3), dynamic_batch=True)
    for batch in (1, 8, 17, 64):
        exported.check(normal(rng, batch, 3))


def test_no_hook_outlasts_an_export(path, rng):
    def methods():
        return [dict(vars(kind)) for kind in (Elementwise, *type(CPU).__mro__)]

    before = methods()
    with pytest.raises(ZeroDivisionError):
        to_onnx(lambda x: 1 / 0, normal(rng, 3), path)
    assert methods() == before


def test_other_threads_compute_trace_and_export_meanwhile(export, path, rng):
    x, results = normal(rng, 3), []

    def elsewhere():
        other = Exported(lambda t: t.cos(), x, path.with_name("other.onnx"))
        return other.operators, df.jit(lambda t: t + t)(x).tolist(), x.dropout(1, training=True)

    with ThreadPoolExecutor(1) as pool:

        def model(t):
            results.extend(pool.submit(elsewhere).result())
            return t.sin()

        assert export(model, x).operators == ["Sin"]
        assert results[:2] == [["Cos"], (x + x).tolist()]
        with pytest.raises(df.ExportError, match="another thread"):
            to_onnx(lambda t: pool.submit(t.exp).result(), x, path)


def test_large_weights_go_beside_the_file(export, path, rng, monkeypatch):
    monkeypatch.setattr("dfpy.export._writing.MOST_EMBEDDED", 10_000)
    model = nn.Sequential(nn.Linear(50, 60), nn.Linear(60, 30))
    export(model, normal(rng, 2, 50)).check(normal(rng, 2, 50))
    assert path.stat().st_size < 2000 < path.with_name("model.onnx.data").stat().st_size


@pytest.mark.parametrize("most", [0, 2**30])
def test_a_failed_write_leaves_the_earlier_file(most, path, rng, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    path.write_bytes(b"earlier")
    monkeypatch.setattr("dfpy.export._writing.MOST_EMBEDDED", most)
    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(df.ExportError, match="No space left"):
        to_onnx(nn.Linear(30, 30), normal(rng, 30), path)
    assert (list(path.parent.iterdir()), path.read_bytes()) == ([path], b"earlier")


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ("3, x, path", df.OperandError, "module or a function"),
        ("f, x.numpy(), path", df.OperandError, "expected a tensor"),
        ("f, (), path", df.OperandError, "expected a tensor"),
        ("f, x.trace(), path", df.OperandError, "has a tape"),
        ("f, x, None", df.ArgumentError, "the path is None"),
        ("f, x, path.parent", df.ExportError, "not a regular file"),
        ("f, x, path / 'absent' / 'm.onnx'", df.ExportError, "cannot write"),
        ("lambda x: {'y': x}, x, path", df.ExportError, "flat tuple"),
        ("lambda x: (), x, path", df.ExportError, "flat tuple"),
        ("f, x, path, dynamic_batch='yes'", df.ArgumentError, "dynamic_batch"),
        ("f, x, path, dynamic_batch=[True, True]", df.ArgumentError, "dynamic_batch"),
        ("f, (x, x.T), path, dynamic_batch=True", df.ShapeError, "one batch size"),
        ("f, x.sum(), path, dynamic_batch=True", df.ShapeError, "one batch size"),
        ("f, x[:0], path, dynamic_batch=True", df.ShapeError, "one batch size"),
        ("f, x, path, input_names='x'", df.ArgumentError, "list of 1"),
        ("f, (x, x), path, output_names=['a', 'a']", df.ArgumentError, "2 different"),
        ("f, x, path, input_names=['output']", df.ArgumentError, "an input and an output"),
    ],
)
def test_bad_arguments(arguments, error, words, path, rng):
    scope = {"to_onnx": to_onnx, "f": lambda *xs: xs, "x": normal(rng, 2, 3), "path": path}
    with pytest.raises(error, match=words):
        eval(f"to_onnx({arguments})", scope)
    assert list(path.parent.iterdir()) == []


def test_a_missing_extra_names_the_command(path, rng, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(df.ExportError, match=r'pip install ".\[onnx\]"'):
        to_onnx(nn.ReLU(), normal(rng, 3), path)


def test_onnx_is_imported_only_to_export():
    assert output_of("import sys, dfpy.export; print('onnx' in sys.modules)") == "False"
