"""A model as a table of its layers and their parameter counts."""

from collections.abc import Mapping, Sequence

from dfpy._tensor.state import State


def table(layers: Sequence[tuple[str, str]], parameters: Mapping[str, State]) -> str:
    """`layers` has each one's prefix and label. A parameter counts under its first name alone."""
    firsts = {parameter: name for name, parameter in reversed(list(parameters.items()))}
    sizes = {name: parameter._value.data.size for parameter, name in firsts.items()}
    rows = [("Name", "Layer", "Parameters", "")]
    for prefix, label in layers:
        own = [name for name in parameters if name.startswith(prefix)]
        count = sum(sizes.get(name, 0) for name in own)
        is_shared = any(not firsts[parameters[name]].startswith(prefix) for name in own)
        is_frozen = bool(own) and all(parameters[name]._is_frozen for name in own)
        note = "  shared" * is_shared + "  frozen" * is_frozen
        rows.append((prefix.removesuffix("."), label, f"{count:,}", note))
    names, labels, counts = (max(len(row[column]) for row in rows) for column in range(3))
    lines = [f"{a:{names}}  {b:{labels}}  {c:>{counts}}{note}" for a, b, c, note in rows]
    total = sum(sizes.values())
    frozen = sum(size for name, size in sizes.items() if parameters[name]._is_frozen)
    return "\n".join([*lines, f"{total:,} parameters, {total - frozen:,} trainable"])
