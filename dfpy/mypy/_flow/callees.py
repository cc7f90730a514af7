"""What a call calls, and which argument a user's function takes the tape of."""

from collections.abc import Sequence
from dataclasses import dataclass

from mypy import nodes
from mypy.types import CallableType, FunctionLike, Instance, TupleType, Type, get_proper_type

from dfpy.mypy._flow import table, typed
from dfpy.mypy._internals import CheckedModule, member_type, subexpressions
from dfpy.mypy._tensors import MODULE

_READING_BUILTINS = frozenset({"bool", "float", "format", "int", "len", "print", "repr", "str"})


@dataclass(frozen=True)
class Callee:
    fullname: str  # of its definition; empty if that is unknown
    signatures: Sequence[CallableType]
    definition: nodes.SymbolNode | None = None
    instance: Instance | None = None  # the object, if the call is of its `__call__`

    @property
    def is_dfpy(self) -> bool:
        return self.fullname.startswith("dfpy.")

    @property
    def is_builtin(self) -> bool:
        return self.fullname.startswith(("builtins.", "typing.", "typing_extensions."))


def resolve(module: CheckedModule, callee: nodes.Expression) -> Callee:
    """Go by the declaration, since mypy's type for a callee has its type variables filled in."""
    declared, node = module.type_of(callee), None
    if isinstance(callee, nodes.RefExpr) and callee.node is not None:
        node = callee.node
        if isinstance(node, nodes.FuncDef | nodes.OverloadedFuncDef | nodes.Decorator):
            declared = node.type
    elif isinstance(callee, nodes.MemberExpr):
        receiver = get_proper_type(module.type_of(callee.expr))
        if isinstance(receiver, FunctionLike) and receiver.is_type_obj():
            node = _member(receiver.type_object(), callee.name)
        elif owners := typed.instances(receiver):
            node = _member(owners[0].type, callee.name)
            if isinstance(node, nodes.FuncDef | nodes.OverloadedFuncDef):
                declared = member_type(owners[0], callee.name)

    if objects := typed.instances(declared):
        node = _member(objects[0].type, "__call__")
        signatures = _signatures(member_type(objects[0], "__call__"))
        return Callee(node.fullname if node else "", signatures, node, objects[0])
    return Callee(node.fullname if node else "", _signatures(declared), node)


def _member(owner: nodes.TypeInfo, name: str) -> nodes.SymbolNode | None:
    symbol = owner.get(name)
    return symbol.node if symbol else None


def _signatures(given: Type | None) -> list[CallableType]:
    functions = [each for each in typed.union_items(given) if isinstance(each, FunctionLike)]
    # A constructor stores its arguments, like a list.
    return [item for each in functions if not each.is_type_obj() for item in each.items]


def takes_tape(module: CheckedModule, callee: Callee, position: int, keyword: str | None) -> bool:
    """Whether a user's function is declared to take the tape of this argument."""
    for signature in callee.signatures:
        if keyword:
            parameter = signature.argument_by_name(keyword)
        else:
            parameter = signature.argument_by_position(position)
        if parameter is None or parameter.name in table.BORROWED_KEYWORDS:
            continue
        if typed.has_any_tape(parameter.typ) and not typed.has_any_tape(signature.ret_type):
            continue
        if typed.is_taped_tensor(parameter.typ) or typed.is_split_tape(parameter.typ):
            return not _visibly_borrows(module, callee.definition, parameter.name)
    return False


def _visibly_borrows(
    module: CheckedModule, node: nodes.SymbolNode | None, name: str | None
) -> bool:
    """The function's body only borrows the parameter, or returns it as it is.

    Bodies in other modules are not consulted: mypy's cache does not hold them, so the verdict would
    depend on the cache.
    """
    function = node.func if isinstance(node, nodes.Decorator) else node
    if not isinstance(function, nodes.FuncDef):
        return False
    home = function.info.module_name if function.info else function.fullname.rpartition(".")[0]
    if home not in ("", module.tree.fullname):  # a nested function has no module in its name
        return False

    expressions = subexpressions(function.body)
    borrowed = [each.expr for each in function.body.body if isinstance(each, nodes.ReturnStmt)]
    for each in expressions:
        if isinstance(each, nodes.MemberExpr) and each.name in table.BORROWING_MEMBERS:
            borrowed.append(each.expr)
        elif isinstance(each, nodes.CallExpr):
            called = getattr(each.callee, "name", "")
            reads = called in table.CONSTANT | table.BORROWS_ARGUMENTS | _READING_BUILTINS
            borrowed += [
                argument
                for argument, keyword in zip(each.args, each.arg_names)
                if reads or keyword in table.BORROWED_KEYWORDS
            ]
    uses = [each for each in expressions if isinstance(each, nodes.NameExpr) and each.name == name]
    return bool(uses) and all(use in borrowed for use in uses)


def layer_computes(layer: Type, seen: frozenset[str] = frozenset()) -> bool:
    """Whether a module surely does more than take a view of its input, or detach it."""
    proper = get_proper_type(layer)
    if isinstance(proper, TupleType):
        return any(layer_computes(item, seen) for item in proper.items)
    if not isinstance(proper, Instance) or not proper.type.has_base(MODULE):
        return False
    info = proper.type
    if info.fullname.startswith("dfpy."):
        if info.name == "Sequential":
            return any(layer_computes(item, seen) for item in proper.args)
        return info.name not in table.VIEWS and info.fullname != MODULE
    if info.fullname in seen:
        return False
    # A user's layer: it is generic in the tape, and it has weights or layers to compute with.
    signatures = _signatures(member_type(proper, "__call__"))
    held = [
        symbol.node.type
        for base in info.mro
        for symbol in base.names.values()
        if isinstance(symbol.node, nodes.Var) and symbol.node.type
    ]
    return any(typed.is_taped_tensor(each.ret_type) for each in signatures) and any(
        typed.is_tensor(each) or layer_computes(each, seen | {info.fullname}) for each in held
    )
