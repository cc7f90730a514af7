"""Random chains of operations and layers, as source text, with what they gave when run."""

import math
import random

import dfpy as df

HEADER = """\
from typing import NewType
import dfpy as df
from dfpy import Tensor0D, Tensor1D, Tensor2D, Tensor3D, Tensor4D, nn
Batch = NewType("Batch", int)
Seq = NewType("Seq", int)
"""
NAMED = {"Batch": 7, "Seq": 11}
_LARGEST = 20_000


class Writer:
    """Writes the next step for a tensor `x` of a given shape. About one in five does not fit."""

    def __init__(self, rng, shape):
        self.rng, self.shape = rng, shape

    def size(self, right):
        size = right if self.rng.random() < 0.93 else right + 1
        divisor = self.rng.choice([d for d in range(1, size + 1) if size % d == 0] or [1])
        return self.rng.choice([f"{size}", f"{divisor} * {size // divisor}", f"{size + 2} - 2"])

    def axis(self, extra=0):
        rank = len(self.shape) + extra
        return self.rng.randrange(-rank, rank) if rank and self.rng.random() < 0.93 else rank

    def length(self, axis):
        return self.shape[axis] if -len(self.shape) <= axis < len(self.shape) else 2

    def zeros(self, shape, dtype="F32"):
        sizes = "".join(f"{self.size(n)}, " for n in shape[-4:])
        return f"Tensor{len(shape[-4:])}D.zeros({sizes}dtype=df.{dtype})"

    def small(self, low=1):
        return self.rng.randint(low, 3)

    def pair(self, low=1):
        return self.rng.choice([self.small(low), (self.small(low), self.small(low))])

    def padding(self):
        sides = tuple(self.small(0) for _ in range(4))
        return repr(self.rng.choice([0, 1, self.pair(0), sides, "same", "valid", "full"]))

    def step_pointwise(self):
        other = self.zeros(self.shape)
        return self.rng.choice(
            [f"x * {other}", f"df.maximum(2, x).where({other}.gt(0), 1)", "-x.tanh()"]
        )

    def step_matmul(self):
        inner, batch = self.length(-1), self.shape[:-2]
        shape = self.rng.choice([(inner,), (inner, self.small()), (*batch, inner, self.small())])
        return f"x @ {self.zeros(shape)}"

    def step_reduction(self):
        name = self.rng.choice(["sum", "mean", "max", "var", "logsumexp"])
        axis = self.rng.choice([self.axis(), self.axis(), (self.axis(), self.axis()), None])
        return f"x.{name}(axis={axis}, keepdims={self.rng.random() < 0.6})"

    def step_argmax(self):
        return f"x.softmax({self.axis()}).argmax({self.axis()}).astype(df.F32)"

    def step_reshape(self):
        left, sizes = math.prod(self.shape), []
        for _ in range(self.rng.randrange(4)):
            sizes.append(self.rng.choice([d for d in range(1, left + 1) if left % d == 0] or [2]))
            left //= sizes[-1]
        written = [*map(self.size, sizes), self.rng.choice([self.size(left), "-1"])]
        self.rng.shuffle(written)
        return f"x.reshape({', '.join(written)})"

    def step_reshape_by_own_sizes(self):
        if len(self.shape) < 2:
            return "x.reshape(*x.shape, 1)"
        return self.rng.choice(
            ["x.reshape(x.shape[1] * x.shape[0], -1)", "x.reshape(1, x.shape[0], -1)"]
        )

    def step_flatten(self):
        return self.rng.choice([f"x.flatten({self.axis()}, {self.axis()})", "nn.Flatten()(x)"])

    def step_permute(self):
        order = self.rng.sample(range(len(self.shape)), len(self.shape))
        return "x.T" if self.rng.random() < 0.2 else f"x.permute({', '.join(map(str, order))})"

    def step_broadcast(self):
        return f"x.broadcast({self.rng.randint(1, 9)}, axis={self.axis(1)})"

    def step_broadcast_like(self):
        return f"x.broadcast_like({self.zeros((self.rng.randint(2, 9), *self.shape))})"

    def step_index(self):
        def item():
            start, stop = (self.rng.choice(["", "", self.rng.randint(-4, 6)]) for _ in range(2))
            part = f"{start}:{stop}:{self.rng.choice(['', '', -1, 2])}"
            return self.rng.choice([part, part, ":", "None", "...", str(self.rng.randint(-2, 2))])

        return f"x[{', '.join(item() for _ in range(self.small()))}]"

    def step_concat(self):
        axis = self.axis()
        shape = [
            self.small() if n == axis % max(len(self.shape), 1) else s
            for n, s in enumerate(self.shape)
        ]
        return f"df.concat(x, {self.rng.choice(['x', self.zeros(shape)])}, x, axis={axis})"

    def step_stack(self):
        forms = ["[x, x, x]", f"(x, {self.zeros(self.shape)})", "[x for _ in range(5)]"]
        return f"df.stack({self.rng.choice(forms)}, axis={self.axis(1)})"

    def step_joining(self):
        axis = self.axis()
        joined = f"df.concat(x, x, axis={axis})"
        return self.rng.choice(
            [joined, f"{joined}.chunk(2, {axis})[0]", f"df.stack([x, x], axis={axis})"]
        )

    def step_split(self):
        axis = self.axis()
        first = self.rng.randint(0, self.length(axis))
        sizes = f"[{self.size(first)}, {self.size(self.length(axis) - first)}]"
        cut = self.rng.choice([f"split({sizes}", f"split({self.small()}", f"chunk({self.small()}"])
        return f"x.{cut}, axis={axis})[-1]"

    def step_take(self):
        indices = self.rng.choice(
            ["[0, -1, 0]", self.zeros((2,), "I64"), self.zeros((3, 2), "I64")]
        )
        return f"x.take({indices}, axis={self.axis()})"

    def step_scatter_add(self):
        axis = self.axis()
        indices = self.zeros((self.length(axis),), "I64")
        return f"x.scatter_add({indices}, {self.small()}, axis={axis})"

    def step_tuples(self):
        depth = self.small()
        reading = f"x.take_at({self.zeros((self.small(), depth), 'I64')})"
        tuples = self.zeros((*self.shape[: self.small(0)], depth), "I64")
        return self.rng.choice([reading, f"x.scatter_add_at({tuples}{', 2' * depth})"])

    def step_take_along_axis(self):
        return f"x.take_along_axis({self.zeros((*self.shape[:-1], 2), 'I64')}, {self.axis()})"

    def step_squeezing(self):
        axis = self.axis()
        squeezed = f"x.sum({axis}, keepdims=True).squeeze({axis})"
        return self.rng.choice([squeezed, f"x.unsqueeze({self.axis(1)})"])

    def step_expand(self):
        sizes = [
            self.small() if n == 1 else self.rng.choice([-1, self.size(n)]) for n in self.shape
        ]
        return f"x.expand(2, {', '.join(map(str, sizes))})"

    def step_rearranging(self):
        return self.rng.choice([f"x.flip({self.axis()})", f"x.roll(2, {self.axis()})", "x.tril(1)"])

    def step_melding(self):
        shapes = f"[({self.size(math.prod(self.shape))},), x.shape]"
        return self.rng.choice(["df.meld(x, x)", f"df.unmeld(df.meld(x, x), {shapes})[1]"])

    def step_ranges(self):
        bounds = f"{self.small(-3)}, {self.small(-3)}, {self.rng.choice([-2, -1, 0, 1, 0.75])}"
        classes = f"df.zeros_like(x).astype(df.I64).one_hot({self.small()})"
        return self.rng.choice([f"df.meld(x).outer(df.arange({bounds}, dtype=df.F32))", classes])

    def step_linear(self):
        hidden = self.rng.randint(1, 12)
        first = f"nn.Linear({self.size(self.length(-1))}, {hidden})"
        block = f"nn.Residual(nn.Sequential(nn.Tanh(), nn.Linear({hidden}, {self.size(hidden)})))"
        return self.rng.choice([f"{first}(x)", f"nn.Sequential({first}, nn.ReLU(), {block})(x)"])

    def step_convolution(self):
        channels, outputs = self.length(-3), self.small()
        settings = (
            f"stride={self.pair()}, padding={self.padding()}, dilation={self.rng.choice([1, 1, 2])}"
        )
        if self.rng.random() < 0.3:
            return f"x.conv2d({self.zeros((outputs, channels, self.small(), 2))}, {settings})"
        return f"nn.Conv2D({self.size(channels)}, {outputs}, {self.pair()}, {settings})(x)"

    def step_pooling(self):
        settings = f"{self.pair()}, {self.rng.choice([None, self.pair()])}, {self.padding()}"
        return self.rng.choice([f"x.max_pool2d({settings})", f"nn.MaxPool2D({settings})(x)"])

    def step_embedding(self):
        return f"nn.Embedding(3, {self.small()})(df.zeros_like(x).astype(df.I64))"


