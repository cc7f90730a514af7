"""The CUDA device. Each kernel queues its work and returns, and only reading waits for it."""

from dfpy._backends.cuda import (
    attention,
    conv,
    gemm,
    indexing,
    linalg,
    norm,
    order,
    pooling,
    random,
    recurrent,
    reduce,
    softmax,
)

__all__ = [
    "attention",
    "conv",
    "gemm",
    "indexing",
    "linalg",
    "norm",
    "order",
    "pooling",
    "random",
    "recurrent",
    "reduce",
    "softmax",
]
