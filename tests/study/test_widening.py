"""A study that goes on with another search."""

import shutil
from pathlib import Path
from statistics import median

import optuna
import pytest

import fairfront
from fairfront.core.tasks import Outcome
from fairfront.reporting.terminal.status import status_text
from fairfront.reporting.wording.summary import summary_sentences
from fairfront.search.schedule import Schedule
from fairfront.search.searcher import Searcher
from fairfront.spec.space import build_space
from fairfront.store.record import StudyRecord
from fairfront.store.schema import TrialPlan, TrialRecord
from fairfront_train.errors import InputError
from tests.support import small
from tests.support.made_up import change, outcome, play
from tests.support.metrics import TWO_CLASSES, metrics

FORMAT_1 = Path(__file__).parents[1] / "fixtures/format-1"
SPACE = {
    "lambda_adv": {"low": 0.0, "high": 1.0},
    "k": [1, 2],
    "normalization": ["none", "batch"],
    "epochs": 4,
    "baselines": {"no adversary": {"k": 0}},
}


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    record = small.create(tmp_path_factory.mktemp("played"), space=SPACE, trials=4)
    play(record, lambda task: outcome(accuracy=0.7 + task.number / 100, gap=task.number / 100))
    return record.folder.parent


@pytest.fixture
def record(played, tmp_path):
    return StudyRecord.open(shutil.copytree(played, tmp_path / "copy") / "out")


@pytest.mark.parametrize(
    "entries",
    [
        {"lambda_adv": {"low": 0.0, "high": 9.0}},
        {"lambda_adv": {"low": 2.0, "high": 9.0, "log": True}},
        {"lambda_adv": [5.0, 6.0], "k": {"low": 3, "high": 5}},
        {"k": [1, 2, 3], "normalization": "batch"},
        {"lambda_mmd": {"low": 0.1, "high": 1.0, "log": True}, "epochs": [4, 8]},
        {"k": [1, 2, 3], "lambda_diff": {"value": 0.1, "when": "k > 2"}},
    ],
)
def test_earlier_trials_stay_and_later_ones_lie_in_the_new_space(record, entries):
    before = record.trial_records()
    change(record, space=SPACE | entries, trials=6)
    play(record)
    after, space = record.trial_records(), build_space(SPACE | entries)
    assert after[:4] == before and record.results().state == "finished"
    assert [space.nearest(each.plan.params) == each.plan.params for each in after[4:]] == [True, True]
    keys = {f"space.{name}": {"was": SPACE.get(name), "now": now} for name, now in entries.items()}
    assert record.results().changes == [{"after_trials": 4, "after_test": True, "keys": keys}]


@pytest.mark.parametrize(
    ("keys", "line"),
    [
        ({"space": SPACE | {"epochs": 5}}, "space.epochs: was 4, is now 5"),
        ({"space": SPACE | {"epochs": [5]}}, "space.epochs: was 4, is now [5]"),
        ({"space": SPACE | {"lr": 0.1, "k": [1, 2, 3]}}, "space.lr: was absent, is now 0.1"),
        ({"space": SPACE | {"k": 7}}, "space.k: was [1, 2], is now 7"),
        (
            {"space": SPACE | {"lr": {"value": 0.1, "when": "k > 0"}}},
            "space.lr: was absent, is now {value: 0.1, when: k > 0}",
        ),
        (
            {"space": SPACE | {"baselines": {"no adversary": {"k": 0, "width": 1}}}},
            "space.baselines.no adversary: was {k: 0}, is now {k: 0, width: 1}",
        ),
        ({"space": SPACE | {"starts": [{"k": 2}]}}, "space.starts: was absent, is now [{k: 2}]"),
        ({"repeats": 2}, "repeats: was 1, is now 2"),
        ({"prune": True}, "prune: was False, is now True"),
        ({"seed": 3, "sampler": "gp"}, "seed: was 0, is now 3"),
    ],
)
def test_anything_else_is_refused_with_its_line_alone_and_nothing_is_stored(record, keys, line):
    before = record.metadata
    with pytest.raises(InputError) as refusal:
        fairfront.resume(record.folder, **keys)
    assert [text.strip() for text in str(refusal.value).split("\n") if text.startswith("  ")] == [line]
    assert record.metadata == before


def test_the_same_search_in_other_words_is_no_change(record):
    change(record, space=dict(reversed(SPACE.items())) | {"epochs": {"value": 4}}, trials=9)
    assert record.results().changes == []


def test_new_objectives_and_constraints_choose_a_new_front_and_optuna_keeps_its_own(record):
    assert [trial.number for trial in record.results().front] == [3, 2, 1, 0]
    change(record, objectives=["accuracy"], constraints=["gap<=0.025"], trials=5)
    play(record, lambda _: outcome(accuracy=0.6, gap=0.2))
    results = record.results()
    assert [trial.number for trial in results.front] == [2]
    study = optuna.load_study(study_name=None, storage=f"sqlite:///{record.folder}/study.db")
    assert study.trials[-1].values == [0.6, 0.2, 0.6]
    edit = "objectives: was [accuracy, gap, leakage], is now [accuracy]"
    assert f"Changed after 4 trials:\n  {edit}" in status_text(results, remote=False)
    assert fairfront.status(record.folder)["changes"] == results.changes
    told = " ".join(summary_sentences(results))
    assert edit in told and "changed once test figures were known" in told


