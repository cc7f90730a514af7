"""The API reference: a page for each public module, from its signatures and docstrings."""

import ast

from tests.api import surface
from tests.api.sources import text, tree_of
from tests.api.surface import Member
from tests.helpers import ROOT

FOLDER = ROOT / "docs" / "reference"
_NOTICE = "<!-- Written from the docstrings by `python -m tests.api --update`. -->"
_WIDTH = 100
# Those protocols only keep earlier overrides valid, and every layer that names one fits it.
_RECEIVERS = "self", "cls", "self: TakesMore", "self: _TakesLengths"
_INDEX = """# API reference

| Module | What it holds |
|---|---|
{modules}

## Reading the signatures

- Parameters before `/` are positional-only, and those after `*` are keyword-only.
- `H` and `H2` stand for a tape, `E` and `E2` for an element type, `S` for a shape, and `T` for a
  whole tensor type. `A` to `D`, `In` and `Out` stand for sizes.
- `Core`, `_Point`, `HasRef` and `Unranked` stand for any tensor, and `Saveable` for a class on
  these pages that has `state_dict`.
- A result of `Any`, or with `Any` for its shape, gets its exact type from the mypy plugin.
- Whatever is not on these pages is internal, and may change.

These aliases appear in signatures, and cannot be imported:

```pyi
{aliases}
```"""


def pages():
    """The text of each file, by its name."""
    found, rows, used = {}, [], []
    for module in surface.modules():
        page = _Page(module)
        found[f"{module}.md"] = page.blocks
        used += page.used
        rows.append(f"| [`{module}`]({module}.md) | {page.doc.splitlines()[0]} |")
    aliases = [
        f"{name} = {text(statement.value)}"
        for name, each in surface.unnamed_types(used)
        for statement in surface.declarations(Member(each, {}))
        if not surface.is_class(each) and not isinstance(statement.value, ast.Call)
    ]
    found["README.md"] = [_INDEX.format(modules="\n".join(rows), aliases="\n".join(aliases))]
    return {name: "\n\n".join([_NOTICE, *blocks]) + "\n" for name, blocks in found.items()}


class _Page:
    def __init__(self, module):
        self.doc = ast.get_docstring(tree_of(module))
        self.used = []
        self._shown = {}  # the class under which each inherited member was first shown
        exports = {
            n: each for n, each in surface.exports(module).items() if not isinstance(each, str)
        }
        sizes = [name for name, each in exports.items() if surface.is_size_variable(each)]
        exports = {name: each for name, each in exports.items() if name not in sizes}
        contents = " · ".join(f"[`{name}`](#{_anchor(name, exports)})" for name in exports)
        self.blocks = [f"# `{module}`", self.doc, *[contents] * (len(exports) > 1)]
        if sizes:
            listed = ", ".join(f"`{name}`" for name in sizes)
            self.blocks.append(f"The type variables bound to `Size`: {listed}.")
        for name, each in exports.items():
            self.blocks.append(f"## `{name}`")
            if surface.is_class(each):
                self._add_class(name, each)
            else:
                self.blocks += [_fenced(self._signatures(name, Member(each, {}))), each.doc]

    def _add_class(self, name, found):
        members = surface.members(found)
        lines = [f"class {name}{surface.class_suffix(*surface.header(found))}"]
        for special, label in (("__init__", name), ("__call__", "__call__")):
            if special in members:
                lines += self._signatures(label, members[special])
        self.blocks += [_fenced(lines), found.doc]
        members.pop("__init__", None)
        if (call := members.pop("__call__", None)) and call.definition.doc:
            self.blocks.append(call.definition.doc)

        attributes, methods, shared, special = [], [], {}, []
        for key, member in members.items():
            definition = member.definition
            if not definition.doc:
                special += [f"`{key}`"] * isinstance(definition.last, ast.FunctionDef)
            elif not isinstance(definition.last, ast.FunctionDef):
                attributes.append(f"- `{self._signatures(key, member)[0]}`. {definition.doc}")
            elif (first := self._shown.setdefault(definition.last, name)) != name:
                shared.setdefault(first, []).append(f"`{key}`")
            else:
                signatures = _fenced(self._signatures(key, member))
                methods += [f"### `{name}.{key}`", signatures, definition.doc]
        self.blocks += ["\n".join(attributes)] * bool(attributes)
        self.blocks += [f"It also has {', '.join(special)}."] * bool(special)
        for first, keys in shared.items():
            self.blocks.append(f"{', '.join(keys)}: as on [`{first}`](#{first.lower()}).")
        self.blocks += methods

    def _signatures(self, name, member):
        """One signature stands for all its overloads, unless it is too loose to say anything."""
        *overloads, last = statements = list(surface.declarations(member))
        self.used += statements
        if not isinstance(last, ast.FunctionDef):
            return [name + surface.variable_suffix(last)]
        first = statements[0]
        if "property" in map(text, first.decorator_list):
            return [f"{name}: {text(first.returns)}" + "  # can be set" * bool(overloads)]
        types = [last.returns, *[each.annotation for each in last.args.posonlyargs]]
        is_loose = overloads and {"Any", "object"} & set(map(text, filter(None, types)))
        return [_signature(name, each) for each in (overloads if is_loose else [last])]


def _anchor(name, names):
    """Of two headings that differ only in case, the second has a number."""
    is_second = any(other.lower() == name.lower() and other < name for other in names)
    return name.lower() + "-1" * is_second


def _signature(name, function):
    given = function.args
    positional = [*given.posonlyargs, *given.args]
    defaults = [None] * (len(positional) - len(given.defaults)) + given.defaults
    parts = list(map(_parameter, positional, defaults))
    parts[len(given.posonlyargs) : len(given.posonlyargs)] = ["/"] * bool(given.posonlyargs)
    if given.vararg or given.kwonlyargs:
        parts.append("*" + (_parameter(given.vararg) if given.vararg else ""))
    parts += map(_parameter, given.kwonlyargs, given.kw_defaults)
    parts += ["**" + _parameter(given.kwarg)] if given.kwarg else []
    parts = [part for part in parts if part not in _RECEIVERS]

    is_constructor = function.name == "__init__"
    returns = "" if is_constructor else f" -> {text(function.returns)}"
    line = f"{name}({', '.join(parts)}){returns}"
    if len(line) > _WIDTH:
        line = f"{name}(\n" + "".join(f"    {part},\n" for part in parts) + f"){returns}"
    marks = [each for each in surface.decorators(function) if each != "@overload"]
    return "\n".join([*marks, line])


def _parameter(parameter, default=None):
    return text(parameter) + (f" = {text(default)}" if default else "")


def _fenced(lines):
    return "\n".join(["```pyi", *lines, "```"])
