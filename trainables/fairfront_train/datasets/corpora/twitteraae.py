"""Blodgett et al.'s TwitterAAE as published: 59 million lines, of which a study needs a small part."""

import hashlib
import heapq
import json
import logging
import re
from array import array
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from fairfront_train.datasets import limits
from fairfront_train.datasets.cells.table import Origin, Table
from fairfront_train.datasets.corpora import derivation, layouts, tweets
from fairfront_train.datasets.corpora.layouts import AUTHOR, DIALECT, TEXT, TWITTERAAE_FIELDS
from fairfront_train.datasets.readers.decoding import decode_field
from fairfront_train.datasets.readers.files import failing_as
from fairfront_train.errors import InputError
from fairfront_train.files import atomic_path, cache_folder

CONFIDENCE = 0.8
MIN_TOKENS = 3
MAX_PER_CELL = 100_000
"""Elazar and Goldberg's files hold this many tweets each."""
_TRAIN_ROWS = 166_000
_BLOCK = 2**22
_LARGE_FILE = 2**25
_LINES_PER_REPORT = 5_000_000
_AAE, _SAE = layouts.ATTRIBUTES[DIALECT]
_DAMAGED = "damaged line"
_ENOUGH_TOKENS = re.compile(rf"(?:\s*+(?>https?://\S+|[@#]?\w+(?:['’]\w+)*|[^\w\s]+)){{{MIN_TOKENS}}}")
_ESCAPE = re.compile(r"\\(?:u[0-9a-fA-F]{4}|U000[0-9a-fA-F]{5}|[\\\"/bfnrt])")
_SURROGATE = re.compile("[\ud800-\udfff]")

_log = logging.getLogger(__name__)


class _Tweet(NamedTuple):
    line: int
    author: str
    dialect: str
    text: str


def read_twitteraae(path: Path, task: str | None) -> Table:
    """The tweets that a task can use. Without a task, every line: a model predicts for each."""
    skipped: Counter[str] = Counter()
    if task is None:
        rows = []
        for tweet in _tweets(path, skipped=None):
            rows.append(tweet)
            limits.check_shape(path.name, len(rows), 3)
    else:
        rows, skipped = _cached_sample(path, task)
    if not rows:
        reasons = ", ".join(f"{reason}: {count:,}" for reason, count in (+skipped).items())
        raise InputError(f"{path.name} has no tweet to use{f' (dropped for {reasons})' * bool(reasons)}.")
    lines, *cells = zip(*rows, strict=True)
    columns = {
        name: pd.Series(values, dtype=object)
        for name, values in zip((AUTHOR, DIALECT, TEXT), cells, strict=True)
    }
    table = Table([Origin(path.name, np.array(lines))], columns, form={path.name: {"format": "TwitterAAE"}})
    table.strings, table.skipped, table.usual_train_rows = set(columns), skipped, _TRAIN_ROWS
    return table


def _cached_sample(path: Path, task: str) -> tuple[list[_Tweet], Counter[str]]:
    """Cache the sample of a large file, since the whole corpus takes minutes to read."""
    file = (layouts.corpus_files(path)[0] if path.is_dir() else path).resolve()
    status, skipped = file.stat(), Counter[str]()
    if status.st_size < _LARGE_FILE:
        return _sample(_tweets(path, skipped), task, skipped), skipped
    identity = repr((file, status.st_size, status.st_mtime_ns, task)).encode()
    # The key includes the sampling code, so that a change to it invalidates the cache.
    rules = b"".join(Path(module).read_bytes() for module in (__file__, tweets.__file__))
    stored = cache_folder() / "twitteraae" / f"{hashlib.sha256(identity + rules).hexdigest()[:32]}.json"
    with suppress(OSError, ValueError, TypeError):
        rows, counts = json.loads(stored.read_bytes())
        return [_Tweet(*row) for row in rows], Counter(counts)
    _log.warning("Reading all of %s once. The tweets that are kept go to %s.", path.name, stored.parent)
    rows = _sample(_tweets(path, skipped), task, skipped)
    try:
        stored.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with atomic_path(stored) as partial:
            partial.write_text(json.dumps([rows, skipped]), encoding="ascii")
    except OSError as error:
        _log.warning("They cannot be kept there (%s). Set FAIRFRONT_CACHE to another folder.", error.strerror)
    return rows, skipped


