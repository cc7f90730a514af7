"""For every record, mypy reveals the type that the run time gives, and refuses what it refuses."""

import re

import numpy as np
import pytest

import dfpy as df
from tests.helpers import tensor
from tests.ops.records import RECORDS
from tests.ops.records.record import OPERANDS
from tests.typing.checking import Mypy

HEADER = "from typing import Literal\nimport dfpy as df\nfrom dfpy import nn"
CODES = {df.ShapeError: "shape", df.DTypeError: "dtype", df.OperandError: "tape"}


def type_of(x, tape):
    sizes = "".join(f"Literal[{size}], " for size in x.shape)
    return f"Tensor{len(x.shape)}D[{sizes}{tape}, {x.dtype.__name__}]"


def function(record, shapes, dtype, code):
    """Two lines of source, in which `code` meets operands of these shapes."""
    named = {name: tensor(np.ones(shape), dtype) for name, shape in zip(OPERANDS, shapes)}
    parameters = ", ".join(
        f"{name}: df.{type_of(x, 'OwnedTape' if name == 'x' else 'NoneTape')}"
        for name, x in (named | record.fixed_tensors(shapes)).items()
    )
    return re.sub(r", (?=\w+Tape|\w+\])|(?<=D\[)(?=\w+Tape)", r"\g<0>df.", parameters), code


def uses(record):
    """Yields a function's parameters and body, and the type or error code that it should get."""
    for shapes in {len(case[0]): case for case in record.shapes}.values():  # one of each rank
        x, *others = (tensor(a, df.F64) for a in record.draw(shapes, np.random.default_rng(0)))
        result = record.run(x.trace(), *others)
        tape = "NoneTape" if record.is_constant else "OwnedTape"
        yield *function(record, shapes, df.F64, record.code), type_of(result, tape)
    last = record.shapes[-1]
    if not record.takes_integers:
        yield *function(record, last, df.I64, record.code), "dtype"
    for refusal in record.refusals:
        if refusal.is_static:
            yield *function(record, last, df.F32, refusal.code), CODES.get(refusal.error, "shape")


@pytest.fixture(scope="module")
def verdicts(request, tmp_path_factory):
    """One run of mypy, on the selected records: for each, what was expected and what was said."""
    items = [item for item in request.session.items if item.module is request.module]
    lines, expected = HEADER.splitlines(), {}
    for record in [item.callspec.params["record"] for item in items]:
        for parameters, code, outcome in uses(record):
            lines += [f"def f{len(lines)}({parameters}) -> None:", f"    reveal_type({code})"]
            expected.setdefault(id(record), []).append((len(lines), code, outcome))
    said = {}
    for message in Mypy(tmp_path_factory.mktemp("records")).check("\n".join(lines)):
        said.setdefault(message.line, []).append(message)
    return expected, said


@pytest.mark.parametrize("record", RECORDS, ids=str)
def test_static_type(record, verdicts):
    expected, said = verdicts
    for line, code, outcome in expected[id(record)]:
        errors = [message for message in said[line] if message.severity == "error"]
        if not outcome.startswith("Tensor"):
            # mypy words the refusal itself when a number is on the left of an operator.
            wanted = "operator" if code[0].isdigit() else outcome
            assert {error.code for error in errors} == {wanted}, (code, errors)
            continue
        assert not errors
        revealed = re.sub(r"\b[a-z_]\w*\.", "", said[line][-1].text.split('"')[1])
        if not record.has_static_sizes:
            outcome = re.sub(r"Literal\\\[\d+\\\]", r"(\g<0>|Any)", re.escape(outcome))
            assert re.fullmatch(outcome, revealed)
        else:
            assert revealed == outcome
