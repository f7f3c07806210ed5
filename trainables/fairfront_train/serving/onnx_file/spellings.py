"""RE2 patterns for the texts that fairfront reads as one value.

A model stores each category folded, as `male`. ONNX cannot fold a text without a locale that many machines
lack, so the file matches every text that would fold to it.
"""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from functools import cache, lru_cache

from fairfront_train.datasets.cells.values import INVISIBLE
from fairfront_train.serving.onnx_file.graph import unsupported

WITH_EXPONENT = r"\s*[+-]?(\d{1,99}(\.\d{0,99})?|\.\d{1,99})[eE][+-]?\d{1,2}\.?\s*"
"""These are cast to float64, which fails a whole batch if one overflows."""
_FOLDED_CODE_POINTS = (range(0xD800), range(0xE000, 0x20000), range(0x2F800, 0x2FA20))
_LONGEST_FOLD = 18
_LONGEST_PATTERN = 50_000
"""RE2 refuses a pattern whose program passes 8 MiB."""


def _escaped(characters: Iterable[str]) -> str:
    return "".join(one if one.isalnum() else f"\\x{{{ord(one):x}}}" for one in characters)


_WHITE = _escaped(filter(str.isspace, map(chr, range(0x3001))))
_HIDDEN = _escaped(map(chr, INVISIBLE))
_BLANKS = f"[{_WHITE}{_HIDDEN}]*"


def exactly(texts: Iterable[str]) -> str:
    """Any of these texts, with nothing but space around it."""
    return f"[{_WHITE}]*(?:{'|'.join(map(_escaped, sorted(texts)))})[{_WHITE}]*"


def folding_to(text: str, optional_point: bool = False) -> str:
    """The texts whose `fold` is this one."""
    text, parts, start = unicodedata.normalize("NFD", text), [], 0
    if text and unicodedata.combining(text[0]):
        # An accent that stands alone folds to a space and a mark, and a first space is dropped.
        parts, start = [f"(?:{_run(text[0])}|{_run(' ' + text[0])})"], 1
    # Two marks on one letter may be typed in either order, as Vietnamese often is.
    classes = [unicodedata.combining(one) for one in text]
    for at in range(1, len(text) - 1):
        if at > start and 0 == classes[at - 1] < classes[at] < classes[at + 1]:
            letter, first, second = text[at - 1], text[at], text[at + 1]
            either = f"(?:{_run(letter + first + second)}|{_run(letter + second + first)})"
            parts, start = [*parts, _run(text[start : at - 1]), either], at + 2
    point = f"(?:{_run('.')})?" * optional_point
    return _BLANKS + _checked("".join(parts) + _run(text[start:])) + point + _BLANKS


def number(key: str) -> str:
    """The texts without an exponent whose `value_key` is this number."""
    whole, _, fraction = key.removeprefix("-").partition(".")
    zero, point, comma, plus, minus = (f"(?:{_run(one)})" for one in "0.,+-")
    sign = minus if key[0] == "-" else f"(?:{plus}|{minus})?" if key == "0" else f"{plus}?"
    head = f"{zero}*{_run(whole)}"
    decimals = f"{_run(fraction)}{zero}*" if fraction else f"{zero}+"
    forms = [f"(?:{head}){'?' * (whole == '0')}{point}{decimals}"]
    forms += [] if fraction else [head]
    forms += [head + comma + _run(fraction.ljust(size, "0")) for size in (1, 2) if size >= len(fraction)]
    return f"{_BLANKS}{sign}(?:{'|'.join(forms)}){point}?{_BLANKS}"


@cache
def _sources() -> dict[str, str]:
    """For each decomposed text, the other single characters that fold to it, such as ß for ss."""
    sources = defaultdict[str, str](str)
    for character in (chr(point) for points in _FOLDED_CODE_POINTS for point in points):
        folded = unicodedata.normalize("NFD", unicodedata.normalize("NFKC", character).casefold())
        if folded != character:
            sources[folded] += character
    return dict(sources)


def _character(text: str) -> str:
    """One character that folds to this text."""
    if text == " ":
        return f"[{_WHITE}]{_BLANKS}"
    characters = _sources().get(text, "") + text * (len(text) == 1)
    return f"{_BLANKS * text.startswith(' ')}[{_escaped(characters)}][{_HIDDEN}]*"


@lru_cache(4096)
def _run(text: str) -> str:
    """Halves the text where the fewest characters could stand for a part of both halves."""
    if len(text) <= 1:
        return text and _character(text)

    def spans(cut: int) -> list[tuple[int, int]]:
        return [
            (start, stop)
            for start in range(max(cut - _LONGEST_FOLD, 0), cut)
            for stop in range(cut + 1, min(start + _LONGEST_FOLD, len(text)) + 1)
            if text[start:stop] in _sources()
        ]

    middle = len(text) // 2
    cuts = range(max(middle - 2, 1), min(middle + 3, len(text)))
    cut = min(cuts, key=lambda cut: (len(spans(cut)), abs(cut - middle)))
    ways = [_run(text[:cut]) + _run(text[cut:])]
    ways += [_run(text[:i]) + _character(text[i:j]) + _run(text[j:]) for i, j in spans(cut)]
    return _checked(ways[0] if len(ways) == 1 else f"(?:{'|'.join(ways)})")


def _checked(pattern: str) -> str:
    if len(pattern) > _LONGEST_PATTERN:
        raise unsupported("the name of one of its categories is too long to match")
    return pattern
