"""Draws a random program and runs it step by step, on dfpy and on the reference together."""

import random
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

import dfpy as df
from dfpy import nn, optim
from tests.tape import operations, rules
from tests.tape.reference import Node, derivative, history, seen_from
from tests.tape.rules import Sweep, Tape, Verdict, permit, require

SHAPES = [(2, 2), (2, 2), (2, 2), (2,), ()]
LEARNING_RATE = 0.05
THRESHOLD = 0.123  # Far from the round numbers that `x - x` and `zeros_like` give.
LARGEST = 20  # Keeps rounding errors well below the tolerance.
REFUSED = object()


@dataclass(eq=False)
class Variable:
    label: str
    tensor: object
    node: Node
    tape: Tape | None = None
    moved: bool = False

    @property
    def shape(self):
        return self.node.value.shape

    @property
    def live(self):
        return self.tape is not None and not self.moved and not self.tape.spent


class Program:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.lines = []
        self.counts = Counter()
        self.variables = []
        self.splits = []
        self.gradients = []
        # Careful programs get far; careless ones meet the errors.
        self.carelessness = self.random.choice([0.03, 0.15, 0.4])
        self.model = nn.Module()
        self.state = {}
        for name, kind in ("w", "parameter"), ("v", "parameter"), ("b", "buffer"):
            value = self.numbers(self.random.choice(SHAPES))
            tensor = getattr(nn, kind)(_tensor(value))
            setattr(self.model, name, tensor)
            self.state[name] = self.bind(f"nn.{kind}", tensor, Node(kind, value))
        self.optimizer = optim.SGD(self.model, lr=LEARNING_RATE)
        self.data()
        self.data()

    def run(self, length):
        steps, weights = zip(*STEPS.items())
        for step in self.random.choices(steps, weights, k=length):
            step(self)
        for tape in dict.fromkeys(each.tape for each in self.variables if each.live):
            self.finish([each for each in self.variables if each.live and each.tape is tape][-1])
        for grads in self.gradients:
            self.read_all(grads)
        for variable in self.variables:
            _assert_close(variable.tensor, variable.node.value, f"{variable.label} at the end")

    # Judging

    def attempt(self, event, operands, verdict, action):
        """Runs `action`, and returns its result or, after a rightful error, REFUSED."""
        self.lines.append(f"{event}({', '.join(each.label for each in operands)})")
        try:
            result = action()
        except (df.DfpyError, df.DfpyWarning, TypeError) as error:
            self.lines[-1] += f" raises {type(error).__name__}"
            for strength, reasons in vars(verdict).items():
                fitting = [each for each in reasons if isinstance(error, rules.ERRORS[each])]
                if fitting:
                    # An error with two causes is no evidence for either check.
                    self.counts[strength, fitting[0] if len(fitting) == 1 else "several"] += 1
                    return REFUSED
            raise AssertionError(f"{error!r} does not fit {verdict}") from error
        assert not verdict.required, f"no error, despite {verdict.required}"
        self.counts["event", event] += 1
        return result

    def bind(self, source, tensor, node, tape=None):
        variable = Variable(f"x{len(self.variables)}", tensor, node, tape)
        self.lines.append(f"    {variable.label} = {source}: {node.kind} {variable.shape}")
        _assert_close(tensor, node.value, variable.label)
        self.variables.append(variable)
        return variable

    def derive(self, event, operands, verdict, action, node, tape=None):
        tensor = self.attempt(event, operands, verdict, action)
        return None if tensor is REFUSED else self.bind(event, tensor, node, tape)

    def operate(self, event, spellings, left, *rest, view=False):
        method, function = spellings
        operands = (left, *rest)
        nodes = tuple(each.node for each in operands)
        verdict = rules.moving(left)
        verdict |= require("taped right operand", any(each.tape for each in rest))
        for node in nodes:
            verdict |= rules.entering(node, left.tape)
        value = function(*(node.value for node in nodes))
        if np.abs(value).max() > LARGEST:
            return None
        if left.tape:
            nodes = tuple(seen_from(node, left.tape.origin) for node in nodes)
        kind = "recorded" if left.tape else "view" if view else "computed"
        node = Node(kind, value, function, nodes, tape=left.tape)
        if event == "to":  # It is on the CPU already, so this is the same tensor.
            node = left.node
            verdict = rules.moving(left)
        self.counts["operation", "view " * view + ("on" if left.tape else "off")] += 1
        tensors = [each.tensor for each in operands]
        result = self.derive(event, operands, verdict, lambda: method(*tensors), node, left.tape)
        if result and left.tape:
            left.moved = True
        return result

    # Choosing

    def chance(self, probability):
        return self.random.random() < probability

    def numbers(self, shape):
        return np.reshape([self.random.uniform(-1, 1) for _ in np.ndindex(shape)], shape)

    def pick(self, fits=lambda _: True):
        """A fitting variable or None. Recent ones come up more often, which makes long chains."""
        fitting = [each for each in self.variables if fits(each)]
        if not fitting:
            return None
        return self.random.choice(fitting[-3:] if self.chance(0.5) else fitting)

    def untaped(self, fits=lambda _: True):
        variable = self.pick(fits)
        return self.ref(variable) if variable and variable.tape else variable

    def taped(self):
        if self.chance(self.carelessness) and (any_taped := self.pick(lambda each: each.tape)):
            return any_taped
        return self.pick(lambda each: each.live) or self.trace()

    def left(self):
        return self.taped() if self.chance(0.6) else self.untaped()

    def operand(self, tape, shape=None):
        careless = self.chance(self.carelessness)

        def fits(each):
            allowed = careless or not rules.entering(each.node, tape).required
            return allowed and shape in (None, each.shape)

        return self.untaped(fits) or self.data(shape)

    def right(self, left):
        if self.chance(self.carelessness / 3):
            return self.pick(lambda each: each.shape == left.shape)
        return self.operand(left.tape, left.shape)

    def one_of(self, table):
        return self.random.choice(list(table.items()))

    # Leaves and constants

    def data(self, shape=None):
        value = self.numbers(self.random.choice(SHAPES) if shape is None else shape)
        return self.derive("new", [], Verdict(), lambda: _tensor(value), Node("data", value))

    def constant(self):
        x = self.pick()
        t, value = x.tensor, x.node.value
        table = {
            "detach": (t.detach, value),
            "zeros_like": (lambda: df.zeros_like(t), np.zeros(x.shape)),
            "gt": (lambda: t.gt(THRESHOLD).astype(df.F64), value > THRESHOLD),
            "numpy": (lambda: _tensor(t.numpy()), value),
        }
        event, (action, result) = self.one_of(table)
        self.derive(event, [x], Verdict(), action, Node("data", result))

    # Operations

    def view(self):
        x = self.left()
        self.operate(*self.one_of(operations.views(x.shape)), x, view=True)

    def broadcast_like(self):
        x = self.left()
        like = self.pick(lambda each: each.shape[len(each.shape) - len(x.shape) :] == x.shape)
        spellings = (
            lambda t: t.broadcast_like(like.tensor),
            lambda a: np.broadcast_to(a, like.shape),
        )
        self.operate("broadcast_like", spellings, x, view=True)

    def unary(self):
        x = self.left()
        self.operate(*self.one_of(operations.unary(x.shape)), x)

    def binary(self):
        x = self.left()
        self.operate(*self.one_of(operations.binary(x.shape)), x, self.right(x))

    def where(self):
        x = self.left()
        source = self.pick(lambda each: each.shape == x.shape)
        mask, chosen = source.tensor.gt(THRESHOLD), source.node.value > THRESHOLD
        spellings = (lambda t, u: t.where(mask, u), lambda a, b: np.where(chosen, a, b))
        self.operate("where", spellings, x, self.right(x))

    def detour(self):
        """Takes each kind of value off the tape and back, since some are rare by chance."""
        kind = self.random.choice(["data", "parameter", "recorded", "gradient"])
        x = self.untaped(lambda each: each.node.kind == kind)
        for _ in range(self.random.randint(0, 2)):
            view = self.chance(0.5)
            table = operations.views if view else operations.unary
            x = x and self.operate(*self.one_of(table(x.shape)), x, view=view)
        if x and self.chance(0.2):
            # Longer than an implementation would want to remember in full.
            x = self.operate("long chain", operations.LONG_CHAIN, x)
        if x:
            self.use_on_a_tape(x)

    def use_on_a_tape(self, x):
        if t := self.pick(lambda each: each.live and each.shape == x.shape):
            self.operate(*self.one_of(operations.binary(x.shape)), t, x)

    def mismatch(self):
        x = self.taped()
        verdict = require("shapes differ") | rules.moving(x)
        verdict |= rules.entering(x.node, x.tape).optional()
        self.attempt("mismatch", [x], verdict, lambda: x.tensor + _tensor(np.zeros(7)))

    # The tape

    def trace(self):
        x = self.untaped()
        return self.derive("trace", [x], Verdict(), x.tensor.trace, x.node, Tape(x.node))

    def ref(self, x=None):
        x = x or self.pick()
        return self.derive("ref", [x], Verdict(), lambda: x.tensor.ref, x.node)

    def fork(self):
        x = self.taped()
        self.derive("fork", [x], rules.branching(x), x.tensor.fork, x.node, x.tape)

    def trace_on(self):
        on = self.taped() if self.chance(0.9) else self.untaped()
        x = self.operand(on.tape)
        # If a lost value is let in here, the first operation on it must refuse it.
        verdict = rules.branching(on) | rules.entering(x.node, on.tape).optional()
        self.derive(
            "trace(on=)", [x, on], verdict, lambda: x.tensor.trace(on=on.tensor), x.node, on.tape
        )

    def split_tape(self):
        x = self.taped()
        pair = self.attempt("split_tape", [x], rules.moving(x), x.tensor.split_tape)
        if pair is not REFUSED:
            x.moved = True
            self.bind("split_tape", pair[0], x.node)
            self.splits.append(Variable(f"tape of {x.label}", pair[1], x.node, x.tape))

    def put_tape(self):
        careless = self.chance(2 * self.carelessness)
        splits = [each for each in self.splits if careless or each.live]
        if not splits:
            return
        split = self.random.choice(splits)
        x = self.operand(split.tape)
        verdict = require("split tape put twice", split.moved) | rules.branching(split)
        verdict |= rules.entering(x.node, split.tape).optional()
        put = x.tensor.put_tape
        if self.derive(
            "put_tape", [x, split], verdict, lambda: put(split.tensor), x.node, split.tape
        ):
            split.moved = True

    # Gradients

    def finish(self, x=None):
        """Sums some branches of a tape into a loss, and calls `backward`."""
        x = x or self.taped()
        loss = self.operate("sum", operations.SUM, x) if x.shape else x
        for branch in [each for each in self.variables if each.live and each.tape is x.tape]:
            if loss and branch is not loss and self.chance(0.7):
                term = self.operate("sum", operations.SUM, branch)
                add = operations.binary(())["add"]
                loss = (term and self.operate("add", add, loss, self.ref(term))) or loss
        if loss:
            self.backward(loss)

    def backward(self, loss):
        event, targets, wrt = "backward", [], None
        if self.chance(0.15):
            event, wrt = "backward(wrt=module)", self.model
            targets = [self.state["w"], self.state["v"]]
        elif self.chance(0.3):
            event = "backward(wrt=tensors)"
            used = {node.name for node in history(loss.node)}
            targets = [
                self.pick(lambda each: each.node.name in used) or self.state["w"],
                self.pick(),
            ][: self.random.randint(1, 2)]
            wrt = [each.tensor for each in targets] if targets[1:] else targets[0].tensor
        verdict = rules.moving(loss) | rules.entering(loss.node, loss.tape)
        grads = self.attempt(
            event, [loss, *targets], verdict, lambda: loss.tensor.backward(wrt=wrt)
        )
        if grads is not REFUSED:
            loss.moved = loss.tape.spent = True
            kept = [each.node for each in targets] or None
            self.keep(grads, [Sweep(seen_from(loss.node, loss.tape.origin), loss.tape, kept)])

    def keep(self, grads, sweeps):
        self.lines.append(f"    g{len(self.gradients)} = the gradients")
        self.gradients.append(Gradients(f"g{len(self.gradients)}", grads, sweeps))
        self.read_all(self.gradients[-1])

    def accumulate(self):
        if self.gradients:
            a, b = self.random.choices(self.gradients, k=2)
            total = self.attempt(
                "accumulate", [a, b], Verdict(), lambda: df.Gradients() + a.real + b.real * 0.5
            )
            self.keep(total, a.sweeps + [replace(s, scale=s.scale * 0.5) for s in b.sweeps])

    def read(self, grads, x):
        verdict = rules.reading(grads.sweeps, x.node)
        gradient = self.attempt("grads[]", [grads, x], verdict, lambda: grads.real[x.tensor])
        if gradient is not REFUSED:
            _assert_close(gradient, grads.expected(x.node), f"{grads.label}[{x.label}]")
            assert x.tensor in grads.real
            self.counts["gradient", x.node.kind] += 1
        return gradient

    def read_all(self, grads):
        used = {node.name for sweep in grads.sweeps for node in history(sweep.loss)}
        distinct = {(each.node, each in self.state.values()): each for each in self.variables}
        for x in distinct.values():
            # Most recorded values and bystanders are just missing, so a sample of them will do.
            likely = x.node in used and (x.node.kind != "recorded" or _gives(grads, x))
            if likely or x in self.state.values() or self.chance(0.05):
                self.read(grads, x)

    def gradient_as_value(self):
        if self.gradients:
            grads = self.random.choice(self.gradients)
            x = self.pick(lambda each: _gives(grads, each))
            if x and (gradient := self.read(grads, x)) is not REFUSED:
                self.bind("grads[]", gradient, Node("gradient", gradient.numpy().copy()))

    # New values for parameters and buffers

    def replace_state(self, variable, value):
        variable.node = variable.node.successor(value)
        _assert_close(variable.tensor, value, variable.label)

    def assign(self):
        target = self.random.choice(list(self.state.values()))
        x = self.untaped(lambda each: each.shape == target.shape)
        straddle = self.chance(0.3)  # One loss then tends to see both values.
        if straddle:
            self.use_on_a_tape(target)
        value = x.node.value
        self.attempt("assign", [target, x], Verdict(), lambda: target.tensor.assign(x.tensor))
        self.replace_state(target, value)
        if straddle:
            self.use_on_a_tape(target)

    def load_state_dict(self):
        values = {name: self.numbers(each.shape) for name, each in self.state.items()}
        self.attempt("load_state_dict", [], Verdict(), lambda: self.model.load_state_dict(values))
        for name, value in values.items():
            self.replace_state(self.state[name], value.copy())
            value[...] = np.nan  # The caller's array is still the caller's.

    def update(self):
        if not self.gradients:
            return
        grads = self.random.choice(self.gradients[-2:])
        parameters = [self.state["w"], self.state["v"]]
        allow_unused = self.chance(0.8)
        verdict, used = Verdict(), []
        for each in parameters:
            reading = rules.reading(grads.sweeps, each.node)
            for reason in ("rule 3", "used before the tape"):
                verdict |= require(reason, reason in reading.required)
                verdict |= permit(reason, reason in reading.permitted)
            if "missing gradient" in reading.required:
                verdict |= require("unused parameter", not allow_unused)
            else:
                used.append(each)
        outcome = self.attempt(
            "update",
            [grads],
            verdict,
            lambda: self.optimizer.update(grads.real, allow_unused=allow_unused),
        )
        for each in parameters:
            if outcome is not REFUSED and each in used:
                expected = each.node.value - LEARNING_RATE * grads.expected(each.node)
                _assert_close(each.tensor, expected, each.label)
                self.replace_state(each, each.tensor.numpy().copy())
            _assert_close(each.tensor, each.node.value, each.label)


