"""The flow pass's messages."""

from mypy import nodes
from mypy.errorcodes import OPERATOR, ErrorCode

from dfpy._spec import errors
from dfpy.mypy import _codes
from dfpy.mypy._flow import typed
from dfpy.mypy._flow.operations import Operand
from dfpy.mypy._flow.state import Move, Origin, Stage
from dfpy.mypy._internals import CheckedModule


class Reports:
    def __init__(self, module: CheckedModule) -> None:
        self._module = module
        self._said: set[tuple[int, int, str]] = set()

    def use_after_move(self, operand: Operand, move: Move) -> None:
        name = str(operand.place)
        when = f"on line {move.line}{' in an earlier iteration' if move.earlier_iteration else ''}"
        through = "" if move.through in (name, "this value") else f", through {move.through}"
        if move.spent:
            message = (
                f"The tape of {name} was spent by `backward` {when}{through}. Add the losses "
                "before one backward(), or run again from a new x.trace()."
            )
        elif typed.is_split_tape(operand.type):
            message = (
                f"The tape {name} was already taken by `{move.taker}` {when}{through}. A split "
                "tape is put once. For a second branch, use .trace(on=t) with the tensor it is on."
            )
        else:
            text = "t" if operand.place.is_temporary else name.strip("`")
            message = (
                f"The tape of {name} already moved to the result of `{move.taker}` {when}"
                f"{through}. Write `{text}.fork()` where it starts another branch, or "
                f"`{text}.ref` where it is a right operand."
            )
        self._fail(message, operand.expression, _codes.USE_AFTER_MOVE)

    def lost_gradient(self, operand: Operand, origin: Origin, operation: str) -> None:
        subject = "An operand" if operand.place.is_temporary else f"The operand {operand.place}"
        if origin.stage is Stage.GRADIENT:
            cause = (
                f"comes from the gradient read on line {origin.line}, and how that was computed "
                "is not recorded. Use `df.grad` to record it"
            )
        else:
            cause = (
                f"was computed off the tape, by `{origin.operation}` on line {origin.line}, so "
                f"{origin.source} would miss part of its gradient. Record it, starting from "
                "`t.fork()` or `w.trace(on=t)` and taking `.ref` last"
            )
        message = (
            f"{subject} of `{operation}` {cause}, or call `.detach()` on it if it is meant to be "
            "a constant."
        )
        self._fail(message, operand.expression, _codes.LOST_GRADIENT)

    def any_operand(self, operand: Operand, side: str, symbol: str) -> None:
        message = (
            f"The {side} operand of `{symbol}` has type Any, which erases the tensor's type and "
            "turns later checks off. Wrap a number in float() or int(), write math.sqrt(d) for "
            "d ** 0.5, or annotate a tensor."
        )
        self._fail(message, operand.expression, _codes.ANY_OPERAND)

    def array_operand(self, operand: Operand, operation: str) -> None:
        expected = "a tensor" if operation == "matmul" else "a tensor or a number"
        refusal = errors.not_a_tensor(operation, "ndarray", expected)
        self._fail(str(refusal), operand.expression, OPERATOR)

    def comparison_operator(self, comparison: nodes.Expression, method: str) -> None:
        self._fail(str(errors.comparison_operator(method)), comparison, OPERATOR)

    def _fail(self, message: str, where: nodes.Context, code: ErrorCode) -> None:
        # Loops, `finally` and copies of a generic function bring the pass to one spot many times.
        spot = (where.line, where.column, code.code)
        if spot not in self._said:
            self._said.add(spot)
            self._module.fail(message, where, code)
