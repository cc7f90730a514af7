"""Where a value is kept: a variable, or an attribute or constant subscript of one."""

from __future__ import annotations

from typing import Final, NamedTuple

from mypy import nodes
from mypy.types import Type

from dfpy.mypy._flow.typed import derives, instances

# Containers that give back what was stored, where a user's `__getitem__` may make a new tensor.
_PLAIN_CONTAINERS: Final = frozenset(
    {
        "builtins.dict",
        "builtins.list",
        "builtins.tuple",
        "typing.Mapping",
        "typing.Sequence",
        "typing._TypedDict",
    }
)
_KEYWORDS: Final = {"builtins.True": "True", "builtins.False": "False", "builtins.None": "None"}


class Place(NamedTuple):
    root: nodes.Var | nodes.Expression  # an expression holds its own value for one statement
    steps: tuple[str, ...] = ()  # as they are written: ".h", "[0]"

    @property
    def is_temporary(self) -> bool:
        return not isinstance(self.root, nodes.Var)

    def attribute(self, name: str) -> Place:
        return Place(self.root, (*self.steps, f".{name}"))

    def item(self, key: object) -> Place:
        return Place(self.root, (*self.steps, f"[{key}]"))

    def is_within(self, other: Place) -> bool:
        return self.root is other.root and self.steps[: len(other.steps)] == other.steps

    def __str__(self) -> str:
        if not isinstance(self.root, nodes.Var):
            return "this value"
        name = self.root.name.rstrip("'")  # mypy marks a redefined variable so
        return f"`{name}{''.join(self.steps)}`"


def constant(expression: nodes.Expression) -> str | None:
    """The text of a literal."""
    match expression:
        case nodes.IntExpr() | nodes.StrExpr():
            return repr(expression.value)
        case nodes.UnaryExpr(op="-", expr=nodes.IntExpr(value=value)):
            return repr(-value)
        case nodes.NameExpr():
            return _KEYWORDS.get(expression.fullname)
    return None


def is_stored_attribute(owner: Type | None, name: str) -> bool:
    """Not a property or descriptor, which may give a new tensor each time."""
    symbols = [each.type.get(name) for each in instances(owner)]
    return bool(symbols) and all(
        symbol is not None
        and isinstance(symbol.node, nodes.Var)
        and not any(each.type.get("__get__") for each in instances(symbol.node.type))
        for symbol in symbols
    )


def is_plain_container(given: Type | None) -> bool:
    return derives(given, "typing._TypedDict") or any(
        each.type.fullname in _PLAIN_CONTAINERS or each.type.is_named_tuple
        for each in instances(given)
    )
