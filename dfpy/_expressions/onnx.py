"""Rewrites an expression in ONNX's operators and a device's primitives."""

from functools import cache

from dfpy._expressions.functions import FUNCTIONS
from dfpy._expressions.lowering import lower
from dfpy._expressions.machine import Format
from dfpy._expressions.nodes import Expr, rewrite, with_arguments


def in_operators(value: Expr, form: Format) -> Expr:
    """Each function gives way to its ONNX form or, if it has none, to its body."""

    def replace(node: Expr, arguments: list[Expr]) -> Expr:
        function = FUNCTIONS.get(node.operation)
        if function is None or function.onnx is None:
            return with_arguments(node, arguments)
        return in_operators(function.onnx(*arguments), form)

    return rewrite(lower([value], form, _with_forms()), replace)[0]


@cache
def _with_forms() -> frozenset[str]:
    return frozenset(name for name, function in FUNCTIONS.items() if function.onnx)
