"""Walks statements along every path."""

from collections.abc import Sequence
from dataclasses import replace

from mypy import nodes, patterns
from mypy.types import FunctionLike, get_proper_type

from dfpy.mypy._flow import syntax, typed
from dfpy.mypy._flow.expressions import Expressions
from dfpy.mypy._flow.operations import Operand
from dfpy.mypy._flow.paths import Jump
from dfpy.mypy._flow.places import Place, constant
from dfpy.mypy._flow.state import State, Test, join, unreachable
from dfpy.mypy._internals import Body, member_type
from dfpy.mypy._tensors import fullname_of


class Statements(Expressions):
    _is_in_function = False

    def check(self, body: Body) -> None:
        if isinstance(body, nodes.MypyFile):
            self._statements(body.defs)
            return
        self._is_in_function = True
        for copy in self.module.checked_copies(body):
            with self.at_another_time():
                self._block(copy.body)

    def _block(self, block: nodes.Block | None) -> None:
        if block is not None and block.is_unreachable:
            self.state = unreachable()
        elif block is not None:
            self._statements(block.body)

    def _statements(self, statements: Sequence[nodes.Statement]) -> None:
        for statement in statements:
            if not self.state.reachable:
                return
            self._statement(statement)
            self.state.forget(lambda place: place.is_temporary)

    def _statement(self, statement: nodes.Statement) -> None:
        match statement:
            case nodes.ExpressionStmt():
                value = self.evaluate(statement.expr)
                if isinstance(statement.expr, nodes.CallExpr) and value.type is None:
                    self.state = unreachable()  # mypy skipped it, as it does `assert_never(x)`
            case nodes.AssignmentStmt():
                self._assignment(statement)
            case nodes.OperatorAssignmentStmt():
                self._augmented_assignment(statement)
            case nodes.DelStmt():
                self.assign(statement.expr, None)
            case nodes.ReturnStmt():
                self.evaluate_all(statement.expr)
                self.jump(Jump.RETURN)
            case nodes.RaiseStmt():
                self.evaluate_all(statement.expr, statement.from_expr)
                self.jump(Jump.RAISE)
            case nodes.BreakStmt():
                self.jump(Jump.BREAK)
            case nodes.ContinueStmt():
                self.jump(Jump.CONTINUE)
            case nodes.AssertStmt():
                passed, self.state = self.branch(statement.expr)
                self.evaluate_all(statement.msg)
                self.may_jump(Jump.RAISE)
                self.state = passed
            case nodes.IfStmt():
                self._if(statement)
            case nodes.ForStmt():
                self._for(statement)
            case nodes.WhileStmt():
                self._while(statement)
            case nodes.TryStmt():
                self._try_finally(statement)
            case nodes.WithStmt():
                self._with(statement)
            case nodes.MatchStmt():
                self._match(statement)
            case nodes.ClassDef():
                self._block(statement.defs)
            case nodes.Decorator():
                self._statement(statement.func)
            case nodes.OverloadedFuncDef():
                self._statements([*statement.items, *filter(None, [statement.impl])])
            case nodes.FuncDef() if self._is_in_function:  # any other is a body of its own
                self.check(statement)

    def _assignment(self, statement: nodes.AssignmentStmt) -> None:
        if isinstance(statement.rvalue, nodes.TempNode):  # an annotation alone
            return
        value = self.evaluate(statement.rvalue).place
        literal = constant(statement.rvalue)
        for target in statement.lvalues:
            self.assign(target, None if literal else value)
            if literal in ("True", "False") and isinstance(target, nodes.NameExpr):
                self.state.tests |= {Test(self.evaluate(target).place, None, literal == "True")}

    def _augmented_assignment(self, statement: nodes.OperatorAssignmentStmt) -> None:
        left, right = self.evaluate(statement.lvalue), self.evaluate(statement.rvalue)
        if not typed.is_tensor(left.type):
            self.state.forget_contents(left.place)  # a list grows in place
        # mypy keeps no type for the result, which is that of the operand that owns the operation.
        owner = right if typed.is_number(left.type) else left
        is_array = any(typed.derives(each.type, "numpy.ndarray") for each in (left, right))
        holder = nodes.OpExpr(statement.op, statement.lvalue, statement.rvalue)
        holder.set_line(statement)
        result = Operand(holder, Place(holder), None if is_array else owner.type)
        self.binary(statement.op, left, right, result)
        self.assign(statement.lvalue, Place(holder))

    def _if(self, statement: nodes.IfStmt, *, is_elif: bool = False) -> None:
        self.state, if_false = self.branch(statement.expr[0])
        self._block(statement.body[0])
        end, self.state = self.state, if_false
        otherwise = statement.else_body
        match otherwise:
            case nodes.Block(body=[nodes.IfStmt() as chained], is_unreachable=False):
                self._if(chained, is_elif=True)
            case None if is_elif and end.reachable and syntax.selects_a_case(statement.expr[0]):
                self.state = unreachable()  # like a `match`, the chain may cover every case
            case _:
                self._block(otherwise)
        self.state = join(end, self.state)

    def _for(self, statement: nodes.ForStmt) -> None:
        def iteration() -> None:
            self.assign(statement.index, None)
            self._block(statement.body)

        self.evaluate(statement.expr)
        broken = self.repeat(iteration)
        self._block(statement.else_body)
        self.state = join(self.state, broken)

    def _while(self, statement: nodes.WhileStmt) -> None:
        def iteration() -> None:
            self.state, _ = self.branch(statement.expr)
            self._block(statement.body)

        broken = self.repeat(iteration)
        _, self.state = self.branch(statement.expr)
        self._block(statement.else_body)
        self.state = join(self.state, broken)

    def _try_finally(self, statement: nodes.TryStmt) -> None:
        if statement.finally_body is None:
            self._try_except(statement)
            return
        with self.catching(*Jump) as caught:
            self._try_except(statement)
        end = self.state
        for jump, states in caught.items():
            self.state = join(*states)
            self._block(statement.finally_body)
            self.jump(jump)
        self.state = end
        self._block(statement.finally_body)

    def _try_except(self, statement: nodes.TryStmt) -> None:
        entry = self.state.copy()
        with self.catching(Jump.RAISE) as caught:
            self._block(statement.body)
        interrupted = join(*caught[Jump.RAISE] or [entry])
        self._block(statement.else_body)
        ends = [self.state]
        for variable, handler in zip(statement.vars, statement.handlers):
            self.state = interrupted.copy()
            if variable is not None:
                self.assign(variable, None)
            self._block(handler)
            ends.append(self.state)
        self.state = interrupted
        self.may_jump(Jump.RAISE)  # no handler may fit
        self.state = join(*ends)

    def _with(self, statement: nodes.WithStmt) -> None:
        swallows = False
        for expression, target in zip(statement.expr, statement.target):
            swallows |= _swallows_exceptions(self.evaluate(expression))
            if target is not None:
                self.assign(target, None)
        if not swallows:
            self._block(statement.body)
            return
        with self.catching(Jump.RAISE) as caught:
            self._block(statement.body)
        interrupted = join(*caught[Jump.RAISE])
        if not self.state.reachable:
            self.state = interrupted
        elif interrupted.reachable:
            _keep_common_moves(self.state, interrupted)

    def _match(self, statement: nodes.MatchStmt) -> None:
        subject = self.evaluate(statement.subject).place
        unmatched, ends = self.state, []
        for pattern, guard, body in zip(statement.patterns, statement.guards, statement.bodies):
            self.state = unmatched.copy()
            whole = pattern.name if isinstance(pattern, patterns.AsPattern) else None
            for name in syntax.captures(pattern):
                self.assign(name, subject if name is whole else None)
            if guard is not None:
                self.state, refused = self.branch(guard)
                unmatched = join(unmatched, refused)
            self._block(body)
            ends.append(self.state)
        # The cases may cover every value, so the path past them counts only if it is the only one.
        matched = join(*ends)
        self.state = matched if matched.reachable else unmatched


def _swallows_exceptions(manager: Operand) -> bool:
    """mypy's own convention: `__exit__` is declared to return `bool`."""
    exits = [
        get_proper_type(member_type(each, "__exit__")) for each in typed.instances(manager.type)
    ]
    return any(
        isinstance(method, FunctionLike)
        and fullname_of(method.items[0].ret_type) == "builtins.bool"
        for method in exits
    )


def _keep_common_moves(finished: State, interrupted: State) -> None:
    """Under `pytest.raises` the last operation is meant to raise, and so to move nothing."""
    for place, fact in finished.facts.items():
        if not interrupted[place].move:
            finished.facts[place] = replace(fact, move=None)
