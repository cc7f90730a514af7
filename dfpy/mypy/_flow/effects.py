"""The three checks, and what each operation leaves known about its operands and its result."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Final

from mypy.types import Type

from dfpy.mypy._flow import typed
from dfpy.mypy._flow.operations import Kind, Operand, Operation
from dfpy.mypy._flow.places import Place
from dfpy.mypy._flow.reports import Reports
from dfpy.mypy._flow.state import Fact, Move, Origin, Stage, State
from dfpy.mypy._tensors import is_any

ARITHMETIC: Final = {"+": "add", "-": "sub", "*": "mul", "/": "div", "**": "pow", "@": "matmul"}


def apply(state: State, reports: Reports, operation: Operation, result: Operand) -> None:
    line = result.expression.line
    tape = _pass_tape(state, reports, operation, line)
    origin = None
    if operation.kind is not Kind.OPAQUE:
        if operation.method == "trace" and operation.lender is None:
            _start_new_tape(state, operation.inputs[0].place)
        elif typed.is_untaped_float(result.type):
            origin = _origin_off_tape(state, operation, line)
        elif (operation.taken or operation.lender) and typed.is_float_tensor(result.type):
            _check_entering(state, reports, operation)
        elif operation.method == "topk" and not operation.taken:  # its values, of a pair
            state.facts[result.place.item(0)] = Fact(
                origin=_origin_off_tape(state, operation, line)
            )
    if tape or origin:
        state.facts[result.place] = Fact(tape=tape, origin=origin)
    if operation.method == "split_tape" and operation.taken:
        take_ref(state, operation.taken, result.place.item(0), line)


def take_ref(state: State, tensor: Operand, result: Place, line: int) -> None:
    if not typed.is_taped_tensor(tensor.type):
        state.facts[result] = Fact(origin=state[tensor.place].origin)
    elif typed.is_float_tensor(tensor.type):
        source = "a recorded value" if tensor.place.is_temporary else str(tensor.place)
        state.facts[result] = Fact(origin=Origin(Stage.REF, line, source))


def _pass_tape(state: State, reports: Reports, operation: Operation, line: int) -> object:
    """Move or lend the tape, and give the token of the result's tape if that is known."""
    taken, lender = operation.taken, operation.lender
    if taken is None:
        if lender is None or not typed.is_taped_tensor(lender.type):
            return None
        if (move := state[lender.place].move) and move.spent:
            reports.use_after_move(lender, move)
        return state.tape_of(lender.place)

    if earlier := state[taken.place].move:
        reports.use_after_move(taken, earlier)
        return None
    tape = state.tape_of(taken.place)
    if operation.method == "backward":
        branches = [place for place, fact in state.facts.items() if fact.tape is tape]
        state.mark_moved(branches, Move(line, operation.name, str(taken.place), spent=True))
        return None
    state.mark_moved(state.aliases(taken.place), Move(line, operation.name, str(taken.place)))
    return None if operation.kind is Kind.OPAQUE else tape


def _origin_of(state: State, operand: Operand) -> Origin | None:
    """The origin of a tensor, or the worst one in a list of them."""
    if not typed.is_tensor(operand.type):
        facts = [fact for place, fact in state.facts.items() if place.is_within(operand.place)]
    else:
        facts = [] if typed.is_taped_tensor(operand.type) else [state[operand.place]]
    origins = [fact.origin for fact in facts if fact.origin]
    return max((each for each in origins if each.stage is not Stage.ERASED), default=None)


def _origin_off_tape(state: State, operation: Operation, line: int) -> Origin | None:
    origins = [_origin_of(state, operand) for operand in operation.inputs]
    origin = max(filter(None, origins), default=None)
    if origin and origin.stage is Stage.REF and operation.kind is Kind.COMPUTES:
        return Origin(Stage.COMPUTED, line, origin.source, operation.name)
    return origin


def _check_entering(state: State, reports: Reports, operation: Operation) -> None:
    for operand in operation.inputs:
        origin = _origin_of(state, operand)
        if origin and origin.stage >= Stage.COMPUTED:
            reports.lost_gradient(operand, origin, operation.name)


def _start_new_tape(state: State, first_value: Place) -> None:
    """A tape admits the value that it started from, whatever its provenance."""
    for alias in state.aliases(first_value):
        state.facts[alias] = replace(state[alias], origin=None)


def check_operands(
    state: State, reports: Reports, symbol: str, left: Operand, right: Operand, result: Type | None
) -> bool:
    """Report an operand that keeps mypy from asking the tensor's rule. True if there is one."""
    for side, tensor, other in (("right", left, right), ("left", right, left)):
        if not typed.is_tensor(tensor.type) or typed.is_tensor(other.type):
            continue
        if is_any(other.type):
            if not is_erased(state, [other]):
                reports.any_operand(other, side, symbol)
            return True
        # If NumPy's operator does not fit either, mypy has already said so.
        is_reported = typed.is_tensor(result) or typed.is_from_error(result)
        if typed.derives(other.type, "numpy.ndarray") and not is_reported:
            reports.array_operand(other, ARITHMETIC[symbol])
            return True
    return False


def is_erased(state: State, operands: Sequence[Operand]) -> bool:
    """Whether one of the operands lost its type to an error that has been reported."""
    return any(
        typed.is_from_error(each.type)
        or ((origin := state[each.place].origin) is not None and origin.stage is Stage.ERASED)
        for each in operands
    )
