"""Modules, and the layers that hold a matrix."""

from dataclasses import replace

from mypy.plugin import MethodContext
from mypy.types import Instance, Type, TypeVarType, UnionType, UnpackType, get_proper_type

from dfpy._spec import errors, indexing, rules
from dfpy._spec.axes import check_sizes
from dfpy._spec.sizes import Dims
from dfpy.mypy._call import Call
from dfpy.mypy._hooks import function
from dfpy.mypy._internals import class_named
from dfpy.mypy._sizes import DYN, size_of_type, type_of_size
from dfpy.mypy._tensors import MODULE, derives, fullname_of, short_name

LINEAR = "dfpy.nn._linear.Linear"
EMBEDDING = "dfpy.nn._embedding.Embedding"
_DTYPE = "dfpy._dtypes.DType"


def new_layer(call: Call, layer: str, sizes: Dims, *others: Type) -> Type:
    """An instance of `layer`, whose first type arguments are sizes."""
    info = class_named(call.api, layer)
    call.fallback = Instance(info, [*[DYN] * len(sizes), *others])
    check_sizes(call.operation, sizes)
    if derives(call.dtype(), ["dfpy._dtypes.Int", "dfpy._dtypes.Bool"]):
        raise errors.needs_floats(call.operation, short_name(call.dtype()))
    return Instance(info, [*(type_of_size(call.api, size) for size in sizes), *others])


@function(MODULE, "astype")
def converted_module(call: Call) -> Type:
    assert isinstance(call.context, MethodContext)
    return _converted(call, call.context.type)


def _converted(call: Call, given: Type) -> Type:
    """A layer's type with the call's float type in place of its own."""
    proper = get_proper_type(given)
    if isinstance(proper, UnpackType):
        return UnpackType(_converted(call, proper.type))
    if isinstance(proper, UnionType):
        return UnionType([_converted(call, item) for item in proper.items])
    if isinstance(proper, TypeVarType) and derives(proper.upper_bound, [MODULE]):
        return _converted(call, proper.upper_bound)
    if derives(given, ["dfpy._dtypes.Float"]) or fullname_of(given) == _DTYPE:
        return call.dtype()
    if not isinstance(proper, Instance):
        return given
    info = proper.type
    if not (info.has_base(MODULE) or info.fullname == "builtins.tuple"):
        return given
    is_users = not info.fullname.startswith(("dfpy.", "builtins."))
    if is_users and not any(derives(each.upper_bound, [_DTYPE]) for each in info.defn.type_vars):
        return call.instance(MODULE)  # its annotations name the float type that it had
    return proper.copy_modified(args=[_converted(call, each) for each in proper.args])


@function("dfpy.nn._linear", "Linear")
def new_linear(call: Call) -> Type:
    sizes = call.size("in_features"), call.size("out_features")
    return new_layer(call, LINEAR, sizes, call.dtype())


@function(LINEAR, "__call__", operation="Linear")
def linear(call: Call) -> Type:
    x = call.tensor(0)
    in_features, out_features, dtype = call.layer_arguments(LINEAR)
    call.expect_rank(x, x.rank)
    call.check_same_dtype(x.dtype, dtype)
    if x.dims is None:
        return call.fallback
    return call.result(
        x, rules.linear(x.dims, size_of_type(in_features), size_of_type(out_features))
    )


@function("dfpy.nn._embedding", "Embedding")
def new_embedding(call: Call) -> Type:
    sizes = call.size("num_embeddings"), call.size("embedding_dim")
    return new_layer(call, EMBEDDING, sizes, call.dtype())


@function(EMBEDDING, "__call__", operation="Embedding")
def embedding(call: Call) -> Type:
    ids = call.tensor(0)
    count, width, dtype = call.layer_arguments(EMBEDDING)
    rows = replace(ids, dtype=dtype)
    call.expect_rank(rows, None if ids.dims is None else len(ids.dims) + 1)
    call.check_index_type(ids)
    if ids.dims is None:
        return call.fallback
    table = size_of_type(count), size_of_type(width)
    return call.result(rows, indexing.take(call.operation, table, ids.dims, 0))
