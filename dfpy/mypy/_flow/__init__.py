"""The flow pass: follows tapes and `.ref`s through bodies that mypy has already typed.

It sees one body at a time, and leaves to the run time whatever it cannot be sure of.
"""

from collections.abc import Iterable

from mypy.nodes import Block, FuncDef, GlobalDecl, NonlocalDecl

from dfpy.mypy._flow.statements import Statements
from dfpy.mypy._flow.syntax import declared_names
from dfpy.mypy._flow.typed import is_tensor
from dfpy.mypy._internals import Body, CheckedModule


def check(module: CheckedModule, bodies: Iterable[Body]) -> None:
    if not any(map(is_tensor, module.all_types())):
        return
    tree = module.tree
    # Variables that a call may assign to, by their full names. A local's is its short name.
    globals_ = {f"{tree.fullname}.{name}" for name in declared_names(Block(tree.defs), GlobalDecl)}
    for body in bodies:
        nonlocals = declared_names(body, NonlocalDecl) if isinstance(body, FuncDef) else ()
        with module.reporting_in(body):
            Statements(module, frozenset({*globals_, *nonlocals})).check(body)
