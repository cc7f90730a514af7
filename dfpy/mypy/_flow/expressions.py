"""Walks expressions in the order in which Python evaluates them."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Final

from mypy import nodes
from mypy.types import UninhabitedType, get_proper_type

from dfpy.mypy._flow import callees, effects, operations, typed
from dfpy.mypy._flow.conditions import Conditions
from dfpy.mypy._flow.operations import Kind, Operand, Operation
from dfpy.mypy._flow.paths import Jump
from dfpy.mypy._flow.places import Place, constant, is_plain_container, is_stored_attribute
from dfpy.mypy._flow.reports import Reports
from dfpy.mypy._flow.state import Fact, Origin, Stage, join
from dfpy.mypy._flow.stores import Stores
from dfpy.mypy._internals import CheckedModule
from dfpy.mypy._tensors import GRADIENTS, is_any

# Built-ins that run a generator to its end, there and then.
_CONSUMERS: Final = frozenset(
    f"builtins.{name}" for name in ("dict", "list", "max", "min", "set", "sorted", "sum", "tuple")
)


class Expressions(Stores, Conditions):
    def __init__(self, module: CheckedModule, shared_names: frozenset[str]) -> None:
        super().__init__(module, shared_names)
        self.reports = Reports(module)

    def evaluate(self, expression: nodes.Expression) -> Operand:
        if not isinstance(expression, nodes.NameExpr):
            self.state.forget_place(Place(expression))  # its value in an earlier iteration
        place = self._place(expression) if self.state.reachable else None
        return Operand(expression, place or Place(expression), self.module.type_of(expression))

    def evaluate_all(self, *expressions: nodes.Expression | None) -> None:
        for expression in filter(None, expressions):
            self.evaluate(expression)

    def _place(self, expression: nodes.Expression) -> Place | None:
        """Evaluate, and give the place of the value if that is not the expression itself."""
        match expression:
            case nodes.RefExpr(node=nodes.Var() as variable) if expression.kind is not None:
                return Place(variable)
            case nodes.MemberExpr():
                return self._attribute(expression)
            case nodes.IndexExpr():
                return self._subscript(expression)
            case nodes.CallExpr(analyzed=nodes.CastExpr() | nodes.AssertTypeExpr() as special):
                return self.evaluate(special.expr).place
            case nodes.CallExpr(analyzed=nodes.RevealExpr(expr=nodes.Expression() as revealed)):
                return self.evaluate(revealed).place
            case nodes.CallExpr():
                self._call(expression)
            case nodes.OpExpr(op="and" | "or"):
                self.state = join(*self.branch(expression))
            case nodes.OpExpr():
                left, right = self.evaluate(expression.left), self.evaluate(expression.right)
                self.binary(expression.op, left, right, self._result(expression))
            case nodes.UnaryExpr(op="-"):
                operand = self.evaluate(expression.expr)
                self._run(operations.operator("-", [operand]), self._result(expression), [operand])
            case nodes.ConditionalExpr():
                self._conditional(expression)
            case nodes.AssignmentExpr():
                self.assign(expression.target, self.evaluate(expression.value).place)
                return self._place(expression.target)
            case nodes.TupleExpr() | nodes.ListExpr():
                self._display(expression)
            case nodes.ListComprehension() | nodes.SetComprehension():
                generator = expression.generator
                self._comprehension(generator, [generator.left_expr], Place(expression))
            case nodes.DictionaryComprehension():
                parts = [*filter(None, [expression.key]), expression.value]
                self._comprehension(expression, parts, Place(expression))
            case nodes.GeneratorExpr():
                with self.at_another_time():
                    self._comprehension(expression, [expression.left_expr], Place(expression))
            case nodes.LambdaExpr():
                self._lambda(expression)
            case nodes.AwaitExpr() | nodes.YieldExpr() | nodes.YieldFromExpr():
                self.evaluate_all(expression.expr)
                self.state.forget(lambda place: bool(place.steps) or self._is_shared(place))
            case nodes.DictExpr():
                for key, value in expression.items:
                    self.evaluate_all(key)
                    item = self.evaluate(value).place
                    if key and (text := constant(key)):
                        self.state.bind(Place(expression).item(text), item)
            case nodes.UnaryExpr() | nodes.StarExpr():
                self.evaluate(expression.expr)
            case nodes.ComparisonExpr():
                self.compare(expression)
            case nodes.SetExpr():
                self.evaluate_all(*expression.items)
            case nodes.SliceExpr():
                self.evaluate_all(expression.begin_index, expression.end_index, expression.stride)
        return None

    def compare(self, comparison: nodes.ComparisonExpr) -> list[Operand]:
        """No hook could refuse `x == 0`, since mypy would fall back on the number's own `==`."""
        operands = list(map(self.evaluate, comparison.operands))
        for symbol, pair in zip(comparison.operators, pairwise(each.type for each in operands)):
            has_tensor = any(map(typed.is_tensor, pair))
            if symbol in ("==", "!=") and has_tensor and all(map(typed.holds_numbers, pair)):
                self.reports.comparison_operator(comparison, "eq" if symbol == "==" else "ne")
        return operands

    def binary(self, symbol: str, left: Operand, right: Operand, result: Operand) -> None:
        if symbol not in effects.ARITHMETIC:
            return
        erased = effects.check_operands(self.state, self.reports, symbol, left, right, result.type)
        operands = [left, right]
        # Another class's operator may just read the tensor on its right.
        is_dfpy = typed.is_tensor(left.type) or typed.is_tensor(result.type)
        self._run(operations.operator(symbol, operands if is_dfpy else []), result, operands)
        if erased:
            self._mark(result.expression, Stage.ERASED)

    def _attribute(self, expression: nodes.MemberExpr) -> Place | None:
        owner, name = self.evaluate(expression.expr), expression.name
        if not typed.is_tensor(owner.type):
            if is_stored_attribute(owner.type, name):
                return owner.place.attribute(name)
            if effects.is_erased(self.state, [owner]):
                self._mark(expression, Stage.ERASED)
        elif name == "ref":
            effects.take_ref(self.state, owner, Place(expression), expression.line)
        elif typed.is_tensor(self.module.type_of(expression)):
            self._run(operations.tensor_method(name, owner, []), self._result(expression), [owner])
        return None

    def _subscript(self, expression: nodes.IndexExpr) -> Place | None:
        owner = self.evaluate(expression.base)
        self.evaluate(expression.index)
        if typed.is_tensor(owner.type):
            self._run(
                operations.tensor_method("indexing", owner, []), self._result(expression), [owner]
            )
        elif typed.derives(owner.type, GRADIENTS):
            self._mark(expression, Stage.GRADIENT)
        elif is_plain_container(owner.type) and (key := constant(expression.index)):
            return owner.place.item(key)
        elif effects.is_erased(self.state, [owner]):
            self._mark(expression, Stage.ERASED)
        return None

    def _call(self, expression: nodes.CallExpr) -> None:
        function = expression.callee
        callee = callees.resolve(self.module, function)
        is_method = False
        if isinstance(function, nodes.MemberExpr) and callee.instance is None:
            is_method, receiver = True, self.evaluate(function.expr)
        else:
            receiver = self.evaluate(function)
        arguments = [
            self._argument(argument, callee)._replace(keyword=keyword)
            for argument, keyword in zip(expression.args, expression.arg_names)
        ]
        name = getattr(function, "name", "the call")
        result = self.module.type_of(expression)
        if is_method and typed.is_tensor(receiver.type) and callee.is_dfpy:
            operation = operations.tensor_method(name, receiver, arguments)
        else:
            operation = operations.call(self.module, name, callee, arguments, result)

        operands = [receiver, *arguments]
        self._run(operation, self._result(expression), operands, may_raise=not callee.is_builtin)
        if callee.is_builtin:
            self.state.forget_contents(receiver.place)  # as in `xs.pop()`
            if name in ("setattr", "delattr") and arguments:
                self.state.forget_contents(arguments[0].place)
        elif not callee.is_dfpy:
            self._forget_what_may_change(function, operands, operation)
        proper = get_proper_type(result)
        if isinstance(proper, UninhabitedType) and not proper.ambiguous:
            self.jump(Jump.RAISE)

    def _argument(self, argument: nodes.Expression, callee: callees.Callee) -> Operand:
        if isinstance(argument, nodes.GeneratorExpr) and callee.is_builtin:
            if callee.fullname in _CONSUMERS:
                self._comprehension(argument, [argument.left_expr], Place(argument))
            # The others, like `next` and `any`, may stop at the first item.
            return Operand(argument, Place(argument), None)
        return self.evaluate(argument)

    def _lambda(self, function: nodes.LambdaExpr) -> None:
        with self.at_another_time():
            for argument in function.arguments:
                # It cannot be annotated, so an `Any` here is not the user's to fix.
                origin = Origin(Stage.ERASED, function.line)
                self.state.facts[Place(argument.variable)] = Fact(origin=origin)
            self.evaluate(function.expr())

    def _conditional(self, expression: nodes.ConditionalExpr) -> None:
        ends = []
        arms = (expression.if_expr, expression.else_expr)
        for state, arm in zip(self.branch(expression.cond), arms):
            self.state = state
            value = self.evaluate(arm).place
            self.state.bind(Place(expression), value)
            ends.append(self.state)
        self.state = join(*ends)

    def _display(self, expression: nodes.TupleExpr | nodes.ListExpr) -> None:
        for position, item in enumerate(expression.items):
            value = self.evaluate(item).place
            if isinstance(item, nodes.StarExpr):
                self.evaluate_all(*expression.items[position + 1 :])  # their positions are unknown
                return
            if not isinstance(item, nodes.IntExpr | nodes.FloatExpr | nodes.StrExpr):
                self.state.bind(Place(expression).item(position), value)

    def _comprehension(
        self,
        clauses: nodes.GeneratorExpr | nodes.DictionaryComprehension,
        parts: Sequence[nodes.Expression],
        result: Place,
        level: int = 0,
    ) -> None:
        if level == len(clauses.indices):
            origin = self.state[[self.evaluate(part) for part in parts][-1].place].origin
            self.state.facts[result.item("...")] = Fact(origin=origin)
            return

        def iteration() -> None:
            self.assign(clauses.indices[level], None)
            for condition in clauses.condlists[level]:
                passed, self.state = self.branch(condition)
                self.may_jump(Jump.CONTINUE)
                self.state = passed
            self._comprehension(clauses, parts, result, level + 1)

        self.evaluate(clauses.sequences[level])
        self.repeat(iteration)

    def _result(self, expression: nodes.Expression) -> Operand:
        return Operand(expression, Place(expression), self.module.type_of(expression))

    def _run(
        self,
        operation: Operation,
        result: Operand,
        operands: Sequence[Operand],
        *,
        may_raise: bool = True,
    ) -> None:
        if not self.state.reachable:
            return
        if may_raise:
            self.may_jump(Jump.RAISE)  # before the move: an operation that raises moves nothing
        effects.apply(self.state, self.reports, operation, result)
        # An operation of dfpy's gives `Any` only after its rule has reported an error.
        is_refused = operation.kind is not Kind.OPAQUE
        if is_any(result.type) and (is_refused or effects.is_erased(self.state, operands)):
            self._mark(result.expression, Stage.ERASED)

    def _mark(self, expression: nodes.Expression, stage: Stage) -> None:
        self.state.facts[Place(expression)] = Fact(origin=Origin(stage, expression.line))
