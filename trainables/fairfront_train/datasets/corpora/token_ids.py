"""Elazar and Goldberg's format: a sentence a line as token ids, beside a vocabulary of a token a line."""

import re
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fairfront_train.datasets.cells.values import quoted
from fairfront_train.datasets.readers.decoding import decode_field
from fairfront_train.datasets.readers.files import existing_file, unpacked
from fairfront_train.errors import InputError

_SEPARATOR = re.compile(r"[\s\x00-\x1f]")


def read_vocabulary(path: str | Path) -> list[str]:
    """The tokens, by id. Bytes that are not UTF-8 become escapes, so that different tokens stay different."""
    return [decode_field(token, "backslashreplace") for token in _lines(existing_file(path))]


def as_words(vocabulary: list[str]) -> list[str]:
    """The tokens, spelt so that a text of them can be split on white space, and no two are alike."""
    if all(token.endswith("\r") for token in vocabulary[:-1]):  # Written on Windows.
        vocabulary = [token.removesuffix("\r") for token in vocabulary]
    words, taken = [], {""}
    for number, token in enumerate(vocabulary):
        word = _SEPARATOR.sub(lambda match: f"\\u{ord(match[0]):04x}", token)
        while word in taken:
            word += f"\\{number}"
        taken.add(word)
        words.append(word)
    return words


def read_token_ids(path: str | Path, vocabulary_size: int) -> list[NDArray[np.int64]]:
    """Each line's ids, counted from 0. An empty line is an empty sentence."""
    file, sentences = existing_file(path), []
    for number, line in enumerate(_lines(file), 1):
        words = line.split()
        for word in words:
            if not (word.isdigit() and len(word) < 19 and int(word) < vocabulary_size):
                raise InputError(
                    f"{file.name}, line {number}: {quoted(decode_field(word))} is no token id of "
                    f"this vocabulary, whose ids go from 0 to {vocabulary_size - 1}."
                )
        sentences.append(np.array(list(map(int, words)), dtype=np.int64))
    return sentences


def _lines(path: Path) -> list[bytes]:
    # The published vocabulary has carriage returns inside tokens: a line feed alone ends a line.
    content = unpacked(path)[0]
    return content.removesuffix(b"\n").split(b"\n") if content else []
