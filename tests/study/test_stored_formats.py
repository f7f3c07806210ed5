"""What a release has stored must open in every later one. Never regenerate these fixtures: add new ones."""

import json
import shutil
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest

import fairfront
from fairfront.spec.schema import validate
from fairfront.store import definition
from fairfront.store.artifacts import ArtifactStore
from fairfront.store.record import StudyRecord
from fairfront_train.models.network import Network
from tests.support import small

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture(params=sorted(FIXTURES.glob("format-*")), ids=lambda p: p.name)
def stored(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "stored")


@pytest.fixture
def widened(tmp_path):
    """Format 2 with folds, repeats, a module and a metric. It was widened, and then stopped within a fold."""
    return shutil.copytree(FIXTURES / "widened-2", tmp_path / "stored")


def assert_predicts_as_it_did(model, stored, rows="data.csv", predictions="predictions.csv", **keys):
    expected, predicted = pd.read_csv(stored / predictions), fairfront.predict(model, stored / rows, **keys)
    assert predicted["prediction"].tolist() == expected["prediction"].tolist()
    np.testing.assert_allclose(predicted.iloc[:, 1:], expected.iloc[:, 1:], atol=1e-5)


def test_a_stored_model_predicts_as_it_did(stored):
    assert_predicts_as_it_did(stored / "model", stored)


@pytest.mark.parametrize("model", sorted(FIXTURES.glob("text-models-*/*/")), ids=lambda p: p.name)
def test_a_stored_model_of_text_predicts_as_it_did(model):
    assert_predicts_as_it_did(model, model.parent, "texts.txt", f"{model.name}.csv")


def test_a_stored_model_of_bins_predicts_as_it_did():
    assert_predicts_as_it_did(FIXTURES / "format-2/bins-model", FIXTURES / "format-2", predictions="bins.csv")


def assert_opens_whole(stored, **keys):
    expected = json.loads((stored / "front.json").read_text())
    front = fairfront.front(stored / "out")
    assert [{key: point[key] for key in expected[0]} for point in front] == expected
    assert "is recommended" in fairfront.report(stored / "out").read_text()
    fairfront.export(stored / "out", out=stored / "again")
    assert_predicts_as_it_did(stored / "again", stored, **keys)


def test_a_stored_study_gives_its_front_its_report_and_its_model(stored):
    assert_opens_whole(stored)


def test_a_stored_study_accepts_its_data_and_goes_on_from_its_checkpoint(stored):
    record = StudyRecord.open(stored / "out")
    spec = validate(definition.stored_spec(record))
    definition.check_same_spec(record, spec)
    definition.load_same_data(record, spec)
    assert record.storage.load_checkpoint("search-4-0")
    definition.update_spec(record, replace(spec, trials=6))
    small.work_through(record.folder, most=2)
    assert [trial["state"] for trial in fairfront.trials(record.folder)] == ["complete"] * 6
    results = record.results()
    newest = Network.from_bytes(record.storage.load_model(5))
    assert newest.architecture.calibrated == results.calibrated(results.trials[5])


def test_a_stored_module_predicts_as_it_did(widened):
    assert_predicts_as_it_did(widened / "model", widened, trust_code=True)


def test_a_widened_study_keeps_its_means_its_code_and_its_changes(widened):
    (widened / "mine.py").unlink()
    assert_opens_whole(widened, trust_code=True)
    (change,) = fairfront.status(widened / "out")["changes"]
    assert change["keys"]["space.module.units"] == {"was": [4, 8], "now": [4, 8, 12]}


def test_a_widened_study_goes_on_from_within_its_fold(widened):
    spy = patch.object(
        ArtifactStore, "save_checkpoint", autospec=True, side_effect=ArtifactStore.save_checkpoint
    )
    with small.in_process(), spy as save:
        fairfront.resume(widened / "out", quiet=True)
    saved = [call.args[1] for call in save.call_args_list]
    # Of each training's four epochs, the study holds four, two and none.
    assert [saved.count(f"search-4-0{fold}") for fold in ("", "-fold-0", "-fold-1")] == [0, 2, 4]
    assert [trial["state"] for trial in fairfront.trials(widened / "out")] == ["complete"] * 6
