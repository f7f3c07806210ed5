import sys

import pytest

from fairfront_train.files import cache_folder


@pytest.mark.skipif(sys.platform != "linux", reason="Other platforms have cache folders of their own.")
def test_the_cache_is_in_the_usual_place_unless_a_variable_moves_it(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("FAIRFRONT_CACHE", raising=False)
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    assert cache_folder() == tmp_path / ".cache" / "fairfront"
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "xdg"))
    assert cache_folder() == tmp_path / "xdg" / "fairfront"
    monkeypatch.setenv("FAIRFRONT_CACHE", "~/mine")
    assert cache_folder() == tmp_path / "mine"
