"""Bytes become text in one way, for data files and for study.yaml."""

import bz2
import codecs
import gzip
import lzma

import pytest

from fairfront.spec.yaml_file import read_spec_file
from fairfront_train.datasets import limits
from fairfront_train.datasets.cells.table import ReadRequest
from fairfront_train.datasets.readers.decoding import decode
from fairfront_train.datasets.readers.files import unpacked
from fairfront_train.datasets.reading import read_table
from fairfront_train.datasets.spec import ReadOptions
from fairfront_train.errors import InputError
from tests.support.tables import write

PACKERS = {"gz": gzip.compress, "bz2": bz2.compress, "XZ": lzma.compress}


def read(tmp_path, content, encoding=None):
    return read_table(write(tmp_path / "t.csv", content), ReadRequest(ReadOptions(encoding=encoding)))


@pytest.mark.parametrize(
    "text",
    [
        "",
        "€",
        "a,b\n" * 500_000 + "€",
        "a\x01b\n1\x012\n",
        "GIF89a,b\n",
        "a\x1b$B,b\x1b(B\n",
        '<?xml version="1.0" encoding="koi8-r"?>é',
    ],
    ids=["empty", "euro", "late euro", "control characters", "magic number", "escapes", "declaration"],
)
def test_valid_utf8_is_always_read_as_utf8(text, caplog):
    assert decode(text.encode(), "t.csv") == (text, "utf-8")
    assert not caplog.records


@pytest.mark.parametrize("word", ["€", "é", "São", "Zoë", "“a”", "£5", "½", "Ærø"])
def test_a_short_western_file_is_not_taken_for_another_alphabet(word):
    assert decode(f"a\n{word}".encode("cp1252"), "t.csv") == (f"a\n{word}", "windows-1252")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_a_byte_order_mark_is_followed_and_removed(encoding, tmp_path):
    content = "\ufeffname: Café €\r\n".encode(encoding)
    assert decode(content, "t").text == decode(content, "t", encoding).text == "name: Café €\r\n"
    assert read_spec_file(write(tmp_path / "study.yaml", content)) == {"name": "Café €"}


def test_a_byte_that_windows_1252_lacks_is_read_with_a_warning(tmp_path):
    table = read(tmp_path, b"a,b\n1,\xe9\x81x\n")
    assert table.columns["b"].tolist() == ["é\x81x"]
    assert "was read as ISO-8859-1" in table.warnings[0]


@pytest.mark.parametrize("encoding", ["iso2022_jp", "shift_jis", "utf-16-le", "utf-16-be"])
def test_a_given_encoding_is_obeyed(encoding, tmp_path):
    table = read(tmp_path, "a,b\n1,女性\n".encode(encoding), encoding)
    assert (table.columns["b"].tolist(), table.warnings) == (["女性"], [])


def test_a_given_encoding_is_obeyed_even_for_valid_utf8():
    assert decode("é".encode(), "t.csv", "cp1252").text == "Ã©"


@pytest.mark.parametrize(
    ("content", "encoding", "message"),
    [
        (b"a,b\n1,2\n", "nonsense", "`encoding: nonsense` names no encoding"),
        (b"a,b\n1,2\n", "base64", "`encoding: base64` names no encoding"),
        (b"a,b\n1,\xe9\n", "utf-8", r"t\.csv is not in utf-8 .*0xe9 in position 6"),
        (b"a,b\n1,+2AA-\n", "utf-7", r"t\.csv cannot be read as utf-7"),
        ("a,b\n1,é\n".encode("utf-16-le"), None, "set `encoding: utf-16-le`"),
        (codecs.BOM_UTF16_LE + "a,b\n1,2\n".encode("utf-16-le")[:-1], None, "damaged"),
    ],
)
def test_bytes_that_cannot_be_read_are_refused_with_the_cause(content, encoding, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content, encoding)


@pytest.mark.parametrize("suffix", PACKERS)
def test_a_compressed_file_is_read_up_to_the_limit_whatever_its_name(suffix, tmp_path, monkeypatch):
    path = write(tmp_path / f"t[1]::*.csv.{suffix}", PACKERS[suffix](b"a" * 5000))
    assert unpacked(path) == (b"a" * 5000, ".csv")
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 4999)
    with pytest.raises(InputError, match="unpacked, which is the limit"):
        unpacked(path)
