"""Reads a study, finished or running. The values are those that `--json` prints."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from fairfront.core.results import Results
from fairfront.reporting import json_output, tables
from fairfront.store import record
from fairfront.system.files import Folder

if TYPE_CHECKING:
    import pandas as pd


class Study:
    """A study as it stood when it was read. It can stand for its folder in any function."""

    def __init__(self, results: Results) -> None:
        self._results = results
        self.folder = Path(results.folder)
        self.status = json_output.status_json(results)
        self.trials = json_output.trials_json(results)
        self.front = json_output.front_json(results)
        self.recommended = next((point for point in self.front if point["recommended"]), None)

    def front_frame(self) -> "pd.DataFrame":
        return tables.front_frame(self._results)

    def trials_frame(self) -> "pd.DataFrame":
        return tables.trials_frame(self._results)

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        return f"Study({str(self.folder)!r}: {self.status['state']}, {len(self.front)} on the front)"


def results_of(folder: Folder, address: str | None) -> Results:
    if address is None:
        return record.load(Path(folder))
    from fairfront.remote.client import RemoteStudy

    return RemoteStudy.find(folder, address).results()


def load(folder: Folder, *, address: str | None = None) -> Study:
    """Reads a study. With the `address` of a cluster, `folder` is the study's name or its study.yaml."""
    return Study(results_of(folder, address))


def status(folder: Folder, *, address: str | None = None) -> dict[str, Any]:
    """Whether the study is `running`, `interrupted` or `finished`, and its trials' counts by state."""
    return load(folder, address=address).status


def trials(folder: Folder, *, address: str | None = None) -> list[dict[str, Any]]:
    """Every search trial, with its settings and dev metrics."""
    return load(folder, address=address).trials


def front(folder: Folder, *, address: str | None = None) -> list[dict[str, Any]]:
    """The trials that no other beats on dev, with their dev and test metrics."""
    return load(folder, address=address).front
