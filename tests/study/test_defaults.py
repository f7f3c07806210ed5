"""A study with no option but its columns: its objectives, simple methods, search and ablations."""

import json

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import fairfront
from fairfront.core.methods import removal_parts
from fairfront.findings.credit import credits
from fairfront.reporting.terminal.closing import closing_lines
from fairfront.reporting.terminal.plan import plan_lines
from fairfront.search.schedule import Schedule
from fairfront.store.record import load
from fairfront_train.settings import effective
from tests.support import small
from tests.support.attackers import brief_attackers
from tests.support.made_up import change, outcome, play

USUAL = ["accuracy", "gap", "leakage"]
QUICK = {"extends": "default", "epochs": 3, "min_epoch_steps": 10, "lr": 0.03}


def people(rate=0.5, tie=0.0, rows=2000):
    """`tie` is the share of the rows whose group is their label."""
    rng = np.random.default_rng(0)
    table = small.table(rows)
    hired = table["skill"] + rng.normal(0, 0.5, rows) > np.quantile(table["skill"], 1 - rate)
    sex = np.where(rng.random(rows) < tie, np.where(hired, "Male", "Female"), table["sex"])
    return table.assign(hired=np.where(hired, "yes", "no"), sex=sex)


@pytest.mark.parametrize(
    ("data", "keys", "objectives", "reason"),
    [
        (people(), {}, USUAL, "no class is rare"),
        (people(0.05), {}, ["balanced_accuracy", "gap", "leakage"], "the rarest class has"),
        (people(0.95), {}, ["balanced_accuracy", "gap", "leakage"], "the rarest class has"),
        (people(0.05), {"select_rate": 0.1}, ["auc", "gap", "leakage"], "the rarest class has"),
        (people(tie=0.7), {}, ["accuracy", "gap", "leakage_within_label"], "the label alone reveals"),
        (people(tie=0.7), {"quick_audit": False}, ["accuracy", "gap"], "no class is rare"),
        (people(0.05, 0.7), {"objectives": USUAL}, USUAL, None),
    ],
)
def test_the_objectives_suit_the_data_unless_they_are_given(tmp_path, data, keys, objectives, reason):
    results = small.create(tmp_path, data, **{"objectives": []} | keys).results()
    said = plan_lines(results, [])
    assert results.objectives == objectives
    assert said == [] if reason is None else reason in said[0] and len(said) == 1


def test_many_labels_do_not_seem_to_reveal_the_group_by_luck(tmp_path):
    data = people().assign(hired=lambda table: [f"job {number % 40}" for number in table.index])
    assert small.create(tmp_path, data, objectives=[]).results().objectives == USUAL


def test_objectives_are_chosen_once_and_a_resume_may_change_max_cost(tmp_path):
    record = small.create(tmp_path, people(0.05), objectives=[])
    change(record, objectives=[], sampler=None, max_cost=None)
    assert record.metadata.changes == [] and record.results().objectives[0] == "balanced_accuracy"
    change(record, max_cost=0.3)
    assert record.metadata.changes[0]["keys"] == {"max_cost": {"was": 0.1, "now": 0.3}}


@pytest.mark.parametrize("keys", [{}, {"estimate_attribute": False}, {"space": "vectors"}])
def test_the_sampler_suggests_two_thirds_of_24_trials_and_none_twice(tmp_path, keys):
    record = small.create(tmp_path, **{"space": "default", "trials": 24} | keys)

    def answer(task):
        strength = task.settings["lambda_mmd"] / (1 + task.settings["lambda_mmd"])
        return outcome(accuracy=0.9 - strength / 10, leakage=0.9 - strength / 3)

    play(record, answer, most=27)
    results = record.results()
    origins = [trial.origin for trial in results.trials]
    assert origins == sorted(origins, key=["baseline", "start", "sampler"].index)
    assert origins.count("start") == 4 and origins.count("sampler") >= 16
    assert len({repr(effective(results.settings(trial))) for trial in results.trials}) == 24


def test_the_sampler_waits_for_the_starts_and_a_worker_does_a_check_meanwhile(tmp_path):
    record = small.create(tmp_path, space="vectors", trials=24)
    play(record, most=4)
    schedule = Schedule(record)
    tasks = list(iter(schedule.start_next, None))
    assert [task.number for task in tasks if task.kind == "search"] == [4, 5, 6, 7] and len(tasks) > 4
    for task in tasks[:4]:
        schedule.finish(task.key, outcome())
    assert schedule.start_next().key.startswith("search-8")


