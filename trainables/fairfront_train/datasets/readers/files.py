"""Opens plain and compressed files, within the size limits."""

import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import IO

from fairfront_train.datasets import limits
from fairfront_train.datasets.readers.decoding import decode
from fairfront_train.errors import IMAGES, InputError, suggest

_COPIES_WHILE_PARSING = 4
_BLOCK = 2**24
IMAGE_NAME = re.compile(r"\.(jpe?g|png|gif|bmp|tiff?|webp)\W*$", re.IGNORECASE)
_FILES_LOOKED_AT = 200
_COMPRESSED = (".gz", ".bz2", ".xz")
READ_ERRORS = (OSError, EOFError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, RuntimeError)
"""What reading a damaged or encrypted file can raise."""


def existing_file(source: str | Path) -> Path:
    path = Path(source).expanduser()
    held = [own for own in (path, *islice(path.rglob("*"), _FILES_LOOKED_AT)) if own.is_file()]
    if sum(bool(IMAGE_NAME.search(own.name)) for own in held) > len(held) / 2:
        raise InputError(f"{path} holds images. {IMAGES}")
    if path.is_dir():
        raise InputError(
            f"{path} is a folder, and holds none of the papers' cell files (pos_pos or pos_pos.npy). Name a "
            "file, or one for each split: `data: {train: ..., test: ...}`."
        )
    if re.match(r"\s*[a-zA-Z][\w+.-]+:/", str(source)) and not str(source).startswith("cluster:"):
        # It is not quoted, since it may hold a password.
        raise InputError("Data cannot be a URL. Download the file and give its path.")
    if not path.exists():
        advice = suggest(path.name, [other.name for other in path.parent.glob("*") if other.is_file()])
        raise InputError(f"There is no file {path}. {advice if advice.endswith('?') else ''}".strip())
    return path


@contextmanager
def failing_as(source: str, what: str, *errors: type[Exception]) -> Iterator[None]:
    """Turn a library's error into an `InputError` that names the file and its expected format."""
    caught: tuple[type[Exception], ...] = (*READ_ERRORS, *errors)
    try:
        yield
    except InputError:
        raise
    except caught as error:
        raise InputError(f"{source} cannot be read as {what}: {error}") from error


@contextmanager
def open_unpacked(path: Path, choose_member: Callable[[list[str]], str]) -> Iterator[tuple[IO[bytes], str]]:
    """Yield a stream of the file's uncompressed content, and the name that this content has.

    For a zip archive, `choose_member` is given the names of its files and returns the one to read.
    """
    # The file is opened here because fsspec would take `*`, `[` or `::` in its name for a pattern.
    with path.open("rb") as file:
        if path.suffix.lower() == ".zip":
            with zipfile.ZipFile(file) as archive:
                name = choose_member(
                    [member.filename for member in archive.infolist() if not member.is_dir()]
                )
                with archive.open(name) as stream:
                    yield stream, name
        elif path.suffix.lower() in _COMPRESSED:
            from fsspec.compression import compr
            from fsspec.utils import infer_compression

            with compr[infer_compression(path.name)](file, mode="rb") as stream:
                yield stream, path.stem
        else:
            yield file, path.name


def unpacked(path: Path) -> tuple[bytes, str]:
    """Return the uncompressed content of a file, and the suffix of that content's name."""
    suffix = path.suffix.lower()
    with (
        failing_as(path.name, f"a {suffix} file" if suffix else "a file"),
        open_unpacked(path, lambda names: _only_table(names, path.name)) as (stream, name),
    ):
        if suffix in (".zip", *_COMPRESSED):
            # A stated size can be false, so the content is measured before any of it is kept.
            while stream.read(_BLOCK):
                limits.check_size(path.name, stream.tell(), _COPIES_WHILE_PARSING)
            stream.seek(0)
        else:
            limits.check_size(path.name, path.stat().st_size, _COPIES_WHILE_PARSING)
        return stream.read(), PurePosixPath(name).suffix.lower()


def _only_table(names: list[str], source: str) -> str:
    visible = [name for name in names if not re.search(r"(^|/)(__MACOSX/|\.)", name)]
    tables = [name for name in visible if not re.search(r"(?i)readme|licen[cs]e|\.(md|pdf|names)$", name)]
    if len(tables) != 1:
        listed = ", ".join(visible[:10]) or "nothing"
        raise InputError(f"{source} must hold one table, and holds {listed}. Unpack it and name the file.")
    return tables[0]


def as_utf8(
    content: bytes, source: str, encoding: str | None, likely: str | None = None
) -> tuple[bytes, str]:
    """Return a text file's content in UTF-8, which the parsers take, and the encoding that it had."""
    text, encoding = decode(content, source, encoding, likely)
    # Old programs end a file with Ctrl-Z, or pad it with zeros.
    text = text.rstrip("\x1a\0")
    if (zero := text.find("\0")) >= 0:
        line = text.count("\n", 0, zero) + 1
        raise InputError(
            f"{source}, line {line} holds a zero byte, so it is damaged or no text file. If it is UTF-16 "
            "without a byte-order mark, set `encoding: utf-16-le` or `encoding: utf-16-be`. Otherwise, save "
            "the data as CSV, Parquet, JSON Lines, Excel or ARFF."
        )
    # Codecs such as utf-7 can yield half of a surrogate pair, which UTF-8 cannot hold.
    with failing_as(source, encoding, UnicodeEncodeError):
        return text.encode(), encoding
