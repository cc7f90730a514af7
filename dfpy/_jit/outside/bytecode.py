"""Lists the chains such as `self.config["beta"]` that a code object reads and writes.

It reads bytecode, since a function may have no source. A pattern that it does not know ends the
chain, which then counts as a read of all that the chain had reached.
"""

from __future__ import annotations

import dis
import re
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from functools import lru_cache
from itertools import pairwise
from types import CodeType
from typing import Any, Final, NamedTuple, TypeAlias


class Kind(Enum):
    """Of a chain's first link, and of those after it."""

    GLOBAL = auto()
    VARIABLE = auto()
    CONSTANT = auto()
    IMPORT = auto()
    EXPRESSION = auto()  # any other value
    ATTRIBUTE = auto()
    ITEM = auto()  # whose key is a link itself


class Link(NamedTuple):
    kind: Kind
    key: Any = None
    item: str | None = None  # for `.get("item")`


Chain: TypeAlias = tuple[Link, ...]


class Use(Enum):
    READ = auto()
    CALL_BARE = auto()  # a call with no arguments
    STORE = auto()
    UPDATE = auto()  # a read and a store
    ADD = auto()  # `n += 1`, in which the old value goes nowhere else


class Access(NamedTuple):
    chain: Chain
    use: Use
    # If it only goes into calls whose results are dropped, or decides whether they are made: their
    # functions. It does not matter to the trace if they only print.
    shown_by: tuple[Chain, ...] | None = None


class Accesses(NamedTuple):
    found: list[Access]
    assigned: set[str]  # the variables that it binds
    tests_identity: bool  # with `is`, other than against a constant


class _Op(NamedTuple):
    name: str
    argument: Any
    effect: int  # on the depth of the stack
    offset: int
    is_target: bool  # of a jump


_IGNORED: Final = {"EXTENDED_ARG", "NOP", "NOT_TAKEN", "RESUME"}
_NAMES: Final = {
    "LOAD_NAME": "LOAD_GLOBAL",
    "LOAD_FAST_BORROW": "LOAD_FAST",
    "LOAD_FAST_CHECK": "LOAD_FAST",
    "LOAD_CLASSDEREF": "LOAD_DEREF",
    "LOAD_FROM_DICT_OR_DEREF": "LOAD_DEREF",
    "LOAD_SMALL_INT": "LOAD_CONST",
    "LOAD_METHOD": "LOAD_ATTR",
    "LOAD_SUPER_ATTR": "OTHER_ATTR",
    "IMPORT_FROM": "OTHER_ATTR",
    "STORE_FAST": "STORE_DEREF",
    "DELETE_DEREF": "STORE_DEREF",
    "DELETE_GLOBAL": "STORE_GLOBAL",
    "DELETE_ATTR": "STORE_ATTR",
    "DELETE_SUBSCR": "STORE_SUBSCR",
    "CALL_KW": "CALL",
    "CALL_FUNCTION_EX": "CALL",
}
_LOADS: Final = {
    "LOAD_GLOBAL": Kind.GLOBAL,
    "LOAD_FAST": Kind.VARIABLE,
    "LOAD_DEREF": Kind.VARIABLE,
    "LOAD_CONST": Kind.CONSTANT,
}
_STORES: Final = {"STORE_GLOBAL": Kind.GLOBAL, "STORE_DEREF": Kind.VARIABLE}
_BY_NAME: Final = {"getattr": Use.READ, "hasattr": Use.READ, "setattr": Use.STORE}
_JUMPS: Final = {dis.opname[code] for code in dis.hasjrel}
_UNKNOWN: Final = Link(Kind.EXPRESSION)
_END: Final = _Op("END", None, 0, -1, False)
_READS_FIELDS: Final = Access((Link(Kind.GLOBAL, "vars"),), Use.READ)
_FORMATS_A_FIELD: Final = re.compile(r"\{\w*\.[A-Za-z_]")  # as "{0.name}".format(x) does


@lru_cache(4096)
def accesses_of(code: CodeType) -> Accesses:
    """Of this code alone, and not of the functions that it defines."""
    ops = [*_simplified(code), *[_END] * 4]
    spans = dict(_spans(ops))
    _merge_additions(ops, spans)
    shown = _dropped_calls(ops, spans)
    found = [each._replace(shown_by=shown.get(start)) for start, (each, _) in spans.items()]
    found += [
        Access((_key_of(op),), Use.READ, shown.get(at))
        for at, op in enumerate(ops)
        if at not in spans and _key_of(op).kind in (Kind.GLOBAL, Kind.VARIABLE) and _is_key(ops, at)
    ]
    if any(type(each) is str and _FORMATS_A_FIELD.search(each) for each in code.co_consts):
        found.append(_READS_FIELDS)
    assigned = {op.argument for op in ops if op.name == "STORE_DEREF"}
    tests = [left for left, op in pairwise(ops) if op.name == "IS_OP"]
    return Accesses(found, assigned, any(each.name != "LOAD_CONST" for each in tests))


