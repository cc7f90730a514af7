"""The signature of a collective call on each rank, and the message when they differ."""

from collections.abc import Sequence
from typing import Final, NamedTuple

_MOST_LISTED: Final = 5


class Signature(NamedTuple):
    operation: str
    terms: tuple[tuple[str, str], ...]
    error: str = ""


EXIT: Final = Signature("", ())


def disagreement(signatures: Sequence[Signature]) -> str:
    for rank, signature in enumerate(signatures):
        if signature.error:
            return f"rank {rank} failed in {signature.operation} with {signature.error}"
    if EXIT in signatures:
        return (
            f"rank {signatures.index(EXIT)} has exited, and will never make this call. Unless it "
            "failed, see that every rank makes the same calls, and takes as many steps."
        )
    first = signatures[0]
    rank, other = next((rank, each) for rank, each in enumerate(signatures) if each != first)
    if other.operation != first.operation:
        return (
            f"rank 0 called {first.operation}, and rank {rank} called {other.operation}. "
            "Make the same calls in the same order on every rank, outside any `if rank() == 0`."
        )
    ours, theirs = dict(first.terms), dict(other.terms)
    differences = [
        f"{name} is {ours.get(name, 'missing')} on rank 0, "
        f"and {theirs.get(name, 'missing')} on rank {rank}"
        for name in ours | theirs
        if ours.get(name) != theirs.get(name)
    ]
    if (more := len(differences) - _MOST_LISTED) > 0:
        differences[_MOST_LISTED:] = [f"and {more} more"]
    return f"the ranks differ: {'; '.join(differences)}. Build the same on every rank."
