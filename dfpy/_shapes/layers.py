"""What the plugin and the run time both say of a container's layers."""

from dfpy._errors import OutOfRangeError


def no_such_layer(position: object, count: int) -> OutOfRangeError:
    return OutOfRangeError(f"index: there is no layer {position} among {count}. They count from 0.")
