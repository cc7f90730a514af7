"""Every Python block in the manual runs and passes mypy."""

import re

import pytest

from tests.helpers import ROOT
from tests.typing.checking import Mypy

BLOCKS = {
    f"{page.stem.lower()}_{number}": block
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")))
    for number, block in enumerate(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))
}


@pytest.fixture(scope="module")
def mypy(tmp_path_factory):
    return Mypy(tmp_path_factory.mktemp("docs"))


@pytest.mark.parametrize("name", BLOCKS)
def test_a_block_runs_and_type_checks(name, mypy):
    exec(compile(BLOCKS[name], name, "exec"), {"__name__": name})
    assert mypy.check(BLOCKS[name], f"{name}.py") == []


def test_the_readme_quotes_the_real_message(mypy):
    (message,) = mypy.check(BLOCKS["readme_0"].replace("Linear(128, 10)", "Linear(127, 10)"))
    assert f"error: {message.text}  [{message.code}]" in (ROOT / "README.md").read_text()
