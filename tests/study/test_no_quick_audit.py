"""With `quick_audit: false`, a model that no attacker has met has no leakage, and nothing claims one."""

import re
from unittest.mock import patch

import pytest
from mlflow import MlflowClient

import fairfront
from fairfront.findings.leakage import leakage
from fairfront.reporting.report.page import write_report
from fairfront.store.record import load
from fairfront_train.audit.attack import Attack
from fairfront_train.targets.classes.metrics import METRICS
from tests.support import small
from tests.support.attackers import brief_attackers
from tests.support.browser import chromium, new_page, watching
from tests.support.in_process_cli import exit_status

KEYS = {"quick_audit": False, "objectives": ["accuracy", "gap"], "trials": 8, "sampler": "random"}
STUDIES = {
    "plain": KEYS,
    "two columns and seeds": KEYS
    | {"objectives": ["accuracy"], "protected": ["sex", "town"], "trials": 4, "repeats": 2},
}


@pytest.fixture(scope="module", params=STUDIES)
def stages(request, tmp_path_factory):
    """The folders of a study that has only searched, and of one that has finished."""
    keys, folders = STUDIES[request.param], []
    for most in (keys["trials"] * keys.get("repeats", 1), None):
        folders.append(small.create(tmp_path_factory.mktemp("study"), **keys).folder)
        with (
            brief_attackers(),
            patch.object(Attack, "start", autospec=True, side_effect=Attack.start) as attacks,
        ):
            small.work_through(folders[-1], most)
        assert attacks.called == (most is None)
    return folders


def test_the_study_finds_what_it_would_with_the_quick_audit(stages, tmp_path):
    results = load(stages[1])
    keys = {name: results.spec[name] for name in ("protected", "repeats", *KEYS)} | {"quick_audit": True}
    small.work_through(folder := small.create(tmp_path, **keys).folder)
    assert any(not trial.test for trial in results.trials) and results.front
    for ours, usual in zip(results.trials, load(folder).trials, strict=True):
        assert ours.test_scores == usual.test_scores
        if ours.test:
            assert ours.dev_scores == usual.dev_scores
        else:
            assert ours.dev == {
                m: value for m, value in usual.dev.items() if METRICS[m].needs == "predictions"
            }
            assert ours.dev_scores.suite == "none" and not ours.dev_scores.attackers


@pytest.mark.parametrize("stage", [0, 1], ids=["searched", "finished"])
def test_every_command_shows_it(stages, stage, tmp_path, capsys):
    folder = stages[stage]
    for command in ("status", "front", "trials"):
        assert exit_status(command, folder) == exit_status(command, folder, "--json") == 0
    assert not re.search(r"\bnan\b", capsys.readouterr().out, re.IGNORECASE)
    results = load(folder)
    assert (leakage(results, results.recommended).suite == "none") == (stage == 0)
    assert exit_status("report", folder, "--paper", tmp_path / "figures") == 0
    assert exit_status("compare", *stages, "--out", tmp_path / "comparison.html") == 0
    assert list((tmp_path / "figures").glob("front-*"))
    assert "<img" in fairfront.load(folder)._repr_html_()


@pytest.mark.mlflow
def test_mlflow_has_a_leakage_only_for_the_models_that_were_attacked(stages):
    fairfront.sync(folder := stages[1])
    client = MlflowClient(f"sqlite:///{folder}/mlflow.db")
    runs = client.search_runs([each.experiment_id for each in client.search_experiments()])
    found = {(run.data.tags.get("fairfront.suite"), "leakage" in run.data.metrics) for run in runs}
    assert {("none", False), ("full", True)} <= found and ("none", True) not in found


@pytest.mark.browser
def test_the_report_calls_the_leakage_unknown(stages, tmp_path):
    with chromium() as browser:
        for results in map(load, stages):
            number = next(point.number for point in results.usable if not point.test)
            with watching(new_page(browser), write_report(results, tmp_path / "report.html")) as page:
                page.select_option("#details select", str(number))
                assert "No attacker has run on this model" in page.inner_text("#details")
                assert "NaN" not in page.inner_text("body") and "undefined" not in page.inner_text("body")


def test_a_model_is_attacked_before_it_is_exported_and_no_bound_passes_an_unattacked_one(tmp_path):
    folder = small.create(tmp_path, **KEYS | {"trials": 4}).folder
    small.work_through(folder, 4)
    with pytest.raises(fairfront.InputError, match="only the models with the full audit were attacked"):
        fairfront.export(folder, out=tmp_path / "bounded", where="leakage<=1")
    assert fairfront.export(folder, out=tmp_path / "model", trial=2)["test"]["leakage"] >= 0.5
    (tmp_path / "data.csv").unlink()
    assert "leakage" not in fairfront.export(folder, out=tmp_path / "unaudited", trial=3)["dev"]
    assert "its leakage is unknown" in (tmp_path / "unaudited" / "README.md").read_text()


@pytest.mark.parametrize(
    "keys",
    [
        {"objectives": ["accuracy", "leakage"]},
        {"constraints": ["exposed<0.1"]},
        {"constraints": ["leakage_hidden<0.1"]},
    ],
    ids=str,
)
def test_a_search_cannot_aim_at_what_it_does_not_measure(tmp_path, keys):
    with pytest.raises(fairfront.InputError, match="`quick_audit: false` the search never sees"):
        small.create(tmp_path, **KEYS | keys)
