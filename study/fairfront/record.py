"""The only record of a study, kept in Optuna's storage. Each change to it is one transaction."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

import optuna
from optuna.distributions import BaseDistribution
from optuna.storages import RDBStorage
from optuna.trial import FrozenTrial, TrialState

from fairfront import checks
from fairfront.errors import StudyError
from fairfront.homes import Home, home_of
from fairfront.methods import method_name
from fairfront.pareto import Limit, parse_limits
from fairfront.results import Results, Trial
from fairfront.storage import Storage
from fairfront.tasks import Outcome
from fairfront_train.errors import InputError
from fairfront_train.scores import HIGHER_IS_BETTER, Scores

FORMAT = 1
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


@dataclass(frozen=True)
class Entry:
    """The latest attempt at a search trial."""

    plan: Plan
    outcome: Outcome | None
    stored: FrozenTrial


class Record:
    def __init__(self, home: Home, database: RDBStorage) -> None:
        self.home = home
        self.folder = home.folder
        self._database = database
        sampler = optuna.samplers.RandomSampler()
        self._study = optuna.load_study(study_name=home.study_name, storage=database, sampler=sampler)
        self._study_id = database.get_study_id_from_name(home.study_name)

    @classmethod
    def open(cls, folder: str | Path) -> Self:
        folder = Path(folder).expanduser().absolute()
        if (record := cls.find(home_of(folder))) is None:
            raise InputError(f"There is no study in {folder}. `fairfront run ... --out DIR` starts one.")
        return record

    @classmethod
    def find(cls, home: Home) -> Self | None:
        """None if the study has not been made, or its making was cut short."""
        with home.errors():
            try:
                database = home.connect()
            except RuntimeError as error:
                raise InputError(f"The study in {home} was stored by another Optuna: {error}") from None
            try:
                record = database and cls(home, database)
            except KeyError:
                return None
        return record if record and "header" in record._attributes() else None

    @classmethod
    def create(cls, home: Home, header: Header) -> Self:
        """The caller holds the lock, and has found no record."""
        goals = header.spec["objectives"]
        with home.errors(), quiet_optuna(), home.creating() as database:
            with suppress(KeyError):
                optuna.delete_study(study_name=home.study_name, storage=database)
            study = optuna.create_study(
                storage=database, study_name=home.study_name, directions=directions(goals)
            )
            study.set_metric_names(goals)
            study.set_user_attr("header", asdict(header))
        if (record := cls.find(home)) is None:
            raise StudyError(f"The record in {home} was removed as it was being made.")
        return record

    @property
    def header(self) -> Header:
        return self._header(self._attributes())

    @cached_property
    def storage(self) -> Storage:
        return Storage.at(self.header.storage or self.folder)

    def entries(self) -> list[Entry]:
        with self.home.errors():
            stored_trials = self._study.get_trials(deepcopy=False)
        # Optuna never reopens a finished trial, so a retry is a later Optuna trial with the same plan number.
        latest = {}
        for stored in stored_trials:
            if "plan" in stored.user_attrs:
                plan = Plan(**stored.user_attrs["plan"])
                outcome = stored.user_attrs.get("outcome") if stored.state.is_finished() else None
                latest[plan.number] = Entry(plan, outcome and Outcome(**outcome), stored)
        return [latest[number] for number in sorted(latest)]

    def checks(self) -> dict[str, Outcome]:
        """The finished audits, retrainings and reference lines, by task key."""
        return _checks(self._attributes())

    def results(self) -> Results:
        attributes = self._attributes()
        header, done = self._header(attributes), _checks(attributes)
        spec = header.spec
        results = Results(
            id=header.id,
            name=spec["name"],
            folder=str(self.folder),
            state="running" if self.home.is_driven() else "interrupted",
            spec=spec,
            objectives=spec["objectives"],
            constraints=header.limits,
            trials_wanted=spec["trials"],
            data=header.data,
            fingerprint=header.fingerprint,
            versions=header.versions,
            trials=[_trial(entry, header.defaults) for entry in self.entries()],
        )
        results = checks.applied(results, done)
        searched = sum(trial.state != "running" for trial in results.trials) >= results.trials_wanted
        return (
            replace(results, state="finished") if searched and not checks.pending(results, done) else results
        )

    def set_header(self, header: Header) -> None:
        with self.home.errors():
            self._study.set_user_attr("header", asdict(header))

    def begin(self, plan: Plan, distributions: dict[str, BaseDistribution]) -> None:
        """Stores a trial with all its parameters at once, so that a kill leaves all of it or none."""
        trial = optuna.trial.create_trial(
            state=TrialState.RUNNING,
            params={name: plan.params[name] for name in distributions},
            distributions=distributions,
            user_attrs={"plan": asdict(plan)},
        )
        with self.home.errors():
            self._study.add_trial(trial)

    def finish(self, number: int, outcome: Outcome) -> None:
        """Ends a running trial. A second completion of the same trial changes nothing."""
        stored = self.entries()[number].stored
        if stored.state.is_finished():
            return
        objectives = self.header.spec["objectives"]
        with self.home.errors():
            trial_id = self._database.get_trial_id_from_study_id_trial_number(self._study_id, stored.number)
            self._database.set_trial_user_attr(trial_id, "outcome", asdict(outcome))
            if outcome.pruned:
                self._database.set_trial_state_values(trial_id, TrialState.PRUNED)
            elif outcome.failure is None:
                values = [outcome.scores["dev"]["metrics"][name] for name in objectives]
                self._database.set_trial_state_values(trial_id, TrialState.COMPLETE, values)
            else:
                self._database.set_trial_state_values(trial_id, TrialState.FAIL)

    def set_check(self, key: str, outcome: Outcome | None) -> None:
        """Stores how an audit or retraining ended. None makes it due again."""
        with self.home.errors():
            self._study.set_user_attr(_CHECK + key, outcome and asdict(outcome))

    def _attributes(self) -> dict[str, Any]:
        with self.home.errors():
            return self._database.get_study_user_attrs(self._study_id)

    def _header(self, attributes: dict[str, Any]) -> Header:
        stored = attributes["header"]
        if stored["format"] > FORMAT:
            raise InputError(
                f"The study in {self.folder} has format {stored['format']}, and this fairfront reads up to "
                f"format {FORMAT}. Upgrade fairfront. The study has not been changed."
            )
        return Header(**stored)


def load(folder: str | Path) -> Results:
    """The study in a folder as it stands now. Works while the study runs."""
    return Record.open(folder).results()


@contextmanager
def quiet_optuna() -> Iterator[None]:
    """Without changing Optuna's verbosity for the rest of the caller's program."""
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
            yield
    finally:
        optuna.logging.set_verbosity(verbosity)


def directions(objectives: list[str]) -> list[Literal["minimize", "maximize"]]:
    return ["maximize" if name in HIGHER_IS_BETTER else "minimize" for name in objectives]


def _checks(attributes: dict[str, Any]) -> dict[str, Outcome]:
    stored = {key: value for key, value in attributes.items() if key.startswith(_CHECK) and value}
    return {key.removeprefix(_CHECK): Outcome(**value) for key, value in stored.items()}


def _trial(entry: Entry, defaults: dict[str, Any]) -> Trial:
    plan, outcome, started = entry.plan, entry.outcome, entry.stored.datetime_start
    trial = Trial(
        number=plan.number,
        state="running",
        params=plan.params,
        method=method_name(defaults | plan.params),
        baseline=plan.baseline,
        started=started.timestamp() if started else 0.0,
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
