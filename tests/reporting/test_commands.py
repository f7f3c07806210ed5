"""The commands, and optuna-dashboard, on studies in real Optuna storage."""

import json
from dataclasses import asdict
from wsgiref.util import setup_testing_defaults

import optuna_dashboard
import pandas as pd
import pytest
from optuna.distributions import IntDistribution
from typer.testing import CliRunner

from fairfront.api.reports import compare, report
from fairfront.cli import build_app
from fairfront.core.tasks import Outcome
from fairfront.store.backends import backend_of
from fairfront.store.record import StudyRecord, load
from fairfront.store.schema import StudyMetadata, TrialPlan
from fairfront_train.errors import InputError
from tests.support.results import synthetic_results


def store(results, folder):
    folder.mkdir()
    spec = results.spec | {"constraints": [], "confirm_seeds": 0}
    unused = {
        "space": {},
        "schema": {"attributes": {"sex": ["f", "m"]}},
        "preprocessor": {},
        "defaults": {
            "lambda_diff": 0.0,
            "lambda_mmd": 0.0,
            "eraser": "none",
            "reweight": "none",
            "layers": 2,
        },
    }
    known = {name: getattr(results, name) for name in ("id", "data", "fingerprint", "versions")}
    record = StudyRecord.create(
        backend_of(folder), StudyMetadata(spec=spec, folder=str(folder), **known, **unused)
    )
    for trial in results.usable:
        record.begin(TrialPlan(trial.number, trial.params, trial.baseline), {"k": IntDistribution(0, 5)})
        record.finish(trial.number, Outcome({"dev": asdict(trial.dev_scores)}, trial.curves))
    return folder


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root, objectives = tmp_path_factory.mktemp("studies"), ["accuracy", "leakage"]
    return [
        store(synthetic_results(4, seed=seed, hostile=bool(seed), objectives=objectives), root / str(seed))
        for seed in (0, 1)
    ]


def run(*arguments):
    result = CliRunner().invoke(build_app(), list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0
    return result


def test_report_writes_the_page_and_what_a_paper_needs(folders, tmp_path):
    assert run("report", folders[0], "--paper", tmp_path).stdout == f"{folders[0] / 'report.html'}\n"
    assert "<h1>census</h1>" in (folders[0] / "report.html").read_text("utf-8")
    assert list(pd.read_csv(tmp_path / "front.csv").number) == [t.number for t in load(folders[0]).front]
    assert {"trials.csv", "front.md", "front.tex"} <= {path.name for path in tmp_path.iterdir()}
    for name in ("front-accuracy-leakage", "adversary-attacker", "hypervolume"):
        for suffix, start in {"png": b"\x89PNG", "svg": b"<?xml", "pdf": b"%PDF"}.items():
            assert (tmp_path / f"{name}.{suffix}").read_bytes().startswith(start)
    assert b"/Type3" not in (tmp_path / "hypervolume.pdf").read_bytes()


def test_compare_prints_json_and_keeps_warnings_apart(folders, tmp_path):
    result = run("compare", *folders, "--json", "--out", tmp_path / "both.html")
    volumes = [study["hypervolume"]["dev"] for study in json.loads(result.stdout)["studies"]]
    assert volumes == [load(folder).hypervolume_by_trial[3] for folder in folders]
    assert "Warning: census has not finished" in result.stderr
    assert "fairfront comparison" in (tmp_path / "both.html").read_text("utf-8")


def test_compare_prints_names_as_text(folders, tmp_path):
    result = run("compare", *folders, "--out", tmp_path / "both.pdf")
    assert "\x1b" not in result.output and "[a](b)" in result.stdout
    assert (tmp_path / "both.pdf").read_bytes().startswith(b"%PDF")


def test_a_wrong_output_name_overwrites_nothing(folders):
    database = folders[0] / "study.db"
    before = database.read_bytes()
    with pytest.raises(InputError, match=r"ends in \.html"):
        report(folders[0], out=database)
    with pytest.raises(InputError, match=r"ends in \.html or \.png"):
        compare(*folders, out=database)
    assert database.read_bytes() == before


def test_optuna_dashboard_opens_the_storage(folders):
    app = optuna_dashboard.wsgi(f"sqlite:///{folders[0]}/study.db")

    def get(path):
        request = {"PATH_INFO": path}
        setup_testing_defaults(request)
        return json.loads(b"".join(app(request, lambda *_: None)))

    (summary,) = get("/api/studies")["study_summaries"]
    study = get(f"/api/studies/{summary['study_id']}")
    results = load(folders[0])
    assert study["objective_names"] == results.objectives
    assert sorted(t["number"] for t in study["best_trials"]) == sorted(t.number for t in results.front)


def test_status_and_trials_show_how_far_the_running_trials_are(tmp_path):
    record = StudyRecord.open(store(synthetic_results(0), tmp_path / "study"))
    for number in range(10):
        record.begin(TrialPlan(number, {"k": 0, "epochs": 9}), {})
    curves = {"task_loss": [0.9, 0.5], "dev_accuracy": [0.6, 0.75], "dev_gap": [0.1, float("nan")]}
    record.set_live_curves({"search-0-0": curves, "search-1-1": curves})
    with record.backend.lock():
        lines = run("status", record.folder).stdout.splitlines()
        first, *_ = listed = json.loads(run("status", record.folder, "--json").stdout)["running_trials"]
    assert lines[2] == "  trial 0 (no adversary): epoch 2 of 9, task loss 0.500, dev accuracy 75.0%"
    assert lines[3] == "  trial 1 (no adversary): no epoch yet", "another attempt's curves are not its own"
    assert lines[-1] == "  and 2 more trials, which --json lists" and len(listed) == 10
    assert (first["epoch"], first["latest"]) == (2, {"task_loss": 0.5, "dev_accuracy": 0.75})
    assert "epoch 2 of 9" in " ".join(run("trials", record.folder).stdout.split())
