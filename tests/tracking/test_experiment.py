"""The mirror as a function of the record, on a real MLflow database."""

import json
import math
import random
import shutil
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import pytest
from mlflow.entities import ViewType

from fairfront.errors import StudyError
from fairfront.tracking import experiment as experiment_module
from fairfront.tracking import runs as runs_module
from fairfront.tracking.experiment import StudyExperiment
from fairfront.tracking.local_store import open_local
from fairfront.tracking.plans import is_curve
from tests.support.mirror import (
    assert_mirrors,
    experiment_of,
    history,
    reference_runs,
    running_ids,
    runs_of,
    summary_run,
    trial_runs,
)
from tests.support.results import HOSTILE, compared_results, synthetic_results

pytestmark = pytest.mark.mlflow

WRITES = ("create_", "log_", "set_", "delete_", "restore_")


class Killed(BaseException):
    pass


class Spy:
    """A real client that lists its calls, and dies just after its nth write."""

    def __init__(self, client, dies_after=math.inf):
        self.client, self.dies_after, self.calls = client, dies_after, []

    @property
    def writes(self):
        return [name for name in self.calls if name.startswith(WRITES)]

    def __getattr__(self, name):
        def call(*args, **keywords):
            result = getattr(self.client, name)(*args, **keywords)
            self.calls.append(name)
            if len(self.writes) >= self.dies_after:
                raise Killed
            return result

        return call


def write_model(results, trial, out):
    out.mkdir()
    (out / "MLmodel").write_text(f"trial {trial.number}")


def sync(client, folder, results, experiment=None, **options):
    experiment = experiment or StudyExperiment(write_model)
    return experiment.sync(client, results, artifacts=(folder / "mlartifacts").as_uri(), **options)


def changed(results, number, **fields):
    return replace(
        results, trials=[replace(t, **fields) if t.number == number else t for t in results.trials]
    )


def before_audits(results):
    """The study as it was when its search ended, with kinder leakage from the quick suite."""

    def quick(trial):
        scores = trial.dev_scores and replace(
            trial.dev_scores, suite="quick", metrics=trial.dev | {"leakage": trial.dev["leakage"] - 0.02}
        )
        return replace(trial, dev_scores=scores, test_scores=None, retrained=[])

    return replace(results, state="running", trials=[quick(trial) for trial in results.trials])


def run_ids(client, results):
    return {number: run.info.run_id for number, run in trial_runs(client, results).items()}


@pytest.fixture
def client(folder):
    client = open_local(folder, check=False)
    yield client


@pytest.fixture(autouse=True)
def short_report(monkeypatch):
    """The tests of the commands carry the real one."""
    monkeypatch.setattr(experiment_module, "render_report", lambda results: f"{len(results.trials)} trials")


def test_a_study_is_a_run_for_each_trial_and_a_summary(client, folder, tmp_path):
    results = synthetic_results(12, epochs=3)
    assert {trial.state for trial in results.trials} == {"complete", "failed", "pruned"}
    sync(client, folder, results)

    assert_mirrors(client, results)
    runs, best = trial_runs(client, results), results.recommended
    assert runs[0].info.run_name == "trial 0 · baseline: no adversary"
    metrics = runs[best.number].data.metrics
    assert metrics["attacker/mlp_whitened"] == best.dev_scores.attackers["mlp_whitened"]
    assert metrics["test/attacker/linear"] == best.test_scores.attackers["linear"]
    assert metrics["test/group_accuracy/male"] == best.test_scores.by_group["male"]["accuracy"]
    assert metrics["retrained_mean/leakage"] == fmean(seed["leakage"] for seed in best.retrained)
    with_model = {number for number, run in runs.items() if client.list_artifacts(run.info.run_id)}
    assert with_model == {trial.number for trial in results.front}
    model = client.download_artifacts(runs[best.number].info.run_id, "model", str(tmp_path))
    assert Path(model, "MLmodel").read_text() == f"trial {best.number}"

    summary = summary_run(client, results)
    assert history(client, summary, "hypervolume") == list(results.hypervolume_by_trial.items())
    fingerprint = client.download_artifacts(summary.info.run_id, "fingerprint.json", str(tmp_path))
    assert json.loads(Path(fingerprint).read_text()) == results.fingerprint
    files = {file.path for file in client.list_artifacts(summary.info.run_id)}
    assert files == {"report.html", "front.csv", "spec.yaml", "fingerprint.json", "hypervolume.csv"}
    for trial in results.front:
        assert f"/runs/{runs[trial.number].info.run_id}" in summary.data.tags["mlflow.note.content"]


