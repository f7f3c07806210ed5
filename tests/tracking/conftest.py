import os
import shutil
from urllib.parse import urlsplit

import pytest

from fairfront.tracking.commands import free_port, serve
from fairfront.tracking.target import DATABASE, Target
from tests.support.faulty_proxy import FaultyProxy


@pytest.fixture(autouse=True)
def no_ambient_mlflow(monkeypatch):
    """The developer's own server and credentials stay out of every test."""
    for name in [name for name in os.environ if name.startswith("MLFLOW_TRACKING_")]:
        monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory):
    """Migrations are slow, so tests copy this."""
    from fairfront.tracking.local_store import open_local

    folder = tmp_path_factory.mktemp("empty")
    open_local(folder, check=False)
    return folder / DATABASE


@pytest.fixture
def folder(tmp_path, empty_database):
    """A folder with an empty MLflow database, under a name that means something in a URL."""
    folder = tmp_path / "my study %41?#é"
    folder.mkdir()
    shutil.copy(empty_database, folder)
    return folder


@pytest.fixture(scope="session")
def team_server(tmp_path_factory, empty_database):
    """The address of a real MLflow server."""
    folder = tmp_path_factory.mktemp("server")
    shutil.copy(empty_database, folder)
    with serve(Target(folder), free_port(None, usual=0)) as address:
        yield address


@pytest.fixture
def team(team_server):
    from mlflow import MlflowClient

    return MlflowClient(team_server)


@pytest.fixture
def proxy(team_server):
    with FaultyProxy(urlsplit(team_server).port) as proxy:
        yield proxy
