"""Decides from the record what to run next, and records how it ended. Knows nothing of Ray."""

import math
import time
from collections import Counter
from dataclasses import replace
from typing import Any

from fairfront.core import confirmation
from fairfront.core.pareto import aims_at_balance
from fairfront.core.reference_models import TREE_FOLDS, without
from fairfront.core.results import Stop
from fairfront.core.tasks import Outcome, Task, task_key
from fairfront.errors import StudyError
from fairfront.search import pruning
from fairfront.search.searcher import Searcher, derived_seed
from fairfront.spec.code import own_sampler
from fairfront.spec.enqueued import filled_in
from fairfront.spec.space import build_space
from fairfront.store.record import StudyRecord
from fairfront.store.schema import SearchClock, TrialPlan, TrialRecord
from fairfront_train.settings import TrainSettings

FAILURES_BEFORE_GIVING_UP = 5
_SHARE_A_SEED = ("audit", "control", "ablation")


class Schedule:
    def __init__(self, record: StudyRecord) -> None:
        metadata, results = record.metadata, record.results()
        self._record = record
        self._spec = metadata.spec
        self._objectives, self._constraints = results.goals, results.constraints
        self._repeats = results.repeats
        space = build_space(metadata.space, metadata.trial_defaults)
        self._defaults = space.defaults
        self._searcher = Searcher(
            space,
            self._objectives,
            self._constraints,
            metadata.spec["seed"],
            results.skill,
            own_sampler(metadata.spec) or metadata.spec.get("sampler", "tpe"),
            self._repeats,
            enqueue := metadata.spec.get("enqueue", ()),
        )
        readers = space.values_of("table_encoder") | space.values_of("model")
        self._uses_trees = "trees" in readers or True in space.values_of("teacher")
        self._uses_trees |= any(self._needs_trees(filled_in(entry, space)) for entry in enqueue)
        self._baselines = len(space.baselines) * self._repeats
        self._deadline, self._spent = math.inf, record.clock().seconds
        self._since: float | None = None
        """When this run's first trial started."""
        self._losses: Counter[str] = Counter()
        self._failures = 0
        self.first_trials = self._searcher.first_trials
        self.in_flight: dict[str, Task] = {}

    def retry_failed(self) -> None:
        for recorded in self._record.trial_records():
            if recorded.outcome and recorded.outcome.failure is not None:
                self._begin(replace(recorded.plan, attempt=recorded.plan.attempt + 1))
        for key, outcome in self._record.checks().items():
            if outcome.failure is not None:
                self._record.set_check(key, None)

    def sweep(self) -> None:
        """Removes the checkpoints that no unfinished task needs."""
        running = [
            _search_key(recorded.plan)
            for recorded in self._record.trial_records()
            if recorded.outcome is None
        ]
        due = self._checks(is_searching=False)
        self._record.storage.sweep(keep={*running, *(task.key for task in due)})

    def start_next(self) -> Task | None:
        """A task to start now. With none, and none in flight, there is nothing left to do."""
        if task := self._next():
            self.in_flight[task.key] = task
        return task

    def finish(self, key: str, outcome: Outcome) -> None:
        if (task := self.in_flight.pop(key, None)) is None:
            return
        if task.kind == "search":
            self._record.finish(task.number, outcome)
            self._failures += outcome.failure is not None
        else:
            self._record.set_check(key, outcome)
        self._record.storage.remove_checkpoint(key, self._spec.get("folds"))
        if outcome.failure is not None and self._failures >= FAILURES_BEFORE_GIVING_UP:
            self.give_up_if_all_failed()

    def lose(self, key: str, reason: str) -> Outcome | None:
        """Takes back a task whose worker died. Returns its failure once it has been retried enough."""
        self._losses[key] += 1
        if self._losses[key] > self._spec["max_retries"]:
            return Outcome(
                failure=f"Its worker died {self._losses[key]} times: {reason}", infrastructure_failure=True
            )
        self.in_flight.pop(key, None)
        return None

    def give_up_if_all_failed(self) -> None:
        outcomes = [recorded.outcome for recorded in self._record.trial_records() if recorded.outcome]
        if outcomes and all(outcome.failure is not None for outcome in outcomes):
            reasons = Counter(outcome.failure for outcome in outcomes).most_common(FAILURES_BEFORE_GIVING_UP)
            listed = "".join(f"\n  {count} × {reason}" for reason, count in reasons)
            raise StudyError(f"Every trial so far has failed, so the study has stopped:{listed}")

    def filled_in(self, check: Task) -> Task:
        """The check with its settings and seed filled in."""
        if check.kind in ("trees", "proxies"):
            # The folds share a seed, which decides the rows that each holds out. So do all tests for proxies.
            return replace(check, seed=derived_seed(self._spec["seed"], check.kind))
        # An audit shares its trial's seed, so that the full suite repeats the quick one and adds to it.
        # So do a control and an ablation, which then start from the same weights.
        purpose, repeat = ("train", 0) if check.kind in _SHARE_A_SEED else (check.kind, check.repeat)
        part = check.repeat if check.kind == "ablation" else None
        check = replace(check, seed=derived_seed(self._spec["seed"], purpose, check.number, repeat))
        if check.kind in ("references", "incumbent", "repair"):
            return check
        if check.kind in ("plain_trees", "fair_trees"):
            return replace(check, settings=self._rule_for(check))
        settings = self._defaults | self._record.trial_records()[check.number].plan.params
        return replace(
            check, settings=without(settings, part) if check.kind in ("control", "ablation") else settings
        )

    def _rule_for(self, check: Task) -> dict[str, Any]:
        """The trees aim at the study's own measure of skill. The fair rule must be as fair as its trial."""
        rule = {
            "model": "trees",
            "reweight": "classes" if aims_at_balance(self._spec["objectives"]) else "none",
        }
        if check.kind != "fair_trees":
            return rule
        dev = self._record.results().point_of(check.number).dev_scores
        assert dev is not None
        bounds = {f"rule_{name}": dev.metrics[name] for name in ("gap", "dp_gap") if name in dev.metrics}
        return rule | bounds | {"selection_rate": dev.selection_rate}

    def _next(self) -> Task | None:
        folds = self._unfitted_folds()
        for fold in folds:
            if fold.key not in self.in_flight:
                return self.filled_in(fold)

        def can_start(plan: TrialPlan) -> bool:
            return not (folds and self._needs_trees(plan.params))

        trial_records = self._record.trial_records()
        running = [recorded.plan for recorded in trial_records if recorded.outcome is None]
        for plan in running:
            if _search_key(plan) not in self.in_flight and can_start(plan):
                return self._search_task(plan, trial_records)
        # A setting that has begun gets all its seeds, however late it is.
        is_due = len(trial_records) < self._spec["trials"] * self._repeats
        is_due = is_due and (len(trial_records) % self._repeats > 0 or self._has_time(len(trial_records)))
        if is_due and not self._searcher.awaits_starts(trial_records):
            plan = self._with_references(self._searcher.plan(trial_records), trial_records)
            if not can_start(plan):
                return None
            # The clock starts with the first new trial, so that every run gets somewhere.
            self._deadline = min(self._deadline, time.monotonic() + (self._spec["time_limit"] or math.inf))
            self._begin(plan)
            return self._search_task(plan, trial_records)
        due = (check for check in self._checks(bool(running)) if check.key not in self.in_flight)
        return next(map(self.filled_in, due), None)

    def _needs_trees(self, params: dict[str, Any]) -> bool:
        return TrainSettings(**self._defaults | params).needs_trees  # type: ignore[arg-type]

    def _has_time(self, begun: int) -> bool:
        """Records the time spent, and the limit that it has reached. A budget always covers the baselines."""
        now, budget, clock = time.monotonic(), self._spec.get("time_budget"), self._record.clock()
        stop: Stop | None = "time_limit" if now >= self._deadline else None
        seconds = clock.seconds
        if budget and self._since is not None and not (clock.stopped_by and (stop or seconds >= budget)):
            seconds = self._spent + now - self._since
        if budget and seconds >= budget and begun >= max(self._baselines, 1):
            stop = "time_budget"
        self._record.set_clock(SearchClock(seconds, stop))
        return stop is None

    def stop_search(self) -> None:
        """The settings that have begun become the study's number of trials."""
        metadata, begun = self._record.metadata, math.ceil(len(self._record.trial_records()) / self._repeats)
        if begun < self._spec["trials"]:
            self._spec = self._spec | {"trials": begun}
            self._record.set_metadata(replace(metadata, spec=self._spec))
            self._record.set_clock(replace(self._record.clock(), stopped_by="callback"))

    def _checks(self, is_searching: bool) -> list[Task]:
        """The front is not known while trials run."""
        results, done = self._record.results(), self._record.checks()
        later = [] if is_searching else confirmation.pending(results, done)
        return later + confirmation.certain(results, done)

    def _unfitted_folds(self) -> list[Task]:
        """The folds of the boosted trees that trials of this space are waiting for."""
        if not self._uses_trees:
            return []
        done = self._record.checks()
        for fold in TREE_FOLDS:
            if fold.key in done and (failure := done[fold.key].failure) is not None:
                raise StudyError(
                    f"The boosted trees that the trials need could not be fitted: {failure}\n"
                    "Add --retry-failed to fit them again."
                )
        return [fold for fold in TREE_FOLDS if fold.key not in done]

    def _begin(self, plan: TrialPlan) -> None:
        self._record.begin(plan, self._searcher.distributions(plan.params))

    def _with_references(self, plan: TrialPlan, trial_records: list[TrialRecord]) -> TrialPlan:
        """They are stored with the plan, so that a retried task is judged as its first attempt was."""
        if plan.baseline or not self._spec.get("prune"):
            return plan
        outcomes = {recorded.plan.number: recorded.outcome for recorded in trial_records if recorded.outcome}
        chosen = pruning.choose_reference_trials(outcomes, self._objectives, self._constraints)
        return replace(plan, reference_trials=chosen)

    def _search_task(self, plan: TrialPlan, trial_records: list[TrialRecord]) -> Task:
        self._since = time.monotonic() if self._since is None else self._since
        seed = derived_seed(self._spec["seed"], "train", plan.number)
        outcomes = (trial_records[number].outcome for number in plan.reference_trials)
        rungs = [o.intermediate_metrics for o in outcomes if o and pruning.is_comparable(o, self._objectives)]
        reference_trials = pruning.reference_for(self._objectives, rungs) if self._spec.get("prune") else None
        settings, is_attacked = self._defaults | plan.params, self._spec.get("quick_audit", True)
        return Task("search", plan.number, plan.attempt, settings, seed, reference_trials, is_attacked)


def _search_key(plan: TrialPlan) -> str:
    return task_key("search", plan.number, plan.attempt)
