"""Methods that draw random numbers."""

from mypy.types import Type

from dfpy.mypy._call import Call
from dfpy.mypy._hooks import method
from dfpy.mypy._rules.arithmetic import check_alike, of_floats


@method("dropout", "sample_gamma")
def sample(call: Call) -> Type:
    result = of_floats(call)
    for scale in call.types("scale"):
        check_alike(call, call.receiver, scale)
    return result
