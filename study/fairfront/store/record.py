"""The only record of a study, kept in Optuna's storage. Each change to it is one transaction."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from fairfront.core import confirmation
from fairfront.core.methods import method_name
from fairfront.core.pareto import parse_constraints
from fairfront.core.results import Origin, Results, StudyState, Trial
from fairfront.core.tasks import Curves, Outcome, task_key
from fairfront.errors import StudyError
from fairfront.store.artifacts import ArtifactStore
from fairfront.store.backends import Backend, backend_of
from fairfront.store.optuna_reader import Reader
from fairfront.store.schema import (
    FORMAT,
    SearchClock,
    StudyMetadata,
    TrialPlan,
    TrialRecord,
    from_stored,
    to_stored,
)
from fairfront_train.errors import InputError
from fairfront_train.scores import Scores

# Only writing needs Optuna, which is slow to import.
if TYPE_CHECKING:
    from optuna.distributions import BaseDistribution

    from fairfront.store.optuna_writer import Writer

_METADATA = "header"
_CHECK = "check:"
_LIVE = "live"
_CLOCK = "clock"
_FIRST_GUESS = 60


class StudyRecord:
    """Every read asks the storage. What has not changed comes back as the same objects: do not alter them."""

    def __init__(self, backend: Backend, reader: Reader) -> None:
        self.backend = backend
        self.folder = backend.folder
        self._reader = reader
        self._trial_records: dict[int, TrialRecord] = {}
        self._running_ids: dict[int, int] = {}
        self._trials: dict[int, Trial] = {}
        self._known: tuple[object, Results] | None = None

    @classmethod
    def open(cls, folder: str | Path) -> Self:
        folder = Path(folder).expanduser().absolute()
        if (record := cls.find(backend_of(folder))) is None:
            raise InputError(f"There is no study in {folder}. `fairfront run ... --out DIR` starts one.")
        return record

    @classmethod
    def find(cls, backend: Backend) -> Self | None:
        """None if the study has not been made, or its making was cut short."""
        reader = Reader.find(backend)
        return cls(backend, reader) if reader and _METADATA in reader.attributes(_METADATA) else None

    @classmethod
    def create(cls, backend: Backend, metadata: StudyMetadata) -> Self:
        """The caller holds the lock, and has found no record."""
        from fairfront.store.optuna_writer import create_study

        directions = {name: metadata.metrics[name].direction for name in metadata.spec["objectives"]}
        with quiet_optuna():
            create_study(backend, directions, header=asdict(metadata))
        if (record := cls.find(backend)) is None:
            raise StudyError(f"The record in {backend} was removed as it was being made.")
        return record

    @property
    def metadata(self) -> StudyMetadata:
        stored = self._reader.attributes(_METADATA)[_METADATA]
        if stored["format"] > FORMAT:
            raise InputError(
                f"The study in {self.folder} has format {stored['format']}, and this fairfront reads up to "
                f"format {FORMAT}. Upgrade fairfront. The study has not been changed."
            )
        # Earlier releases also stored which of two wordings the methods' names had.
        return StudyMetadata(**{key: value for key, value in stored.items() if key != "full_method_names"})

    @cached_property
    def storage(self) -> ArtifactStore:
        return ArtifactStore.at(self.metadata.storage or self.folder)

    def trial_records(self) -> list[TrialRecord]:
        for stored in self._reader.changed_trials():
            if "plan" not in stored.attributes:
                continue
            plan = from_stored(TrialPlan, stored.attributes["plan"])
            outcome = stored.attributes.get("outcome") if stored.finished else None
            # Optuna never reopens a finished trial, so a retry is a later Optuna trial with the same number.
            self._trial_records[plan.number] = TrialRecord(
                plan, outcome and from_stored(Outcome, outcome), stored.started
            )
            if stored.finished:
                self._running_ids.pop(plan.number, None)
            else:
                self._running_ids[plan.number] = stored.id
            self._trials.pop(plan.number, None)
            self._known = None
        return [self._trial_records[number] for number in sorted(self._trial_records)]

    def checks(self) -> dict[str, Outcome]:
        """The finished audits, retrainings and reference lines, by task key."""
        stored = self._reader.attributes(_CHECK)
        return {
            key.removeprefix(_CHECK): from_stored(Outcome, value) for key, value in stored.items() if value
        }

    def live_curves(self) -> dict[str, Curves]:
        """The curves so far of the tasks that were training when the driver last wrote them, by task key."""
        return self._reader.attributes(_LIVE).get(_LIVE, {})

    def results(self) -> Results:
        metadata, done, trial_records = self.metadata, self.checks(), self.trial_records()
        basis = metadata, done, self.live_curves(), self.clock()
        if self._known is None or self._known[0] != basis:
            self._known = basis, self._derive(*basis, trial_records)
        results = self._known[1]
        if results.state != "finished" and results.state != (state := self._unfinished_state()):
            results = replace(results, state=state)
            self._known = basis, results
        return results

    def clock(self) -> SearchClock:
        return SearchClock(**self._reader.attributes(_CLOCK).get(_CLOCK, {}))

    def set_clock(self, clock: SearchClock) -> None:
        if clock != self.clock():
            self._writer.set_attribute(_CLOCK, asdict(clock))

    def set_metadata(self, metadata: StudyMetadata) -> None:
        self._writer.set_attribute(_METADATA, asdict(metadata))

    def begin(self, plan: TrialPlan, distributions: dict[str, "BaseDistribution"]) -> None:
        """Stores a trial with all its parameters at once."""
        metadata = self.metadata
        names = {metadata.optuna_name(setting): setting for setting in distributions}
        self._writer.begin_trial(
            {name: plan.params[setting] for name, setting in names.items()},
            {name: distributions[setting] for name, setting in names.items()},
            plan=to_stored(plan),
        )

    def finish(self, number: int, outcome: Outcome) -> None:
        """Ends a running trial. A second completion of the same trial changes nothing."""
        self.trial_records()
        if (trial := self._running_ids.get(number)) is None:
            return
        if outcome.pruned or outcome.failure is not None:
            self._writer.end_trial(
                trial, "PRUNED" if outcome.pruned else "FAIL", None, outcome=to_stored(outcome)
            )
        else:
            found, table = outcome.scores["dev"]["metrics"], self.metadata.metrics
            # Optuna needs a value even where a model has none, as one that selects nobody has no precision.
            values = [
                found.get(name, -math.inf if table[name].higher_is_better else math.inf)
                for name in self.metadata.optuna_objectives
            ]
            self._writer.end_trial(trial, "COMPLETE", values, outcome=to_stored(outcome))

    def set_check(self, key: str, outcome: Outcome | None) -> None:
        """Stores how an audit or retraining ended. None makes it due again."""
        self._writer.set_attribute(_CHECK + key, outcome and to_stored(outcome))

    def set_live_curves(self, curves: dict[str, Curves]) -> None:
        self._writer.set_attribute(_LIVE, curves)

    @cached_property
    def _writer(self) -> "Writer":
        from fairfront.store.optuna_writer import Writer

        return Writer(self.backend, self._reader.study)

    def _unfinished_state(self) -> StudyState:
        return "running" if self.backend.is_locked() else "interrupted"

    def _derive(
        self,
        metadata: StudyMetadata,
        done: dict[str, Outcome],
        live: dict[str, Curves],
        clock: SearchClock,
        trial_records: list[TrialRecord],
    ) -> Results:
        for recorded in trial_records:
            if recorded.plan.number not in self._trials:
                self._trials[recorded.plan.number] = _trial(recorded, metadata)
        spec = metadata.spec
        results = Results(
            id=metadata.id,
            name=spec["name"],
            folder=str(self.folder),
            state=self._unfinished_state(),
            spec=spec,
            objectives=spec["objectives"],
            constraints=parse_constraints(spec["constraints"], metadata.metrics, metadata.data["protected"]),
            trials_wanted=_trials_wanted(spec, clock, len(trial_records)),
            stopped_by=clock.stopped_by,
            data=metadata.data,
            fingerprint=metadata.fingerprint,
            versions=metadata.versions,
            defaults=metadata.defaults,
            suits_trees=metadata.suits_trees,
            changes=metadata.changes,
            objectives_reasons=metadata.objectives_reasons,
            target=metadata.target,
            trials=[_with_live(self._trials[recorded.plan.number], live) for recorded in trial_records],
        )
        results = confirmation.applied(results, done)
        is_finished = results.ended >= results.trials_wanted and not confirmation.pending(results, done)
        return replace(results, state="finished") if is_finished else results


def load(folder: str | Path) -> Results:
    """The study in a folder as it stands now. Works while the study runs."""
    return StudyRecord.open(folder).results()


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


def _trials_wanted(spec: dict[str, Any], clock: SearchClock, begun: int) -> int:
    """Under a `time_budget` this is an estimate, until the time is spent."""
    most, budget = spec["trials"] * spec.get("repeats", 1), spec.get("time_budget")
    if not budget:
        return int(most)
    if clock.stopped_by == "time_budget" and clock.seconds >= budget:
        return begun
    expected = begun * budget / clock.seconds if clock.seconds else _FIRST_GUESS
    return int(min(most, max(expected, begun + 1)))


def _with_live(trial: Trial, live: dict[str, Curves]) -> Trial:
    if trial.state == "running" and (curves := live.get(task_key("search", trial.number, trial.attempt))):
        return replace(trial, curves=curves)
    return trial


def _origin(plan: TrialPlan, metadata: StudyMetadata) -> Origin:
    """An older study did not record it, but ran its starts straight after its baselines."""
    first = sum(len(metadata.space.get(key) or ()) for key in ("baselines", "starts"))
    is_start = (
        plan.number // metadata.spec.get("repeats", 1) < first and metadata.spec.get("sampler") != "grid"
    )
    return "baseline" if plan.baseline else "start" if is_start else "sampler"


def _trial(recorded: TrialRecord, metadata: StudyMetadata) -> Trial:
    plan, outcome = recorded.plan, recorded.outcome
    trial = Trial(
        number=plan.number,
        state="running",
        params=plan.params,
        method=method_name(metadata.defaults | plan.params, metadata.spec),
        baseline=plan.baseline,
        origin=plan.origin or _origin(plan, metadata),
        started=recorded.started,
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
