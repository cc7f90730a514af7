"""A method may gain parameters only in a way that leaves the overrides of a release valid."""

import pytest

from tests.helpers import ROOT
from tests.typing.checking import Mypy

pytestmark = pytest.mark.slow

OVERRIDES = (ROOT / "tests/release/overrides.py").read_text()
TODAY = """

class Partly(nn.Module):
    def adapt(self) -> list[str]:
        return super().load("adapter.npz", strict=False).missing


def today(model: nn.Module, exact: Exact) -> None:
    assert_type(model.load_state_dict({}, strict=False).extra, list[str])
    assert_type(model.load("model.npz", rename={"q": ("qkv", 0)}), None)
    exact.load("model.npz", strict=False)
"""


@pytest.mark.parametrize("has_plugin", [True, False])
def test_a_releases_overrides_pass_mypy(has_plugin, tmp_path):
    mypy, source = Mypy(tmp_path, cold=not has_plugin), OVERRIDES + TODAY
    if not has_plugin:
        (tmp_path / "mypy.ini").write_text("[mypy]\nstrict = true\nfollow_imports = silent\n")
    errors = [(each.line, each.code) for each in mypy.check(source) if each.severity == "error"]
    assert errors == [(source.count("\n"), "call-arg")]  # that override has no `strict`
