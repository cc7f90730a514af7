import numpy as np

import dfpy as df
from tests.ops.records.record import FILLED, SHAPES, Refusal, cycled
from tests.ops.records.shapes import misfits, moving


def outside(code, words, *, is_static=False):
    return Refusal(code, df.OutOfRangeError, words, is_static)


def added(shape, places, slices):
    """Zeros, with each slice added at its place, one by one."""
    total = np.zeros(shape, slices.dtype)
    for place, part in zip(places, slices, strict=True):
        total[place] += part
    return total


def signed(shape, size):
    """Positions from -size on, with repeats."""
    return cycled(shape, 2 * size) - size


def coordinates(shape, sizes):
    return np.stack([signed(shape, size) for size in sizes], -1)


RECORDS = [
    moving(
        "take",
        "x.take([2, -1, 2, 0], -1)",
        lambda x: x[..., [2, -1, 2, 0]],
        *FILLED[1:],
        refusals=[
            outside("x.take([0, 181])", "181 is out of range for axis 0", is_static=True),
            outside("x.take([-212], 1, padding_idx=-1)", "from -211 to 210", is_static=True),
            Refusal("x.take([0.5])", df.DTypeError, "I64"),
            *misfits(("x.take([0], 2)", "axis 2 is out of range")),
        ],
    ),
    moving(
        "take",
        "x.take(rows)",
        lambda x, rows: x[rows,],
        *[(7,), (3, 0), (5, 13), (2, 3, 5)],
        fixed=lambda shape: {"rows": [[1, 0], [1, 1]]},
        refusals=[
            outside("x.take(rows + 1)", "from -2 to 1"),
            Refusal("x.take(rows.trace())", df.OperandError, "only the left"),
            *misfits(("x.take(rows[None, None, None])", "at most 6")),
        ],
    ),
    moving(
        "take",
        "x.take([1, 999, -1, 1], 0, padding_idx=999)",
        lambda x: np.stack([x[1], 0 * x[0], x[-1], x[1]]),
        *SHAPES[2:],
    ),
    moving(
        "scatter_add",
        "x.scatter_add(rows, 40)",
        lambda x, rows: added((40, *x.shape[1:]), rows, x),
        *SHAPES[1:],
        fixed=lambda shape: {"rows": signed(shape[:1], 40)},
        refusals=[
            outside("x.scatter_add(rows, 39)", "-40 is out of range"),
            outside("x.ref[:2].scatter_add([0, 3], 3)", "from -3 to 2", is_static=True),
            Refusal("x.gt(0).scatter_add(rows, 40)", df.DTypeError, "Bool"),
            *misfits(
                ("x.scatter_add(rows, 40, 1)", "one index for each slice"),
                ("x.scatter_add(rows, -1)", "negative"),
                ("x.scatter_add(rows[None, None], 40)", "more axes"),
            ),
        ],
    ),
    moving(
        "scatter_add",
        "x.scatter_add(columns, 50, -1, padding_idx=7)",
        lambda x, columns: added((50, *x.T.shape[1:]), columns, (x * (columns != 7)).T).T,
        *SHAPES[1:],
        fixed=lambda shape: {"columns": cycled(shape[-1:], 50)},
    ),
    moving(
        "take_at",
        "x.take_at(pairs)",
        lambda x, pairs: x[pairs[..., 0], pairs[..., 1]],
        *FILLED[2:],
        fixed=lambda shape: {"pairs": coordinates((3, 29), shape[:2])},
        refusals=[
            # As a flat position, this one would be inside.
            outside("x.take_at(df.Tensor1D.new([0, 211], dtype=df.I64).to(x.device))", "axis 1"),
            *misfits(("x.take_at(df.concat(pairs, pairs, axis=2))", "at most one for each")),
        ],
    ),
    moving(
        "take_at",
        "x.take_at(single)",
        lambda x, single: x[1],
        *SHAPES[2:],
        fixed=lambda shape: {"single": [1]},
    ),
    moving(
        "scatter_add_at",
        "x.scatter_add_at(pairs, 9, 5)",
        lambda x, pairs: added((9, 5, *x.shape[1:]), map(tuple, pairs), x),
        *[shape for shape in SHAPES if 0 < len(shape) < 4],
        fixed=lambda shape: {"pairs": coordinates(shape[:1], (9, 5))},
        refusals=[
            outside("x.scatter_add_at(pairs, 90, 4)", "axis 1"),
            *misfits(
                ("x.scatter_add_at(pairs, 9)", "a size for each"),
                ("x.scatter_add_at(pairs[1:], 9, 5)", "one index for each slice"),
            ),
        ],
    ),
    moving(
        "take_along_axis",
        "x.take_along_axis(columns)",
        lambda x, columns: np.take_along_axis(x, columns, -1),
        *FILLED[1:],
        (0, 3),
        (181, 5),
        fixed=lambda shape: {"columns": signed((*shape[:-1], 9), shape[-1])},
        refusals=[
            outside("x.take_along_axis(columns + 1)", "from -5 to 4"),
            *misfits(("x.take_along_axis(columns, 0)", "every axis but 0")),
        ],
    ),
    moving(
        "take_along_axis",
        "x.take_along_axis(rows, 0)",
        lambda x, rows: np.take_along_axis(x, rows, 0),
        *SHAPES[1:],
        fixed=lambda shape: {"rows": signed(shape, shape[0])},
    ),
    moving(
        "one_hot",
        "ids.one_hot(11, dtype=x.dtype)",
        lambda x, ids: np.eye(11)[ids],
        *[shape for shape in SHAPES if len(shape) < 4],
        fixed=lambda shape: {"ids": cycled(shape, 11)},
        is_constant=True,
        refusals=[
            outside("ids.one_hot(10)", "id 10 is out of range"),
            outside("(-ids).one_hot(11)", "from 0 to 10"),
            Refusal("x.one_hot(11)", df.DTypeError, "I64"),
            *misfits(("ids.one_hot(-1)", "negative")),
        ],
    ),
]
