"""Results that a careless form would get wrong, and batch sizes that a careless file would keep."""

import numpy as np
import pytest

import dfpy as df
from dfpy import nn
from tests.export.running import normal
from tests.helpers import tensor

INF, NAN = float("inf"), float("nan")


def model_of(code):
    return lambda x: eval(code, {"df": df, "nn": nn, "x": x, "n": x.shape[0], "INF": INF})


@pytest.mark.parametrize(("dtype", "error"), [(df.F32, 2e-6), (df.F64, 1e-14)])
@pytest.mark.parametrize("name", ["expm1", "log1p", "log2", "rational_tanh", "lgamma", "digamma"])
def test_a_composed_function_keeps_its_relative_accuracy(name, dtype, error, export):
    if "gamma" in name:  # whose terms cancel near their zeros, so they are held to 64 ulp
        error = max(error, 64 * 2.0**-52)
    sizes = np.geomspace(1e-30, 1e30, 1200)
    x = tensor([*sizes, *-sizes[sizes < 0.2], -0.9, 0, -1, -200, 88.5, INF, -INF, NAN], dtype)
    export(model_of(f"x.{name}()"), df.ones_like(x)).check(x, error=0, relative=error)


def test_log2_is_exact_at_powers_of_two(export):
    x = tensor(2.0 ** np.arange(-100, 100))
    export(model_of("x.log2()"), x).check(x, error=0)


@pytest.mark.parametrize(
    "code",
    [
        *("x.softmax()", "x.log_softmax()", "x.logsumexp(1)", "x.nan_to_num()", "x.sign()"),
        *("x.relu()", "x.clamp(-1, 1)", "x.clamp(1)", "x.maximum(0)", "x.minimum(x.flip())"),
        *("x.ne(x)", "x.where(x.gt(0), -1)", "x ** 0.5", "x.tril()"),
    ],
)
def test_infinities_and_nan(code, export):
    x = tensor([[-INF, -INF, -INF], [0, -INF, 2], [NAN, 1, -3]])
    export(model_of(code), df.ones_like(x)).check(x, error=1e-6)


@pytest.mark.parametrize(
    "code",
    [
        "x.gt(0).where(x.lt(1), x.gt(2))",
        "x.gt(0).lt(x.gt(1)), x.gt(0).eq(True), x.gt(0).tril(), x.gt(0).roll(1, 0)",
        "x.astype(df.I64).clamp(-1, 0), (x * 2.0**40).astype(df.I64).maximum(2**33)",
        "df.unary_map(x, lambda a: 3), df.unary_map(x, lambda a: a)",
        "df.binary_map(x, x.flip(), lambda a, b: df.scalar.where((a < b) & (b != 1), a**b, 2))",
        "x.detach() * 2, x.trace().exp(), df.jit(lambda t: t.sin())(x)",
        "df.zeros_like(x).normalize(eps=0) + x.normalize(eps=0)",
        "x.astype(df.F16).astype(df.F32), df.Tensor0D.new(2.5).astype(df.I64).astype(df.F32)",
        "x.normalize(eps=1), x.batch_norm(x[0], x[1].abs(), eps=1), x.leaky_relu(2)",
        "x.gt(0).pad(1, 2, axis=0, value=True), x.gt(0).pad(0, 1, axis=1)",
        "x, x, df.ones_like(x), df.Tensor1D.new([1, 2]).lgamma()",
        "x[-9::-1], x[:, 10**30 :: -(10**30)], x[1, None, -1], x.roll(10**30, 1)",
    ],
)
def test_an_unusual_program(code, export, rng):
    export(model_of(code), normal(rng, 4, 3)).check(normal(rng, 4, 3), error=1e-5, relative=1e-5)


def test_the_same_tensor_given_twice_and_held_is_three_things(export, rng):
    x, y, z = (normal(rng, 3) for _ in "xyz")
    export(lambda a, b: a - b * x, (x, x)).check(y, z)


@pytest.mark.parametrize(
    "code",
    [
        "x.reshape(n * 3, 4).softmax().reshape(n, 12)",
        "x.reshape(3, n, 4).sum(0), x.reshape(-1), x.reshape(4, 3, n)",
        "x + df.arange(n, dtype=df.F32).reshape(n, 1, 1).expand(n, 3, 4)",
        "df.arange(n, 3 * n + 1, 2), df.arange(0.5, n), df.Tensor2D.zeros(2 * n, n)",
        "x.sum(0) / n, x.mean(), x.var(0), x.batch_norm(), x * df.Tensor3D.full(n, 3, 4, value=n)",
        "(x.flatten(1) @ x.flatten(1).T).tril().reshape(n * n).reshape(n, n, 1)",
        "nn.cross_entropy(x[:, 0] @ x[:, 1].T, df.arange(n)), df.arange(n).one_hot(n)",
        "x[1:] - x[:-1], x[::2].flatten(1), x[:4], x[-1], x[n - 1], x.flip(0), x.roll(4, 0)",
        "df.concat(x, x.exp()).chunk(2)[1], df.stack([x, x]), x.argmax(), x.gt(1).any(0)",
        "x.scatter_add(x[:, 0, 0].gt(0).astype(df.I64), n + 1), x.take(df.arange(n).flip())",
        "nn.attention(x, x, x, key_mask=x[..., 0].gt(0), causal=True)",
        "x.pad(1, 2, axis=0), x.pad(2, 0, axis=-1, value=1.5), x.pad(0, n, axis=1)",
        "x.max_pool2d(2), x.avg_pool2d(2), x.upsample(scale_factor=2)",
        "x * (1 / n), x[: (n + 1) // 2], df.arange(0, n, 0.1)",
    ],
)
@pytest.mark.parametrize("given", [1, 3, 4])
def test_a_dynamic_batch(code, given, export, rng):
    exported = export(model_of(code), normal(rng, given, 3, 4), dynamic_batch=True)
    for batch in (1, 2, 3, 4, 7, 12, 33):
        exported.check(normal(rng, batch, 3, 4))


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("x.exp() if n == 1 else x.sin()", "are not those at batch = 20"),
        ("x.exp() if n > 15 else x", "are not those at batch = 20"),
        ("(x, x) if n > 2 else x", "are not those at batch = 20"),
        ("df.stack([x[i] for i in range(n)])", "are not those at batch = 20"),
        ("x.leaky_relu(n)", "are not those at batch = 20"),
        ("x.take(list(range(n)))", "are not those at batch = 20"),
        ("x.reshape(20, 3)", "fails at batch = 1.*ShapeError"),
    ],
)
def test_what_cannot_follow_the_batch_is_refused(code, words, export, rng):
    with pytest.raises(df.ExportError, match=words):
        export(model_of(code), normal(rng, 20, 3), dynamic_batch=True)


def test_only_some_inputs_have_a_batch(export, rng):
    def model(weight, x):
        return x @ weight, x.flatten()

    exported = export(model, (normal(rng, 3, 2), normal(rng, 3, 3)), dynamic_batch=(False, True))
    exported.check(normal(rng, 3, 2), normal(rng, 7, 3))
    ports = exported.session.get_inputs() + exported.session.get_outputs()[:1]
    assert [port.shape for port in ports] == [[3, 2], ["batch", 3], ["batch", 2]]
