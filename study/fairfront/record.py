"""The only record of a study, kept in Optuna's storage. Each change to it is one transaction."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from fairfront import checks
from fairfront.errors import StudyError
from fairfront.homes import Home, home_of
from fairfront.homes.reader import Reader
from fairfront.methods import method_name
from fairfront.pareto import Limit, parse_limits
from fairfront.results import Results, StudyState, Trial
from fairfront.storage import Storage
from fairfront.tasks import Outcome
from fairfront_train.errors import InputError
from fairfront_train.scores import HIGHER_IS_BETTER, Scores

# Only writing needs Optuna, which is slow to import.
if TYPE_CHECKING:
    from optuna.distributions import BaseDistribution

    from fairfront.homes.writer import Writer

FORMAT = 1
_HEADER = "header"
_CHECK = "check:"


@dataclass(frozen=True)
class Header:
    """What a study is. Stored as JSON, so a new field needs a default."""

    id: str
    spec: dict[str, Any]
    folder: str
    """The folder that the study was in when its spec was stored."""
    space: dict[str, Any]
    """The search space with its preset written out."""
    defaults: dict[str, Any]
    """The default of each training setting when the study began."""
    data: dict[str, Any]
    fingerprint: dict[str, str]
    schema: dict[str, Any]
    preprocessor: dict[str, Any]
    versions: dict[str, str]
    storage: str | None = None
    """Where the checkpoints and models are, when not in the study's folder."""
    format: int = FORMAT

    @property
    def limits(self) -> list[Limit]:
        return [limit for text in self.spec["constraints"] for limit in parse_limits(text)]


@dataclass(frozen=True)
class Plan:
    """What a search trial is to run."""

    number: int
    params: dict[str, Any]
    baseline: str | None = None
    attempt: int = 0
    rivals: list[int] = field(default_factory=list)
    """The finished trials that it is compared with at the rungs, if it may be pruned."""


@dataclass(frozen=True)
class Entry:
    """The latest attempt at a search trial."""

    plan: Plan
    outcome: Outcome | None
    started: float = 0.0
    """Seconds since the Unix epoch."""


