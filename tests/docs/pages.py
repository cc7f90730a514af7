"""Reads the manual: its programs, what it quotes of them, and its links.

docs/contributing.md gives the conventions.
"""

import re
from typing import NamedTuple

from tests.helpers import ROOT

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("**/*.md"))]
ONE_PROGRAM = "<!-- one program -->"

_FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
# The quote may come after some prose, but not after a heading or another block.
_BLOCK = re.compile(
    r"^```python\n(.*?)^```\n(?:(?:(?!```|#)[^\n]*\n)*```text\n(.*?)^```$)?",
    re.DOTALL | re.MULTILINE,
)


class Block(NamedTuple):
    code: str
    quote: str | None  # what it prints, or what mypy says of it

    @property
    def is_wrong(self):
        return self.quote is not None and self.quote.startswith("error: ")


class Program(NamedTuple):
    name: str  # a module's
    blocks: list  # only the last can be wrong

    @property
    def source(self):
        return "".join(block.code for block in self.blocks)

    @property
    def is_wrong(self):
        return self.blocks[-1].is_wrong


def name_of(page):
    return re.sub(r"\W", "_", str(page.relative_to(ROOT).with_suffix("")).lower())


def blocks_in(text):
    return [Block(*found.groups()) for found in _BLOCK.finditer(text)]


def programs_in(page):
    text, earlier = page.read_text(), []
    for number, block in enumerate(blocks_in(text)):
        if text.startswith(ONE_PROGRAM) and not block.is_wrong:
            earlier.append(block)
        else:
            yield Program(f"{name_of(page)}_{number}", [*earlier, block])
    if earlier:
        yield Program(f"{name_of(page)}_whole", earlier)


def fences_in(page):
    """The language and the contents of each fenced block."""
    return _FENCE.findall(page.read_text())


def prose_of(page):
    return _FENCE.sub("", page.read_text())


def spans_in(text):
    return re.findall(r"`([^`]+)`", text)


def links_in(page):
    """The targets of links and images, other than URLs."""
    without_code = re.sub(r"`[^`\n]*`", "", prose_of(page))
    return [link for link in re.findall(r"\]\(([^)\s]+)\)", without_code) if "://" not in link]


def anchors_in(page):
    """As GitHub makes them from the headings."""
    anchors = set(re.findall(r'<a (?:id|name)="(.+?)"', page.read_text()))
    for heading in re.findall(r"^#+ (.+)$", prose_of(page), re.MULTILINE):
        anchor = stem = re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")
        repeats = 0
        while anchor in anchors:
            repeats += 1
            anchor = f"{stem}-{repeats}"
        anchors.add(anchor)
    return anchors


def column_in(page, title):
    """The cells under `title`, in all of the page's tables."""
    for table in re.findall(r"(?:^\|.*\n)+", prose_of(page), re.MULTILINE):
        titles, _, *rows = (re.split(r" ?(?<!\\)\| ?", line) for line in table.splitlines())
        if title in titles:
            yield from (row[titles.index(title)].replace(r"\|", "|") for row in rows)
