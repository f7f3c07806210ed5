"""What an Optuna user reaches for. Each study is killed on its way, and resumed."""

from unittest.mock import patch

import optuna
import pytest

import fairfront
from fairfront.cli import head
from fairfront.reporting.terminal.closing import closing_lines
from fairfront.reporting.terminal.status import status_text
from fairfront.search import schedule
from fairfront.spec.schema import build_spec
from fairfront.store.record import StudyRecord, load
from tests.support import small
from tests.support.attackers import brief_attackers

SPACE = small.SPACE | {
    "epochs": 1,
    "baselines": {"no adversary": {"k": 0}},
    "starts": [{"k": 2, "lambda_adv": 0.5}],
}
SAMPLER = """
import optuna
class Doubling(optuna.samplers.RandomSampler):
    def sample_independent(self, study, trial, name, distribution):
        ended = study.get_trials(states=[optuna.trial.TrialState.COMPLETE])
        study._storage.set_trial_system_attr(trial._trial_id, "seen", len(ended))
        if name == "lambda_adv":
            return 0.2 * 2 ** len(ended)
        return super().sample_independent(study, trial, name, distribution)
def make(seed):
    return Doubling(seed)
"""


@pytest.fixture(autouse=True)
def quickly():
    with small.in_process(), brief_attackers():
        yield


def spec_in(folder, **keys):
    return small.write_spec(folder, **{"space": SPACE, "concurrency": 1, "trials": 4} | keys)


def killed_and_resumed(spec, at=2, **keys):
    with small.killed_at(StudyRecord, "finish", call=at):
        fairfront.run(spec, quiet=True, **keys)
    assert fairfront.status(spec.parent / "out")["state"] == "interrupted"
    return fairfront.resume(spec.parent / "out", quiet=True, **keys)


