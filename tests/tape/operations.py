"""Operations spelled twice: for dfpy, and for NumPy arrays that may be complex.

All are smooth, so that the derivative does not depend on a convention at a kink.
"""

import numpy as np

import dfpy as df


def _softmax(a):
    return np.exp(a) / np.exp(a).sum(axis=-1, keepdims=True)


def _through_float32(a):
    return a + (np.real(a).astype(np.float32) - np.real(a))


def _long_chain(x):
    for _ in range(41):
        x = -x
    return x


def _both(function):
    return function, function


def views(shape):
    """The views that fit `shape`, by name."""
    reshaped = (2, 2) if shape == (4,) else (-1, 1) if len(shape) == 1 else (-1,)
    table = {
        "to": (lambda t: t.to("cpu"), lambda a: a),
        "astype": (lambda t: t.astype(df.F32).astype(df.F64), _through_float32),
        # Always a new shape, since a reshape that changes nothing may return its operand.
        "reshape": _both(lambda x: x.reshape(*reshaped)),
    }
    if shape:
        table["reverse"] = _both(lambda x: x[::-1])
        table["index"] = _both(lambda x: x[-1])
        table["slice"] = _both(lambda x: x[-2:])
    if shape in ((), (2,)):
        table["broadcast"] = (
            lambda t: t.broadcast(2, axis=len(shape)),
            lambda a: np.stack([a, a], axis=-1),
        )
    if len(shape) == 2:
        table["T"] = _both(lambda x: x.T)
        table["permute"] = (lambda t: t.permute(1, 0), np.transpose)
    return table


def unary(shape):
    table = {
        "neg": _both(lambda x: -x),
        "scale": _both(lambda x: 0.75 * x),
        "rsub": _both(lambda x: 1.5 - x),
        "square": (lambda t: t.square(), np.square),
        "tanh": (lambda t: t.tanh(), np.tanh),
        "sigmoid": (lambda t: t.sigmoid(), lambda a: 1 / (1 + np.exp(-a))),
        "mean": _both(lambda x: x.mean()),
    }
    if shape:
        table["sum(axis)"] = _both(lambda x: x.sum(axis=0))
        table["softmax"] = (lambda t: t.softmax(axis=-1), _softmax)
    return table


def binary(shape):
    table = {
        "add": _both(lambda x, y: x + y),
        "sub": (df.sub, np.subtract),
        "mul": _both(lambda x, y: x * y),
    }
    if shape == (2, 2):
        table["matmul"] = _both(lambda x, y: x @ y)
    return table


LONG_CHAIN = _both(_long_chain)
SUM = _both(lambda x: x.sum())
