"""Consoles on which users' text stays text."""

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Console

# Control characters move the cursor or recolour; the bidirectional ones reorder what follows.
_UNPRINTABLE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_PIPED_WIDTH = 160


def printable(text: object) -> str:
    """The text with its control characters, line feeds aside, spelt out."""
    return _UNPRINTABLE.sub(lambda match: match.group().encode("unicode_escape").decode(), str(text))


def stdout() -> "Console":
    """For results."""
    return _console(errors=False)


def stderr() -> "Console":
    """For progress and warnings."""
    return _console(errors=True)


def _console(errors: bool) -> "Console":
    # Imported here, since `--help` and JSON need no console.
    from rich.console import Console

    console = Console(stderr=errors, markup=False, emoji=False, highlight=False, soft_wrap=True)
    if not console.is_terminal:
        console.width = _PIPED_WIDTH
    return console
