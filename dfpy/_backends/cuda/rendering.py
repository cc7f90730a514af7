"""Programs as CUDA source."""

import math
from collections.abc import Callable, Sequence
from string import Template
from typing import ClassVar, Final, Literal, NamedTuple, TypeAlias

import numpy as np

from dfpy._backends.cuda.compiler import source_of
from dfpy._core.device import Shape
from dfpy._dtypes import F32, F64, FLOATS, I32, INDEX, Bool, StorageType, info
from dfpy._expressions.machine import DOUBLE, SINGLE
from dfpy._expressions.nodes import Expr
from dfpy._expressions.program import Program

# An array's type and strides in bytes, or a number's class.
Form: TypeAlias = tuple[StorageType, Shape] | type
# An update has a last parameter, the fault record. While that holds a fault, the outputs are the
# first operands, unchanged. A search's last output is a mask, and its last parameter a flag that
# is set if that is ever true.
Purpose: TypeAlias = Literal["map", "update", "search"]

# Any other operation is a call of the function of its name.
_FORMULAS: Final = {
    "divide": "{} / {}",
    "abs": "magnitude({})",
    "multiply_add": "fma({}, {}, {})",
    "library_fmod": "fmod({}, {})",
    "significand": "significand_of({})",
    "exponent": "exponent_of({})",
    "widen": "double({})",
    "narrow": "float({})",
    "round_to_Half": "float(Half({}))",
    "round_to_BFloat16": "float(BFloat16({}))",
    "less": "{} < {}",
    "less_equal": "{} <= {}",
    "equal": "{} == {}",
    "not_equal": "{} != {}",
    "and": "{} && {}",
    "or": "{} || {}",
    "xor": "{} != {}",
    "not": "!{}",
    "where": "{} ? {} : {}",
}


def in_double(x: Expr) -> Expr:
    """An input with all its bits, even in a program that computes in F32."""
    return Expr("in_double", x)


def rounded_to(dtype: StorageType, x: Expr) -> Expr:
    """As if an F32 program stored it as a 16-bit float, and read it back."""
    return Expr(f"round_to_{info(dtype).cuda}", x)


class Walk(NamedTuple):
    """What a kernel takes for granted of its arrays' layout. The more, the faster."""

    rank: int
    pack: int = 1  # the neighbours that a thread takes together
    steps: tuple[str, ...] = ()  # of each array within a pack, if known: see `walks.cu`
    are_whole: bool = True
    is_short: bool = False  # every offset fits in 32 bits

    def source(self, files: str, arrays: int, **settings: StorageType | int | str) -> str:
        index = I32._numpy if self.is_short else INDEX
        sizes = {"N": arrays, "RANK": self.rank, "PACK": self.pack, "ARE_WHOLE": +self.are_whole}
        return source_of(f"programs walks {files}", I=index, **sizes, **settings)

    def call(self, function: str, number: int, place: int, *others: str) -> str:
        """`load` or `store`, for the array that has that `place` among the arrays."""
        arguments = f"p{number} + at[{place}]", f"I(walk.steps[{place}])", "width", *others
        return f"{function}<{self.steps[place] if self.steps else 'ANY'}>({', '.join(arguments)});"


class Fold(NamedTuple):
    """Combines each output of `terms` over a group."""

    terms: Program
    combine: str = "Sum"  # or "Max" or "Min"
    finish: Program | None = None  # of the totals and the group's size; otherwise just the totals


class SourceRenderer:
    """Each value is a C++ expression that is cheap to repeat, mostly a variable's name."""

    supplied: ClassVar[frozenset[str]] = frozenset()  # so that the CPU gives the same bits

    def __init__(self, dtype: StorageType) -> None:
        self.form = SINGLE if dtype == F32._numpy else DOUBLE
        self.lines: list[str] = []
        self._dtype = dtype

    def constant(self, number: float, is_wide: bool) -> str:
        dtype = F64._numpy if is_wide else self._dtype
        with np.errstate(all="ignore"):
            value = np.asarray(number).astype(dtype).item()  # which wraps an integer
        if dtype not in FLOATS:
            text = f"{int(value) % 2**64}ULL"
        elif math.isfinite(value):
            text = value.hex()
        else:
            text = "NOT_A_NUMBER" if math.isnan(value) else "INF" if value > 0 else "-INF"
        return f"{info(dtype).cuda}({text})"

    def call(self, operation: str, arguments: Sequence[str]) -> str:
        if operation == "in_double":  # it leaves out the conversion that `_operands` wrote
            return self._named(f"double({arguments[0].removeprefix('T')})")
        if operation in _FORMULAS:
            return self._named(_FORMULAS[operation].format(*arguments))
        return self._named(f"{operation}({', '.join(arguments)})")

    def rarely(self, condition: str, rare: Callable[[], str], usual: str) -> str:
        result = self._named(usual)
        self.lines.append(f"if ({condition}) {{")
        value = rare()
        self.lines.append(f"{result} = {value}; }}")
        return result

    def _named(self, formula: str) -> str:
        name = f"v{len(self.lines)}"
        self.lines.append(f"auto {name} = {formula};")
        return name