def test_a_second_sync_writes_only_its_mark_even_from_another_time_zone(client, folder):
    results = synthetic_results(4, epochs=3)
    sync(client, folder, results)
    spy = Spy(client)
    sync(spy, folder, replace(results, trials=[replace(t, started=t.started + 3600) for t in results.trials]))
    assert spy.writes == ["set_experiment_tag"]


def test_a_new_trial_costs_a_few_calls_and_no_search(client, folder):
    results, experiment = synthetic_results(9, state="running", epochs=3), StudyExperiment(write_model)
    sync(client, folder, results, experiment)

    spy, failed = Spy(client), replace(results.trials[7], number=9)
    results = replace(results, trials=[*results.trials, failed])
    sync(spy, folder, results, experiment, thorough=False)
    assert spy.calls[:4] == ["search_experiments", "create_run", "set_terminated", "log_batch"]
    assert spy.calls[4:] in ([], ["log_batch"]), "at most the summary's note follows"
    assert_mirrors(client, results)


def training(*values, state="running", **fields):
    """A study whose only trial has come so far."""
    curves = {"loss": list(values), "dev_loss": [value + 1 for value in values]} if values else {}
    results = replace(synthetic_results(1, state="running"), state=state)
    return changed(results, 0, **{"curves": curves} | fields)


def ended(results, state):
    scores = synthetic_results(1).trials[0].dev_scores if state == "complete" else None
    return changed(
        results, 0, state=state, dev_scores=scores, failure="Diverged." if state == "failed" else None
    )


def test_an_epoch_costs_one_call_even_after_a_thorough_sync(client, folder):
    experiment = StudyExperiment(write_model)
    sync(client, folder, training(0.9), experiment)
    spy = Spy(client)
    sync(spy, folder, training(0.9, 0.8), experiment, thorough=False)
    assert spy.calls == ["search_experiments", "log_batch"]
    sync(spy, folder, training(0.9, 0.8, 0.7), experiment)
    assert "get_metric_history" not in spy.calls
    assert_mirrors(client, training(0.9, 0.8, 0.7))


# What becomes of a trial after its epochs 3, 2 and 1, and how many runs it has had by then.
LIVES = {
    "resumed": (
        [training(3, 2, 1, state="interrupted"), training(), training(3, 2), training(3, 2, 1, 0)],
        1,
    ),
    "completed": ([ended(training(3, 2, 1, 0), "complete")], 1),
    "pruned in its next epoch": ([ended(training(3, 2, 1, 0), "pruned")], 1),
    "pruned while behind its run": ([training(3, 2), ended(training(3, 2), "pruned")], 2),
    "an epoch repeated otherwise": ([training(3, 2), training(3, 2, 1.5)], 2),
    "begun again alike": ([training(3), ended(training(3, 2, 1), "complete")], 1),
    "begun again otherwise": ([training(4)], 2),
    "the same only at its end": ([training(3, 5, 1)], 2),
    "failed with its curves": ([ended(training(3, 2, 1), "failed")], 1),
    "failed without them": ([ended(training(), "failed")], 2),
    "retried": ([training(attempt=1)], 2),
}