class Record:
    """Every read asks the storage. What has not changed comes back as the same objects: do not alter them."""

    def __init__(self, home: Home, reader: Reader) -> None:
        self.home = home
        self.folder = home.folder
        self._reader = reader
        self._entries: dict[int, Entry] = {}
        self._running_ids: dict[int, int] = {}
        self._trials: dict[int, Trial] = {}
        self._known: tuple[Header, dict[str, Outcome], Results] | None = None

    @classmethod
    def open(cls, folder: str | Path) -> Self:
        folder = Path(folder).expanduser().absolute()
        if (record := cls.find(home_of(folder))) is None:
            raise InputError(f"There is no study in {folder}. `fairfront run ... --out DIR` starts one.")
        return record

    @classmethod
    def find(cls, home: Home) -> Self | None:
        """None if the study has not been made, or its making was cut short."""
        reader = Reader.find(home)
        return cls(home, reader) if reader and _HEADER in reader.attributes(_HEADER) else None

    @classmethod
    def create(cls, home: Home, header: Header) -> Self:
        """The caller holds the lock, and has found no record."""
        from fairfront.homes.writer import create_study

        goals = header.spec["objectives"]
        with quiet_optuna():
            create_study(home, dict(zip(goals, directions(goals), strict=True)), header=asdict(header))
        if (record := cls.find(home)) is None:
            raise StudyError(f"The record in {home} was removed as it was being made.")
        return record

    @property
    def header(self) -> Header:
        stored = self._reader.attributes(_HEADER)[_HEADER]
        if stored["format"] > FORMAT:
            raise InputError(
                f"The study in {self.folder} has format {stored['format']}, and this fairfront reads up to "
                f"format {FORMAT}. Upgrade fairfront. The study has not been changed."
            )
        return Header(**stored)

    @cached_property
    def storage(self) -> Storage:
        return Storage.at(self.header.storage or self.folder)

    def entries(self) -> list[Entry]:
        for stored in self._reader.changed_trials():
            if "plan" not in stored.attributes:
                continue
            plan = Plan(**stored.attributes["plan"])
            outcome = stored.attributes.get("outcome") if stored.finished else None
            # Optuna never reopens a finished trial, so a retry is a later Optuna trial with the same number.
            self._entries[plan.number] = Entry(plan, outcome and Outcome(**outcome), stored.started)
            if stored.finished:
                self._running_ids.pop(plan.number, None)
            else:
                self._running_ids[plan.number] = stored.id
            self._trials.pop(plan.number, None)
            self._known = None
        return [self._entries[number] for number in sorted(self._entries)]

    def checks(self) -> dict[str, Outcome]:
        """The finished audits, retrainings and reference lines, by task key."""
        stored = self._reader.attributes(_CHECK)
        return {key.removeprefix(_CHECK): Outcome(**value) for key, value in stored.items() if value}

    def results(self) -> Results:
        header, done, entries = self.header, self.checks(), self.entries()
        if self._known is None or self._known[:2] != (header, done):
            self._known = header, done, self._derive(header, done, entries)
        results = self._known[2]
        if results.state != "finished" and results.state != (state := self._unfinished_state()):
            results = replace(results, state=state)
            self._known = header, done, results
        return results

    def set_header(self, header: Header) -> None:
        self._writer.set_attribute(_HEADER, asdict(header))

    def begin(self, plan: Plan, distributions: dict[str, "BaseDistribution"]) -> None:
        """Stores a trial with all its parameters at once."""
        self._writer.begin_trial(plan.params, distributions, plan=asdict(plan))

    def finish(self, number: int, outcome: Outcome) -> None:
        """Ends a running trial. A second completion of the same trial changes nothing."""
        self.entries()
        if (trial := self._running_ids.get(number)) is None:
            return
        if outcome.pruned or outcome.failure is not None:
            self._writer.end_trial(
                trial, "PRUNED" if outcome.pruned else "FAIL", None, outcome=asdict(outcome)
            )
        else:
            values = [outcome.scores["dev"]["metrics"][name] for name in self.header.spec["objectives"]]
            self._writer.end_trial(trial, "COMPLETE", values, outcome=asdict(outcome))

    def set_check(self, key: str, outcome: Outcome | None) -> None:
        """Stores how an audit or retraining ended. None makes it due again."""
        self._writer.set_attribute(_CHECK + key, outcome and asdict(outcome))

    @cached_property
    def _writer(self) -> "Writer":
        from fairfront.homes.writer import Writer

        return Writer(self.home, self._reader.study)

    def _unfinished_state(self) -> StudyState:
        return "running" if self.home.is_driven() else "interrupted"

    def _derive(self, header: Header, done: dict[str, Outcome], entries: list[Entry]) -> Results:
        for entry in entries:
            if entry.plan.number not in self._trials:
                self._trials[entry.plan.number] = _trial(entry, header)
        spec = header.spec
        results = Results(
            id=header.id,
            name=spec["name"],
            folder=str(self.folder),
            state=self._unfinished_state(),
            spec=spec,
            objectives=spec["objectives"],
            constraints=header.limits,
            trials_wanted=spec["trials"],
            data=header.data,
            fingerprint=header.fingerprint,
            versions=header.versions,
            trials=[self._trials[entry.plan.number] for entry in entries],
        )
        results = checks.applied(results, done)
        searched = sum(trial.state != "running" for trial in results.trials) >= results.trials_wanted
        return (
            replace(results, state="finished") if searched and not checks.pending(results, done) else results
        )


def load(folder: str | Path) -> Results:
    """The study in a folder as it stands now. Works while the study runs."""
    return Record.open(folder).results()


@contextmanager
def quiet_optuna() -> Iterator[None]:
    """Without changing Optuna's verbosity for the rest of the caller's program."""
    import optuna

    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
            yield
    finally:
        optuna.logging.set_verbosity(verbosity)


def directions(objectives: list[str]) -> list[Literal["minimize", "maximize"]]:
    return ["maximize" if name in HIGHER_IS_BETTER else "minimize" for name in objectives]


def _trial(entry: Entry, header: Header) -> Trial:
    plan, outcome = entry.plan, entry.outcome
    trial = Trial(
        number=plan.number,
        state="running",
        params=plan.params,
        method=method_name(header.defaults | plan.params, header.spec),
        baseline=plan.baseline,
        started=entry.started,
        attempt=plan.attempt,
    )
    if outcome is None:
        return trial
    if outcome.pruned:
        return replace(trial, state="pruned", curves=outcome.curves, seconds=outcome.seconds)
    return replace(
        trial,
        state="complete" if outcome.failure is None else "failed",
        dev_scores=Scores(**outcome.scores["dev"]) if outcome.failure is None else None,
        curves=outcome.curves,
        failure=outcome.failure,
        seconds=outcome.seconds,
    )
