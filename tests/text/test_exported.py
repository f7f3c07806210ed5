import json
import shutil
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest

import fairfront
from fairfront.errors import StudyError
from fairfront.exporting.writer import model_files, write_files
from fairfront.spec.data import load_study_data
from fairfront.store.record import StudyRecord
from fairfront_train.datasets.cells.rules import Rules
from fairfront_train.errors import InputError
from fairfront_train.serving.model import read_parts
from tests.support import small
from tests.support.reviews import KEYS, read, reviews
from tests.support.text_models import save_tiny_model

SPACE = {
    "lambda_adv": {"low": 0.01, "high": 0.1},
    "hidden": 16,
    "width": 2,
    "normalization": "batch",
    "epochs": 5,
    "min_epoch_steps": 4,
    "lr": 0.02,
    "pretrained_lr": 0.01,
}
DEV = reviews().query("part == 'dev'")


def study(folder, **keys):
    record = small.create(folder, reviews(), **KEYS | keys, space=SPACE)
    small.work_through(record.folder, most=1)
    record = StudyRecord.open(record.folder)
    return record, record.results(), record.results().trials[0]


@pytest.fixture(params=["lstm", "frozen", "frozen with a prompt and a Dense step", "fine-tuned"])
def exported(request, tiny, tmp_path, cache):
    """A kind of encoder, its trial, and its exported model, whose study and sources are deleted."""
    kind, _, declares = request.param.partition(" ")
    source = shutil.copytree(tiny, tmp_path / "source")
    if declares:
        save_tiny_model(source, pooling={"pooling_mode": "mean"}, dense=True, prompt="it was ")
    keys = {} if kind == "lstm" else {"encoder": str(source), "fine_tune": kind == "fine-tuned"}
    record, results, trial = study(tmp_path / "study", **keys)
    for _ in range(2):
        write_files(model_files(record, results, trial), tmp_path / "exported")
    for folder in (source, cache, tmp_path / "study"):
        shutil.rmtree(folder, ignore_errors=True)
    return kind, trial, (tmp_path / "exported").rename(tmp_path / "model")


def test_from_raw_text_to_a_whole_model(exported, tmp_path, cache):
    kind, trial, folder = exported
    predictions = fairfront.load_model(folder).predict(list(DEV["review"]))
    assert np.mean(predictions == DEV["liked"].to_numpy()) == trial.dev["accuracy"] > 0.75
    assert not cache.exists()
    for package in ("transformers", "sentence-transformers"):
        assert (f"\n{package}==" in (folder / "requirements.txt").read_text()) == (kind != "lstm")
    assert (folder / "encoder" / "model.safetensors").exists() == (kind == "frozen")
    assert kind in (folder / "README.md").read_text().lower()

    (tmp_path / "new.txt").write_text("a lovely day\n\n我很高兴\n", encoding="utf-8")
    fairfront.predict(folder, tmp_path / "new.txt", out=tmp_path / "out.csv")
    np.testing.assert_allclose(pd.read_csv(tmp_path / "out.csv").iloc[:, 1:].sum(axis=1), [1, 1, 1])
    assert fairfront.load_model(folder).predict([]).shape == (0,)


@pytest.mark.mlflow
def test_mlflow_serves_the_same_predictions(exported):
    import mlflow

    *_, folder = exported
    predictions = fairfront.load_model(folder).predict(list(DEV["review"]))
    served = mlflow.pyfunc.load_model(str(folder))
    for rows in (list(DEV["review"]), DEV[["review"]]):
        assert served.predict(rows)["prediction"].tolist() == predictions.tolist()


def test_a_frozen_encoder_is_checked_wherever_it_is_read(tiny, tmp_path):
    source, out = shutil.copytree(tiny, tmp_path / "source"), tmp_path / "model"
    finished = study(tmp_path / "study", encoder=str(source))
    write_files(model_files(*finished), out)
    write_files(model_files(*finished, whole=False), tmp_path / "named")
    assert not (tmp_path / "named" / "encoder").exists()
    np.testing.assert_array_equal(*(fairfront.encode(model, DEV) for model in (out, tmp_path / "named")))

    (source / "modules.json").write_text("[]")
    with pytest.raises(InputError, match=r"modules.json is new"):
        fairfront.encode(tmp_path / "named", DEV)

    for folder in (source, out / "encoder"):
        (folder / "tokenizer.json").write_text(
            (folder / "tokenizer.json").read_text().replace("dull", "drab")
        )
    for use in (lambda: model_files(*finished), lambda: fairfront.encode(tmp_path / "named", DEV)):
        with pytest.raises(InputError, match=r"tokenizer.json has changed. Put back"):
            use()
    with pytest.raises(InputError, match=r"tokenizer.json has changed. Export the model again"):
        fairfront.load_model(out)

    (out / "encoder" / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="not just an exported model"):
        write_files({}, out)
    with pytest.raises(StudyError, match="no file of a model"):
        write_files({"encoder/../../beside": ""}, tmp_path / "other")


@pytest.mark.parametrize("kind", ["frozen", "fine-tuned"])
def test_a_study_of_an_earlier_release_goes_on_without_the_prompt_and_dense_step_that_it_ignored(
    kind, tmp_path
):
    fixtures = Path(__file__).parents[1] / "fixtures"
    stored = json.loads((fixtures / "text-models-2" / kind / "model.json").read_bytes())
    rows, encoder = (
        pd.read_csv(fixtures / "text-encoder-2/data.csv"),
        str(fixtures / "text-encoder-2/encoder"),
    )
    keys = {"encoder": encoder, "fine_tune": kind == "fine-tuned"}
    # This also fills the cache with the whole model's vectors.
    assert read(rows, **keys).fingerprint["encoder"] != stored["study"]["fingerprint"]["encoder"]

    rules = Rules(stored["preprocessor"]["rules"])
    with patch.object(small, "load_study_data", lambda spec: load_study_data(spec, rules=rules)):
        record = small.create(tmp_path, rows, **KEYS | keys, space=SPACE)
    assert record.metadata.fingerprint == stored["study"]["fingerprint"]
    dataset, model = small.setup_for(record).dataset, read_parts(fixtures / "text-models-2" / kind)
    expected = model.preprocessor.transform(dev := rows.query("part == 'dev'"))
    np.testing.assert_allclose(dataset.dev.features, expected, atol=1e-4)
    assert kind == "frozen" or dataset.text.pretrained.pooling == ["max", "mean"]

    small.work_through(record.folder, most=1)
    fairfront.export(record.folder, trial=0, out=tmp_path / "model")
    np.testing.assert_allclose(
        read_parts(tmp_path / "model").preprocessor.transform(dev), expected, atol=1e-4
    )
    assert "sentence-transformers==" in (tmp_path / "model/requirements.txt").read_text()
