"""Turns bytes into text, for data files, corpora and study.yaml alike."""

from typing import Literal, NamedTuple

from fairfront_train.errors import InputError

# Every byte is valid in the last of these, so the library never goes on to a statistical guess. Such a guess
# takes short Western files for other alphabets, and depends on which detector happens to be installed.
_USUAL_ENCODINGS = ("utf-8", "windows-1252", "iso-8859-1")


class Decoded(NamedTuple):
    text: str
    encoding: str


def decode(content: bytes, source: str, encoding: str | None = None, likely: str | None = None) -> Decoded:
    """Return a file's text, without its byte-order mark, and the encoding in which it was read.

    A given `encoding` is obeyed. Without one, the library follows a byte-order mark, or else takes the first
    of the usual encodings that fits the whole file. `source` names the file in error messages.
    `likely` is tried too, as the encoding that an earlier file had.
    """
    if encoding:
        return Decoded(_decode_as(content, source, encoding), encoding)
    if not content:
        # The library logs an empty text as a failure.
        return Decoded("", "utf-8")
    # An exported model that is given DataFrames works without this package.
    from bs4 import UnicodeDammit

    encodings = list(_USUAL_ENCODINGS)
    if likely:
        # Seven-bit encodings such as iso2022_jp are valid UTF-8 too, so only other bytes speak for UTF-8.
        encodings.insert(0 if content.isascii() else 1, likely)
    result = UnicodeDammit(content, user_encodings=encodings)
    return Decoded(str(result.unicode_markup), str(result.original_encoding))


def decode_field(field: bytes, errors: Literal["replace", "backslashreplace"] = "replace") -> str:
    """Return a token or a cell of a format that is UTF-8 by definition, though real copies hold bad bytes."""
    return field.decode("utf-8", errors)


def _decode_as(content: bytes, source: str, encoding: str) -> str:
    try:
        return content.decode(encoding).removeprefix("\ufeff")
    except UnicodeError as error:
        raise InputError(
            f"{source} is not in {encoding} ({error}). Correct `encoding`, or remove it."
        ) from error
    except (LookupError, ValueError):
        raise InputError(f"`encoding: {encoding}` names no encoding. Try cp1252, cp1251 or gbk.") from None
