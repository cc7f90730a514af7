"""`grad` and its relatives, typed by calling `f` on `x` with a tape."""

from mypy.errorcodes import ARG_TYPE
from mypy.messages import format_type_bare
from mypy.nodes import ARG_POS, LambdaExpr
from mypy.plugin import CheckerPluginInterface, FunctionSigContext, MethodSigContext
from mypy.typeops import make_simplified_union
from mypy.types import CallableType, Instance, Type

from dfpy._spec import errors, rules
from dfpy.mypy._call import Call, Refused
from dfpy.mypy._hooks import CALLABLES, Rule
from dfpy.mypy._internals import class_named
from dfpy.mypy._operands import alternatives
from dfpy.mypy._rules.containers import through
from dfpy.mypy._sizes import DYN
from dfpy.mypy._tensors import (
    NONE_TAPE,
    OWNED_TAPE,
    StaticTensor,
    any_rank_type,
    as_tensor,
    fullname_of,
    retaped,
)

_F, _X, _V = range(3)  # the positions of a transform's arguments


class _Transform(Rule):
    def signature(self, context: FunctionSigContext | MethodSigContext) -> CallableType:
        """A lambda cannot be annotated, so it is told the type of its parameter."""
        loose, (f, x, *_) = super().signature(context), context.args
        if not (f and x and isinstance(f[0], LambdaExpr)):
            return loose
        api = context.api
        given = map(as_tensor, alternatives(api.get_expression_type(x[0])))
        parameter = make_simplified_union([_owned(api, each) if each else DYN for each in given])
        anything = api.named_generic_type("builtins.object", [])
        function = api.named_generic_type("builtins.function", [])
        wanted = CallableType([parameter], [ARG_POS], [None], anything, function)
        return loose.copy_modified(arg_types=[wanted, *loose.arg_types[1:]])


def _grad(call: Call) -> Type:
    x = call.tensor(_X)
    call.fallback = x.type
    rules.check_one_output(call.operation, _output(call, x).dims or ())
    return x.type


def _vjp(call: Call) -> Type:
    x = call.tensor(_X)
    call.fallback = x.type
    _check_vector(call, x, _output(call, x))
    return x.type


def _jvp(call: Call) -> Type:
    x = call.tensor(_X)
    y = _output(call, x)
    call.fallback = retaped(call.api, y, x.tape)
    _check_vector(call, x, x)
    return call.fallback


def _jacobian(call: Call) -> Type:
    x = call.tensor(_X)
    return _square(call, _output(call, x), x)


def _hessian(call: Call) -> Type:
    x = call.tensor(_X)
    rules.check_one_output(call.operation, _output(call, x).dims or ())
    return _square(call, x, x)


def _square(call: Call, rows: StaticTensor, x: StaticTensor) -> Type:
    if rows.dims is None or x.dims is None:
        return any_rank_type(call.api, x.tape, x.dtype)
    return call.result(x, rules.jacobian(call.operation, rows.dims, x.dims))


def _output(call: Call, x: StaticTensor) -> StaticTensor:
    call.check_floats(x)
    (f, *_) = call.types(_F) or [DYN]
    returned = through(call, f, _owned(call.api, x), f"f of {call.operation}")
    y = as_tensor(alternatives(returned)[0])
    if y is None:
        got = format_type_bare(returned, call.api.options)
        raise Refused(errors.off_argument_tape(call.operation, got), ARG_TYPE)
    if fullname_of(y.tape) == NONE_TAPE:
        raise errors.off_argument_tape(call.operation, "an untaped tensor")
    call.check_floats(y)
    return y


def _check_vector(call: Call, x: StaticTensor, like: StaticTensor) -> None:
    v = call.tensor(_V)
    if v.may_be_taped:
        raise errors.taped_operand(call.operation, x.may_be_taped)
    call.check_same_dtype(like.dtype, v.dtype)
    call.check_same_shape(like, v)


def _owned(api: CheckerPluginInterface, x: StaticTensor) -> Type:
    return retaped(api, x, Instance(class_named(api, OWNED_TAPE), []))


for _check in (_grad, _vjp, _jvp, _jacobian, _hessian):
    _name = _check.__name__.lstrip("_")
    CALLABLES[f"dfpy._transforms.{_name}"] = _Transform(_check, _name, takes_anything=True)