@pytest.mark.parametrize(("snapshots", "runs"), LIVES.values(), ids=LIVES)
def test_a_running_trial_keeps_its_run_for_as_long_as_its_points_hold(client, folder, snapshots, runs):
    for name, experiment in {"one writer": StudyExperiment(write_model), "a new one each time": None}.items():
        for snapshot in [training(3, 2, 1), *snapshots]:
            results = replace(snapshot, id=name)
            sync(client, folder, results, experiment, thorough=False)
            assert_mirrors(client, results)
        assert len(runs_of(client, results, ViewType.ALL)) == runs + 1


@pytest.mark.parametrize("seed", range(3))
def test_kills_while_a_trial_grows_and_begins_again_leave_one_point_for_each_step(
    client, folder, monkeypatch, seed
):
    # Small batches let a kill fall between a run's points and their digest.
    monkeypatch.setattr(runs_module, "_BATCH_METRICS", 1)
    rng, values, experiment = random.Random(seed), [], StudyExperiment(write_model)
    for _ in range(14):
        values = values[: rng.choice([0, -1, None, None])] + rng.choices([1.0, 2.0], k=rng.randint(0, 2))
        snapshot = training(*values, state=rng.choice(["running", "running", "interrupted"]))
        try:
            sync(Spy(client, rng.randint(1, 8)), folder, snapshot, experiment, thorough=False)
        except Killed:
            experiment.end_running(client, replace(snapshot, state="interrupted"))
            assert not running_ids(client, snapshot)
            if rng.random() < 0.5:
                continue
            sync(client, folder, snapshot, thorough=False)
        assert_mirrors(client, snapshot)
    final = ended(training(*values, 0.5), "pruned")
    sync(client, folder, final, experiment, thorough=False)
    assert_mirrors(client, final)


def test_only_the_studys_own_writer_makes_a_run_running(client, folder):
    sync(client, folder, training(3), following=False)
    assert not trial_runs(client, training())
    sync(client, folder, training(3))
    sync(client, folder, training(3), following=False)
    assert_mirrors(client, training(3))

    client.delete_run(*running_ids(client, training()))
    for snapshot in (training(4, state="interrupted"), training(4)):
        sync(client, folder, snapshot, following=False)
        assert_mirrors(client, training(4, state="interrupted"))


def test_audits_revise_scores_in_the_same_runs(client, folder):
    results, experiment = synthetic_results(5, epochs=3), StudyExperiment(write_model)
    sync(client, folder, before_audits(results), experiment)
    early, summary = run_ids(client, results), summary_run(client, results).info.run_id
    audited = [
        t if t.test_scores else quick
        for t, quick in zip(results.trials, before_audits(results).trials, strict=True)
    ]
    results = replace(results, trials=audited)
    sync(client, folder, results, experiment, thorough=False)

    assert_mirrors(client, results)
    assert (run_ids(client, results), summary_run(client, results).info.run_id) == (early, summary)
    leakage = results.baseline.dev["leakage"]
    assert history(client, trial_runs(client, results)[0], "leakage") == [(0, leakage - 0.02), (1, leakage)]


def test_the_pareto_tag_follows_the_front_as_a_study_is_extended(client, folder):
    short = replace(before_audits(synthetic_results(5, epochs=3)), state="finished")
    sync(client, folder, short)
    perfect = replace(
        short.trials[0].dev_scores,
        metrics={"accuracy": 1.0, "balanced_accuracy": 1.0, "gap": 0.0, "leakage": 0.5},
    )
    winner = replace(short.trials[1], number=5, baseline=None, dev_scores=perfect)
    longer = replace(short, trials=[*short.trials, winner])
    sync(client, folder, longer)

    assert len(short.front) > 1 and longer.front == [winner]
    assert_mirrors(client, longer)
    assert history(client, summary_run(client, longer), "hypervolume") == list(
        longer.hypervolume_by_trial.items()
    )


