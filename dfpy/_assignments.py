"""Warns of an assignment that looks like a change of setting, and changes nothing."""

import inspect
from collections.abc import Collection
from typing import Final

from dfpy._caching import cached_by_class
from dfpy._sites import warn

# Other libraries' names for what can be set here.
_SYNONYMS: Final = {
    **dict.fromkeys(("learning_rate", "rate", "step_size", "param_groups", "schedule"), "lr"),
    **dict.fromkeys(("beta1", "beta2", "beta_1", "beta_2", "b1", "b2"), "betas"),
    **dict.fromkeys(("wd", "decay", "l2"), "weight_decay"),
    **dict.fromkeys(("training", "train", "eval"), "mode"),
    "epsilon": "eps",
}


def check_assignment(owner: object, name: str) -> None:
    """A user's subclass may keep whatever it likes, so only dfpy's own classes are checked."""
    kind = type(owner)
    if name.startswith("_") or not kind.__module__.startswith("dfpy."):
        return
    attributes, arguments = _names_of(kind)
    if name in attributes or name in vars(owner):
        return
    subject = f"{kind.__name__}: setting {name} has no effect"
    if name in arguments:
        warn(f"{subject} once it is made. Make a new one with {name}=.")
    elif meant := _meant(name, attributes):
        warn(f"{subject}. Set {meant} instead.")


def _meant(name: str, attributes: Collection[str]) -> str | None:
    import difflib  # rarely needed

    if _SYNONYMS.get(name) in attributes:
        return _SYNONYMS[name]
    return next(iter(difflib.get_close_matches(name.lower(), attributes, 1, 0.85)), None)


@cached_by_class
def _names_of(kind: type) -> tuple[set[str], set[str]]:
    """Its public attributes, and its constructor's arguments."""
    attributes = {
        name
        for base in kind.__mro__
        for name in (*vars(base), *inspect.get_annotations(base))
        if not name.startswith("_")
    }
    return attributes, set(inspect.signature(kind).parameters)
