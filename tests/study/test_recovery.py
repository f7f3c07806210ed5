"""A stored file that is damaged or missing is computed again, or is said to be lost."""

import shutil
from dataclasses import replace
from unittest.mock import patch

import pytest

import fairfront
from fairfront import StudyError
from fairfront.core.tasks import Outcome
from fairfront.execution.recovery import Recovery
from fairfront.search.schedule import Schedule
from fairfront.store import record as record_module
from fairfront.store.artifacts import ArtifactStore
from fairfront.store.record import StudyRecord, load
from fairfront_train.baselines import boosting
from fairfront_train.training.member import Member
from tests.support import small
from tests.support.attackers import brief_attackers

SPACE = small.SPACE | {"table_encoder": "trees", "levels": 6, "baselines": {}}
KEYS = {"space": SPACE, "trials": 4, "sampler": "random", "folds": 2, "objectives": ["accuracy"]}


def change_byte(position):
    def damage(path):
        content = bytearray(path.read_bytes())
        content[position] ^= 1
        path.write_bytes(content)

    return damage


DAMAGES = {
    "changed": change_byte(-40),
    "checksum changed": change_byte(3),
    "deleted": lambda path: path.unlink(),
    "emptied": lambda path: path.write_bytes(b""),
    "another's": lambda path: shutil.copy(path.with_name("trees-2"), path),
}


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture(autouse=True)
def quick(in_process):
    with brief_attackers():
        yield


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = small.create(tmp_path_factory.mktemp("whole"), **KEYS).folder
    with brief_attackers():
        small.work_through(folder)
    fairfront.export(folder, out=folder.parent / "model")
    return folder


@pytest.fixture
def study(whole, tmp_path):
    return shutil.copytree(whole, tmp_path / "study")


@pytest.fixture
def no_digests(monkeypatch):
    """As in a study of an earlier release."""
    read = record_module.from_stored

    def from_stored(kind, stored):
        return replace(read(kind, stored), digests={}) if kind is Outcome else read(kind, stored)

    monkeypatch.setattr(record_module, "from_stored", from_stored)


def recommended_file(folder):
    return f"trial-{load(folder).recommended.number}"


@pytest.mark.parametrize("damage", DAMAGES)
def test_an_export_restores_the_trees_and_the_model(whole, study, tmp_path, capsys, damage):
    for name in ("trees-1", "estimates-0", recommended_file(study)):
        DAMAGES[damage](study / "models" / name)
    fairfront.export(study, out=tmp_path / "model")
    assert capsys.readouterr().err.count("again.") == 3
    assert files(study / "models") == files(whole / "models")
    for name in ("model.safetensors", "trees-1.json.gz"):
        assert files(tmp_path / "model")[name] == files(whole.parent / "model")[name]


@pytest.mark.parametrize("retry_failed", [False, True])
def test_resuming_a_finished_study_restores_its_trees_and_its_front(whole, study, retry_failed):
    shutil.rmtree(study / "models")
    fairfront.resume(study, retry_failed=retry_failed, quiet=True)
    assert files(study / "models").items() <= files(whole / "models").items()
    assert {"trees-1", "estimates-1", *(f"trial-{trial.number}" for trial in load(study).front)} <= set(
        files(study / "models")
    )


def test_a_trial_off_the_front_is_restored_for_its_audit(whole, study, tmp_path):
    number = next(trial.number for trial in load(study).trials if trial.test_scores is None)
    (study / f"models/trial-{number}-fold-1").unlink()
    point = fairfront.export(study, trial=number, out=tmp_path / "model")
    assert point["test"]["leakage"] > 0.4 and files(study / "models") == files(whole / "models")


def lose_files_before(kind, folder, lose):
    """Runs a study, and loses files just as the first task of this kind is handed out."""
    schedule, lost = Schedule(StudyRecord.open(folder)), []
    start_next = schedule.start_next

    def losing():
        if (task := start_next()) and task.kind == kind and not lost:
            lost.append(lose(task))
        return task

    with patch.object(schedule, "start_next", losing):
        small.work_through(folder, schedule=schedule)
    assert lost


