"""Random scripts: a step that reads and writes Python state, which changes between its calls."""

import random
import textwrap

SETUP = """
import collections, dataclasses, functools, random, types
import numpy as np
import dfpy as df
from dfpy import nn, optim

def vector(n):
    return df.Tensor1D.new([n, n + 1.0])

@dataclasses.dataclass
class Config:
    rate: float = 0.5
    flag: bool = True
    shared = 0.25

    @property
    def half(self):
        return self.rate / 2

    def scale(self, x):
        return x * self.rate

class Slots:
    __slots__ = ("rate", "h")

class Net(nn.Module):
    def __init__(self):
        self.layer, self.gain, self.act = nn.Linear(2, 2), 1.0, nn.Tanh()

    def __call__(self, x):
        return self.act(self.layer(x)) * self.gain

def helper(x, weight=1.0):
    return x * weight + OFFSET

RATE, OFFSET, MEMORY = 1.5, 0.0, vector(0)

def script(jit):
    global RATE, OFFSET, MEMORY
    config, spare, slots = Config(), Config(2.0), Slots()
    slots.rate, slots.h = 0.75, vector(1)
    table = {"a": 1.0, "inner": {"b": 2.0}, "h": vector(2)}
    rates, key, depth, beta, carried = [1.0, 2.0], "a", 1, 0.5, vector(3)
    array, history, window = np.array([1.0, 2.0]), [], collections.deque([vector(0)], 2)
    box = types.SimpleNamespace(config=Config(3.0), h=vector(4), f=helper)
    net, generator, tags = Net(), np.random.default_rng(0), {"a"}
    opt, bound = optim.SGD(net, lr=0.1), functools.partial(helper, weight=2.0)
    state, settings = {"h": vector(5), "rate": 1.0}, Config(0.125)
    np.random.seed(0)
    random.seed(0)
"""

NUMBERS = [
    *("RATE", "beta", "config.rate", "config.half", "config.shared", "slots.rate", "table[key]"),
    *("table['inner']['b']", "table.get('c', 0.5)", "rates[0]", "rates[-1]", "sum(rates)"),
    *("len(rates)", "max(r * beta for r in rates)", "float(array[1])", "float(array.mean())"),
    *("box.config.rate", "getattr(config, 'extra', 1.0)", "given['rate']", "options.rate"),
    *("opt.lr", "net.gain", "len(tags)", "vars(spare)['rate']", "(lambda: beta + RATE)()"),
]
CONDITIONS = [
    *(
        "config.flag",
        "beta > 0",
        "'c' in table",
        "'b' in tags",
        "config is spare",
        "isinstance(net.act, nn.Tanh)",
    ),
    *("hasattr(config, 'extra')", "key == 'a'", "options.flag"),
]
TENSORS = [
    *("MEMORY", "carried", "slots.h", "table['h']", "box.h", "given['h']", "window[-1]"),
    *("df.Tensor1D.new(array)", "net.layer.bias.detach()"),
]
FUNCTIONS = ["helper", "box.f", "bound", "config.scale", "box.config.scale", "net", "net.act"]
DRAWS = ["generator.random()", "np.random.rand()", "random.random()"]
STORES = [
    *(f"{place} = y" for place in TENSORS[:6]),
    *("history.append(y)", "window.append(y)", "given.update(h=y)"),
    "opt.update(net(y.trace()).square().sum().backward(wrt=net))",
    "calls[0] += 1",
]
CHANGES = [
    *(
        f"{place} = NUMBER"
        for place in (
            *("RATE", "OFFSET", "beta", "config.rate", "Config.shared", "config.shared"),
            *("config.extra", "slots.rate", "table['a']", "table['c']", "table['inner']['b']"),
            *("rates[0]", "array[1]", "box.config.rate", "state['rate']", "settings.rate"),
            *("net.gain", "spare.rate", "bound.keywords['weight']"),
        )
    ),
    *(f"{place} = vector(NUMBER)" for place in (*TENSORS[:5], "state['h']", "window[-1]")),
    *("opt.lr = abs(NUMBER) / 10", "config.flag ^= True", "settings.flag ^= True"),
    *("config, spare = spare, config", "spare = config", "box.config = config"),
    *("config = Config(NUMBER)", "settings = config", "state = dict(state)", "state = table"),
    *("table['inner'] = {'b': NUMBER}", "table.pop('c', None)", "vars(config).pop('extra', None)"),
    *("table['d'] = NUMBER; key = 'd'", "rates.append(NUMBER)", "rates.reverse()", "depth += 1"),
    *("rates = [NUMBER]", "array *= NUMBER", "array = array[::-1]", "tags ^= {'b'}"),
    *("helper.__defaults__ = (NUMBER,)", "box.f = config.scale", "box.f = lambda x: x - beta"),
    *("Config.scale = lambda self, x: x + self.rate", "net.act = nn.Sigmoid()", "history = []"),
    *(
        "net = Net(); opt = optim.SGD(net, lr=0.1)",
        "opt = optim.Adam(net, lr=0.1)",
        "net.layer = nn.Linear(2, 2); opt = optim.SGD(net, lr=0.1)",
    ),
    *("net.layer.bias.assign(vector(NUMBER))", "generator = np.random.default_rng(1)"),
    *(
        "helper.__code__ = (lambda x, weight: x - weight).__code__",
        "box.h = carried",
        "history.clear()",
        "random.random()",
        "generator.random()",
    ),
]


def _line(rng):
    number, tensor, function = map(rng.choice, (NUMBERS, TENSORS, FUNCTIONS))
    kinds = {
        f"y = y * {number}": 5,
        f"y = y + {tensor}": 5,
        f"y = {function}(y)": 4,
        f"if {rng.choice(CONDITIONS)}:\n    y = {function}(y) - {number}": 3,
        f"for _ in range(depth):\n    y = y.sin() + {number}": 1,
        f"y = sum((y * r for r in rates), {tensor})": 1,
        f"y = y + {rng.choice(DRAWS)}": 0.5,
        f"y = y.tanh()\n{rng.choice(STORES)}": 5,
    }
    return rng.choices(list(kinds), list(kinds.values()))[0]


def script(seed):
    """Source that defines `script(jit)`, which yields all that can be seen after each call."""
    rng = random.Random(seed)
    body = "\n".join(_line(rng) for _ in range(rng.randint(2, 7)))
    lines = [
        "calls, table['rate'] = [0], 4.0",
        "@jit\ndef step(y, given, options):\n    global MEMORY\n    nonlocal carried",
        textwrap.indent(f"{body}\nreturn y", "    "),
    ]
    for call in range(14):
        lines += [
            f"yield step(vector({call % 3}), state, settings), net.layer.weight.numpy().tolist()",
            "yield MEMORY, carried, slots.h, table['h'], box.h, state['h'], history, [*window]",
        ]
        for _ in range(rng.choice([0, 0, 1, 4])):
            lines.append(rng.choice(CHANGES).replace("NUMBER", str(rng.randint(-8, 8) / 4)))
    return SETUP + textwrap.indent("\n".join(lines), "    ")
