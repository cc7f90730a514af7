"""Replaces functions by their bodies, until only a device's primitives are left."""

from collections.abc import Sequence
from functools import cache

from dfpy._expressions.functions import FUNCTIONS
from dfpy._expressions.machine import DOUBLE, SINGLE, Format
from dfpy._expressions.nodes import Expr, inputs, rewrite, substitute, with_arguments


def lower(outputs: Sequence[Expr], form: Format, supplied: frozenset[str]) -> list[Expr]:
    """`supplied` names the functions that the device has itself."""

    def replace(node: Expr, arguments: list[Expr]) -> Expr:
        if node.operation not in FUNCTIONS or node.operation in supplied:
            return with_arguments(node, arguments)
        body = _body(node.operation, int(node.number), len(arguments), form, supplied)
        return substitute([body], dict(enumerate(arguments)))[0]

    return rewrite(outputs, replace)


@cache
def _body(name: str, order: int, arity: int, form: Format, supplied: frozenset[str]) -> Expr:
    function = FUNCTIONS[name]
    if function.wide_precision and form == SINGLE:
        wide = DOUBLE._replace(precision=function.wide_precision)
        body = _body(name, order, arity, wide, supplied)
        return Expr("narrow", *rewrite([body], _widen))
    settings = {"order": order} if order else {}
    return lower([function.body(form, *inputs(arity), **settings)], form, supplied)[0]


def _widen(node: Expr, arguments: list[Expr]) -> Expr:
    if node.operation == "constant":
        return Expr("wide_constant", number=node.number)
    return Expr("widen", node) if node.operation == "input" else with_arguments(node, arguments)
