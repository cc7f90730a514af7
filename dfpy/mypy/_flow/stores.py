"""What an assignment changes, and what a user's function may change unseen."""

from collections.abc import Sequence

from mypy import nodes

from dfpy.mypy._flow import typed
from dfpy.mypy._flow.operations import Operand, Operation
from dfpy.mypy._flow.paths import Paths
from dfpy.mypy._flow.places import Place, constant, is_plain_container, is_stored_attribute
from dfpy.mypy._internals import CheckedModule


class Stores(Paths):
    def __init__(self, module: CheckedModule, shared_names: frozenset[str]) -> None:
        super().__init__()
        self.module = module
        self._shared_names = shared_names

    def assign(self, target: nodes.Expression, source: Place | None) -> None:
        """Store the value that is in `source`, or one of which nothing is known."""
        if isinstance(target, nodes.TupleExpr | nodes.ListExpr):
            # By way of a copy, for `a, b = b, a`.
            self._store(Place(target), source)
            is_placed = True
            for position, item in enumerate(target.items):
                is_placed &= not isinstance(item, nodes.StarExpr)
                self.assign(item, Place(target).item(position) if is_placed else None)
        elif isinstance(target, nodes.StarExpr):
            self.assign(target.expr, None)
        elif isinstance(target, nodes.RefExpr) and target.kind is not None:
            if isinstance(target.node, nodes.Var):
                self._store(Place(target.node), source)
        elif isinstance(target, nodes.MemberExpr | nodes.IndexExpr):
            self._assign_inside(target, source)

    def _assign_inside(
        self, target: nodes.MemberExpr | nodes.IndexExpr, source: Place | None
    ) -> None:
        value = Place(target)
        self._store(value, source)
        stored = None
        if isinstance(target, nodes.MemberExpr):
            owner = self.evaluate(target.expr)
            if is_stored_attribute(owner.type, target.name):
                stored = owner.place.attribute(target.name)
        else:
            owner = self.evaluate(target.base)
            self.evaluate(target.index)
            if is_plain_container(owner.type) and (key := constant(target.index)):
                stored = owner.place.item(key)

        if stored is None or isinstance(target, nodes.IndexExpr):  # `xs[-1]` may be `xs[0]`
            self.state.forget_contents(owner.place)
        if stored is not None:
            # Any other object might be this one under another name.
            step = stored.steps[-1]
            self.state.forget(lambda place: step in place.steps and not place.is_temporary)
            self.state.bind(stored, value)

    def _store(self, target: Place, source: Place | None) -> None:
        if source is None:
            self.state.forget_place(target)
        else:
            self.state.bind(target, source)

    def _forget_what_may_change(
        self, function: nodes.Expression, operands: Sequence[Operand], operation: Operation
    ) -> None:
        """A user's function may put new tensors wherever it can reach."""
        for operand in operands:
            self.state.forget_contents(operand.place)
        reaches_locals = isinstance(function, nodes.SuperExpr) or (
            isinstance(function, nodes.NameExpr)
            and function.kind == nodes.LDEF
            and not typed.instances(self.module.type_of(function))
        )
        taken = operation.taken.place if operation.taken else None

        def may_change(place: Place) -> bool:
            if not isinstance(place.root, nodes.Var):
                return False
            is_global = "." in place.root.fullname
            is_reachable = bool(place.steps) and place != taken and (is_global or reaches_locals)
            return is_reachable or self._is_shared(place)

        self.state.forget(may_change)

    def _is_shared(self, place: Place) -> bool:
        """Whether another function can assign to the variable."""
        if not isinstance(place.root, nodes.Var):
            return False
        name = place.root.fullname or place.root.name
        home = name.rpartition(".")[0]
        return home not in ("", self.module.tree.fullname) or name in self._shared_names
