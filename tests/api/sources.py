"""Finds definitions in dfpy's source, as mypy sees it.

The source is only parsed, so the result depends neither on the Python version nor on the extras.
"""

import ast
from functools import cache
from typing import NamedTuple

from tests.helpers import ROOT

_TRUE_TO_MYPY = {"TYPE_CHECKING", "MYPY"}


class Definition(NamedTuple):
    """The statements that define a name, with any overloads or setter, and its docstring."""

    module: str
    statements: list[ast.stmt]
    doc: str

    @property
    def last(self):
        return self.statements[-1]


@cache
def path_of(module, stubs=False):
    """With `stubs`, a module's `.pyi` file if it has one."""
    base = ROOT.joinpath(*module.split("."))
    paths = [base.with_suffix(".pyi")] * stubs + [base.with_suffix(".py"), base / "__init__.py"]
    return next(filter(lambda path: path.exists(), paths), None)


@cache
def _parsed(path, module):
    tree = ast.parse(path.read_text(encoding="utf-8"))
    for node in ast.walk(tree):
        for field in ("annotation", "returns"):
            if getattr(node, field, None):
                setattr(node, field, _unquoted(getattr(node, field)))
        if isinstance(node, ast.AnnAssign) and getattr(node.annotation, "id", "") == "TypeAlias":
            node.value = _unquoted(node.value)
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            node.module = module  # where to look it up, wherever the node is moved to
    return tree


def tree_of(module, stubs=False):
    return _parsed(path_of(module, stubs), module)


def text(node):
    """Some versions of Python write `tuple[*Ts,]`."""
    return ast.unparse(node).replace(",]", "]")


def rebuilt(node, replacement):
    """A copy of a tree, in which each node that has a `replacement` gives way to it."""
    if isinstance(node, list):
        return [rebuilt(each, replacement) for each in node]
    if not isinstance(node, ast.AST):
        return node
    return replacement(node) or type(node)(
        **{field: rebuilt(value, replacement) for field, value in ast.iter_fields(node)}
    )


def _unquoted(annotation):
    def replacement(node):
        match node:
            case ast.Constant(str(quoted)):
                return ast.parse(quoted, mode="eval").body
            case ast.Name() | ast.Subscript(ast.Name("Literal" | "Annotated")):
                return node
        return None

    return rebuilt(annotation, replacement)


def _mypy_takes(test):
    match test:
        case ast.UnaryOp(ast.Not(), operand):
            return not _mypy_takes(operand)
        case ast.BoolOp(ast.Or(), values):
            return any(map(_mypy_takes, values))
    return ast.unparse(test).rpartition(".")[2] in _TRUE_TO_MYPY


def _flattened(body):
    for statement in body:
        if isinstance(statement, ast.If):
            yield from _flattened(
                statement.body if _mypy_takes(statement.test) else statement.orelse
            )
        else:
            yield statement


def _bound_by(statement, owner):
    """The names that a statement defines; with an `owner`, the attributes that it sets on that."""
    match statement:
        case ast.FunctionDef(name) | ast.ClassDef(name) if not owner:
            return [name]
        case ast.AnnAssign(target):
            targets = [target]
        case ast.Assign(targets):
            targets = [each for target in targets for each in getattr(target, "elts", [target])]
        case _:
            return []
    paths = [ast.unparse(target).rpartition(".") for target in targets]
    return [name for prefix, _, name in paths if prefix == owner and name.isidentifier()]


def defined_in(body, module, owner=""):
    """A variable's docstring is the string that follows it."""
    found, statements = {}, list(_flattened(body))
    for statement, following in zip(statements, [*statements[1:], None]):
        match statement, following:
            case ast.FunctionDef() | ast.ClassDef(), _:
                doc = ast.get_docstring(statement)
            case _, ast.Expr(ast.Constant(str())):
                doc = ast.get_docstring(ast.Module([following], []))
            case _:
                doc = ""
        for name in _bound_by(statement, owner):
            earlier = found.get(name, Definition(module, [], ""))
            found[name] = Definition(
                module, [*earlier.statements, statement], earlier.doc or doc or ""
            )
    return found


@cache
def defined_by(module, stubs=False):
    return defined_in(tree_of(module, stubs).body, module)


@cache
def resolve(module, name, stubs=False):
    """A name's `Definition`; or its dotted path, if it is a module; or `None`, if not dfpy's."""
    if module.partition(".")[0] != "dfpy":
        return None
    if found := defined_by(module, stubs).get(name):
        return found
    if path_of(f"{module}.{name}"):
        return f"{module}.{name}"
    for statement in _flattened(tree_of(module, stubs).body):
        if not isinstance(statement, ast.Import | ast.ImportFrom):
            continue
        for alias in statement.names:
            if alias.name == "*":
                return resolve(statement.module, name, stubs)
            if (alias.asname or alias.name) == name:
                if isinstance(statement, ast.ImportFrom):
                    return resolve(statement.module, alias.name, stubs)
                return alias.name if path_of(alias.name) else None
    return None
