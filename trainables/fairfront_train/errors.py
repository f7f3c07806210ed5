"""Errors whose message is written for the user."""

from collections.abc import Iterable
from difflib import get_close_matches

_MOST_NAMES_LISTED = 20


class InputError(ValueError):
    """A mistake in what the user gave. The message names the cause and the fix.

    Examples
    --------
    >>> try:
    ...     fairfront.export("hiring", where="leakage<=0.51", out="model")
    ... except fairfront.InputError as error:
    ...     print(error)
    """


class Diverged(ArithmeticError):
    """Training produced values that are not finite."""


def suggest(name: str, valid: Iterable[str]) -> str:
    """A sentence that offers the valid name nearest to a wrong one, or lists the valid ones."""
    names = list(valid)
    by_folded = {candidate.casefold(): candidate for candidate in names}
    if close := get_close_matches(name.casefold(), by_folded, n=1):
        return f"Did you mean {by_folded[close[0]]!r}?"
    listed = ", ".join(map(repr, names[:_MOST_NAMES_LISTED]))
    return f"Choose from {listed}{', ...' if len(names) > _MOST_NAMES_LISTED else '.'}"
