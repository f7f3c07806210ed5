"""Errors whose message is written for the user."""

import inspect
import re
import warnings
from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher

_MOST_NAMES_LISTED = 30
_LEAST_WORD = 5
_OUR_MODULES = ("fairfront.", "fairfront_train.")

SEVERAL_LABELS = (
    "A study predicts one `label`. Run a study for each, or join them into one column of classes. For "
    "vectors that serve several labels, use `--task encoder`, with a `--probe` for each."
)
IMAGES = (
    "fairfront reads no image files. Save each image's vector from an image model in a .npy file, give that "
    "as the data, and name the file of labels with `table`."
)


class InputError(ValueError):
    """A mistake in what the user gave. The message names the cause and the fix.

    Examples
    --------
    >>> try:
    ...     fairfront.export("hiring", where="leakage<=0.51", out="model")
    ... except fairfront.InputError as error:
    ...     print(error)
    """


class InputWarning(UserWarning):
    """Rows to predict are unlike those that the model was trained on, or some lines were skipped.

    Examples
    --------
    >>> with warnings.catch_warnings(action="ignore", category=fairfront.InputWarning):
    ...     fairfront.predict("model", "new.csv")
    """


class Diverged(ArithmeticError):
    """Training produced values that are not finite."""


def is_device_failure(error: Exception) -> bool:
    """Whether memory ran out or CUDA failed, which is not the fault of one model.

    torch gives the errors of cuBLAS, cuDNN and its CPU allocator no class of their own.
    """
    signs = ("CUDA", "cuDNN", "DefaultCPUAllocator")
    return isinstance(error, MemoryError) or (
        isinstance(error, RuntimeError) and any(sign in str(error) for sign in signs)
    )


def missing_extra(need: str, extra: str) -> InputError:
    """fairfront is on no index, so `pip install fairfront[extra]` would fetch nothing, or someone else's."""
    return InputError(f'{need}. Run `pip install ".[{extra}]"` in your clone of fairfront.')


def warn_or_refuse(doubts: Sequence[str], strict: bool) -> None:
    """Issue each doubt as an `InputWarning` from the user's own line, or with `strict` raise them all."""
    if strict and doubts:
        raise InputError("\n  ".join(["The rows are refused, because `strict` is set:", *doubts]))
    frame = inspect.currentframe()
    while frame and frame.f_back and frame.f_globals.get("__name__", "").startswith(_OUR_MODULES):
        frame = frame.f_back
    file, line = (frame.f_code.co_filename, frame.f_lineno) if frame else ("fairfront", 0)
    for doubt in doubts:
        # `warnings.warn` shows a text once, and a server must show it for every request.
        warnings.warn_explicit(doubt, InputWarning, file, line)


def suggest(name: str, valid: Iterable[str]) -> str:
    """A sentence that offers the valid names of which a wrong one is a slip, or else lists the valid ones."""
    names = list(valid)
    if meant := [own for own in names if _is_slip(_folded(name), _folded(own))]:
        return f"Did you mean {' or '.join(map(repr, meant[:_MOST_NAMES_LISTED]))}?"
    if len(names) <= _MOST_NAMES_LISTED:
        return f"Choose from {', '.join(map(repr, names))}."
    names.sort(key=lambda own: -SequenceMatcher(None, _folded(name)[:100], _folded(own)[:100]).ratio())
    return f"Choose from {', '.join(map(repr, names[:_MOST_NAMES_LISTED]))}, ..."


def _folded(name: str) -> str:
    return re.sub(r"(?<=\w)[ _-]+(?=\w)", "_", name.strip().casefold())


def _is_slip(typed: str, own: str) -> bool:
    """Names that are merely alike often mean the opposite: `female` and `male`, `fpr_gap` and `tpr_gap`."""
    if typed.replace("_", "") == own.replace("_", ""):
        return True
    start = _shared_start(typed, own)
    end = _shared_start(typed[start:][::-1], own[start:][::-1])
    short, long = sorted((name[start : len(name) - end] for name in (typed, own)), key=len)
    if not (start and (short + long).isalpha()):
        return False
    if not short:
        return len(long) == 1 or (not end and long in ("ed", "es", "ing"))
    if len(long) == 1:
        # In a short word one letter is the meaning, unless the wrong letter was doubled.
        word, slip = (name.split("_")[own.count("_", 0, start)] for name in (own, typed))
        return len(word) >= _LEAST_WORD or set(word) == set(slip)
    return len(long) == 2 and short == long[::-1]


def _shared_start(first: str, second: str) -> int:
    shortest = min(len(first), len(second))
    return next((place for place in range(shortest) if first[place] != second[place]), shortest)
