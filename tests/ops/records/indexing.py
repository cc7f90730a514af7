from tests.ops.records.record import FILLED
from tests.ops.records.shapes import moving

RECORDS = [
    moving("take", "x.take([2, -1, 2, 0], -1)", lambda x: x[..., [2, -1, 2, 0]], *FILLED[1:]),
    moving(
        "take",
        "x.take(rows)",
        lambda x, rows: x[rows,],
        *[(7,), (3, 0), (5, 13), (2, 3, 5)],
        fixed=lambda shape: {"rows": [[1, 0], [1, 1]]},
    ),
]
