"""The gamma family."""

from mypy.types import Type

from dfpy._spec.settings import polygamma_order
from dfpy.mypy._call import Call
from dfpy.mypy._hooks import method
from dfpy.mypy._rules.arithmetic import of_floats


@method("polygamma")
def polygamma(call: Call) -> Type:
    result = of_floats(call)
    if (order := call.literal("order")) is not None:
        polygamma_order(order)
    return result
