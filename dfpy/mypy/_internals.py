"""Everything that the plugin needs from mypy beyond its plugin interface."""

from mypy.checker import TypeChecker
from mypy.errors import ErrorInfo
from mypy.lookup import lookup_fully_qualified
from mypy.nodes import ARG_POS, Context, Expression, TempNode, TypeInfo
from mypy.plugin import CheckerPluginInterface
from mypy.subtypes import find_member
from mypy.types import FunctionLike, Instance, Type, get_proper_type


def _checker(api: CheckerPluginInterface) -> TypeChecker:
    assert isinstance(api, TypeChecker)
    return api


def class_named(api: CheckerPluginInterface, fullname: str) -> TypeInfo:
    symbol = lookup_fully_qualified(fullname, _checker(api).modules)
    node = symbol.node if symbol else None
    assert isinstance(node, TypeInfo), fullname
    return node


def type_of(api: CheckerPluginInterface, expression: Expression) -> Type:
    """The type of an expression that mypy has already checked."""
    return _checker(api).lookup_type_or_none(expression) or api.get_expression_type(expression)


def try_call(
    api: CheckerPluginInterface, callee: Type, argument: Type, context: Context
) -> tuple[Type, list[ErrorInfo]]:
    """The type of `callee(argument)`, and the errors that the call would have."""
    checker = _checker(api)
    # Otherwise the type that our caller expects would steer the inference of this call.
    checker.expr_checker.type_context.append(None)
    try:
        with checker.msg.filter_errors(save_filtered_errors=True) as watcher:
            given = TempNode(argument, context=context)
            result, _ = checker.expr_checker.check_call(callee, [given], [ARG_POS], context)
    finally:
        checker.expr_checker.type_context.pop()
    return result, [error for error in watcher.filtered_errors() if error.severity == "error"]


def first_parameters(callee: Type) -> list[Type]:
    """The type of the first parameter in each signature of a function or callable object."""
    proper = get_proper_type(callee)
    if isinstance(proper, Instance):
        proper = get_proper_type(find_member("__call__", proper, proper, is_operator=True))
    signatures = proper.items if isinstance(proper, FunctionLike) else []
    return [each.arg_types[0] for each in signatures if each.arg_types and each.min_args <= 1]
