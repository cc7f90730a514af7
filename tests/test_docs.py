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


@pytest.fixture(scope="module")
def messages(mypy):
    """One run of mypy, with each block as a module."""
    for name, block in BLOCKS.items():
        (mypy.folder / f"{name}.py").write_text(block)
    return mypy.run(*(f"{name}.py" for name in BLOCKS))


@pytest.mark.parametrize("name", BLOCKS)
def test_a_block_runs_and_type_checks(name, messages):
    exec(compile(BLOCKS[name], name, "exec"), {"__name__": name})
    other_files = {f"{other}.py" for other in BLOCKS if other != name}
    assert [message for message in messages if message.file not in other_files] == []


def test_the_readme_quotes_the_real_message(mypy):
    (message,) = mypy.check(BLOCKS["readme_0"].replace("Linear(128, 10)", "Linear(127, 10)"))
    assert f"error: {message.text}  [{message.code}]" in (ROOT / "README.md").read_text()
