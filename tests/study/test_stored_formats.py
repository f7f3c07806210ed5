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
from fairfront_train import trial
from fairfront_train.datasets.dataset import Tokens
from fairfront_train.models.storage import load_network
from fairfront_train.settings import TrainSettings
from tests.support import small
from tests.support.datasets import make_dataset

FIXTURES = Path(__file__).parents[1] / "fixtures"
# The release that wrote format 1 left parts of a method out of its name. Every study now has the full names.
RENAMED = {
    (2, "adversary + MMD"): "ensemble + MMD + LEACE",
    (3, "adversary + MMD"): "diverse ensemble + MMD + LEACE",
}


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
    for point in expected if "format 1" in fairfront.status(stored / "out")["name"] else ():
        point["method"] = RENAMED.get((point["number"], point["method"]), point["method"])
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
    assert [each["state"] for each in fairfront.trials(record.folder)] == ["complete"] * 6
    results = record.results()
    newest = load_network(record.storage.load_model(5))
    assert newest.output.config["calibrated"] == results.calibrated(results.trials[5])


@pytest.mark.parametrize(("kind", "number"), [("regression-3", 2), ("encoder-3", 3)])
def test_a_stored_study_of_another_kind_opens_goes_on_and_gives_what_it_gave(kind, number, tmp_path):
    stored = shutil.copytree(FIXTURES / kind, tmp_path / "stored")
    expected = json.loads((stored / "front.json").read_text())
    assert [{key: point[key] for key in expected[0]} for point in fairfront.front(stored / "out")] == expected
    fairfront.export(stored / "out", trial=number, out=stored / "again")
    for model in (stored / "model", stored / "again"):
        np.testing.assert_allclose(
            fairfront.encode(model, stored / "data.csv"), np.load(stored / "h.npy"), atol=1e-3
        )
        for file in stored.glob("predictions.csv"):
            np.testing.assert_allclose(
                fairfront.predict(model, stored / "data.csv"), pd.read_csv(file), rtol=1e-4
            )
    with small.in_process():
        assert fairfront.resume(stored / "out", trials=5, quiet=True).status["complete"] == 5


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
    assert [each["state"] for each in fairfront.trials(widened / "out")] == ["complete"] * 6


@pytest.mark.parametrize("name", ["packed", "best", "lstm"])
def test_a_checkpoint_of_format_2_trains_on_to_the_end_that_its_release_reached(name):
    """Each holds two of three epochs, with no dropout, so the weights and the moments alone decide."""
    folder, data = FIXTURES / "checkpoints-2", make_dataset(200, dev_rows=20)
    end = json.loads((folder / "ends.json").read_text())[name]
    if name == "lstm":
        train, dev = (
            replace(s, features=(s.features.clip(-2, 2) + 3).round()) for s in (data.train, data.dev)
        )
        data = replace(data, train=train, dev=dev, text=Tokens(8, 5))
    keys = {"checkpoint": (folder / name).read_bytes(), "save_checkpoint": lambda _: None}
    network, curves = trial.train(data, TrainSettings(**end["settings"]), seed=0, device="cpu", **keys)
    assert curves["task_loss"] == pytest.approx(end["task_loss"], rel=1e-5)
    np.testing.assert_allclose(network.infer(data.dev.features)[1], end["logits"], atol=1e-3)
