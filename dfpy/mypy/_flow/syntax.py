"""Questions that the syntax tree answers alone."""

from collections.abc import Iterator, Sequence

from mypy import nodes, patterns


def selects_a_case(condition: nodes.Expression) -> bool:
    """A test by which mypy narrows a union, an enum or a literal."""
    match condition:
        case nodes.ComparisonExpr(operators=["==" | "is" | "in"]):
            return True
        case nodes.CallExpr(callee=nodes.NameExpr(fullname="builtins.isinstance")):
            return True
    return False


def declared_names(
    statement: nodes.Statement | None, keyword: type[nodes.GlobalDecl | nodes.NonlocalDecl]
) -> Iterator[str]:
    """The names in `global` or in `nonlocal` statements, at any depth."""
    if isinstance(statement, keyword):
        yield from statement.names
    for child in _children(statement):
        yield from declared_names(child, keyword)


def _children(statement: nodes.Statement | None) -> Sequence[nodes.Statement | None]:
    match statement:
        case nodes.Block():
            return statement.body
        case nodes.FuncDef() | nodes.WithStmt():
            return [statement.body]
        case nodes.Decorator():
            return [statement.func]
        case nodes.OverloadedFuncDef():
            return [*statement.items, statement.impl]
        case nodes.ClassDef():
            return [statement.defs]
        case nodes.IfStmt():
            return [*statement.body, statement.else_body]
        case nodes.ForStmt() | nodes.WhileStmt():
            return [statement.body, statement.else_body]
        case nodes.TryStmt():
            rest = [statement.else_body, statement.finally_body]
            return [statement.body, *statement.handlers, *rest]
        case nodes.MatchStmt():
            return statement.bodies
    return []


def captures(pattern: patterns.Pattern | None) -> list[nodes.NameExpr]:
    """The names that a `case` binds."""
    name: nodes.NameExpr | None = None
    parts: Sequence[patterns.Pattern | None] = ()
    match pattern:
        case patterns.AsPattern():
            name, parts = pattern.name, [pattern.pattern]
        case patterns.StarredPattern():
            name = pattern.capture
        case patterns.OrPattern() | patterns.SequencePattern():
            parts = pattern.patterns
        case patterns.MappingPattern():
            name, parts = pattern.rest, pattern.values
        case patterns.ClassPattern():
            parts = [*pattern.positionals, *pattern.keyword_values]
    return [*filter(None, [name]), *(each for part in parts for each in captures(part))]
