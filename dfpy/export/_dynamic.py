"""Checks that one graph serves every size of the dynamic axes, by tracing at other sizes too.

Arithmetic on a size is followed by its formula. Any other use of it, such as `range(n)` or a
branch, gives another graph at some size, and is refused.
"""

from __future__ import annotations

import dis
import itertools
import math
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, Final, TypeAlias

from dfpy._core.onnx import OnnxNode, Wire, needed_for
from dfpy._errors import ExportError
from dfpy._sites import Position, site_of, warn
from dfpy._spec import formulas
from dfpy._spec.formulas import Comparison, Watch
from dfpy.export._tracer import Translation

Sizes: TypeAlias = Mapping[str, int]
Translate: TypeAlias = Callable[[Sizes, Watch], Translation]

SMALL_SIZES: Final = (1, 2, 3, 5, 8)
_LARGEST: Final = 4096  # of the sizes that are tried with no comparison to point at them
_LARGEST_NAMED: Final = 1 << 16  # of those that are tried because the code has that number
_MOST_TRACES: Final = 200


def checked(translate: Translate, sizes: Sizes, *, trusts_example: bool) -> list[Translation]:
    """The translation at the example's `sizes`, and then all the others.

    If it `trusts_example` to be the largest input, a difference at a larger size only warns.
    """
    found, hints = _translations(translate, sizes, {}), dict[int, Any]()
    if any(_difference(found[0], each) for each in found[1:]) and (hints := _lost_formulas(found)):
        found = _translations(translate, sizes, hints)
    first, *others = found
    for at, other in enumerate(itertools.chain(others, _further(translate, found, hints)), 1):
        if positions := _difference(first, other):
            flipped = [
                x for x in first.watch.comparisons if x.outcome(sizes) != x.outcome(other.sizes)
            ]
            places = [flipped[0].position] if flipped else [*_loops(positions), *positions[:1]]
            problem = (
                f"to_onnx: the model's operations or constants at {_shown(other.sizes)} "
                "are not those "
                f"at {_shown(sizes)}. A file can follow arithmetic on the sizes in x.shape, but no "
                "loop or branch on them, and no NumPy or math function of them. Write it with "
                "tensors, or export that axis at a fixed size."
            ) + "".join(f"\n{site_of(each)}" for each in places if each)
            is_larger = any(
                other.sizes[name] > max(size, *SMALL_SIZES) for name, size in sizes.items()
            )
            if not (trusts_example and is_larger):
                raise ExportError(problem)
            warn(problem)
            return found[:at]
    return found


def _translations(translate: Translate, sizes: Sizes, hints: dict[int, Any]) -> list[Translation]:
    first = translate(sizes, Watch(hints))
    found, failures = [first], []
    for other in _other_sizes(first):
        try:
            each = translate(other, Watch(hints))
        except ExportError:
            raise
        except Exception as error:  # the model takes no such input, so the file need not
            failures.append((other, error))
        else:
            found += [each] if first.has_empty_results or not each.has_empty_results else []
    for name, size in sizes.items():
        if all(each.sizes[name] == size for each in found):
            failed = [(other, error) for other, error in failures if other[name] != size]
            other, error = failed[0]
            raise ExportError(
                f"to_onnx: the model fails at {_shown(other)}, and at every other {name} "
                "that was tried. "
                "Take the size from x.shape, or export that axis at a fixed size. "
                f"It raised {type(error).__name__}: {error}"
            ) from error
    return found


def _further(
    translate: Translate, found: Sequence[Translation], hints: dict[int, Any]
) -> Iterator[Translation]:
    """At the sizes that the traces so far point to, one at a time, since they may be large.

    A comparison may be reached only once another has come out the other way, as in `a and b`. And a
    plain `len(x)` or a set's lookup shows no comparison, so the numbers in the code are tried too.
    """
    first = found[0]
    if first.has_leaks:  # which would be computed at those sizes
        return
    names, ones = tuple(first.sizes), dict.fromkeys(first.sizes, 1)
    groups = list(dict.fromkeys([*[(name,) for name in names], names]))
    tried, seen = [each.sizes for each in found], set[Comparison]()

    def turning(trace: Translation) -> list[Sizes]:
        new = [each for each in dict.fromkeys(trace.watch.comparisons) if each not in seen]
        seen.update(new)
        return [
            {**start, **dict.fromkeys(group, size)}
            for comparison, start, group in itertools.product(new, (trace.sizes, ones), groups)
            for size in _turning_size(comparison, start, group)
        ]

    pending = deque([ones, *[sizes for each in found for sizes in turning(each)]])
    for size, group in itertools.product(_numbers_in_code(first), groups):
        pending.append({**first.sizes, **dict.fromkeys(group, size)})
    while pending and len(tried) < _MOST_TRACES:
        if (sizes := pending.popleft()) not in tried:
            tried.append(sizes)
            try:
                trace = translate(sizes, Watch(hints))
            except ExportError:
                raise
            except Exception:  # the model takes no such input
                continue
            if first.has_empty_results or not trace.has_empty_results:
                yield trace
            pending.extendleft(turning(trace))