def map_source(
    program: Program, dtype: StorageType, forms: Sequence[Form], walk: Walk, purpose: Purpose
) -> str:
    """`forms` are the operands' and then the outputs'."""
    first_output, renderer, places = len(program.reads), SourceRenderer(dtype), _places(forms)
    loads, stores = _loads(forms[:first_output], walk), []
    results = program.evaluate(_operands(forms[:first_output]), renderer)
    parameters = _parameters(forms, first_output)
    if purpose == "search":
        parameters += ", bool* found"
        renderer.lines.append(f"if ({results.pop()}) *found = true;")
    elif purpose == "update":
        parameters += ", const i64* fault"
        loads.append("const bool is_held = *fault;")
    for n, result in enumerate(results, first_output):
        kind = _c_type(forms[n])
        held = f"is_held ? x{n - first_output}.items[k] : " if purpose == "update" else ""
        loads.append(f"Pack<{kind}> x{n};")
        renderer.lines.append(f"x{n}.items[k] = {held}{kind}({result});")
        stores.append(walk.call("store", n, places[n], f"x{n}"))
    text = walk.source("map", len(places), T=dtype)
    return _filled(text, parameters, loads=loads, steps=renderer.lines, stores=stores)


def fold_source(
    fold: Fold, dtype: StorageType, forms: Sequence[Form], results: Sequence[Form], walk: Walk
) -> str:
    adding, finishing = SourceRenderer(dtype), SourceRenderer(dtype)
    values = [f"totals[{n}]" for n in range(len(fold.terms.outputs))]
    for total, term in zip(values, fold.terms.evaluate(_operands(forms), adding)):
        adding.lines.append(f"{total} = Combine::of({total}, T({term}));")
    text = walk.source(
        "teams fold", len(_places(forms)), T=dtype, Combine=fold.combine, TOTALS=len(values)
    )
    if fold.finish:
        given = [*values, "T(count)"]
        values = fold.finish.evaluate([given[n] for n in fold.finish.reads], finishing)
    for n, (form, value) in enumerate(zip(results, values, strict=True), len(forms)):
        finishing.lines.append(f"p{n}[place] = {_c_type(form)}({value});")
    parameters, loads = _parameters([*forms, *results], len(forms)), _loads(forms, walk)
    return _filled(text, parameters, loads=loads, terms=adding.lines, finish=finishing.lines)


def _loads(forms: Sequence[Form], walk: Walk) -> list[str]:
    return [f"const auto x{n} = {walk.call('load', n, at)}" for n, at in _places(forms).items()]


def _places(forms: Sequence[Form]) -> dict[int, int]:
    """Each array's place among the arrays, by its place among all the forms."""
    arrays = [n for n, form in enumerate(forms) if isinstance(form, tuple)]
    return {n: place for place, n in enumerate(arrays)}


def _operands(forms: Sequence[Form]) -> list[str]:
    """In the program's type, except for masks."""
    return [
        f"T(p{n})"
        if not isinstance(form, tuple)
        else f"{'T' * (form[0] != Bool._numpy)}(x{n}.items[k])"
        for n, form in enumerate(forms)
    ]


def _c_type(form: Form) -> str:
    return info(form[0] if isinstance(form, tuple) else np.dtype(form)).cuda


def _parameters(forms: Sequence[Form], first_output: int) -> str:
    return ", ".join(
        f"{'const ' * (n < first_output)}{_c_type(form)}{'*' * isinstance(form, tuple)} p{n}"
        for n, form in enumerate(forms)
    )


def _filled(text: str, parameters: str, **blocks: Sequence[str]) -> str:
    joined = {name: "\n".join(lines) for name, lines in blocks.items()}
    return Template(text).substitute(joined, parameters=parameters)