@pytest.fixture(scope="module")
def table_study(tmp_path_factory):
    keys = {"space": QUICK, "trials": 6, "reference_models": True, "max_cost": 1}
    keys["objectives"] = ["accuracy", "leakage"]
    keys["constraints"] = ["adversary_accuracy<=1"]
    folder = small.create(tmp_path_factory.mktemp("table"), small.table(3000), **keys).folder
    with brief_attackers():
        return folder, small.work_through(folder)


def test_the_trees_compete_plain_and_under_fair_rules(table_study):
    plain, odds, parity = load(table_study[0]).simple
    assert odds.test["gap"] < plain.test["gap"] and parity.test["dp_gap"] < plain.test["dp_gap"] / 2
    study = fairfront.load(table_study[0])
    assert study.trials_frame().loc[1:3, "test_gap"].tolist() == [
        t.test["gap"] for t in (plain, odds, parity)
    ]
    compared = fairfront.compare(table_study[0], table_study[0]).to_json()["studies"][0]
    assert [own["method"] for own in compared["simple_methods"]] == [plain.method, odds.method, parity.method]


@pytest.mark.parametrize("number", [1, 2, 3])
def test_exported_trees_give_what_was_audited_and_only_a_fair_rule_estimates_the_group(
    table_study, tmp_path, number
):
    point = fairfront.export(table_study[0], trial=number, out=tmp_path / "model")
    rows = small.table(3000).query("part == 'test'")
    predicted = fairfront.load_model(tmp_path / "model").predict(rows)
    assert np.mean(predicted == rows["hired"]) == point["test"]["accuracy"]
    assert json.loads((tmp_path / "model/model.json").read_text())["estimates_attribute"] == (number > 1)


def test_the_recommended_network_is_retrained_from_its_own_seed_without_each_part(table_study):
    results, tasks = load(table_study[0]), table_study[1]
    settings = results.settings(results.recommended)
    (trained,) = (
        task for task in tasks if task.kind == "search" and task.number == results.recommended.number
    )
    ablations = [task for task in tasks if task.kind == "ablation"]
    parts = removal_parts(settings)
    assert {"adversary", "MMD"} <= parts.keys() and list(credits(results)) == list(parts)
    assert [task.settings for task in ablations] == [settings | own for own in parts.values()]
    assert {task.seed for task in ablations} == {trained.seed}


@pytest.fixture(scope="module")
def vector_study(tmp_path_factory):
    """Train ties the label to the group, and dev and test do not."""
    data = small.table(4000)
    data["hired"] = np.where(data["skill"] + np.random.default_rng(1).normal(0, 0.7, 4000) > 0, "yes", "no")
    is_usual = (data["hired"] == "yes") == (data["sex"] == "Male")
    data = data[(data["part"] != "train") | is_usual | (data.index % 5 == 0)]
    keys = {"space": QUICK | {"extends": "vectors"}, "trials": 5, "drop": ["town"]}
    folder = small.create(tmp_path_factory.mktemp("vectors"), data, **keys).folder
    with brief_attackers():
        small.work_through(folder)
    return folder, data


def test_logistic_regression_is_scikit_learns_and_its_fair_forms_are_fairer(vector_study):
    folder, data = vector_study
    plain, reweighted, erased = load(folder).simple
    train, test = (data[data["part"] == part] for part in ("train", "test"))
    theirs = LogisticRegression().fit(train[["skill", "height"]], train["hired"])
    assert plain.test["accuracy"] == pytest.approx(
        theirs.score(test[["skill", "height"]], test["hired"]), abs=0.005
    )
    assert max(reweighted.test["gap"], erased.test["gap"]) < plain.test["gap"] / 3


def test_a_simple_method_that_wins_is_said_to_and_is_exported(vector_study, tmp_path):
    folder, data = vector_study
    assert "A simple method wins" in closing_lines(load(folder))[0]
    point, test = fairfront.export(folder, out=tmp_path / "model"), data[data["part"] == "test"]
    assert point["method"].startswith("logistic regression + ")
    assert (
        np.mean(fairfront.load_model(tmp_path / "model").predict(test) == test["hired"])
        == point["test"]["accuracy"]
    )


def test_a_rare_outcome_gets_a_model_that_finds_it(tmp_path):
    record = small.create(tmp_path, people(0.04, rows=5000), space=QUICK, trials=5, objectives=[])
    with brief_attackers():
        small.work_through(record.folder)
    assert record.results().recommended.test["recall"] > 0.7
