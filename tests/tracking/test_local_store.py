import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from fairfront.tracking import local_store
from fairfront.tracking.local_store import open_local

pytestmark = pytest.mark.mlflow


def add_run(folder, name):
    client = open_local(folder, check=True)
    found = client.get_experiment_by_name("study")
    experiment = (
        found.experiment_id if found else client.create_experiment("study", (folder / "mlartifacts").as_uri())
    )
    run = client.create_run(experiment).info.run_id
    client.log_text(run, name, "note.txt")
    return run


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def quick_create(monkeypatch, empty_database):
    monkeypatch.setattr(local_store, "_create", lambda file, _: shutil.copy(empty_database, file))


def test_a_copy_opens_its_own_artifacts_and_never_writes_to_the_original(folder, tmp_path):
    old_run = add_run(folder, "old")
    before, copy = contents(folder), shutil.copytree(folder, tmp_path / "mlartifacts" / "it's 100%")
    new_run = add_run(copy, "new")
    assert contents(folder) == before

    shutil.rmtree(folder)
    client = open_local(copy, check=True)
    for run, name in ((old_run, "old"), (new_run, "new")):
        assert client.get_run(run).info.artifact_uri == (copy / "mlartifacts" / run / "artifacts").as_uri()
        assert (copy / "mlartifacts" / run / "artifacts" / "note.txt").read_text() == name
    assert not folder.exists()


def overwrite_the_middle(file):
    data = file.read_bytes()
    file.write_bytes(data[:200_000] + b"\xff" * 100_000 + data[300_000:])


def change_the_schema_version(file):
    with closing(sqlite3.connect(file)) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = 'other'")


@pytest.mark.usefixtures("quick_create")
@pytest.mark.parametrize(
    "damage",
    [
        lambda file: file.write_bytes(b""),
        lambda file: file.write_bytes(b"not a database" * 100),
        lambda file: file.write_bytes(file.read_bytes()[:100_000]),
        overwrite_the_middle,
        change_the_schema_version,
    ],
)
def test_a_damaged_database_is_set_aside_and_replaced(folder, damage):
    add_run(folder, "first")
    damage(folder / "mlflow.db")
    damaged = (folder / "mlflow.db").read_bytes()
    run = add_run(folder, "second")
    assert (folder / "mlflow.db.old1").read_bytes() == damaged
    client = open_local(folder, check=True)
    assert [found.info.run_id for found in client.search_runs(["1"])] == [run]


def test_a_deleted_database_is_made_again_over_the_remains_of_a_killed_attempt(folder):
    add_run(folder, "first")
    (folder / "mlflow.db").unlink()
    (folder / ".mlflow.db.new").write_text("half made")
    run = add_run(folder, "second")
    assert {path.name for path in folder.iterdir()} == {"mlflow.db", "mlartifacts"}
    with closing(sqlite3.connect(folder / "mlflow.db")) as connection:
        assert connection.execute("SELECT run_uuid FROM runs").fetchall() == [(run,)]


def test_a_busy_database_is_not_taken_for_a_damaged_one(folder, monkeypatch):
    monkeypatch.setattr(local_store, "_BUSY_SECONDS", 0)
    with closing(sqlite3.connect(folder / "mlflow.db")) as connection:
        connection.execute("BEGIN EXCLUSIVE")
        with pytest.raises(sqlite3.OperationalError, match="locked"):
            add_run(folder, "first")
    assert not list(Path(folder).glob("*.old*"))
