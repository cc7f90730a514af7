"""However Python's state changes between calls, a jitted step gives what the plain one gives."""

import sys
import types
import warnings

import numpy as np
import pytest

import dfpy as df
from tests.jit.scripts import script


def numbers_in(seen):
    if isinstance(seen, df.Tensor):
        return seen.numpy().ravel().tolist()
    if isinstance(seen, list | tuple):
        return [len(seen), *(number for each in seen for number in numbers_in(each))]
    return [seen]


def run(source, jit):
    """What the script saw, and how often the Python of its step ran."""
    module, runs, earlier = types.ModuleType("random_script"), [], sys.getprofile()
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, module.__name__, module)
        exec(compile(source, "random_script.py", "exec"), vars(module))
        df.seed(0)
        sys.setprofile(lambda frame, event, _: event == "call" and runs.append(frame.f_code))
        try:
            seen = [number for each in module.script(jit) for number in numbers_in(each)]
        finally:
            sys.setprofile(earlier)
    return seen, sum(code.co_qualname == "script.<locals>.step" for code in runs)


@pytest.mark.parametrize(
    "seeds", [range(40), pytest.param(range(40, 1000), marks=pytest.mark.slow)], ids=str
)
def test_the_jitted_step_follows_random_changes(seeds):
    warned = calls = runs = 0
    for seed in seeds:
        source = script(seed)
        with warnings.catch_warnings():  # a script may lose a gradient with no help from jit
            warnings.simplefilter("ignore", df.LostGradientWarning)
            expected, eager_runs = run(source, lambda f: f)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", df.DfpyWarning)
            actual, jitted_runs = run(source, df.jit)
        np.testing.assert_allclose(actual, expected, 1e-3, 1e-3, err_msg=f"{seed}:\n{source}")
        warned, calls, runs = warned + bool(caught), calls + eager_runs, runs + jitted_runs
    print(f"{warned} of {len(seeds)} scripts warned; {calls - runs} of {calls} calls were replays")
    assert warned < 0.2 * len(seeds)
    assert runs < calls / 2  # most are replays, or running eagerly would pass
