import operator

import numpy as np
from scipy import special

from tests.ops.records.record import SHAPES, Record, alone, checkered, pairs


def unary(name, reference, arguments="", **options):
    return Record(name, f"x.{name}({arguments})", reference, alone(SHAPES), **options)


def binary(name, template, reference, **options):
    return [
        Record(name, template.format("x", "y"), reference, pairs(SHAPES), **options),
        Record(name, template.format("x", 3), lambda x: reference(x, 3), alone(SHAPES), **options),
        Record(name, template.format(3, "x"), lambda x: reference(3, x), alone(SHAPES), **options),
    ]


def comparison(name):
    options = {"takes_integers": True, "is_constant": True}
    return Record(name, f"x.{name}(y)", getattr(operator, name), pairs(SHAPES), **options)


RECORDS = [
    *binary("add", "df.add({}, {})", np.add, takes_integers=True),
    *binary("sub", "df.sub({}, {})", np.subtract, takes_integers=True),
    *binary("mul", "df.mul({}, {})", np.multiply, takes_integers=True),
    *binary("div", "df.div({}, {})", np.divide),
    *binary("minimum", "df.minimum({}, {})", np.minimum, takes_integers=True),
    *binary("maximum", "df.maximum({}, {})", np.maximum, takes_integers=True),
    *binary("pow", "{} ** {}", np.power, is_positive=True),
    *map(comparison, ("eq", "ne", "lt", "le", "gt", "ge")),
    Record(
        "where",
        "x.where(mask, y)",
        lambda x, y, mask: np.where(mask, x, y),
        pairs(SHAPES),
        lambda shape, _: {"mask": checkered(shape)},
        takes_integers=True,
    ),
    Record("negative", "-x", np.negative, alone(SHAPES), takes_integers=True),
    unary("abs", np.abs, takes_integers=True),
    unary("square", np.square, takes_integers=True),
    unary("sqrt", np.sqrt, is_positive=True),
    unary("exp", np.exp),
    unary("log", np.log, is_positive=True),
    unary("tanh", np.tanh),
    unary("sigmoid", special.expit),
    unary("relu", lambda x: np.maximum(x, 0)),
]
