"""A Ctrl-C or a fork in the middle of a trace leaves dfpy whole. Each runs in a new process."""

import os
import signal

import pytest

from tests.helpers import output_of

pytestmark = pytest.mark.skipif(
    not hasattr(signal, "setitimer") or not hasattr(os, "fork"), reason="needs timers and fork"
)

START = """
    import os, random, signal, sys, threading, time, warnings
    import dfpy as df
    from dfpy import nn

    warnings.simplefilter("ignore")
    random.seed(0)
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    layer, x = nn.Linear(4, 4), df.Tensor2D.ones(2, 4)
    expected = layer(x).tolist()
"""


def test_eager_code_works_wherever_an_interrupt_lands():
    # Python delivers a signal as a function starts or a call in C ends, so those are tried.
    script = """
    def interrupted(at):
        def count(frame, event, _):
            if event in ("call", "c_return") and next(events) == at:
                raise KeyboardInterrupt

        events = iter(range(10**9))
        step = df.jit(lambda x: state.update(y=layer(x)))
        try:
            sys.setprofile(count)
            step(x)
        except KeyboardInterrupt as error:
            kept.append(error)  # as a notebook does
        finally:
            sys.setprofile(None)
        return step, next(events)

    state, kept, sys.unraisablehook = {}, [], lambda _: None
    interrupted(-1)
    for at in random.sample(range(interrupted(-1)[1]), 150):
        step, _ = interrupted(at)
        assert nn.Linear(2, 2)(df.Tensor1D.ones(2)).shape == (2,)
        assert layer(x).tolist() == expected
        assert all((y - layer(x)).abs().max().item() < 1e-6 for y in state.values())
        state.clear()
        step(x)
        assert (state["y"] - layer(x)).abs().max().item() < 1e-6
    print(len(kept) > 100)
    """
    assert output_of(START + script) == "True"


@pytest.mark.parametrize("is_cold", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_no_interrupt_is_lost(is_cold, tmp_path):
    script = """
    def f(x):
        signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-4, 1e-3))
        while True:
            x = x + 1

    sys.unraisablehook = lambda error: os._exit(3)
    for _ in range(300):
        try:
            df.jit(f)(x)
        except KeyboardInterrupt:
            pass
    print(df.jit(lambda x: x + 1)(x).sum().item())
    """
    settings = {"DFPY_CACHE_DIR": tmp_path} if is_cold else {}
    assert output_of(START + script, timeout=120, **settings) == "16.0"


@pytest.mark.parametrize("work", ["df.jit(f)(x)", "df.jit(layer)(x)", "df.explain(f, x).text()"])
def test_a_child_forked_while_another_thread_traces(work):
    script = f"""
    def f(x):
        return (x @ x.T).tanh().sum()

    def keep_tracing():
        while not done:
            {work}

    {work}
    done, codes = False, set()
    threading.Thread(target=keep_tracing).start()
    for _ in range(10):
        time.sleep(0.01)
        if not (child := os.fork()):
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(20)
            {work}
            os._exit(layer(x).tolist() != expected)
        codes.add(os.waitpid(child, 0)[1])
    done = True
    print(codes)
    """
    assert output_of(START + script) == "{0}"
