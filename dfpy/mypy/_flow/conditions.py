"""What a condition tells each of its two branches."""

from abc import abstractmethod

from mypy import nodes

from dfpy.mypy._flow.operations import Operand
from dfpy.mypy._flow.paths import Paths
from dfpy.mypy._flow.places import constant
from dfpy.mypy._flow.state import State, Test, join, unreachable


class Conditions(Paths):
    @abstractmethod
    def compare(self, comparison: nodes.ComparisonExpr) -> list[Operand]:
        """Walk a comparison, and give its operands."""

    def branch(self, condition: nodes.Expression) -> tuple[State, State]:
        """Evaluate a condition, and give the states in which it is true and false."""
        match condition:
            case nodes.UnaryExpr(op="not"):
                if_true, if_false = self.branch(condition.expr)
                return if_false, if_true
            case nodes.OpExpr(op="and"):
                self.state, early = self.branch(condition.left)
                if_true, if_false = self.branch(condition.right)
                return if_true, join(early, if_false)
            case nodes.OpExpr(op="or"):
                early, self.state = self.branch(condition.left)
                if_true, if_false = self.branch(condition.right)
                return join(early, if_true), if_false
        if literal := constant(condition):
            is_true = literal not in ("False", "None", "0", "''")
            return (self.state, unreachable()) if is_true else (unreachable(), self.state)

        test = self._test(condition)
        if_true, if_false = self.state, self.state.copy()
        if test and not test.place.is_temporary:
            if_true.assume(test)
            if_false.assume(test._replace(holds=not test.holds))
        return if_true, if_false

    def _test(self, condition: nodes.Expression) -> Test | None:
        match condition:
            case nodes.ComparisonExpr(operators=["==" | "is" | "!=" | "is not" as symbol]):
                left, right = self.compare(condition)
                named = None if right.place.is_temporary else str(right.place)
                value = constant(right.expression) or named
                return Test(left.place, value, symbol in ("==", "is")) if value else None
        return Test(self.evaluate(condition).place, None, True)
