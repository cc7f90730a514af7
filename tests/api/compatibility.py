"""Whether a line of the snapshot still keeps the promise of an older one.

It compares the text of annotations, so it takes a change that it cannot prove safe for a break.
"""

import ast
import re

_CLASS = re.compile(r"[^(]*: class(?:\[(.*?)\])?(?:\((.*)\))?")
# The second bound admits all that the first does, and also a shape that holds a TypeVarTuple.
_ANY_SHAPE = "', bound=tuple[int, ...]", "', bound=tuple[Any, ...]"


def keeps(old, new, others=()):
    """Both lines have the same subject. `others` are the new snapshot's lines."""
    (old, *old_marks), (new, *new_marks) = old.split("  @"), new.split("  @")
    before, now = set(old_marks) - {"overload"}, set(new_marks) - {"overload"}
    if now not in (before, before - {"final"}):
        return False
    if classes := _both(_CLASS.fullmatch, old, new):
        return _class_keeps(*classes, others)
    if functions := _both(_function, old, new):
        return _function_keeps(*functions)
    if aliases := _both(_alias, old, new):
        return _accepts(*aliases)
    return new in (old, old.replace(*_ANY_SHAPE))


def _both(parse, old, new):
    parsed = parse(old), parse(new)
    return all(parsed) and parsed


def _function(line):
    found = re.fullmatch(r"[\w. ]+(\(.*)", line)
    return found and ast.parse(f"def f{found[1]}: ...").body[0]


def _alias(line):
    found = re.fullmatch(r"[\w. ]+: TypeAlias = (.*)", line)
    return found and ast.parse(found[1], mode="eval").body


def _class_keeps(old, new, others):
    """It may gain bases, and further type parameters that have defaults."""
    before, now = ((header[1] or "").split(", ") for header in (old, new))
    is_optional = all(
        any(line.startswith(f"type {name} = ") and "default=" in line for line in others)
        for name in now[len(before) :]
    )
    return now[: len(before)] == before and is_optional and _bases(old) <= _ancestors(new, others)


def _bases(header):
    return set(map(ast.unparse, ast.parse(f"[{header[2] or ''}]", mode="eval").body.elts))


def _ancestors(header, others):
    names = _bases(header)
    parents = [line for line in others if line.partition(":")[0].rpartition(".")[2] in names]
    headers = filter(None, map(_CLASS.fullmatch, parents))
    return names.union(*[_ancestors(each, others) for each in headers])


def _function_keeps(old, new):
    """Every old call binds as it did, and its result is still of the old type."""
    before, now = _parameters(old.args), _parameters(new.args)
    kept = set()
    for ways, annotation, default in before:
        match = next((at for at, each in enumerate(now) if ways <= each[0]), None)
        if match is None or not _accepts(annotation, now[match][1]):
            return False
        if default not in (None, now[match][2]):
            return False
        kept.add(match)
    added = [each for at, each in enumerate(now) if at not in kept]
    return all(default for _, _, default in added) and _accepts(new.returns, old.returns)


def _parameters(args):
    """For each: the position and keyword by which it can be given, its annotation, its default."""
    positional = [*args.posonlyargs, *args.args]
    defaults = [None] * (len(positional) - len(args.defaults)) + args.defaults + args.kw_defaults
    ways = [{at} for at in range(len(args.posonlyargs))]
    ways += [{at, each.arg} for at, each in enumerate(args.args, len(ways))]
    ways += [{each.arg} for each in args.kwonlyargs]
    named = [
        (way, each.annotation, default and ast.unparse(default))
        for way, each, default in zip(ways, [*positional, *args.kwonlyargs], defaults)
    ]
    starred = {f"* from {len(positional)}": args.vararg, "**": args.kwarg}
    return named + [({way}, each.annotation, "empty") for way, each in starred.items() if each]


def _accepts(narrow, wide):
    return _members(narrow) <= _members(wide) or bool(_members(wide) & {"Any", "object"})


def _members(annotation):
    match annotation:
        case None:
            return {"Any"}
        case ast.Subscript(ast.Name("Stretching")):  # a union of that and more
            return {"Scalar", ast.unparse(annotation)}
        case ast.Name("FirstRename"):  # the first release's `Rename`, which has since grown
            return {"Rename"}
        case ast.BinOp(left, ast.BitOr(), right):
            return _members(left) | _members(right)
        case ast.Subscript(ast.Name("Union"), ast.Tuple(items)):
            return set().union(*map(_members, items))
        case ast.Subscript(ast.Name("Literal"), given):
            return {f"Literal[{ast.unparse(each)}]" for each in getattr(given, "elts", [given])}
    return {ast.unparse(annotation)}
