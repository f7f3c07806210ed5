"""A table's default study: its trees, its reference models and what it ships."""

import json
import subprocess
import sys

import numpy as np
import pytest

import fairfront
from fairfront import InputError, StudyError
from fairfront.core.methods import FAIR_TREES, PLAIN_TREES, method_name
from fairfront.core.results import CONTROL
from fairfront.execution import task_runner
from fairfront.search.schedule import Schedule
from fairfront.spec.data import load_study_data
from fairfront.spec.default_space import space_for
from fairfront.spec.schema import build_spec
from fairfront.spec.space import build_space
from fairfront.store.artifacts import ArtifactStore
from fairfront.store.record import StudyRecord, load
from tests.support import small
from tests.support.attackers import brief_attackers

QUICK = {"extends": "default", "epochs": 2, "min_epoch_steps": 10, "lr": 0.03, "baselines": {}}
KEYS = {"space": QUICK, "trials": 2, "reference_models": True}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = small.create(tmp_path_factory.mktemp("table"), **KEYS).folder
    with brief_attackers():
        return folder, small.work_through(folder)


def test_the_trees_are_fitted_once_before_the_trials_that_share_them(study):
    folder, tasks = study
    assert [task.kind for task in tasks[:5]] == ["trees"] * 3 + ["search"] * 2
    assert [task.kind for task in tasks].count("trees") == 3
    assert load(folder).trials[1].method == "trees + teacher + adversary + MMD + levels"


def test_a_model_with_levels_has_a_bound_on_test_rows_that_no_attacker_passes(study):
    for trial in load(study[0]).front:
        assert 0.5 <= trial.test["leakage"] <= trial.test["leakage_bound"] <= 1
        assert "leakage_bound" not in trial.dev


def test_the_reference_models_are_matched_to_the_recommended_trial(study):
    folder, tasks = study
    results = load(folder)
    plain, fair, control = results.reference_models
    chosen = results.recommended
    assert [(model.name, model.matched_to) for model in results.reference_models] == [
        (PLAIN_TREES, None),
        (FAIR_TREES, chosen.number),
        (CONTROL, chosen.number),
    ]
    assert plain.test["accuracy"] > 0.75 and plain.test_scores.attackers.keys() >= {"mlp/whitened/train"}
    assert fair.dev["gap"] <= chosen.dev["gap"] + 1e-9 and fair.dev["dp_gap"] <= chosen.dev["dp_gap"] + 1e-9
    (task,) = [task for task in tasks if task.kind == "control"]
    changed = {
        name: value for name, value in task.settings.items() if chosen.params.get(name, value) != value
    }
    assert changed | {"reweight": "none"} == {"k": 0, "lambda_mmd": 0, "reweight": "none"}
    assert task.settings["reweight"] == "none" and "leakage_bound" in control.test


def test_the_exported_model_holds_its_trees_and_gives_out_what_was_audited(study, tmp_path):
    point = fairfront.export(study[0], out=tmp_path / "model")
    rows = small.table().query("part == 'test'")
    model = fairfront.load_model(tmp_path / "model")
    truth = (rows["hired"] == "yes").to_numpy()
    assert np.mean(model.predict(rows) == rows["hired"]) == point["test"]["accuracy"]
    assert np.mean((model.predict_proba(rows)[:, 1] - truth) ** 2) == pytest.approx(point["test"]["brier"])
    assert 2 < len(np.unique(np.hstack([model.transform(rows), model.predict_proba(rows)]), axis=0)) <= 8
    assert json.loads((tmp_path / "model/model.json").read_text())["estimates_attribute"]
    assert "lightgbm==" in (tmp_path / "model/requirements.txt").read_text()

    (tmp_path / "model/trees-1.json.gz").write_bytes((tmp_path / "model/trees-0.json.gz").read_bytes())
    with pytest.raises(InputError, match=r"trees-1\.json\.gz is damaged"):
        fairfront.load_model(tmp_path / "model")


def test_a_study_killed_while_fitting_trees_or_under_a_teacher_ends_bit_for_bit_the_same(study, tmp_path):
    folder = small.create(tmp_path, **KEYS).folder
    for owner, method, call in ((ArtifactStore, "save_trees", 2), (ArtifactStore, "save_checkpoint", 2)):
        with small.killed_at(owner, method, call):
            small.work_through(folder)
    assert "trees" not in [task.kind for task in small.work_through(folder)]
    assert small.substance(folder) == small.substance(study[0])
    assert load(folder).reference_models == load(study[0]).reference_models


