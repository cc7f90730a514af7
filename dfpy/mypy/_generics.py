"""Size arithmetic at the edges of users' own generic functions and classes."""

from collections.abc import Callable, Sequence

from mypy.expandtype import expand_type
from mypy.nodes import Decorator, FuncDef, OverloadedFuncDef, SymbolNode, TypeInfo
from mypy.plugin import (
    AnalyzeTypeContext,
    AttributeContext,
    CheckerPluginInterface,
    FunctionContext,
    FunctionSigContext,
    MethodContext,
    MethodSigContext,
)
from mypy.typeops import get_type_vars
from mypy.types import (
    AnyType,
    CallableType,
    FunctionLike,
    Instance,
    TupleType,
    Type,
    TypeAliasType,
    TypeVarId,
    TypeVarType,
    UnionType,
    get_proper_type,
)

from dfpy._spec.sizes import UNKNOWN, Dim, differ
from dfpy.mypy._sizes import (
    DYN,
    MUL,
    is_size_variable,
    size_of_expression,
    size_of_type,
    size_type,
    type_of_size,
)
from dfpy.mypy._tensors import fullname_of


def analyze_product(context: AnalyzeTypeContext) -> Type:
    """Give `Mul[A, B]` its one spelling, so that it is the same type as `Mul[B, A]`."""
    factors = [context.api.analyze_type(argument) for argument in context.type.args]
    if len(factors) != 2:
        context.api.fail("Mul takes two sizes, as in Mul[Batch, Seq]", context.context)
        return DYN
    if not all(map(_is_resolved, factors)):
        return context.api.named_type(MUL, factors)
    return size_type(size_of_type(factors[0]) * size_of_type(factors[1]), context.api.named_type)


def analyze_alias(context: AnalyzeTypeContext) -> Type:
    """An alias's arguments are put in as they come, so its products must be spelled anew."""

    def respell(product: Type) -> Type:
        size = size_of_type(product)
        is_ready = all(map(_is_resolved, _parts(product)))
        return size_type(size, context.api.named_type) if is_ready else product

    return _replace_products(context.api.analyze_type(context.type), respell)


def _is_resolved(given: Type) -> bool:
    """False while mypy is still reading the definition, or if this is an alias's own variable."""
    return size_of_type(given) is not UNKNOWN or isinstance(get_proper_type(given), AnyType)


def signatures_of(node: SymbolNode | None) -> list[CallableType]:
    if isinstance(node, TypeInfo):
        node = node.get_method("__init__")
    if isinstance(node, Decorator):
        node = node.func
    declared = node.type if isinstance(node, FuncDef | OverloadedFuncDef) else None
    return declared.items if isinstance(declared, FunctionLike) else []


def takes_sizes(signature: CallableType) -> bool:
    return any(is_size_variable(t) or has_product(t) for t in signature.arg_types)


def gives_products(signature: CallableType) -> bool:
    return has_product(signature.ret_type)


def bind_sizes(context: FunctionSigContext | MethodSigContext) -> CallableType:
    """Solve size variables as dfpy's constructors do: `28 * 28` is 784, and an `int` is `Dyn`."""
    signature = context.default_signature
    free = {variable.id for variable in signature.variables}
    integer = context.api.named_generic_type("builtins.int", [])
    solved: dict[TypeVarId, Type] = {}
    parameters = list(signature.arg_types)
    sizes: dict[TypeVarId, Dim] = {}
    for position, (declared, given) in enumerate(zip(signature.arg_types, context.args)):
        variable = get_proper_type(declared)
        if isinstance(variable, TypeVarType) and is_size_variable(variable) and len(given) == 1:
            size = size_of_expression(context.api, given[0])
            if variable.id not in free:
                is_right = not differ(size, size_of_type(variable))
            else:
                earlier = sizes.get(variable.id, UNKNOWN)
                is_right = not differ(size, earlier)
                if earlier is UNKNOWN:
                    sizes[variable.id] = size
            if is_right:
                parameters[position] = integer
    elsewhere = {v.id for p in parameters for v in get_type_vars(_without_products(p, free))}
    for variable_id, size in sizes.items():
        if size is not UNKNOWN or variable_id not in elsewhere:
            solved[variable_id] = type_of_size(context.api, size)

    # A product cannot be matched against a size, so such a parameter takes any size.
    in_products = {v.id for p in parameters for v in get_type_vars(p)} & free - elsewhere
    solved = dict.fromkeys(in_products, DYN) | solved
    bound = expand_type(signature.copy_modified(arg_types=parameters), solved)
    return bound.copy_modified(
        arg_types=[
            _multiplied_out(context.api, _without_products(p, free)) for p in bound.arg_types
        ],
        variables=[variable for variable in signature.variables if variable.id not in solved],
    )


def multiply_out(context: FunctionContext | MethodContext) -> Type:
    return _multiplied_out(context.api, context.default_return_type)


def multiply_out_attribute(context: AttributeContext) -> Type:
    return _multiplied_out(context.api, context.default_attr_type)


def _multiplied_out(api: CheckerPluginInterface, given: Type) -> Type:
    """Once its variables are known, `Mul[4, 8]` is 32."""
    return _replace_products(given, lambda product: type_of_size(api, size_of_type(product)))


def _without_products(given: Type, free: set[TypeVarId]) -> Type:
    return _replace_products(
        given, lambda product: DYN if any(v.id in free for v in get_type_vars(product)) else product
    )


def has_product(given: Type) -> bool:
    proper = get_proper_type(given)
    return fullname_of(proper) == MUL or any(map(has_product, _parts(given)))


def _parts(given: Type) -> Sequence[Type]:
    if isinstance(given, TypeAliasType) and given.is_recursive:
        return ()
    proper = get_proper_type(given)
    if isinstance(proper, TupleType | UnionType):
        return proper.items
    return proper.args if isinstance(proper, Instance) else ()


def _replace_products(given: Type, replace: Callable[[Type], Type]) -> Type:
    proper = get_proper_type(given)
    if not has_product(given):
        return given
    if fullname_of(proper) == MUL:
        return replace(proper)
    parts = [_replace_products(part, replace) for part in _parts(given)]
    if isinstance(proper, Instance):
        return proper.copy_modified(args=parts)
    return proper.copy_modified(items=parts) if isinstance(proper, TupleType) else UnionType(parts)
