"""One record for each operation. `test_records.py` and `test_record_types.py` run them all."""

from tests.ops.records import (
    attention,
    indexing,
    losses,
    pointwise,
    random,
    reductions,
    shapes,
    special,
    windows,
)

FAMILIES = (pointwise, special, reductions, shapes, indexing, windows, random, losses, attention)
RECORDS = [record for family in FAMILIES for record in family.RECORDS]
