"""Whatever becomes of Numba's cache, a kernel is compiled again and gives the right answer."""

import errno
import os
from pathlib import Path
from runpy import run_path

import pytest

from fairfront_train.audit.kernels.compiling import kernel

SOURCE = "def scaled(count: int) -> int:\n    return 0x1234567 * count\n"
FACTOR = (0x1234567).to_bytes(4, "little")
DAMAGE = {
    "emptied": lambda data: b"",
    "truncated": lambda data: data[: len(data) // 2],
    "overwritten": lambda data: bytes(reversed(data)),
    # This file still unpickles, and its machine code would give a wrong answer.
    "one constant changed": lambda data: data.replace(FACTOR, bytes(4)) + b".",
}


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Makes the kernel anew, as another process would, and says whether it had to be compiled."""
    (tmp_path / "routine.py").write_text(SOURCE)
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path / "cache"))

    def compiles():
        scaled = kernel(run_path(str(tmp_path / "routine.py"), run_name=__name__)["scaled"])
        assert scaled(2) == 2 * 0x1234567
        return bool(scaled.stats.cache_misses)

    return compiles


def test_a_kernel_is_compiled_once(load):
    assert [load(), load(), load()] == [True, False, False]


@pytest.mark.parametrize("damage", [*DAMAGE, "deleted"])
@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_damaged_file_is_compiled_again_and_replaced(load, tmp_path, suffix, damage):
    load()
    (path,) = tmp_path.rglob(f"*.{suffix}")
    if damage == "deleted":
        path.unlink()
    else:
        path.write_bytes(DAMAGE[damage](path.read_bytes()))
    assert [load(), load()] == [True, False]


def refuse(code):
    def refused(*_, **__):
        raise OSError(code, os.strerror(code))

    return refused


def test_a_full_disk_costs_only_the_cache(load, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", refuse(errno.ENOSPC))
        assert [load(), load()] == [True, True]
    assert [load(), load()] == [True, False]


def test_a_damaged_file_that_cannot_be_removed_is_not_used(load, tmp_path, monkeypatch):
    load()
    (path,) = tmp_path.rglob("*.nbc")
    path.write_bytes(b"")
    with monkeypatch.context() as patch:
        patch.setattr(Path, "unlink", refuse(errno.EACCES))
        assert load()


def test_a_kernel_is_compiled_where_no_folder_can_be_written(load, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(os, "makedirs", refuse(errno.EROFS))
        assert [load(), load()] == [True, True]