@pytest.mark.parametrize(("kind", "name"), [("search", "estimates-1"), ("audit", "trial-{}")])
def test_a_file_lost_while_the_study_runs_changes_no_result(whole, tmp_path, kind, name):
    folder = small.create(tmp_path, **KEYS).folder
    lose_files_before(kind, folder, lambda task: (folder / "models" / name.format(task.number)).unlink())
    assert small.substance(folder) == small.substance(whole) and not load(folder).failed_checks


def test_other_trees_are_never_put_in_their_place(whole, study, tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(boosting._PARAMETERS, "learning_rate", 0.051)
    (study / "models/trees-1").unlink()
    with pytest.raises(StudyError, match=r"trees-1 is missing\. It cannot be recovered\. It comes out diff"):
        fairfront.export(study, out=tmp_path / "model")
    # The trials read only the estimates.
    fairfront.resume(study, trials=5, quiet=True)
    assert "cannot be recovered" in capsys.readouterr().err and load(study).trials[4].state == "complete"
    assert not (study / "models/trees-1").exists()

    (study / "models/estimates-1").unlink()
    with pytest.raises(StudyError, match=r"estimates-1 is missing\..* It cannot be recovered"):
        fairfront.resume(study, trials=6, quiet=True)
    assert load(study).trials[5].state == "running"
    monkeypatch.setitem(boosting._PARAMETERS, "learning_rate", 0.05)
    fairfront.resume(study, quiet=True)
    assert files(whole / "models").items() < files(study / "models").items()


def test_a_training_that_goes_another_way_is_given_up_after_an_epoch(study, tmp_path):
    (study / "models" / recommended_file(study)).unlink()
    start, save = Member.__init__, ArtifactStore.save_checkpoint

    def reseeded(self, *arguments, seed, **keys):
        start(self, *arguments, seed=seed + 1, **keys)

    with (
        patch.object(Member, "__init__", reseeded),
        patch.object(ArtifactStore, "save_checkpoint", autospec=True, side_effect=save) as epochs,
        pytest.raises(StudyError, match=r"It cannot be recovered\. It comes out differently"),
    ):
        fairfront.export(study, out=tmp_path / "model")
    assert epochs.call_count == 1 and not (study / "models" / recommended_file(study)).exists()


def test_an_audit_whose_model_is_lost_says_why_and_can_be_retried(whole, tmp_path):
    folder = small.create(tmp_path, **KEYS).folder

    def lose(task):
        (folder / f"models/trial-{task.number}").unlink()
        (tmp_path / "data.csv").rename(tmp_path / "away.csv")

    lose_files_before("audit", folder, lose)
    (reason,) = load(folder).failed_checks.values()
    assert "It cannot be recovered" in reason and "data.csv" in reason
    (tmp_path / "away.csv").rename(tmp_path / "data.csv")
    fairfront.resume(folder, retry_failed=True, quiet=True)
    assert files(folder / "models") == files(whole / "models") and not load(folder).failed_checks


@pytest.mark.parametrize(
    "damages",
    [
        {"trees-1": "deleted"},
        {"estimates-1": "emptied"},
        {"trees-1": "deleted", "estimates-1": "changed"},
        {"trees-1": "checksum changed", "estimates-1": "deleted"},
    ],
    ids=str,
)
def test_without_recorded_digests_what_is_left_of_a_fold_vouches_for_it(whole, study, no_digests, damages):
    for name, damage in damages.items():
        DAMAGES[damage](study / "models" / name)
    Recovery(StudyRecord.open(study), print).trees()
    assert files(study / "models") == files(whole / "models")


def test_without_recorded_digests_a_fold_that_is_all_gone_is_not_guessed_at(study, tmp_path, no_digests):
    for name in ("trees-1", "estimates-1"):
        (study / "models" / name).unlink()
    with pytest.raises(StudyError, match=r"cannot be recovered\. No checksum is left"):
        fairfront.export(study, out=tmp_path / "model")
