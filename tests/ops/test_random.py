"""The random stream, the distributions made from it, and the derivatives of gamma samples."""

import mpmath
import numpy as np
import pytest
from scipy import special, stats

import dfpy as df
from dfpy._backends import CPU
from dfpy._core.backward import backward_pass
from dfpy._core.primitive import Layout
from dfpy._core.value import leaf
from dfpy._ops.random import Random
from dfpy._ops.views import accumulate
from tests.helpers import FLOATS, PLAIN, output_of, tensor

CONCENTRATIONS = [1e-3, 0.05, 0.7, 1, 2.5, 40, 3e3, 1e6]


def test_the_stream_is_philox(device):
    """The published answer of Philox4x32-10 for a key and a counter of zeros."""
    words = np.array([0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8])
    key = device.full((4,), 0, np.dtype(np.int64))
    found = device.to_host(device.run(Random("uniform", Layout((100,), np.dtype(np.float32))), key))
    np.testing.assert_array_equal(found[:4] * 2**24, words >> 8)


@pytest.mark.parametrize("size", [0, 1, 65, 1025, 70_001])
@pytest.mark.parametrize("dtype", FLOATS)
def test_devices_draw_the_same_numbers(dtype, size):
    def draws(make):
        return [make(size, rng=5, dtype=dtype, device=device).numpy() for device in (CPU, PLAIN)]

    np.testing.assert_array_equal(*draws(df.Tensor1D.rand))
    np.testing.assert_allclose(*draws(df.Tensor1D.randn), atol=16 * np.finfo(FLOATS[dtype]).eps)


def test_no_result_depends_on_the_number_of_threads():
    script = """
        import hashlib, dfpy as df
        x = df.Tensor3D.randn(301, 7, 101, rng=0)
        w = df.Tensor1D.rand(101, rng=1)
        y = x.trace().dropout(rng=2).normalize(weight=w).batch_norm().softmax()
        grads = y.std((0, 2)).sum().backward()
        print(hashlib.sha256(grads[x].numpy().tobytes() + grads[w].numpy().tobytes()).hexdigest())
    """
    assert output_of(script, DFPY_NUM_THREADS=1) == output_of(script, DFPY_NUM_THREADS=3)


@pytest.mark.parametrize("dtype", [df.F32, df.F64])
def test_normal_numbers_have_the_right_body_and_tails(dtype):
    x = df.Tensor1D.randn(4_000_000, rng=0, dtype=dtype).numpy()
    assert stats.kstest(x[:100_000], "norm").pvalue > 1e-3
    assert abs(np.corrcoef(x[:200_000:2] ** 2, x[1:200_000:2] ** 2)[0, 1]) < 0.015
    for edge in (2, 3, 4):
        expected = 2 * x.size * special.ndtr(-edge)
        assert abs((abs(x) > edge).sum() - expected) < 4 * expected**0.5


