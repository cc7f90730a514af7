"""What the tests of training share."""

import dfpy as df
from dfpy._core.state import commit
from dfpy._core.value import Value


def cubic_gradients(*parameters):
    loss = df.Tensor0D.zeros(dtype=parameters[0].dtype, device=parameters[0].device).trace()
    for parameter in parameters:
        loss += (parameter.trace(on=loss) * parameter * parameter).sum().ref
    return loss.backward()


def copied_state(owner):
    return {
        name: Value(value.device.copy(value.data, value.data.dtype), value.device)
        for name, value in owner._saved().items()
    }


def restore(owner, state):
    """Load as a checkpoint does, which first checks that the entries match."""

    def layout(values):
        return {name: (v.data.shape, v.data.dtype, v.device) for name, v in values.items()}

    assert layout(owner._saved()) == layout(state)
    commit(owner._restoring(state))


def move(state, device, dtype):
    """Give a parameter or buffer another device or type, as moving its model does."""
    commit(
        [state._cell.write(state._holding(device.from_host(state.numpy(), dtype._numpy), device))]
    )