def text_of(chain: Sequence[Link]) -> str:
    def text(link: Link) -> str:
        if link.kind is Kind.ITEM:
            return f"[{text(link.key)}]"
        if link.kind is Kind.CONSTANT:
            return repr(link.key)
        return "." * (link.kind is Kind.ATTRIBUTE) + (link.key or "")

    return "".join(map(text, chain))


def _simplified(code: CodeType) -> Iterator[_Op]:
    """In one spelling for every version of Python."""
    cells, is_target, constants = {*code.co_cellvars, *code.co_freevars}, False, [0, 0]
    for each in dis.get_instructions(code):
        name, argument, is_target = each.opname, each.argval, is_target or each.is_jump_target
        if name in _IGNORED:
            continue
        parts = [(name, argument, dis.stack_effect(each.opcode, each.arg, jump=False))]
        if name.count("FAST") == 2:  # two instructions in one
            first = ("STORE_FAST", -1) if name.startswith("STORE") else ("LOAD_FAST", 1)
            second = ("STORE_FAST", -1) if name.endswith("STORE_FAST") else ("LOAD_FAST", 1)
            parts = [(first[0], argument[0], first[1]), (second[0], argument[1], second[1])]
        for name, argument, effect in parts:
            name = _NAMES.get(name, name)
            if name == "BINARY_OP":
                name = {"[]": "BINARY_SUBSCR", "+": "ADD", "+=": "ADD"}.get(each.argrepr, name)
            elif name == "LOAD_FAST" and argument in cells:
                name = "LOAD_CLOSURE"
            elif name == "LOAD_CONST":
                constants = [constants[1], argument]
            elif name == "IMPORT_NAME":  # after its level, and the names that it takes
                argument = "." * constants[0] + argument
            yield _Op(name, argument, effect, each.offset, is_target)
            is_target = False


def _spans(ops: Sequence[_Op]) -> Iterator[tuple[int, tuple[Access, int]]]:
    """Where each access starts, and the access with its last instruction."""
    at = 0
    while ops[at] is not _END:
        op, end = ops[at], at
        if op.name in _STORES:
            yield at, (Access((Link(_STORES[op.name], op.argument),), Use.STORE), at)
        elif op.name == "IMPORT_NAME":
            yield at, (Access((Link(Kind.IMPORT, op.argument),), Use.READ), at)
        elif op.name in ("LOAD_ATTR", "OTHER_ATTR"):
            access, end = _chain(ops, at, _UNKNOWN, Link(Kind.ATTRIBUTE, op.argument))
            yield at, (access, end)
        elif op.name == "STORE_ATTR":
            yield at, (Access((_UNKNOWN, Link(Kind.ATTRIBUTE, op.argument)), Use.STORE), at)
        elif op.name == "MATCH_CLASS":  # which reads attributes that the class names
            yield at, (_READS_FIELDS, at)
        elif op.name in _LOADS and op.name != "LOAD_CONST":
            access, end = _by_constant_name(ops, at) or _chain(ops, at, _key_of(op))
            yield at, (access, end)
        at = end + 1


def _chain(ops: Sequence[_Op], at: int, *links: Link) -> tuple[Access, int]:
    """The access whose first `links` end at that instruction, and where it ends."""
    while not ops[at + 1].is_target:
        first, second, third, fourth = ops[at + 1 : at + 5]
        attribute, item = Link(Kind.ATTRIBUTE, first.argument), Link(Kind.ITEM, _key_of(first))
        if first[:2] == ("LOAD_ATTR", "get") and _is_text_argument(ops, at + 2):
            return Access((*links, attribute._replace(item=second.argument)), Use.READ), at + 1
        if first.name == "LOAD_ATTR":
            links, at = (*links, attribute), at + 1
        elif first.name == "STORE_ATTR":
            return Access((*links, attribute), Use.STORE), at + 1
        elif first[:2] == ("COPY", 1) and second.name == "LOAD_ATTR":  # `x.a += ...`
            return _augmented(ops, at + 2, *links, Link(Kind.ATTRIBUTE, second.argument))
        elif not _is_key(ops, at + 1):
            break
        elif second.name == "BINARY_SUBSCR":
            links, at = (*links, item), at + 2
        elif second.name == "STORE_SUBSCR":
            return Access((*links, item), Use.STORE), at + 2
        elif (third.name, fourth.name) == ("COPY", "BINARY_SUBSCR"):  # `x[k] += ...`
            return _augmented(ops, at + 4, *links, item)
        else:
            break
    following = next(op for op in ops[at + 1 : at + 4] if op.name not in ("PUSH_NULL", "PRECALL"))
    return Access(links, Use.CALL_BARE if following[:2] == ("CALL", 0) else Use.READ), at


def _augmented(ops: Sequence[_Op], at: int, *links: Link) -> tuple[Access, int]:
    """`x.a += ...` and the like, whose old value is loaded there."""
    depth = 0
    for op in ops[at + 1 :]:
        if op.name in _JUMPS or op.name == "SWAP" or (depth == 1 and op.name == "BINARY_OP"):
            break
        if depth == 1 and op.name == "ADD":
            return Access(links, Use.ADD), at
        depth += op.effect
    return Access(links, Use.UPDATE), at


