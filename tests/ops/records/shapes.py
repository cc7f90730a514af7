import numpy as np

from tests.ops.records.record import FILLED, SHAPES, Record, alone, pairs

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


RECORDS = [
    Record("matmul", "df.matmul(x, y)", np.matmul, PRODUCTS),
    view("reshape", "x.reshape(-1)", None, *SHAPES),
    view("reshape", "x.reshape(5, -1, 3)", None, (2, 3, 5), (2, 3, 4, 5)),
    view("expect_shape", "x.expect_shape(*x.shape)", lambda x: x, *SHAPES),
    view("T", "x.T", None, (3, 0), (5, 13), (181, 211)),
    view("permute", "x.permute(2, 0, -1, 1)", lambda x: x.transpose(2, 0, 3, 1), (2, 3, 4, 5)),
    view("broadcast", "x.broadcast(3, axis=0)", lambda x: np.stack([x] * 3), *SHAPES[:6]),
    view("broadcast", "x.broadcast(3, axis=-1)", lambda x: np.stack([x] * 3, -1), *SHAPES[:6]),
    view(
        "broadcast_like",
        "x.broadcast_like(df.Tensor3D.zeros(4, 5, 13))",
        lambda x: np.broadcast_to(x, (4, 5, 13)),
        *[(), (13,), (5, 13), (5, 1), (4, 1, 13), (4, 5, 13)],
    ),
    view("index", "x[1]", None, *FILLED[1:]),
    view("index", "x[::-2, None, ..., -1]", None, *FILLED[2:]),
    view("index", "x[..., 1:4]", None, *SHAPES[1:]),
    view("flatten", "x.flatten()", None, *SHAPES),
    view("flatten", "x.flatten(1, -2)", lambda x: x.reshape(2, 12, 5), (2, 3, 4, 5)),
    view("split", "x.split([1, 0, 4], -1)[2]", lambda x: x[..., 1:], (5,), (2, 3, 5)),
    view("split", "x.split(2, -1)[-1]", lambda x: x[..., 4:], (5,), (2, 3, 5)),
    moving(
        "chunk",
        "df.concat((halves := x.chunk(2))[1], halves[0].ref)",
        lambda x: np.roll(x, len(x) // 2, 0),
        *[(0,), (2, 3, 5), (6, 347)],
    ),
    Record(
        "concat",
        "df.concat(x, y, x.ref, axis=-1)",
        lambda x, y: np.concatenate([x, y, x], -1),
        [((0,), (3,)), ((2, 3, 4, 5), (2, 3, 4, 1)), ((181, 211), (181, 3))],
        takes_integers=True,
    ),
    Record(
        "stack",  # it only borrows, and the tests expect a move
        "(df.stack([x.ref, y, x.ref], axis=-1, on=x), x.flatten())[0]",
        lambda x, y: np.stack([x, y, x], -1),
        pairs([shape for shape in SHAPES if len(shape) < 4]),
        takes_integers=True,
    ),
    view("astype", "x.astype(df.F64).astype(x.dtype)", lambda x: x, *SHAPES),
    view("to", "x.to('cpu').to(x.device)", lambda x: x, *SHAPES),
    moving("zeros_like", "df.zeros_like(x)", np.zeros_like, *SHAPES, is_constant=True),
    moving("ones_like", "df.ones_like(x)", np.ones_like, *SHAPES, is_constant=True),
]
