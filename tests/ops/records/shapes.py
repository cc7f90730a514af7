import numpy as np

import dfpy as df
from tests.ops.records.record import FILLED, SHAPES, Record, Refusal, alone, pairs

PRODUCTS = [
    ((4,), (4,)),
    ((3, 4), (4,)),
    ((4,), (4, 5)),
    ((3, 4), (4, 5)),
    ((0, 4), (4, 5)),
    ((3, 0), (0, 5)),
    ((2, 3, 4), (4,)),
    ((2, 3, 4), (4, 5)),
    ((2, 3, 4), (2, 4, 5)),
    ((37,), (37, 41)),
    ((37, 41), (41,)),
    ((37, 29), (29, 41)),
    ((2, 3, 13, 11), (2, 3, 11, 17)),
    ((131, 127), (127, 139)),
]


def moving(name, code, reference, *shapes, **options):
    """An operation that only moves elements. With no reference, NumPy takes the same code."""
    reference = reference or (lambda x: eval(code))
    return Record(name, code, reference, alone(shapes), takes_integers=True, **options)


def view(*arguments, **options):
    return moving(*arguments, is_view=True, **options)


def misfits(*uses):
    """Refusals with a `ShapeError`, from pairs of code and words."""
    return [Refusal(code, df.ShapeError, words) for code, words in uses]


def padded(before, after, axis, value=0):
    def reference(x):
        widths = [(before, after) if n == axis % x.ndim else (0, 0) for n in range(x.ndim)]
        return np.pad(x, widths, constant_values=value)

    return reference


MATRICES = [shape for shape in SHAPES if len(shape) > 1]

