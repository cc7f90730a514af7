import numpy as np
from scipy import special

from tests.ops.records.record import FILLED, Record, alone, cycled, pairs


def cross_entropy(x, labels):
    return -np.take_along_axis(special.log_softmax(x, -1), labels[..., None], -1).mean()


RECORDS = [
    Record("mse", "nn.mse(x, y)", lambda x, y: np.mean((x - y) ** 2), pairs(FILLED)),
    Record(
        "cross_entropy",
        "nn.cross_entropy(x, labels)",
        cross_entropy,
        alone([*FILLED[1:], (2, 4099), (4099, 2)]),
        lambda shape: {"labels": cycled(shape[:-1], shape[-1])},
    ),
]
