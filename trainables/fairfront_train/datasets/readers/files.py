"""From a path to bytes, and from bytes to UTF-8."""

import bz2
import codecs
import gzip
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

from fairfront_train.datasets import limits
from fairfront_train.errors import InputError, suggest

_COPIES_WHILE_PARSING = 4
_BLOCK = 2**24
_UNPACKERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_DAMAGE = (OSError, EOFError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, RuntimeError)


def existing_file(source: str | Path) -> Path:
    path = Path(source).expanduser()
    if path.is_dir():
        raise InputError(
            f"{path} is a folder, and holds none of the papers' cell files (pos_pos or pos_pos.npy). Name a "
            "file, or one for each split: `data: {train: ..., test: ...}`."
        )
    if not path.exists():
        advice = suggest(path.name, [other.name for other in path.parent.glob("*") if other.is_file()])
        raise InputError(f"There is no file {path}. {advice if advice.endswith('?') else ''}".strip())
    return path


@contextmanager
def failing_as(source: str, what: str, *errors: type[Exception]) -> Iterator[None]:
    """Turn a library's complaint about a file into a message that names the file."""
    caught: tuple[type[Exception], ...] = (*_DAMAGE, *errors)
    try:
        yield
    except InputError:
        raise
    except caught as error:
        raise InputError(f"{source} cannot be read as {what}: {error}") from error


def unpacked(path: Path) -> tuple[bytes, str]:
    """The content of a plain or compressed file, and the suffix of its own name."""
    suffix = path.suffix.lower()
    with failing_as(path.name, f"a {suffix} file" if suffix else "a file"):
        if suffix == ".zip":
            with zipfile.ZipFile(path) as archive:
                member = _only_member(archive, path.name)
                limits.check_size(path.name, member.file_size, _COPIES_WHILE_PARSING)
                return archive.read(member), PurePosixPath(member.filename).suffix.lower()
        if suffix in _UNPACKERS:
            # The stated size wraps at 4 GiB, so the content is measured before any of it is kept.
            with _UNPACKERS[suffix](path) as stream:
                while stream.read(_BLOCK):
                    limits.check_size(path.name, stream.tell(), _COPIES_WHILE_PARSING)
                stream.seek(0)
                return stream.read(), Path(path.stem).suffix.lower()
        limits.check_size(path.name, path.stat().st_size, _COPIES_WHILE_PARSING)
        return path.read_bytes(), suffix


def _only_member(archive: zipfile.ZipFile, source: str) -> zipfile.ZipInfo:
    members = [
        member
        for member in archive.infolist()
        if not member.is_dir() and not re.search(r"(^|/)(__MACOSX/|\.)", member.filename)
    ]
    tables = [m for m in members if not re.search(r"(?i)readme|licen[cs]e|\.(md|pdf|names)$", m.filename)]
    if len(tables) != 1:
        listed = ", ".join(member.filename for member in members[:10]) or "nothing"
        raise InputError(f"{source} must hold one table, and holds {listed}. Unpack it and name the file.")
    return tables[0]


def as_utf8(content: bytes, source: str, encoding: str | None) -> tuple[bytes, str]:
    """The content in UTF-8 without a byte-order mark, and the encoding that it had."""
    content = content.removeprefix(codecs.BOM_UTF8)
    found = next((name for mark, name in _MARKS if content.startswith(mark)), None) or _wide(content[:4096])
    if found is None:
        content = content.rstrip(b"\x1a\0")
        if (zero := content.find(b"\0")) >= 0:
            line = content.count(b"\n", 0, zero) + 1
            raise InputError(
                f"{source}, line {line} holds a zero byte, so it is damaged or no text file. "
                "Save the data as CSV, Parquet, JSON Lines, Excel or ARFF."
            )
        if _is_utf8(content):
            return content, "utf-8"
        if encoding is None:
            return content.decode("utf-8", "fairfront.windows").encode(), "windows-1252"
    encoding = found or encoding or "utf-8"
    try:
        return content.decode(encoding).encode(), encoding
    except LookupError:
        raise InputError(f"`encoding: {encoding}` names no encoding. Try cp1252, cp1251 or gbk.") from None
    except UnicodeError as error:
        raise InputError(f"{source} is not in {encoding} ({error}). Set `encoding`.") from error


def _wide(start: bytes) -> str | None:
    """UTF-16 without a mark shows by the zero byte beside each Latin letter, digit and separator."""
    even, odd = start[::2].count(0), start[1::2].count(0)
    if max(even, odd) > len(start) / 8 and min(even, odd) < max(even, odd) / 8:
        return "utf-16-be" if even > odd else "utf-16-le"
    return None


def _is_utf8(content: bytes) -> bool:
    decoder = codecs.getincrementaldecoder("utf-8")()
    try:
        for start in range(0, len(content), _BLOCK):
            decoder.decode(content[start : start + _BLOCK])
        decoder.decode(b"", final=True)
    except UnicodeDecodeError:
        return False
    return True


def _as_windows(error: UnicodeError) -> tuple[str, int]:
    """Byte by byte, since files joined from several sources are UTF-8 in part."""
    assert isinstance(error, UnicodeDecodeError)
    byte = error.object[error.start : error.start + 1]
    return byte.decode("cp1252", "ignore") or byte.decode("latin-1"), error.start + 1


codecs.register_error("fairfront.windows", _as_windows)
