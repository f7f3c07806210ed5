"""Reads Optuna's tables with plain SQL, and parses only what has changed since the last read.

Optuna's own reader takes a second to import, and as long again to build 1,000 trials.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Self

from fairfront.store.backends.base import Backend

_UNFINISHED = ("RUNNING", "WAITING")
_STUDY = "SELECT study_id FROM studies WHERE study_name = :name"
_ATTRIBUTES = "SELECT key, value_json FROM study_user_attributes WHERE study_id = :study AND key LIKE :keys"
# One statement, so that a trial's state and its attributes are of one moment.
_TRIALS = """
    SELECT trial_id, state, datetime_start, key, value_json
    FROM trials LEFT JOIN trial_user_attributes USING (trial_id)
    WHERE trial_id IN (
        SELECT trial_id FROM trials WHERE study_id = :study AND (trial_id > :newest OR trial_id IN ({open}))
    )
    ORDER BY trial_id
"""


@dataclass(frozen=True)
class StoredTrial:
    id: int
    """Optuna's key for the trial, which grows in the order in which trials are added."""
    finished: bool
    started: float
    attributes: dict[str, Any]


class Reader:
    def __init__(self, backend: Backend, study: int) -> None:
        self._backend = backend
        self.study = study
        self._parsed: dict[str, tuple[str, Any]] = {}
        self._newest = 0
        self._open: set[int] = set()

    @classmethod
    def find(cls, backend: Backend) -> Self | None:
        found = backend.rows(_STUDY, name=backend.study_name) if backend.has_tables() else []
        return cls(backend, found[0][0]) if found else None

    def attributes(self, prefix: str) -> dict[str, Any]:
        """The study's attributes whose keys begin so. A value that has not changed is the same object."""
        rows = self._backend.rows(_ATTRIBUTES, study=self.study, keys=f"{prefix}%")
        for key, text in rows:
            if key not in self._parsed or self._parsed[key][0] != text:
                self._parsed[key] = text, json.loads(text)
        return {key: self._parsed[key][1] for key, _ in rows}

    def changed_trials(self) -> Iterator[StoredTrial]:
        """Those added or finished since the last call that ran to its end, oldest first."""
        statement = _TRIALS.format(open=", ".join(map(str, [0, *self._open])))
        changed: dict[int, StoredTrial] = {}
        for trial, state, start, key, text in self._backend.rows(
            statement, study=self.study, newest=self._newest
        ):
            if trial in self._open and state in _UNFINISHED:
                continue
            if trial not in changed:
                changed[trial] = StoredTrial(trial, state not in _UNFINISHED, _seconds(start), {})
            if key is not None:
                changed[trial].attributes[key] = json.loads(text)
        yield from changed.values()
        # Optuna never reopens a finished trial.
        unfinished = {trial.id for trial in changed.values() if not trial.finished}
        self._open = self._open - changed.keys() | unfinished
        self._newest = max([self._newest, *changed])


def _seconds(start: str | datetime | None) -> float:
    """Optuna stores UTC with no zone, which SQLite gives back as text."""
    if start is None:
        return 0.0
    moment = datetime.fromisoformat(start) if isinstance(start, str) else start
    return moment.replace(tzinfo=UTC).timestamp()