@pytest.mark.parametrize("count", [2, 7, 1000, 3 * 2**30, 2**32])
def test_random_integers_are_even_in_their_high_and_low_digits(count):
    x = df.Tensor1D.randint(1_000_000, low=-5, high=count - 5, rng=0).numpy() + 5
    assert 0 <= x.min() <= x.max() < count
    bins = min(count, 1024)
    for digits in (x * bins // count, x % bins):
        assert stats.chisquare(np.bincount(digits, minlength=bins)).pvalue > 1e-3


@pytest.mark.parametrize("count", [1, 3, 1000, 2**31 + 1, 2**32 - 1, 2**32])
def test_the_extreme_draws_give_the_ends_of_the_range(count, monkeypatch):
    monkeypatch.setitem(CPU.kernels, Random, lambda *_: np.tile([0, 1 - 2**-53], 5000))
    assert set(df.Tensor1D.randint(10_000, low=4, high=4 + count).tolist()) == {4, 3 + count}


@pytest.mark.parametrize("size", [60, 70_001])
@pytest.mark.parametrize("low", [-(2**63), 2**53 + 1, 2**63 - 3])
def test_random_integers_keep_every_bit(low, size, device):
    def draw():
        return df.Tensor1D.randint(size, low=low, high=low + 3, rng=0, device=device)

    jitted = df.jit(draw)
    for x in (draw(), jitted(), jitted()):
        assert x.dtype is df.I64
        assert set(x.tolist()) == {low, low + 1, low + 2}


def test_random_integers_follow_the_seed_and_are_new_at_each_jitted_call(device):
    def draw():
        return df.Tensor2D.randint(4, 50, high=1000, device=device)

    def three(f):
        df.seed(3)
        return [f().tolist() for _ in range(3)]

    first, second, third = three(draw)
    assert first != second != third
    assert three(df.jit(draw)) == [first, second, third]


def test_dropout_drops_only_in_training():
    x = df.Tensor1D.ones(100_000)
    assert x.dropout().min().item() == x.trace().dropout(training=False).min().item() == 1
    for dropped in (x.trace().dropout(0.1, rng=0), x.dropout(0.1, rng=0, training=True)):
        assert (dropped.numpy() == 0).mean() == pytest.approx(0.1, abs=0.004)
    assert x.trace().dropout().tolist() != x.trace().dropout().tolist()


@pytest.mark.parametrize("a", CONCENTRATIONS)
def test_gamma_samples_and_their_slopes_are_unbiased(a):
    x = df.Tensor1D.full(10_000, value=a, dtype=df.F64)
    samples = x.trace().sample_gamma(3, rng=0)
    # Half of the samples for the least concentration are below the least float.
    floor, quantiles = special.gammainc(a, 1e-300), special.gammainc(a, samples.numpy() / 3)
    above = quantiles[quantiles > floor]
    assert len(above) / len(x) == pytest.approx(1 - floor, abs=0.02)
    assert stats.kstest(above, "uniform", (floor, 1 - floor)).pvalue > 1e-3
    slopes = samples.sum().backward()[x].numpy()
    assert abs(slopes.mean() - 3) < 4 * stats.sem(slopes)


def test_devices_draw_the_same_gamma_samples():
    a = np.tile([*CONCENTRATIONS, 0, -1, np.inf, np.nan], 50)
    ours, plain = (tensor(a, df.F64, on).sample_gamma(rng=0).numpy() for on in (CPU, PLAIN))
    np.testing.assert_allclose(ours, plain, 1e-12, 1e-300)
    np.testing.assert_array_equal(np.isnan(ours), ~((a > 0) & (a < np.inf)))
    assert np.isnan(tensor([1, 2]).sample_gamma(-1).numpy()).all()


def test_extreme_concentrations_have_finite_slopes():
    x = tensor([1e-38, 1e-10, 1e12, 3e38])
    assert x.trace().sample_gamma(rng=0).sum().backward()[x].tolist() == pytest.approx(
        [0, 0, 1, 1], abs=1e-5
    )


def derivatives(x, orders):
    """The samples, then their derivatives, each from a recorded reverse pass."""
    samples = x.trace().sample_gamma(rng=3)
    tape, node, value = samples._tape, x._value.node, samples._value
    yield value.data
    for _ in range(orders):
        ones = leaf(np.ones(x.shape), x.device)
        value = backward_pass(
            list(tape.records), value.node, ones, [node], tape.record, accumulate
        )[node]
        yield value.data


def log_quantile(a, like_a, like_log):
    """The logarithm of the sample at `a` with the same quantile as another, by Newton's method."""

    def below(a, y):
        x = mpmath.exp(y)
        density = mpmath.exp(a * y - x - mpmath.loggamma(a))
        return density / a * mpmath.hyp1f1(1, a + 1, x, maxterms=10**6), density

    target, y = below(like_a, like_log)[0], like_log
    for _ in range(3):
        quantile, density = below(a, y)
        y -= (quantile - target) / density
    return y


@pytest.mark.parametrize("a", CONCENTRATIONS)
def test_three_derivatives_of_gamma_samples_match_the_incomplete_gamma_function(a):
    found = np.array(list(derivatives(df.Tensor1D.full(2000, value=a, dtype=df.F64), 3))).T
    ranked = found[np.argsort(found[:, 0])]
    ranked = ranked[ranked[:, 0] > 1e-200]
    for x, *slopes in ranked[[0, len(ranked) // 3, -1]]:
        with mpmath.workdps(70):
            start, step = mpmath.mpf(a), mpmath.mpf(a) * mpmath.mpf(10) ** -14
            near = [log_quantile(start + k * step, start, mpmath.log(x)) for k in (-1, 0, 1, 2)]
            differences = list(map(mpmath.exp, near))
            for order, slope in enumerate(slopes, 1):
                differences = np.diff(differences) / step
                # A large concentration's higher derivatives are what is left of terms that cancel.
                error = {"rel": 1e-8, "abs": 1e-8 * a ** (-order / 2 + 0.5) * (a > 1)}
                assert slope == pytest.approx(float(differences[0]), **error)