@pytest.mark.parametrize("curves", [{}, {"task_loss": [9.0, 8.0], "only_before": [1.0]}])
@pytest.mark.parametrize("seen_running", [False, True])
def test_a_retried_trial_keeps_nothing_of_its_failure(client, folder, curves, seen_running):
    results = changed(before_audits(synthetic_results(2, epochs=3)), 1, attempt=1)
    failed = changed(
        results, 1, state="failed", failure="Diverged.", dev_scores=None, curves=curves, attempt=0
    )
    running = changed(results, 1, state="running", dev_scores=None, curves={})
    for snapshot in [failed, running, results] if seen_running else [failed, results]:
        sync(client, folder, snapshot)
        assert_mirrors(client, snapshot)


def test_a_kill_after_any_write_is_mended_without_a_second_run(client, folder):
    results = synthetic_results(1, epochs=2)
    spy = Spy(client)
    sync(spy, folder, results)
    for write in range(1, len(spy.writes) + 1):
        results = replace(results, id=f"study{write}")
        with pytest.raises(Killed):
            sync(Spy(client, dies_after=write), folder, results)
        sync(client, folder, results)
        assert_mirrors(client, results)
        runs = runs_of(client, results, ViewType.ALL)
        assert [bool(client.list_artifacts(run.info.run_id)) for run in runs] == [True, True]


def test_a_long_curve_cut_between_batches_has_one_point_for_each_step(client, folder):
    results = synthetic_results(1, epochs=450)
    spy = Spy(client, dies_after=5)
    with pytest.raises(Killed):
        sync(spy, folder, results)
    run = trial_runs(client, results)[0]
    assert any(0 < len(history(client, run, key)) < 450 for key in run.data.metrics if is_curve(key))
    sync(client, folder, results)
    assert_mirrors(client, results)


@pytest.mark.parametrize("seed", range(3))
def test_two_writers_that_keep_dying_end_in_agreement(client, folder, seed):
    rng, final = random.Random(seed), synthetic_results(6, seed=seed, epochs=2)
    searched = before_audits(final)
    writers = [StudyExperiment(write_model), StudyExperiment(write_model)]
    for snapshot in [*(replace(searched, trials=searched.trials[:n]) for n in range(7)), final]:
        try:
            sync(Spy(client, rng.randint(1, 12)), folder, snapshot, rng.choice(writers), thorough=False)
        except Killed:
            continue
        assert_mirrors(client, snapshot)
    sync(client, folder, final, rng.choice(writers), thorough=False)
    assert_mirrors(client, final)


def test_what_a_user_deletes_or_alters_is_put_back(client, folder):
    results, experiment = synthetic_results(3, epochs=2), StudyExperiment(write_model)
    experiment_id = sync(client, folder, results, experiment)
    ids = run_ids(client, results)
    client.rename_experiment(experiment_id, "renamed")
    client.delete_run(ids[1])
    client.set_tag(ids[2], "pareto", "maybe")
    client.set_tag(ids[2], "reviewed", "yes")
    shutil.rmtree(folder / "mlartifacts")
    sync(client, folder, results, experiment)
    assert_mirrors(client, results)
    assert client.list_artifacts(ids[results.recommended.number])

    client.delete_experiment(experiment_id)
    sync(client, folder, results, experiment, thorough=False)
    assert_mirrors(client, results)
    assert run_ids(client, results) == ids
    assert client.get_run(ids[2]).data.tags["reviewed"] == "yes"


def test_a_create_that_arrives_late_is_removed_and_a_users_own_run_is_not(client, folder):
    results = synthetic_results(2, epochs=2)
    experiment_id = sync(client, folder, results)
    ids = run_ids(client, results)
    client.create_run(experiment_id, tags={"fairfront.key": "1", "fairfront.trial": "1"})
    own = client.create_run(experiment_id).info.run_id
    sync(client, folder, results)
    assert run_ids(client, results) == ids
    assert client.get_run(own).info.lifecycle_stage == "active"