def _numbers_in_code(trace: Translation) -> list[int]:
    """The whole numbers in the functions that made its nodes, each with the next."""
    codes = {node.position[0] for node in needed_for(trace.outputs) if node.position}
    # Not `co_consts`, which lacks the small numbers from Python 3.14 on.
    steps = [step for code in codes for step in dis.get_instructions(code)]
    constants = [step.argval for step in steps if step.opname in ("LOAD_CONST", "LOAD_SMALL_INT")]
    constants += [x for each in constants if isinstance(each, tuple | frozenset) for x in each]
    whole = {each for each in constants if type(each) is int and 3 < each <= _LARGEST_NAMED}
    return sorted(whole | {each + 1 for each in whole})


def _other_sizes(first: Translation) -> list[Sizes]:
    """The smallest first. Axes of one size also move together, since they may have to be equal."""
    sizes, found = first.sizes, list[Sizes]()
    alike = [tuple(name for name in sizes if sizes[name] == size) for size in sizes.values()]
    for group in dict.fromkeys([*[(name,) for name in sizes], *alike]):
        own = sizes[group[0]]
        tried = {*SMALL_SIZES, own - 1, own + 1, 2 * own}
        if not first.has_leaks:  # which would be computed at those sizes
            tried |= {own * 4**power for power in range(1, 7) if own * 4 ** (power - 1) < _LARGEST}
            for comparison in dict.fromkeys(first.watch.comparisons):
                tried |= _turning_size(comparison, sizes, group)
        found += [{**sizes, **dict.fromkeys(group, size)} for size in sorted(tried - {0, own})]
    return found + [{name: 2 * size for name, size in sizes.items()}] * (len(sizes) > 1)


def _turning_size(comparison: Comparison, sizes: Sizes, group: Sequence[str]) -> set[int]:
    """One at which the comparison comes out the other way, if such a size is easily found."""
    sides = [formulas.evaluate(each, sizes) for each in (comparison.left, comparison.right)]
    near = [int(side) + step for side in sides if abs(side) < 2**24 for step in (0, 1, -1)]
    for size in (*near, *range(1, 1025), *[2**power for power in range(11, 25)]):
        with suppress(ZeroDivisionError):
            other = {**sizes, **dict.fromkeys(group, size)}
            if size > 0 and comparison.outcome(other) != comparison.outcome(sizes):
                return {size}
    return set()


def _lost_formulas(found: Sequence[Translation]) -> dict[int, Any]:
    """What the plain numbers that the model passed, such as `len(x)`, stand for, by position.

    Python makes the result of `len` a plain int. So a number that differs between the traces is
    taken for a whole multiple of one size or two, plus a whole number, if it is so in them all.
    """
    first, hints = found[0], dict[int, Any]()
    alike = [each for each in found if len(each.watch.given) == len(first.watch.given)]
    products = [x for n in (1, 2) for x in itertools.combinations_with_replacement(first.sizes, n)]
    for turn, numbers in enumerate(zip(*[each.watch.given for each in alike])):
        for names in products if len(set(numbers)) > 1 else ():
            points = {
                (math.prod([x.sizes[name] for name in names]), n) for x, n in zip(alike, numbers)
            }
            (x0, y0), (x1, y1) = min(points), max(points)
            factor = int((y1 - y0) // (x1 - x0 or 1))
            if (
                len(points) > 2
                and all(y - y0 == factor * (x - x0) for x, y in points)
                and y0 % 1 == 0
            ):
                hints.setdefault(turn, (names, factor, int(y0) - factor * x0))
    return hints


def _difference(first: Translation, second: Translation) -> list[Position | None]:
    """Where the user's code made the first nodes that differ, if any do."""
    nodes = [needed_for([*each.inputs, *each.outputs]) for each in (first, second)]
    twins: dict[OnnxNode, OnnxNode] = {}

    def are_twins(ours: Sequence[Wire | None], theirs: Sequence[Wire | None]) -> bool:
        mapped = [x and (twins[x.node], x.output) for x in ours]
        return mapped == [x and (x.node, x.output) for x in theirs]

    for ours, theirs in itertools.zip_longest(*nodes):
        if not (
            ours and theirs and _are_alike(ours, theirs) and are_twins(ours.inputs, theirs.inputs)
        ):
            return [each.position for each in (ours, theirs) if each]
        twins[ours] = theirs
    return [] if are_twins(first.outputs, second.outputs) else [None]


def _are_alike(ours: OnnxNode, theirs: OnnxNode) -> bool:
    if (ours.operator, ours.settings) != (theirs.operator, theirs.settings):
        return False
    if ours.value is None or getattr(ours.value, "data", 0) is getattr(theirs.value, "data", 1):
        return True
    a, b = ours.numbers(), theirs.numbers()
    return (a.dtype, a.shape, a.tobytes()) == (b.dtype, b.shape, b.tobytes())


def _loops(positions: Sequence[Position | None]) -> list[Position]:
    """The heads of the `for` loops around them."""
    heads = [
        (code, each.offset)
        for code, offset in filter(None, positions)
        for each in dis.get_instructions(code)
        if each.opname == "FOR_ITER" and each.offset < offset < each.argval
    ]
    return list(dict.fromkeys(heads))


def _shown(sizes: Sizes) -> str:
    return ", ".join(f"{name} = {size}" for name, size in sizes.items())
