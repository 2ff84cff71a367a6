"""The one exception that means "the input is at fault, not the program"."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """A mistake in a file, a name or a setting. Its message alone tells the user what to fix."""


def unknown_name(kind: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a `name` of the given `kind` that is not `known`, with the nearest names."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    nearest = get_close_matches(name.casefold(), by_folded, n=3)
    message = f"unknown {kind} {name!r}"
    if nearest:
        message += "; nearest: " + ", ".join(repr(by_folded[match]) for match in nearest)
    elif 0 < len(by_folded) <= 20:
        message += "; known: " + ", ".join(map(repr, by_folded.values()))
    return InputError(message)