def test_a_pruned_trial_is_a_killed_run_with_its_curves_and_no_scores(client, folder):
    pruned = {"state": "pruned", "dev_scores": None, "test_scores": None, "retrained": [], "failure": None}
    results = changed(synthetic_results(6), 4, curves={"task_loss": [0.7, 0.6]}, **pruned)
    sync(client, folder, results)
    assert_mirrors(client, results)
    run = trial_runs(client, results)[4]
    assert (run.info.status, run.data.tags["state"], run.data.tags["role"]) == (
        "KILLED",
        "pruned",
        "excluded",
    )
    assert set(run.data.metrics) == {"epoch/task_loss", "Training curves/task_loss"}


def test_two_studies_with_one_name_never_mix(client, folder):
    studies = [replace(synthetic_results(n, seed=n, epochs=2), id=f"sameprefix{n}") for n in (2, 3)]
    assert len({sync(client, folder, results) for results in studies}) == 2
    for results in studies:
        assert_mirrors(client, results)


def test_a_damaged_model_costs_no_other_run_its_files(client, folder):
    results = synthetic_results(4, epochs=2)
    first, *others = results.front

    def write_some(results, trial, out):
        if trial is first:
            raise StudyError("It is damaged.")
        write_model(results, trial, out)

    sync(client, folder, results, StudyExperiment(write_some))
    ids = run_ids(client, results)
    assert others and all(client.list_artifacts(ids[trial.number]) for trial in others)


@pytest.mark.parametrize(
    "options",
    [{"trials": 0}, {"trials": 2, "objectives": ["gap"]}, {"trials": 2, "constraints": ["accuracy>=0.99"]}],
)
def test_a_study_with_little_or_no_front(client, folder, options):
    results = synthetic_results(epochs=2, **options)
    sync(client, folder, results)
    assert_mirrors(client, results)


def test_hostile_names_and_values_are_stored(client, folder):
    results = synthetic_results(8, hostile=True, epochs=2)
    sync(client, folder, results)
    assert_mirrors(client, results)
    groups = [key for key in trial_runs(client, results)[0].data.metrics if key.startswith("group_accuracy/")]
    assert len(groups) == len(HOSTILE["groups"])
    assert "\x1b" not in experiment_of(client, results).name

    results = changed(
        results, 7, failure="\0\ud800" + "long " * 5000, curves={"loss": [1.0, math.inf, math.nan]}
    )
    sync(client, folder, results)
    run = trial_runs(client, results)[7]
    assert run.data.tags["failure"].startswith("?long long")
    assert history(client, run, "epoch/loss") == [(1, 1.0)]


def test_no_password_reaches_the_store(client, folder, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_TOKEN", "opensesame")
    failure = "Cannot reach postgresql://me:opensesame2@db/x with opensesame"
    results = changed(
        synthetic_results(8, epochs=2), 7, failure=failure, params={"source": "s3://k:opensesame3@b"}
    )
    sync(
        client, folder, replace(results, spec=results.spec | {"data": "https://me:opensesame4@host/rows.csv"})
    )
    assert "postgresql://me@db/x" in trial_runs(client, results)[7].data.tags["failure"]
    assert not [path for path in folder.rglob("*") if path.is_file() and b"sesame" in path.read_bytes()]


def test_a_reference_model_is_one_run_that_follows_its_match_and_its_retry(client, folder):
    results = compared_results()
    *trees, control = results.reference_models
    failed = replace(control, failure="Diverged", dev_scores=None, test_scores=None)
    seen = []
    for model in (failed, control, replace(control, matched_to=0)):
        results = replace(results, reference_models=[*trees, model])
        sync(client, folder, results, thorough=False)
        assert_mirrors(client, results)
        seen.append(reference_runs(client, results))
    assert len({runs[trees[0].name].info.run_id for runs in seen}) == 1
    assert seen[1][control.name].info.run_id != seen[2][control.name].info.run_id
    assert [runs[control.name].data.tags["fairfront.chart"] for runs in seen] == ["false", "true", "true"]
    assert "side knowledge" in trial_runs(client, results)[1].data.tags["mlflow.note.content"]