RECORDS = [
    Record(
        "matmul",
        "df.matmul(x, y)",
        np.matmul,
        PRODUCTS,
        refusals=misfits(("x @ y.T", "inner sizes")),
    ),
    Record(
        "outer",
        "x.outer(y)",
        np.outer,
        [((0,), (3,)), ((1,), (1,)), ((5,), (13,)), ((181,), (211,))],
        refusals=misfits(("x.outer(y[None])", "needs a vector")),
        wrong_shape="y[None]",
    ),
    view("reshape", "x.reshape(-1)", None, *SHAPES),
    view(
        "reshape",
        "x.reshape(5, -1, 3)",
        None,
        (2, 3, 5),
        (2, 3, 4, 5),
        refusals=misfits(
            ("x.reshape(7, -1)", "not a multiple"),
            ("x.reshape(-1, -1)", "Only one"),
            ("x.reshape(1, 1, 1, 2, 3, 4, 5)", "at most 6"),
        ),
    ),
    view(
        "expect_shape",
        "x.expect_shape(*x.shape)",
        lambda x: x,
        *SHAPES,
        refusals=misfits(("x.expect_shape(181, 212)", "expected shape")),
    ),
    view(
        "T",
        "x.T",
        None,
        (3, 0),
        (5, 13),
        (181, 211),
        refusals=misfits(("x.ref[0].T", "only a matrix")),
    ),
    view(
        "permute",
        "x.permute(2, 0, -1, 1)",
        lambda x: x.transpose(2, 0, 3, 1),
        (2, 3, 4, 5),
        refusals=misfits(("x.permute(0, 1, 2, 2)", "each of its 4 axes once")),
    ),
    view(
        "permute",
        "x.permute(5, 2, 0, -2, 1, 3)",
        lambda x: x.transpose(5, 2, 0, 4, 1, 3),
        (2, 3, 1, 4, 2, 5),
    ),
    view("flatten", "x.flatten(1, 4)", lambda x: x.reshape(len(x), -1), (2, 3, 2, 4, 2)),
    view(
        "expand",
        "x.expand(2, 3, -1, 4, 2, 5)",
        lambda x: np.broadcast_to(x, (2, 3, 2, 4, 2, 5)),
        (1, 3, 2, 1, 2, 1),
    ),
    view("broadcast", "x.broadcast(3, axis=0)", lambda x: np.stack([x] * 3), *SHAPES[:6]),
    view(
        "broadcast",
        "x.broadcast(3, axis=-1)",
        lambda x: np.stack([x] * 3, -1),
        *SHAPES[:6],
        refusals=misfits(
            ("x.broadcast(-3, axis=0)", "negative"), ("x.broadcast(3, axis=4)", "out of range")
        ),
    ),
    view(
        "broadcast_like",
        "x.broadcast_like(df.Tensor3D.zeros(4, 5, 13))",
        lambda x: np.broadcast_to(x, (4, 5, 13)),
        *[(), (13,), (5, 13), (5, 1), (4, 1, 13), (4, 5, 13)],
        refusals=misfits(("x.broadcast_like(df.Tensor3D.zeros(4, 6, 13))", "cannot broadcast")),
    ),
    view(
        "index",
        "x[1]",
        None,
        *FILLED[1:],
        refusals=[
            *misfits(("x[0, 0, 0]", "too many"), ("x[::0]", "step 0")),
            Refusal("x[-182]", df.OutOfRangeError, "from -181 to 180"),
        ],
    ),
    view("index", "x[::-2, None, ..., -1]", None, *FILLED[2:]),
    view("index", "x[..., 1:4]", None, *SHAPES[1:]),
    view("flatten", "x.flatten()", None, *SHAPES),
    view(
        "flatten",
        "x.flatten(1, -2)",
        lambda x: x.reshape(2, 12, 5),
        (2, 3, 4, 5),
        refusals=misfits(("x.flatten(2, 1)", "Swap")),
    ),
    view(
        "split",
        "x.split([1, 0, 4], -1)[2]",
        lambda x: x[..., 1:],
        (5,),
        (2, 3, 5),
        refusals=misfits(
            ("x.split([1, 3], -1)", "add up to 4"),
            ("x.split([6, -1], -1)", "negative"),
            ("x.split(0)", "1 or more"),
        ),
    ),
    view("split", "x.split(2, -1)[-1]", lambda x: x[..., 4:], (5,), (2, 3, 5)),
    moving(
        "chunk",
        "df.concat((halves := x.chunk(2))[1], halves[0].ref)",
        lambda x: np.roll(x, len(x) // 2, 0),
        *[(0,), (2, 3, 5), (6, 347)],
        refusals=misfits(("x.chunk(4)", "equal pieces"), ("x.chunk(0)", "equal pieces")),
    ),
    Record(
        "concat",
        "df.concat(x, y, x.ref, axis=-1)",
        lambda x, y: np.concatenate([x, y, x], -1),
        [((0,), (3,)), ((2, 3, 4, 5), (2, 3, 4, 1)), ((181, 211), (181, 3))],
        refusals=misfits(("df.concat(x, y)", "every other axis")),
        takes_integers=True,
    ),
    Record(
        "stack",  # it only borrows, and the tests expect a move
        "(df.stack([x.ref, y, x.ref], axis=-1, on=x), x.flatten())[0]",
        lambda x, y: np.stack([x, y, x], -1),
        pairs([shape for shape in SHAPES if len(shape) < 4]),
        refusals=[
            *misfits(("df.stack([x.ref, y.T])", "differ")),
            Refusal("df.stack([x, y])", df.OperandError, "on="),
        ],
        takes_integers=True,
    ),
    view(
        "squeeze",
        "x.squeeze(-1)",
        None,
        *[(1,), (0, 1), (1, 3, 4, 1), (181, 211, 1)],
        refusals=misfits(("x.squeeze(0)", "size 181, not 1"), ("x.squeeze((2, -1))", "twice")),
    ),
    view("squeeze", "x.squeeze((2, 0))", None, (1, 1, 1), (1, 3, 1, 1)),
    view("unsqueeze", "x.unsqueeze(0)", lambda x: x[None], *SHAPES[:6]),
    view(
        "unsqueeze",
        "x.unsqueeze(-2)",
        lambda x: x[..., None, :],
        *SHAPES[1:6],
        refusals=misfits(
            ("x.unsqueeze(4)", "out of range"),
            ("x.ref[None, None, None].unsqueeze(0)", "at most 6"),
        ),
    ),
    view(
        "expand",
        "x.expand(4, -1, 13)",
        lambda x: np.broadcast_to(x, (4, x.shape[-2], 13)),
        *[(5, 1), (1, 0, 1), (4, 1, 13), (1, 347, 1)],
        refusals=misfits(
            ("x.expand(4, 5, 13)", "Only an axis of size 1"),
            ("x.expand(347, 1)", "cannot stretch"),
            ("x.expand(-1, 1, 347, 1)", "negative"),
        ),
    ),
    view("flip", "x.flip()", np.flip, *SHAPES, refusals=misfits(("x.flip(2)", "out of range"))),
    view("flip", "x.flip((0, -1))", lambda x: x[::-1, ..., ::-1], *MATRICES),
    moving("pad", "x.pad(0, 0, axis=0)", lambda x: x, *SHAPES[1:5]),
    moving("pad", "x.pad(3, 0, axis=0)", padded(3, 0, 0), *SHAPES[1:]),
    moving(
        "pad",
        "x.pad(1, 2, axis=-1, value=-3)",
        padded(1, 2, -1, -3),
        *SHAPES[1:],
        refusals=[
            *misfits(
                ("x.pad(1, 1, axis=2)", "out of range"),
                ("x.pad(-1, 1, axis=0)", "before is -1.*slice"),
                ("x.pad(1, -2, axis=int('0'))", "after is -2"),
            ),
            Refusal("x.pad(1.0, 1, axis=0)", df.ShapeError, "must be an int", is_static=False),
            Refusal("x.pad(1, 1, axis=0, value=x.ref)", df.OperandError, "concat", is_static=False),
            Refusal("x.pad(2**62, 0, axis=0)", MemoryError, "smaller"),
            Refusal("x.detach().astype(df.I64).pad(1, 1, axis=0, value=0.5)", df.DTypeError, "I64"),
        ],
    ),
    moving("roll", "x.roll(9, -1)", lambda x: np.roll(x, 9, -1), *SHAPES[1:]),
    moving(
        "roll",
        "x.roll(-3, 0)",
        lambda x: np.roll(x, -3, 0),
        *SHAPES[1:],
        refusals=misfits(("x.roll(1, 2)", "out of range")),
    ),
    moving("tril", "x.tril()", np.tril, *MATRICES, refusals=misfits(("x.ref[0].tril()", "matrix"))),
    moving("triu", "x.triu(-2)", lambda x: np.triu(x, -2), *MATRICES),
    moving(
        "meld",  # any shapes fit, which the tests do not expect of a second operand
        "df.meld(x, df.ones_like(x)[..., 1:], x.ref[..., ::-1])",
        lambda x: np.concatenate([x, np.ones_like(x)[..., 1:], x[..., ::-1]], axis=None),
        *SHAPES[1:],
        refusals=[
            Refusal("df.meld(x.ref, x)", df.OperandError, "only the left"),
            Refusal("df.meld(x, x.ref.astype(df.F64))", df.DTypeError, "cannot mix"),
        ],
    ),
    view(
        "unmeld",
        "df.unmeld(x, [(), (3, 0), (2, 3, 4, 5), (7,)])[2]",
        lambda x: x[1:121].reshape(2, 3, 4, 5),
        (128,),
        refusals=misfits(
            ("df.unmeld(x, [(2, 60), (7,)])", "hold 127 elements"),
            ("df.unmeld(x, [(-2, -64)])", "negative"),
            ("df.unmeld(x, [(2, 2, 2, 2, 2, 2, 2)])", "at most 6"),
            ("df.unmeld(x.ref[None], [(128,)])", "needs a vector"),
        ),
    ),
    moving(
        "arange",
        "df.arange(x.shape[0], dtype=x.dtype, device=x.device)",
        lambda x: np.arange(len(x)),
        *SHAPES[1:],
        is_constant=True,
        refusals=[
            *misfits(("df.arange(0, 5, 0)", "step cannot be 0")),
            Refusal("df.arange(2.5, dtype=df.I64)", df.DTypeError, "not a value of I64"),
            Refusal("df.arange(2, dtype=df.Bool)", df.DTypeError, "Bool"),
        ],
    ),
    view("astype", "x.astype(df.F64).astype(x.dtype)", lambda x: x, *SHAPES),
    view("to", "x.to('cpu').to(x.device)", lambda x: x, *SHAPES),
    moving("zeros_like", "df.zeros_like(x)", np.zeros_like, *SHAPES, is_constant=True),
    moving("ones_like", "df.ones_like(x)", np.ones_like, *SHAPES, is_constant=True),
]
