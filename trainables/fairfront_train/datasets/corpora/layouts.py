"""The papers' corpora, recognised by their layout. Every spec passes through here, so it imports little."""

import os
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import IO, Any, Literal

from fairfront_train.datasets.readers.files import READ_ERRORS, open_unpacked
from fairfront_train.datasets.spec import LSTM, is_built_in

Corpus = Literal["elazar2018", "han2021", "twitteraae"]

CELLS = ("pos_pos", "pos_neg", "neg_pos", "neg_neg")
"""The names of the four cell files. The first half is the label, and the second the attribute."""
VOCABULARY = "vocab"
TEXT, AUTHOR, DIALECT = "text", "author", "dialect"
TASKS = {"sentiment": ("positive", "negative"), "mention": ("yes", "no"), "label": ("pos", "neg")}
"""The names that a corpus's label may have, each with what `pos` and `neg` stand for."""
ATTRIBUTES = {
    DIALECT: ("AAE", "SAE"),
    "race": ("AAE", "SAE"),
    "gender": ("male", "female"),
    "age": ("18-34", "35+"),
    "attribute": ("pos", "neg"),
}
PAN16_ATTRIBUTES = ("gender", "age")
TWITTERAAE_FIELDS = 10

_ARRAYS = tuple(f"{cell}.npy" for cell in CELLS)
_SPLIT_FOLDERS = ("train", "dev", "val", "valid", "validation", "test")
_ALL_TWEETS = ("twitteraae_all", "twitteraae_all.tsv", "twitteraae_all.txt")
_POSTERIOR = rb"\t(?:0(?:\.\d+)?|1(?:\.0+)?|\d(?:\.\d+)?[eE]-\d+)"
_TWEET = re.compile(
    rb'(?:\xef\xbb\xbf)?"?\d+"?(?:\t[^\t\n]*){4}\t[^\t\n]*[A-Za-z"][^\t\n]*(?:%s){4}\r?(?:\n|\Z)' % _POSTERIOR
)


def recognise(path: object) -> Corpus | None:
    """Return the corpus that a path holds. One cell file is enough, so the reader can name missing ones."""
    if not isinstance(path, str | os.PathLike):
        return None
    source = Path(os.path.expanduser(path))
    # The reader of a damaged file reports what is wrong with it.
    with suppress(ValueError, *READ_ERRORS):
        if _holds(source, _ARRAYS) or split_folders(source):
            return "han2021"
        if _holds(source, CELLS):
            return "elazar2018"
        if _holds(source, _ALL_TWEETS) or (source.is_file() and _starts_with_a_tweet(source)):
            return "twitteraae"
    return None


def with_corpus_defaults(keys: dict[str, Any]) -> dict[str, Any]:
    """The keys of a spec, with those that follow from its corpus or its `derive` filled in."""
    given = {key: value for key, value in keys.items() if value is not None}
    corpus = recognise(given.get("data"))
    defaults: dict[str, Any] = {}
    if corpus == "twitteraae" and not {"columns", "header"} & set(given):
        task = "mention" if "mention" in (given.get("label"), given.get("protected")) else "sentiment"
        defaults = {"protected": DIALECT, "text": TEXT, "group_by": AUTHOR, "derive": task, "skew": 0.5}
    elif corpus in ("elazar2018", "han2021"):
        label, protected = column_names(Path(given["data"]).expanduser())
        defaults = {"label": label, "protected": protected, "skew": 0.8}
        if corpus == "elazar2018":
            defaults |= {"text": TEXT, "skew": 0.5, "encoder": LSTM}
            defaults |= {"tokenizer": "spaces"} if is_built_in(given.get("encoder", LSTM)) else {}
    if derived := given.get("derive", defaults.get("derive")):
        defaults["label"] = derived
    return keys | {key: value for key, value in defaults.items() if key not in given}


def column_names(folder: Path) -> tuple[str, str]:
    """The label and the attribute of cell files. The authors name a folder after them: mention_race."""
    words = re.split(r"[\W\d_]+", folder.absolute().name.lower())
    holds_vectors = recognise(folder) == "han2021"
    task = next((word for word in words if word in ("sentiment", "mention")), None)
    attribute = next((word for word in words if word in (*PAN16_ATTRIBUTES, "race", DIALECT)), None)
    return (
        task or ("sentiment" if holds_vectors else "label"),
        DIALECT if attribute == "race" else attribute or (DIALECT if holds_vectors else "attribute"),
    )


def split_folders(folder: Path) -> list[Path]:
    """The folders of a corpus of vectors that comes in splits, train first, whether whole or not."""
    parts = [folder / name for name in _SPLIT_FOLDERS if (folder / name).is_dir()]
    return parts if any(_holds(part, _ARRAYS) for part in parts) else []


def corpus_files(folder: Path) -> list[Path]:
    """The files of a folder that reading it as a corpus needs."""
    corpus = recognise(folder)
    names = {"han2021": _ARRAYS, "elazar2018": (*CELLS, VOCABULARY), "twitteraae": _ALL_TWEETS}
    paths = [
        part / name for part in split_folders(folder) or [folder] for name in names.get(corpus or "", ())
    ]
    return [path for path in paths if path.is_file()]


@contextmanager
def open_tweets(path: Path) -> Iterator[IO[bytes]]:
    """TwitterAAE's main file: plain, compressed, or in the published zip or its folder."""
    if path.is_dir():
        path = corpus_files(path)[0]
    with open_unpacked(path, _tweets_member) as (stream, _):
        yield stream


def _tweets_member(names: list[str]) -> str:
    named = [name for name in names if PurePosixPath(name).name in _ALL_TWEETS]
    if not named and len(names) != 1:
        raise zipfile.BadZipFile(f"it holds no {_ALL_TWEETS[0]}")
    return (named or names)[0]


def _holds(folder: Path, names: tuple[str, ...]) -> bool:
    return any((folder / name).is_file() for name in names)


def _starts_with_a_tweet(path: Path) -> bool:
    with open_tweets(path) as stream:
        return _TWEET.match(stream.readline(2**13)) is not None