@dataclass
class Gradients:
    label: str
    real: df.Gradients
    sweeps: list

    def expected(self, node):
        return sum(s.scale * derivative(s.loss, node) for s in self.sweeps if s.keeps(node))


STEPS = {
    Program.data: 1,
    Program.constant: 3,
    Program.view: 10,
    Program.broadcast_like: 2,
    Program.unary: 8,
    Program.binary: 24,
    Program.where: 3,
    Program.detour: 6,
    Program.mismatch: 1,
    Program.trace: 4,
    Program.ref: 2,
    Program.fork: 3,
    Program.trace_on: 4,
    Program.split_tape: 2,
    Program.put_tape: 3,
    Program.finish: 5,
    Program.accumulate: 2,
    Program.gradient_as_value: 3,
    Program.assign: 1.5,
    Program.load_state_dict: 0.5,
    Program.update: 3,
}


def _gives(grads, variable):
    return any(sweep.gives(variable.node) for sweep in grads.sweeps)


def _tensor(value):
    rank = (df.Tensor0D, df.Tensor1D, df.Tensor2D)[np.ndim(value)]
    return rank.new(value, dtype=df.F64)


def _assert_close(tensor, expected, what):
    got = tensor.numpy()
    assert got.shape == np.shape(expected), f"{what} has shape {got.shape}"
    # The tolerance allows for gradients that pass through float32.
    close = np.abs(got - expected) <= 1e-5 * (1 + np.abs(expected).max())
    assert close.all(), f"{what} is {got}, not {expected}"