def _by_constant_name(ops: Sequence[_Op], at: int) -> tuple[Access, int] | None:
    """`getattr(x, "a")` is `x.a`."""
    if ops[at].name != "LOAD_GLOBAL" or ops[at].argument not in _BY_NAME:
        return None
    if _key_of(ops[at + 1]).kind not in (Kind.GLOBAL, Kind.VARIABLE):
        return None
    owner, end = _chain(ops, at + 1, _key_of(ops[at + 1]))
    if not _is_text_argument(ops, end + 1):
        return None
    chain = (*owner.chain, Link(Kind.ATTRIBUTE, ops[end + 1].argument))
    return Access(chain, _BY_NAME[ops[at].argument]), end + 1


def _is_text_argument(ops: Sequence[_Op], at: int) -> bool:
    """Whether a string is loaded there, and goes to a call as it is, unlike in `f("a" + b)`."""
    if ops[at].name != "LOAD_CONST" or ops[at].is_target or type(ops[at].argument) is not str:
        return False
    depth = 0
    for op in ops[at + 1 :]:
        depth += op.effect
        if op.name != "PRECALL" and depth <= 0:
            return op.name == "CALL" and depth < 0
    return False


def _key_of(op: _Op) -> Link:
    return Link(_LOADS[op.name], op.argument) if op.name in _LOADS else _UNKNOWN


def _is_key(ops: Sequence[_Op], at: int) -> bool:
    """Whether this instruction loads a subscript, all by itself."""
    following = ops[at + 1]
    is_used = following.name in ("BINARY_SUBSCR", "STORE_SUBSCR") or following[:2] == ("COPY", 2)
    is_constant = ops[at].name == "LOAD_CONST" and isinstance(ops[at].argument, str | int)
    is_variable = _key_of(ops[at]).kind in (Kind.GLOBAL, Kind.VARIABLE)
    return is_used and not following.is_target and (is_constant or is_variable)


def _start_of(ops: Sequence[_Op], end: int, leaves: int) -> int | None:
    """Of the code without jumps that ends there, and leaves so many values on the stack."""
    depth = 0
    for at in range(end, -1, -1):
        depth += ops[at].effect
        if at < end and ops[at].name in _JUMPS:
            return None
        if depth >= leaves:
            return at + (ops[at].name == "PUSH_NULL")
        if ops[at].is_target:
            return None
    return None


def _merge_additions(ops: Sequence[_Op], spans: dict[int, tuple[Access, int]]) -> None:
    """`n = n + 1` becomes one access, as `x.n += 1` already is."""
    for start, (store, end) in list(spans.items()):
        if store.use is not Use.STORE or ops[start - 1].name != "ADD":
            continue
        if (first := _start_of(ops, end, 0)) in spans:
            read, last = spans[first]
            is_added = _start_of(ops, start - 2, 1) in (last + 1, last + 2)
            if read.chain == store.chain and read.chain[0] != _UNKNOWN and is_added:
                spans[first] = read._replace(use=Use.ADD), last
                del spans[start]


def _dropped_calls(
    ops: Sequence[_Op], spans: dict[int, tuple[Access, int]]
) -> dict[int, tuple[Chain, ...]]:
    """`shown_by` for each instruction of a call as a statement, or of an `if` around only such."""
    shown: dict[int, tuple[Chain, ...]] = {}
    positions = {op.offset: at for at, op in reversed(list(enumerate(ops)))}
    for end in reversed(range(len(ops))):
        body: Sequence[int] = ()
        if ops[end].name.startswith("POP_JUMP") and positions.get(ops[end].argument, 0) > end:
            body = _body(ops, end + 1, positions[ops[end].argument])
        elif (ops[end - 1].name, ops[end].name) != ("CALL", "POP_TOP"):
            continue
        start = _start_of(ops, end, 0)
        if start is None or not all(at in shown or ops[at].name == "PUSH_NULL" for at in body):
            continue
        if any(op.name.startswith("STORE") for op in ops[start:end]):  # by `:=`
            continue
        callees = {callee for at in body for callee in shown.get(at, ())}
        for call in [at for at in range(start, end) if ops[at].name == "CALL"]:
            first = _start_of(ops, call, 1)
            if first in spans:
                callees.add(spans[first][0].chain)
            elif first is None or ops[first].name != "LOAD_CONST":  # as in "{}".format(n)
                callees.add((_UNKNOWN,))
        shown |= dict.fromkeys(range(start, end + 1), tuple(callees))
    return shown


def _body(ops: Sequence[_Op], start: int, target: int) -> range:
    """Of an `if`, without its own copy of a `return` that comes next anyway."""
    for length in (1, 2):
        own, shared = ops[target - length : target], ops[target : target + length]
        if own[-1].name.startswith("RETURN") and [x[:2] for x in own] == [x[:2] for x in shared]:
            return range(start, target - length)
    return range(start, target)
