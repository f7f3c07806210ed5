"""How much of a study is done, and how long the rest should take."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Self

from fairfront.core import confirmation, proxies, reference_models
from fairfront.core.results import Results, Trial
from fairfront.core.tasks import Outcome, Task


@dataclass(frozen=True)
class Tally:
    """The trials, and the checks that follow them: audits, fresh seeds, reference lines and models."""

    trials_done: int
    trials: int
    checks_done: int
    checks_left: list[Task]
    """As the front stands now. An audit can move it, and so add to these."""
    searching: bool

    @classmethod
    def of(cls, results: Results) -> Self:
        done = results.ended
        ended = _ended_checks(results)
        # A time limit can end the search early, and the audits then begin.
        audited = done == len(results.trials) and any(trial.test for trial in results.front)
        left = [task for task in _planned_checks(results) if str(task) not in ended]
        searching = done < results.trials_wanted and not audited
        return cls(done, results.trials_wanted, len(ended), left, searching)

    @property
    def done(self) -> int:
        return self.trials_done + self.checks_done

    @property
    def total(self) -> int:
        return self.trials + self.checks_done + len(self.checks_left)

    def __str__(self) -> str:
        checks = f", {self.checks_done}/{self.checks_done + len(self.checks_left)} checks"
        return f"{self.trials_done}/{self.trials} trials{'' if self.searching else checks}"


def _planned_checks(results: Results) -> list[Task]:
    """Each stage becomes due when those before it are done. The trees' folds are too brief to count."""
    planned: list[Task] = []
    while due := confirmation.pending(results, {task.key: Outcome() for task in planned}):
        planned += due
    return [task for task in planned if task.kind != "trees"]


def _ended_checks(results: Results) -> set[str]:
    ended = [Task("references")] * ("test" in results.references)
    ended += [Task("proxies")] * bool(results.proxies and not proxies.wanted(results))
    models = {model.name for model in (*results.reference_models, *results.ablations)}
    ended += [t for t in reference_models.wanted(results) if reference_models.name_of(t, results) in models]
    for trial in (trial for trial in results.trials if trial.test):
        seeds = [Task("retrain", trial.number, seed) for seed in range(results.spec["confirm_seeds"])]
        seeds = [task for task in seeds if str(task) not in results.failed_checks]
        ended += [Task("audit", trial.number), *seeds[: len(trial.retrained)]]
    return {*map(str, ended), *results.failed_checks}


def epochs(results: Results, trial: Trial) -> tuple[int, int]:
    """How many a trial has finished, and the most that it will run."""
    done = max(map(len, trial.curves.values()), default=0)
    return done, max(done, results.settings(trial).get("epochs", 0))


class Forecast:
    """Times each task from start to end, since trials that train as a pack all end at once.

    The rate at which trials end would be 0 until the first pack ends, and would then climb through its ends.
    """

    def __init__(self) -> None:
        self._began: dict[str, float] = {}
        self._took: dict[str, list[float]] = defaultdict(list)
        self._running: list[Task] = []
        self._most_trials = self._most_checks = 1

    def observe(self, ended: Task | None, in_flight: Sequence[Task], now: float) -> None:
        if ended and ended.key in self._began:
            self._took[ended.kind].append(now - self._began[ended.key])
        self._began = {task.key: self._began.get(task.key, now) for task in in_flight}
        self._running = list(in_flight)
        trials = sum(task.kind == "search" for task in in_flight)
        self._most_trials = max(self._most_trials, trials)
        self._most_checks = max(self._most_checks, len(in_flight) - trials)

    def search_seconds(self, results: Results, now: float) -> float | None:
        """None until a trial has ended, or finished an epoch."""
        running = [task for task in self._running if task.kind == "search"]
        ages = [now - self._began[task.key] for task in running]
        reached = [epochs(results, results.trials[task.number]) for task in running]
        guesses = [age * most / done for age, (done, most) in zip(ages, reached, strict=True) if done and age]
        if not (durations := self._took["search"] or guesses):
            return None
        each = fmean(durations)
        waiting = results.trials_wanted - results.ended - len(running)
        return _span([each - age for age in ages] + [each] * waiting, self._most_trials)

    def check_seconds(self, results: Results, left: Sequence[Task], now: float) -> float | None:
        """None until an audit has ended. Each kind of check counts as an audit until it has been timed."""
        if not (left and self._took["audit"]):
            return None

        def duration(task: Task) -> float:
            if self._took[task.kind]:
                return fmean(self._took[task.kind])
            training = results.trials[task.number].seconds if task.kind in ("retrain", "control") else 0
            return fmean(self._took["audit"]) + training

        return _span([duration(t) - (now - self._began.get(t.key, now)) for t in left], self._most_checks)


def _span(remaining: list[float], at_once: int) -> float | None:
    """The time in which `at_once` workers get through tasks that each need this much longer."""
    remaining = [max(seconds, 0) for seconds in remaining]
    return max(sum(remaining) / at_once, *remaining) if any(remaining) else None