def _lines(path: Path) -> Iterator[bytes]:
    with failing_as(path.name, "TwitterAAE"), layouts.open_tweets(path) as stream:
        rest, count = b"", 0
        while block := stream.read(_BLOCK):
            *lines, rest = (rest + block).split(b"\n")
            count += len(lines)
            if count % _LINES_PER_REPORT < len(lines):
                _log.warning("%s: %d million lines read.", path.name, count // 10**6)
            if len(rest) > limits.MAX_CELL_CHARACTERS:
                raise InputError(
                    f"{path.name}, line {count + 1} is over {limits.MAX_CELL_CHARACTERS:,} bytes long."
                )
            if count > limits.MAX_STREAMED_LINES:
                raise InputError(
                    f"{path.name} has more than {limits.MAX_STREAMED_LINES:,} lines, which is the limit. "
                    "Use a part of it."
                )
            yield from lines
        yield rest


def _tweets(path: Path, skipped: Counter[str] | None) -> Iterator[_Tweet]:
    """Given `skipped`, lines that are damaged or of no clear dialect are counted there and passed over."""
    unsure = 0
    for number, line in enumerate(_lines(path), 1):
        fields = line.split(b"\t")
        try:
            if len(fields) != TWITTERAAE_FIELDS:
                raise ValueError
            dialect = _AAE if float(fields[6]) > CONFIDENCE else _SAE if float(fields[9]) > CONFIDENCE else ""
        except ValueError:
            if not line.strip():
                continue
            if skipped is None:
                raise InputError(
                    f"{path.name}, line {number} does not hold TwitterAAE's ten fields. Correct or remove it."
                ) from None
            skipped[_DAMAGED] += 1
            continue
        if dialect or skipped is None:
            yield _Tweet(number, decode_field(fields[2].strip(b'"')), dialect, _unescaped(fields[5]))
        else:
            unsure += 1
    if skipped is not None:
        skipped[f"no dialect above {CONFIDENCE}"] += unsure


def _unescaped(field: bytes) -> str:
    """The text is a JSON string. Copies that passed through other programs may have lost its quotes."""
    text = decode_field(field)
    is_quoted = len(text) > 1 and text[0] == text[-1] == '"'
    if "\\" not in text:
        return text[1:-1] if is_quoted else text
    try:
        text = json.loads(text if is_quoted else f'"{text}"')
    except ValueError:
        text = _ESCAPE.sub(_character, text[1:-1] if is_quoted else text)
    if _SURROGATE.search(text):
        # Joins pairs, and replaces the half of an emoji at which a tweet was cut.
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text


def _character(escape: re.Match[str]) -> str:
    return chr(int(escape[0][2:], 16)) if len(escape[0]) > 2 else json.loads(f'"{escape[0]}"')


def _sample(stream: Iterator[_Tweet], task: str, skipped: Counter[str]) -> list[_Tweet]:
    """Keep each cell's tweets with the largest hashes. That is a fair sample even of a sorted file."""
    hashes = array("Q")
    cells: dict[tuple[str, str], dict[int, _Tweet]] = {}
    floors: dict[tuple[str, str], int] = {}
    for tweet in stream:
        label, text = tweets.derive(tweet.text, task)
        if label is None or label == tweets.MIXED:
            skipped[derivation.MIXED if label else derivation.NO_SENTIMENT] += 1
        # Counted after the removal, or only tweets that had lost something could be shorter.
        elif not _ENOUGH_TOKENS.match(text):
            skipped[f"fewer than {MIN_TOKENS} tokens"] += 1
        else:
            key = int.from_bytes(hashlib.blake2b(tweet.text.encode(), digest_size=8).digest())
            hashes.append(key)
            if key >= floors.get(cell := (label, tweet.dialect), 0):
                held = cells.setdefault(cell, {})
                held[key] = tweet
                if len(held) >= 3 * MAX_PER_CELL:
                    # More than is needed, since some will turn out to be duplicated.
                    largest = heapq.nlargest(2 * MAX_PER_CELL, held)
                    cells[cell], floors[cell] = {key: held[key] for key in largest}, largest[-1]
    keys, copies = np.unique(np.frombuffer(hashes, dtype=np.uint64), return_counts=True)
    # As in the paper, no copy stays: these are retweets and spam, whose dialect is not their sender's.
    duplicated = set(keys[copies > 1].tolist())
    rows = [
        held[key] for held in cells.values() for key in heapq.nlargest(MAX_PER_CELL, held.keys() - duplicated)
    ]
    skipped[derivation.DUPLICATE] += int(copies[copies > 1].sum())
    skipped[f"beyond {MAX_PER_CELL:,} of a cell"] += int((copies == 1).sum()) - len(rows)
    return sorted(rows)
