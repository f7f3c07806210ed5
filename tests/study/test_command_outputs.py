"""`predict`, `encode` and `init` keep studies, models and their input, and show no URL's secret."""

import os
import shutil

import numpy as np
import pytest

import fairfront
from fairfront import InputError
from fairfront_train.datasets.text.model_files import ModelFiles
from tests.support import small


@pytest.fixture(scope="module")
def exported(finished, tmp_path_factory):
    fairfront.export(finished, out=(out := tmp_path_factory.mktemp("outputs") / "model"))
    return out


@pytest.fixture
def home(finished, exported, tmp_path, monkeypatch):
    shutil.copytree(finished, tmp_path / "study")
    shutil.copytree(exported, tmp_path / "model")
    small.table().to_csv(tmp_path / "rows.csv", index=False)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    return tmp_path


@pytest.mark.parametrize("use", [fairfront.predict, fairfront.encode])
def test_using_a_model_overwrites_no_study_no_model_and_no_input(home, use):
    (home / "hard").hardlink_to("rows.csv")
    (home / "soft").symlink_to("study/study.db")
    for out in ("study/study.db", "soft", "model/model.json", "hard", "~/rows.csv"):
        before = (home / out.removeprefix("~/")).read_bytes()
        with pytest.raises(InputError, match="would be overwritten"):
            use("model", "rows.csv", out=out)
        assert (home / out.removeprefix("~/")).read_bytes() == before
    use("model", "rows.csv", out="study/new")
    assert (home / "study/new").stat().st_size > 600


def test_init_overwrites_no_model_and_no_input_and_can_write_to_a_stream(home, capfd):
    roles = {"label": "hired", "protected": "sex", "force": True}
    spec = fairfront.init("rows.csv", **roles)
    (home / "other.schema.json").symlink_to("rows.csv")
    for data, out in [(spec, spec), ("rows.csv", "model/python_env.yaml"), ("rows.csv", "other.yaml")]:
        with pytest.raises(InputError, match="would be overwritten"):
            fairfront.init(data, out=out, **roles)
    before = os.listdir(home)
    fairfront.init("rows.csv", out="/dev/stdout", **roles)
    assert 'data: "rows.csv"' in capfd.readouterr().out and os.listdir(home) == before


@pytest.mark.parametrize("url", ["http://ann:Zq1/Zq2@127.0.0.1/rows.csv", "s3://Zq1@bucket/rows.npy"])
def test_a_url_given_as_rows_is_refused_without_its_secret(exported, url):
    for use in (
        lambda: fairfront.predict(exported, url),
        lambda: fairfront.audit(np.zeros((20, 2)), url, protected="sex"),
        lambda: fairfront.audit(url, small.table(), protected="sex"),
    ):
        with pytest.raises(InputError, match="cannot be a URL") as refusal:
            use()
        assert "Zq" not in str(refusal.value)


def test_a_link_to_nothing_is_no_file_of_an_encoder(tmp_path):
    (tmp_path / "config.json").write_text("{}")
    (tmp_path / "model-1-of-2.safetensors").symlink_to("absent")
    assert list(ModelFiles("tiny", tmp_path, None).digests) == ["config.json"]
