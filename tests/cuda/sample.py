"""Work for compute-sanitizer: every file of kernels, at sizes that fill no block evenly."""

import importlib

import dfpy as df
from dfpy import nn
from tests.cuda.models import Training


def work(dtype):
    """Gives tensors to read."""
    x = df.Tensor4D.randn(3, 5, 133, 19, dtype=dtype, device="cuda")
    present = df.Tensor2D.rand(3, 133, device="cuda").lt(0.9)

    def step(x):
        with df.matmul_precision(df.BF16):
            y = nn.attention(x.trace(), x, x, causal=True, key_mask=present, dropout=0.1)
        y = y.batch_norm().relu().normalize().take([0] * 601, axis=1)[:, ::120]
        return y.cumsum(axis=2).sort(axis=3)[0].square().mean().backward()[x]

    states = nn.LSTM(19, 7, dtype=dtype).to("cuda")(x.trace()[0, :, :5])[0]
    flawed = step(x.log())  # which has NaN to put back
    return Training("cuda").step(), step(x), df.jit(step)(x), flawed, states.sum().backward()[x]


if __name__ == "__main__":
    # With no pool, a stray access cannot land in a neighbouring array unnoticed.
    importlib.import_module("cupy").cuda.set_allocator(None)
    print([each.sum().item() for each in work(df.F32)])