STEPS = [name for name in vars(Writer) if name.startswith("step_")]


def chain(seed, *, named):
    """Yields (step's name, statement, shape or error). With `named`, some sizes are names."""
    rng, scope = random.Random(seed), {}
    exec(HEADER, scope)
    sizes = [str(rng.randint(1, 12)) for _ in range(rng.choice([1, 2, 3, 3, 4, 4, 4]))]
    if named:
        for name, size in NAMED.items():
            sizes[rng.randrange(len(sizes))] = f"{name}({size})"
    step, expression = "start", f"Tensor{len(sizes)}D.ones({', '.join(sizes)})"
    for _ in range(12):
        try:
            result = eval(expression, scope)
        except (df.ShapeError, df.OutOfRangeError) as error:
            yield step, expression, error
        else:
            if 0 < math.prod(result.shape) <= _LARGEST or step == "start":
                scope["x"] = result
                yield step, f"x = {expression}", result.shape
            else:
                yield step, expression, result.shape
        step = rng.choice(NAME_KEEPING_STEPS if named else STEPS)
        expression = getattr(Writer(rng, scope["x"].shape), step)()


# These write no size out as a number, which mypy would rightly hold against a name.
NAME_KEEPING_STEPS = [
    f"step_{name}"
    for name in (
        "reduction",
        "argmax",
        "reshape_by_own_sizes",
        "flatten",
        "permute",
        "broadcast",
        "index",
        "pooling",
        "embedding",
        "joining",
        "squeezing",
        "rearranging",
    )
]