def test_only_trials_that_need_no_trees_start_beside_them(tmp_path):
    schedule = Schedule(small.create(tmp_path, space="default", trials=8))
    assert [task.kind for task in iter(schedule.start_next, None)] == ["trees"] * 3 + ["search"]


def test_trees_that_cannot_be_fitted_stop_the_study_until_they_are_retried(tmp_path, monkeypatch):
    record = small.create(tmp_path, **KEYS)
    with (
        monkeypatch.context() as patch,
        pytest.raises(StudyError, match=r"could not be fitted: ZeroDivision"),
    ):
        patch.setattr(task_runner, "fit_fold", lambda *_: 1 / 0)
        small.work_through(record.folder)
    Schedule(record).retry_failed()
    small.work_through(record.folder, most=4)
    assert record.results().trials[0].state == "complete"


def test_a_model_that_may_not_estimate_the_attribute_ships_no_trees(study, tmp_path):
    folder = small.create(tmp_path, space=QUICK, trials=1, estimate_attribute=False).folder
    small.work_through(folder)
    model = tmp_path / "model"
    fairfront.export(study[0], out=model)
    assert fairfront.export(folder, out=model)["method"].startswith("bins + teacher")
    assert not list(model.glob("trees*"))
    assert not json.loads((model / "model.json").read_text())["estimates_attribute"]
    program = (
        "import sys; sys.modules.update(dict.fromkeys(['lightgbm', 'sklearn', 'scipy']))\n"
        "import fairfront\n"
        "print(*fairfront.load_model(sys.argv[1]).predict([{'skill': 2, 'height': 1, 'town': 'east'}]))"
    )
    assert subprocess.check_output([sys.executable, "-c", program, model], text=True) == "yes\n"


def test_a_space_without_trees_still_gets_them_as_reference_models(tmp_path):
    record = small.create(tmp_path, trials=1, reference_models=True)
    kinds = [task.kind for task in small.work_through(record.folder)]
    assert (kinds[0], kinds[-5:]) == ("search", [*["trees"] * 3, "plain_trees", "fair_trees"])
    assert record.results().state == "finished"


def searched_settings(tmp_path, data=None, **keys):
    spec = build_spec(small.write_spec(tmp_path, data, **{"space": "default"} | keys), {})
    space = build_space(space_for(spec, load_study_data(spec).dataset))
    baseline, *_, start, _ = (space.defaults | params for _, params in space.initial_trials())
    assert (baseline["levels"], baseline["table_encoder"]) == (0, "none")
    assert baseline["reweight"] == ("classes" if "objectives" in keys else "none")
    return [start[name] for name in ("table_encoder", "width", "levels", "reweight")]


def test_the_default_space_follows_the_data_and_the_objectives(tmp_path):
    many, skewed = small.table(), small.table(3000)
    many["hired"] = many["skill"].rank(method="first").astype(int) % 6
    skewed = skewed[
        (skewed["part"] != "train")
        | (skewed["sex"] == "Male")
        | (skewed["hired"] == "no")
        | (skewed.index % 5 == 0)
    ]
    assert searched_settings(tmp_path) == ["trees", 1, 8, "none"]
    assert searched_settings(tmp_path, many) == ["trees", 5, 12, "none"]
    assert searched_settings(tmp_path, skewed) == ["trees", 1, 8, "independence"]
    assert searched_settings(tmp_path, objectives=["balanced_accuracy", "gap"]) == ["trees", 1, 8, "classes"]
    assert searched_settings(tmp_path, many, space={"extends": "default", "width": 3})[1] == 3


def test_settings_that_the_spec_or_the_data_rule_out_are_refused_before_anything_is_written(tmp_path):
    for keys, message in (
        ({"space": {"table_encoder": ["none", "trees"]}, "estimate_attribute": False}, "forbids"),
        ({"space": {"teacher": True}, "text": "town"}, "need a table"),
        ({"constraints": ["leakage_bound<=0.55"]}, "test rows alone"),
    ):
        with pytest.raises(InputError, match=message):
            fairfront.run(small.write_spec(tmp_path, **keys))
        assert not (tmp_path / "out").exists()


def test_a_method_is_named_for_all_that_it_uses_unless_its_study_is_of_format_1(study):
    metadata = StudyRecord.open(study[0]).metadata
    settings = metadata.defaults | {
        "k": 3,
        "lambda_diff": 1,
        "lambda_mmd": 1,
        "eraser": "leace",
        "reweight": "balance",
    }
    assert method_name(settings) == "diverse ensemble + MMD + LEACE + reweighting"
    assert method_name(metadata.defaults | {"k": 0, "table_encoder": "bins"}) == "bins + no adversary"
