import gzip
import zipfile

import numpy as np
import pytest

from fairfront_train.datasets import limits
from fairfront_train.errors import InputError
from tests.support.tables import load, people, write


@pytest.fixture
def files(tmp_path):
    frame = people(200)
    text = frame.to_csv(index=False)
    write(tmp_path / "t.csv", text)
    write(tmp_path / "t.csv.gz", gzip.compress(text.encode()))
    with zipfile.ZipFile(tmp_path / "t.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("t.csv", text)
    frame.to_parquet(tmp_path / "t.parquet")
    frame.to_json(tmp_path / "t.jsonl", orient="records", lines=True)
    np.savez_compressed(tmp_path / "t.npz", x=np.zeros((200, 5)))
    return sorted(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("limit", "value", "message"),
    [
        ("MAX_ROWS", 100, "more than 100 rows"),
        ("MAX_COLUMNS", 4, "more than 4 columns"),
        ("MAX_UNPACKED_BYTES", 3000, "unpacked, which is the limit"),
        ("total_memory", lambda: 5000, "of memory, and this machine has"),
    ],
)
def test_every_format_is_refused_past_a_limit(limit, value, message, files, monkeypatch):
    monkeypatch.setattr(limits, limit, value)
    for path in files:
        with pytest.raises(InputError, match=message):
            load(path)


def test_an_array_is_refused_by_its_header_before_memory_is_taken(tmp_path):
    with (tmp_path / "v.npy").open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (10**9, 1000)}
        np.lib.format.write_array_header_1_0(file, header)
    with pytest.raises(InputError, match=r"larger than 8\.0 GiB"):
        load(tmp_path / "v.npy")


def test_a_cell_may_be_long_but_not_endless(tmp_path):
    frame = people(note="a")
    frame.loc[3, "note"] = "word " * 100_000
    assert load(write(tmp_path / "t.csv", frame)).summary["rows"] == 120
    frame.loc[3, "note"] = "x" * (limits.MAX_CELL_CHARACTERS + 1)
    with pytest.raises(InputError, match="line 5: a cell is longer than 1,000,000 characters"):
        load(write(tmp_path / "t.csv", frame))


def test_too_many_groups_are_refused(tmp_path):
    path = write(tmp_path / "t.csv", people(300, sex=[f"g{row}" for row in range(300)]))
    with pytest.raises(InputError, match="300 groups, and the limit is 200"):
        load(path)