def test_auditing_the_baselines_later_audits_them_and_trains_nothing(tmp_path):
    record = small.create(tmp_path, trials=5)
    play(record, lambda task: outcome(accuracy=0.7 + task.number / 100))
    change(record, audit="baselines")
    assert [task.key for task in play(record)] == ["audit-1-0", "audit-2-0", "audit-3-0"]


def test_the_trees_are_audited_again_only_when_the_measure_of_skill_changes(tmp_path):
    record = small.create(tmp_path, trials=1, reference_models=True)
    play(record)
    change(record, objectives=["accuracy", "dp_gap"])
    assert play(record) == []
    change(record, objectives=["balanced_accuracy", "dp_gap"])
    assert [(task.kind, task.settings["reweight"]) for task in play(record)] == [
        ("plain_trees", "classes"),
        ("fair_trees", "classes"),
    ]


def test_a_study_that_prunes_goes_on_with_objectives_that_its_rungs_lack(tmp_path):
    record = small.create(tmp_path, space=SPACE, trials=4, prune=True, objectives=["gap"])
    rungs = [{"gap": 0.1}] * 2
    pruned = Outcome(pruned=True, intermediate_metrics=rungs)
    play(
        record,
        lambda t: pruned if t.number == 1 else Outcome(outcome().scores, intermediate_metrics=rungs),
        3,
    )
    assert Schedule(record).start_next().reference_trials["intermediate_metrics"] == [rungs, rungs]
    change(record, objectives=["accuracy"], trials=5)
    nothing = {"margins": {"accuracy": 0.01}, "intermediate_metrics": []}
    assert [task.reference_trials for task in play(record, most=2)] == [nothing, nothing]


@pytest.mark.parametrize("sampler", ["tpe", "nsga2"])
@pytest.mark.parametrize(
    "entries",
    [
        {"lambda_adv": {"low": 0.0, "high": 2.0}},
        {"lambda_mmd": {"low": 0.1, "high": 1.0}},
        {"normalization": ["batch", "whiten"]},
        {"k": {"low": 3, "high": 4}},
    ],
)
def test_earlier_trials_inform_the_sampler_though_none_lies_in_the_new_space(sampler, entries):
    # With one setting alone, NSGA-II would always mutate it.
    others = {name: {"low": 0.0, "high": 0.5} for name in ("dropout", "warmup", "input_dropout")}
    space = {"lambda_adv": {"low": 0.0, "high": 1.0}, "baselines": {}} | others
    history = [
        TrialRecord(TrialPlan(n, {"lambda_adv": n / 40}), outcome(leakage=0.5 + abs(n / 40 - 0.15) / 4))
        for n in range(40)
    ]
    searchers = [
        Searcher(build_space(space | entries), metrics("leakage"), [], seed, TWO_CLASSES, sampler)
        for seed in range(9)
    ]
    # Random draws would give 0.35 or more.
    assert median(abs(each.plan(history).params["lambda_adv"] - 0.15) for each in searchers) < 0.15


def test_a_preset_means_what_it_meant_when_the_study_began(tmp_path):
    record = small.create(tmp_path, space="default")
    stored = record.metadata.space
    # Today's `default` would reweight for this objective.
    wider = {"low": 1, "high": 9}
    change(record, space={"extends": "default", "k": wider}, objectives=["balanced_accuracy", "gap"])
    assert record.metadata.space == stored | {"k": wider}
    change(record, space="default")
    assert record.metadata.space == stored


def test_a_study_of_format_1_is_widened_and_a_kill_changes_nothing(tmp_path):
    copies = [shutil.copytree(FORMAT_1, tmp_path / name) / "out" for name in "ab"]
    record = StudyRecord.open(copies[0])
    before, spec = record.results().trials[:4], record.metadata.spec
    with pytest.raises(InputError, match="Trial 0 was scored without ece"):
        fairfront.resume(copies[0], objectives=["accuracy", "ece"])
    space = spec["space"] | {"k": {"low": 4, "high": 5}, "reweight": ["balance", "independence"]}
    keys = {"space": space, "sampler": "nsga2", "constraints": ["gap<=0.9"], "trials": 6}
    change(record, **keys)
    with small.killed_at(StudyRecord, "set_metadata", after=True):
        fairfront.resume(copies[1], **keys)
    for folder in copies:
        small.work_through(folder, most=2)
    assert small.substance(copies[0]) == small.substance(copies[1])
    results = StudyRecord.open(copies[1]).results()
    assert [(t.params, t.dev) for t in results.trials[:4]] == [(t.params, t.dev) for t in before]
    newest = results.trials[5]
    assert newest.state == "complete" and newest.params["k"] >= 4 and "reweighting" in newest.method
    assert len(results.changes) == 1 and not results.calibrated(newest)
