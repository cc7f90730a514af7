"""When the tape's documented rules require an error, and when they only permit one."""

from dataclasses import dataclass, field

from dfpy import (
    LostGradientError,
    LostGradientWarning,
    MissingGradientError,
    ShapeError,
    TapeMovedError,
    UnusedParametersError,
)
from tests.tape.reference import Node, history

ERRORS = {
    "use after move": TapeMovedError,
    "spent tape": TapeMovedError,
    "split tape put twice": TapeMovedError,
    "taped right operand": TypeError,
    "shapes differ": ShapeError,
    "rule 1: computed from a parameter": LostGradientError,
    "rule 1: computed from a recorded value": LostGradientError,
    "rule 1: computed from a gradient": LostGradientError,
    "rule 1: another tape": LostGradientError,
    "rule 1: a gradient": LostGradientError,
    "rule 2": LostGradientError,
    "rule 3": LostGradientError,
    "used before the tape": LostGradientWarning,  # which the tests turn into an error
    "missing gradient": MissingGradientError,
    "unused parameter": UnusedParametersError,
}


@dataclass
class Verdict:
    """The reasons for which a step must raise, and those for which it may."""

    required: set = field(default_factory=set)
    permitted: set = field(default_factory=set)

    def __or__(self, other):
        return Verdict(self.required | other.required, self.permitted | other.permitted)

    def optional(self):
        return Verdict(permitted=self.required | self.permitted)


def require(reason, condition=True):
    return Verdict(required={reason} if condition else set())


def permit(reason, condition=True):
    return require(reason, condition).optional()


@dataclass(eq=False)
class Tape:
    origin: Node
    spent: bool = False


@dataclass
class Sweep:
    """One `backward()`. `wrt` is None, or the nodes that it was asked to keep."""

    loss: Node
    tape: Tape
    wrt: list | None
    scale: float = 1.0

    def keeps(self, node):
        if self.wrt is None:
            return node.kind != "recorded" or node.tape is not self.tape
        # Naming a parameter names all its values, or rule 3 could not be judged.
        names = node.versions if node.kind == "parameter" else [node]
        return any(name in self.wrt for name in names)

    def gives(self, node):
        return self.keeps(node) and any(each.name is node.name for each in history(self.loss))


def moving(variable):
    if variable.tape is None:
        return Verdict()
    return require("use after move", variable.moved) | require("spent tape", variable.tape.spent)


def branching(variable):
    return require("spent tape", variable.tape is not None and variable.tape.spent)


def entering(node, tape):
    """Rule 1: `node` is an operand of an operation on `tape`."""
    if tape is None or tape.origin in _bases(node):
        return Verdict()
    verdict = _lost(node.base, tape)
    # A tape begun on a view may or may not make an exception for the rest of its base.
    return verdict.optional() if node.base is tape.origin.base else verdict


def _bases(node):
    return [node, *_bases(node.parents[0])] if node.kind == "view" else [node]


def _lost(node, tape):
    if node.kind == "recorded":
        return require("rule 1: another tape", node.tape is not tape)
    if node.kind == "gradient":
        return require("rule 1: a gradient")
    if node.kind != "computed":
        return Verdict()
    kinds = {each.kind for each in history(node, through=("computed", "view"))}
    return (
        require("rule 1: computed from a parameter", "parameter" in kinds)
        | require("rule 1: computed from a recorded value", "recorded" in kinds)
        | require("rule 1: computed from a gradient", "gradient" in kinds)
    )


def reading(sweeps, node):
    """`grads[node]`, where `grads` is the sum of `sweeps`."""
    given = any(sweep.gives(node) for sweep in sweeps)
    verdict = require("missing gradient", not given)
    for sweep in sweeps:
        lost = _computed_off_the_tape(sweep, node) | _other_values(sweep, node)
        verdict |= lost if sweep.keeps(node) else lost.optional()
        verdict |= _used_before_the_tape(sweep, node)
    return verdict


def _computed_off_the_tape(sweep, node):
    """Rule 2. A value "may have been" computed from anything read off the tape before it."""
    if node.base.kind == "parameter":
        return Verdict()
    nodes = history(sweep.loss)
    computed = [each for each in nodes if each.kind == "computed"]
    sources = {source.name for each in computed for source in history(each)[:-1]}
    suspects = computed + [each for each in nodes if each.kind == "root"]
    return require("rule 2", node.name in sources) | permit(
        "rule 2", any(each.name.born >= node.base.first_read for each in suspects)
    )


def _used_before_the_tape(sweep, node):
    if node.kind != "parameter":
        return Verdict()
    roots = [each.name for each in history(sweep.loss) if each.kind == "root"]
    sources = {source for each in roots for source in history(each, ("computed", "view"))}
    is_used = not sources.isdisjoint(node.versions)
    return (require if sweep.gives(node) else permit)("used before the tape", is_used)


def _other_values(sweep, node):
    """Rule 3, which is firm for the present value of a parameter."""
    base = node.base
    others = set(history(sweep.loss)) & set(base.versions) - {base}
    firm = node.kind == "parameter" and node is node.versions[-1]
    return (require if firm else permit)("rule 3", others)