def test_enqueued_settings_run_once_in_order_before_the_starts_and_can_be_added_later(tmp_path):
    entries = [{"k": 3, "lambda_adv": 40.0}, {"k": 3}, {"lambda_mmd": 2.0}]
    study = killed_and_resumed(spec_in(tmp_path, enqueue=entries, trials=5), at=3)
    assert [t["origin"] for t in study.trials] == ["baseline", *["enqueued"] * 3, "start"]
    assert all(
        entry.items() <= t["params"].items() for entry, t in zip(entries, study.trials[1:], strict=False)
    )
    assert study.trials[2]["params"]["width"] == 3
    with small.killed_at(StudyRecord, "finish"):
        fairfront.resume(study, enqueue=[{"capacity": 7}], quiet=True)
    study = fairfront.resume(study, quiet=True)
    assert [(t["origin"], t["params"]["capacity"]) for t in study.trials[5:]] == [("enqueued", 7)]
    assert fairfront.run(tmp_path / "study.yaml", quiet=True).trials == study.trials
    assert study.status["state"] == "finished"


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"enqueue": [{"lamda_adv": 1}]}, "In `enqueue`.*lambda_adv"),
        ({"enqueue": [{"k": -1}]}, "In `enqueue`: k must"),
        ({"enqueue": [{"table_encoder": "trees"}], "estimate_attribute": False}, "forbids"),
        ({"enqueue": [{"k": 1}], "sampler": "grid"}, "only its own cells"),
        ({"starts_from": "nowhere"}, "no study in"),
        ({"sampler": "tep"}, "FILE:NAME"),
        ({"sampler": "own:wrong"}, "must return an Optuna sampler"),
        ({"tags": {"mlflow.runName": "x"}}, "cannot be named"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(tmp_path, keys, message):
    (tmp_path / "own.py").write_text("def wrong(seed): return seed")
    with pytest.raises(fairfront.InputError, match=message):
        fairfront.run(spec_in(tmp_path, **keys), quiet=True)
    assert not (tmp_path / "out").exists()


def test_an_enqueued_trial_gets_the_trees_that_its_space_does_not_use(tmp_path):
    study = fairfront.run(spec_in(tmp_path, enqueue=[{"table_encoder": "trees"}], trials=1), quiet=True)
    assert [(t["state"], t["method"]) for t in study.trials[1:]] == [("complete", "trees + single adversary")]


def test_a_study_starts_from_another_front_and_then_needs_that_study_no_more(tmp_path):
    first = fairfront.run(spec_in(tmp_path / "may", trials=7), quiet=True)
    front = [
        p["params"]
        for p in sorted(first.front, key=lambda p: not p["recommended"])
        if p["origin"] != "baseline"
    ]
    spec = spec_in(
        tmp_path / "june", data=small.table(seed=1), starts_from="../may/out", trials=1 + len(front)
    )
    with small.killed_at(StudyRecord, "finish"):
        fairfront.run(spec, quiet=True)
    (tmp_path / "may").rename(tmp_path / "gone")
    study = fairfront.resume(
        tmp_path / "june/out", quiet=True, space=SPACE | {"lambda_adv": {"low": 0.05, "high": 9, "log": True}}
    )
    assert len(front) > 1 and [t["params"] for t in study.trials[1:]] == front


@pytest.fixture
def ten_seconds_a_trial():
    """The schedule's clock moves only when a trial ends."""
    finish, now = StudyRecord.finish, [0.0]

    def slowly(*arguments):
        now[0] += 10
        finish(*arguments)

    with patch.object(StudyRecord, "finish", slowly), patch.object(schedule, "time") as clock:
        clock.monotonic = lambda: now[0]
        yield


def test_a_time_budget_is_spent_over_all_runs_and_ends_as_finished(tmp_path, ten_seconds_a_trial):
    spec = spec_in(tmp_path, time_budget="45s")
    spec.write_text(spec.read_text().replace("trials: 4\n", ""))
    study = killed_and_resumed(spec, at=3)
    assert [study.status[key] for key in ("state", "complete", "trials", "stopped_by")] == [
        "finished",
        5,
        5,
        "time_budget",
    ]
    assert study.recommended["test"] and "`time_budget` was spent" in closing_lines(load(study))[0]
    assert len(fairfront.resume(study, quiet=True).trials) == 5
    assert fairfront.resume(study, time_budget=65, quiet=True).status["complete"] == 7


def test_a_time_limit_says_that_it_was_the_reason(tmp_path, ten_seconds_a_trial):
    study = fairfront.run(spec_in(tmp_path, time_limit=15, trials=3), quiet=True)
    assert [study.status[key] for key in ("state", "complete", "stopped_by")] == [
        "interrupted",
        2,
        "time_limit",
    ]
    assert "time_limit" in closing_lines(load(study))[0] and "time_limit" in status_text(
        load(study), remote=False
    )
    assert fairfront.resume(study, quiet=True).status["stopped_by"] is None


def test_a_sampler_of_ones_own_sees_the_history_and_is_kept_with_the_study(tmp_path):
    (tmp_path / "own.py").write_text(SAMPLER)
    with small.killed_at(StudyRecord, "finish", call=3):
        fairfront.run(spec_in(tmp_path, sampler="own:make", trials=5), quiet=True)
    (tmp_path / "own.py").unlink()
    study = fairfront.resume(tmp_path / "out", quiet=True)
    assert [t["params"]["lambda_adv"] for t in study.trials[2:]] == pytest.approx([0.4, 0.8, 1.6])


def genetic(seed):
    return optuna.samplers.NSGAIISampler(seed=seed, population_size=2)


def test_a_function_in_python_builds_one_of_optunas_samplers(tmp_path):
    whole = fairfront.run(spec_in(tmp_path / "a", trials=6), sampler=genetic, quiet=True)
    assert killed_and_resumed(spec_in(tmp_path / "b", trials=6), at=4, sampler=genetic).trials == whole.trials


def test_callbacks_hear_of_each_trial_and_a_stop_outlives_a_kill(tmp_path):
    told = []

    def stop_at_three(study, trial):
        told.append((trial["number"], trial["state"], study.status["complete"]))
        if trial["number"] == 2:
            study.stop()

    with small.killed_at(StudyRecord, "finish", call=2):
        fairfront.run(spec_in(tmp_path, trials=9), callbacks=[stop_at_three], quiet=True)
    with small.killed_at(StudyRecord, "set_check"):
        fairfront.resume(tmp_path / "out", callbacks=[stop_at_three], quiet=True)
    study = fairfront.resume(tmp_path / "out", quiet=True)
    assert told == [(n, "complete", n + 1) for n in range(3)]
    assert [study.status[key] for key in ("state", "trials", "stopped_by")] == ["finished", 3, "callback"]
    assert fairfront.resume(study, trials=4, quiet=True).status["stopped_by"] is None
    with pytest.raises(fairfront.InputError, match="callback"):
        study.stop()


def test_only_its_owner_may_submit_another_spec_under_a_studys_name(tmp_path):
    spec, said = spec_in(tmp_path, owner="ann", tags={"team": "risk"}, trials=2), []
    assert killed_and_resumed(spec).status["tags"] == {"team": "risk"}

    def admit(**changes):
        with (
            patch.object(head, "_folder", lambda *_: tmp_path / "out"),
            patch.object(head, "say", said.append),
        ):
            head._admit("out", None, build_spec(spec, changes).to_json())
        return said[-1]["owner"]

    assert admit(objectives=["auc", "leakage"]) == admit(owner="bob", trials=9) == "ann"
    for changes in ({"owner": "bob", "objectives": ["auc", "leakage"]}, {"seed": 1}):
        with pytest.raises(fairfront.InputError, match="another study named 'out'"):
            admit(**changes)
