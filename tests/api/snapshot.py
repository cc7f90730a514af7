"""The public API as sorted lines, each of which is one promise."""

import ast
import re

from tests.api import surface
from tests.api.compatibility import keeps
from tests.api.sources import text
from tests.api.surface import Member
from tests.helpers import ROOT

PATH = ROOT / "tests" / "api" / "snapshot.txt"
_STRUCTURAL = re.compile(r"\b(Protocol|TypedDict)\b")  # a private class whose members users rely on


def lines():
    found, used = set(), []
    for module in surface.modules():
        for name, each in surface.exports(module).items():
            found.update(_lines(f"{module}.{name}", each, False, used))
            # A stub gives the types, and the source still gives the defaults.
            if (stub := surface.exports(module, stubs=True)[name]) != each:
                found.update(_lines(f"{module}.{name}", stub, True, used))
    for name, each in surface.unnamed_types(used, stubs=True):
        if not surface.is_class(each) or _STRUCTURAL.search(" ".join(map(text, each.last.bases))):
            found.update(_lines(f"type {name}", each, True, []))
    found.update(f"mypy code {code}" for code in surface.error_codes())
    found.update(f"variable {name}" for name in surface.environment_variables())
    return sorted(found)


def _lines(path, found, stubs, used):
    """Adds to `used` whatever may name a type."""
    if isinstance(found, str):
        yield f"{path}: module"
    elif surface.is_class(found):
        parameters, bases = surface.header(found, stubs)
        used += parameters + bases
        yield f"{path}: class{surface.class_suffix(parameters, bases)}{_decorators(found.last)}"
        for name, member in surface.members(found, stubs).items():
            yield from _member_lines(f"{path}.{name}", member, used)
    else:
        yield from _member_lines(path, Member(found, {}), used)


def _member_lines(path, member, used):
    for statement in surface.declarations(member):
        used.append(statement)
        if isinstance(statement, ast.FunctionDef):
            returns = f" -> {text(statement.returns)}" if statement.returns else ""
            yield f"{path}({text(statement.args)}){returns}{_decorators(statement)}"
        else:
            yield path + surface.variable_suffix(statement)


def _decorators(statement):
    return "".join(f"  {each}" for each in surface.decorators(statement))


def breaks(old, new):
    """The old lines whose promise no new line keeps."""
    successors = {}
    for line in new:
        successors.setdefault(_subject(line), []).append(line)
    return [
        line
        for line in sorted(set(old) - set(new))
        if not any(keeps(line, each, new) for each in successors.get(_subject(line), ()))
    ]


def difference(old, new):
    """What has changed, for a reviewer; or nothing."""
    gone, added = set(old) - set(new), set(new) - set(old)
    broken = set(map(_subject, breaks(old, new)))
    widened = set(map(_subject, gone)) - broken
    marked = sorted(
        [(_subject(line), f"- {line}") for line in sorted(gone)]
        + [(_subject(line), f"+ {line}") for line in sorted(added)],
        key=lambda entry: entry[0],
    )
    sections = {
        "BROKEN, for users' programs:": broken,
        "WIDENED, so that every old use still works:": widened,
        "ADDED, and so promised for ever:": set(map(_subject, added)) - broken - widened,
    }
    return "\n\n".join(
        "\n".join([title, *[line for subject, line in marked if subject in subjects]])
        for title, subjects in sections.items()
        if subjects
    )


def _subject(line):
    return re.split(r"[(:=]", line)[0].strip()
