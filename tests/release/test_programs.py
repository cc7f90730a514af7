"""Each release's manual, examples and typed programs run today, and pass mypy as they were set up.

They come from git's history, so these tests need a full clone.
"""

import shutil

import pytest

from tests.helpers import ROOT, run_python
from tests.release.commits import RELEASES, check_out

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", params=RELEASES)
def release(request, tmp_path_factory):
    """That commit's tree, with today's package in place of its own."""
    folder = tmp_path_factory.mktemp("release")
    check_out(request.param, folder)
    shutil.rmtree(folder / "dfpy")
    shutil.copytree(ROOT / "dfpy", folder / "dfpy")
    return folder


@pytest.mark.parametrize(
    "tests", ["tests/docs/test_programs.py", "tests/examples", "tests/typing/test_programs.py"]
)
def test_its_programs_pass_its_own_checks(release, tests):
    done = run_python("-m", "pytest", "-q", tests, cwd=release, timeout=900, PYTHONPATH=release)
    assert done.returncode == 0, done.stdout[-5000:]
