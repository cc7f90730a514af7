"""Losses."""

from mypy.errorcodes import ARG_TYPE
from mypy.types import Type

from dfpy._spec import layers, rules
from dfpy.mypy._call import Call, Refused
from dfpy.mypy._hooks import function
from dfpy.mypy._tensors import StaticTensor, is_any

_MODULE = "dfpy.nn._losses"


@function(_MODULE, "mse", "rmse", "mae", "huber", "smooth_l1", "binary_cross_entropy_with_logits")
def pointwise_loss(call: Call) -> Type:
    prediction, target = _operands(call)
    call.check_untaped(prediction, target)
    call.check_same_shape(prediction, target)
    return call.fallback


@function(_MODULE, "kl_div")
def loss_of_distributions(call: Call) -> Type:
    pointwise_loss(call)
    if (shape := call.tensor(0).dims) is not None:
        layers.check_classes(call.operation, shape)
    return call.fallback


@function(_MODULE, "cross_entropy")
def cross_entropy(call: Call) -> Type:
    logits, target = _operands(call)
    if logits.dims is None or target.dims is None:
        (call.check_indices if target.is_never_float else call.check_untaped)(logits, target)
    elif target.is_never_float or len(target.dims) != len(logits.dims):
        call.check_indices(logits, target)
        rules.cross_entropy(logits.dims, target.dims)
    else:
        if any(call.is_whole_number(t) and not is_any(t) for t in call.types("ignore_index")):
            raise Refused(layers.nothing_to_ignore(), ARG_TYPE)
        loss_of_distributions(call)
    return call.fallback


def _operands(call: Call) -> tuple[StaticTensor, StaticTensor]:
    prediction, target = call.tensor(0), call.tensor("target")
    call.expect_rank(prediction, 0)
    call.check_floats(prediction)
    return prediction, target
