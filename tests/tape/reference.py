"""The mathematics of a program, in NumPy float64: its values and their true derivatives.

Gradient flows along every edge here, on a tape or off it. Only `detach()`, a constant result and
a new `trace()` stop it, and they do so by making a node with no parents.
"""

import itertools
import math

import numpy as np

_clock = itertools.count()


class Node:
    """One value. `kind` is data, parameter, buffer, gradient, root, view, computed or recorded."""

    def __init__(self, kind, value, function=None, parents=(), *, tape=None, same_as=None):
        self.kind = kind
        self.value = np.asarray(value, dtype=np.float64)
        self.function = function
        self.parents = parents
        self.tape = tape
        # A tape sees its first value without a history, so two nodes can stand for one tensor.
        self.name = same_as.name if same_as else self
        self.born = next(_clock)
        self.first_read = math.inf  # When something was first computed from it off the tape.
        if kind == "computed":
            for parent in parents:
                parent.base.first_read = min(parent.base.first_read, self.born)
        # For a parameter or a buffer: every value it has had, oldest first.
        self.versions = [self]

    @property
    def base(self):
        return self.parents[0].base if self.kind == "view" else self

    def successor(self, value):
        """The next value of a parameter or a buffer."""
        node = Node(self.kind, value)
        node.versions = self.versions
        self.versions.append(node)
        return node


def seen_from(node, origin):
    """`node` as an operand on the tape that `origin.trace()` began.

    The tape stops gradient to whatever made `origin`, but views still lead to their base.
    """
    if node.base is not origin.base or node.base.kind in ("data", "parameter", "buffer"):
        return node
    if node.kind == "view":
        base = seen_from(node.parents[0], origin)
        return Node("view", node.value, node.function, (base,), same_as=node)
    return Node("root", node.value, same_as=node)


def history(node, through=("computed", "view", "recorded")):
    """`node` and all it depends on by way of those kinds of node, parents first."""
    seen, pending = {node}, [node]
    while pending:
        child = pending.pop()
        fresh = set(child.parents if child.kind in through else ()) - seen
        seen |= fresh
        pending.extend(fresh)
    return sorted(seen, key=lambda each: each.born)


def derivative(loss, target):
    """d loss / d target by the complex step, which is exact to rounding."""
    step = 1e-30
    nodes = history(loss)
    result = np.zeros(target.value.shape)
    for index in np.ndindex(result.shape):
        nudge = np.zeros(result.shape, dtype=complex)
        nudge[index] = step * 1j
        nudged = {}
        for node in nodes:
            if any(parent in nudged for parent in node.parents):
                nudged[node] = node.function(*(nudged.get(p, p.value) for p in node.parents))
            if node.name is target.name:
                nudged[node] = nudged.get(node, node.value) + nudge
        result[index] = np.imag(nudged.get(loss, 0)) / step
    return result
