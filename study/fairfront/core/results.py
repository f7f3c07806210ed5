"""A study's record as plain values, and what follows from it: the front and the recommended model."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from fairfront.core import pareto
from fairfront.core.changes import Change
from fairfront.core.methods import PLAIN_TREES, is_simple, removal_parts
from fairfront.core.pareto import Constraint
from fairfront.core.recommendation import Candidate, Skill, recommend
from fairfront.core.tasks import Task
from fairfront_train.datasets.dataset import UNLABELLED, Schema
from fairfront_train.datasets.decision import misses_rate
from fairfront_train.datasets.response import Response
from fairfront_train.metrics import Metric, MetricTable, probe_metrics
from fairfront_train.scores import Scores
from fairfront_train.targets import metric_table, target_of

TrialState = Literal["complete", "pruned", "failed", "running"]
StudyState = Literal["running", "interrupted", "finished"]
Origin = Literal["baseline", "enqueued", "start", "sampler"]
Stop = Literal["time_budget", "time_limit", "callback"]
Split = Literal["dev", "test"]
SPLITS: tuple[Split, ...] = ("dev", "test")

NO_ADVERSARY = "no adversary"
"""The name of the baseline that every study has."""
CONTROL, INCUMBENT = "control", "incumbent"
BOUND = "leakage_bound"


class _Scored:
    dev_scores: Scores | None
    test_scores: Scores | None

    @property
    def dev(self) -> dict[str, float]:
        return self.dev_scores.metrics if self.dev_scores else {}

    @property
    def steering(self) -> dict[str, float]:
        """The dev figures without the groups and cells that are too small to judge."""
        return self.dev_scores.steering.metrics if self.dev_scores else {}

    @property
    def test(self) -> dict[str, float]:
        return self.test_scores.metrics if self.test_scores else {}

    @property
    def split(self) -> Split:
        """The rows whose figures are quoted for it."""
        return "test" if self.test_scores else "dev"

    def scores(self, split: Split) -> Scores | None:
        return self.dev_scores if split == "dev" else self.test_scores

    def columns(self, split: Split) -> dict[str, dict[str, float]]:
        """The figures of each of several protected columns alone."""
        return scores.by_attribute if (scores := self.scores(split)) else {}

    def figures(self, split: Split) -> dict[str, float]:
        """What constraints are checked against: the metrics, and each protected column's own."""
        return pareto.with_attributes(self.dev if split == "dev" else self.test, self.columns(split))

    def meets(self, constraints: Sequence[Constraint]) -> bool:
        """Whether it meets them all on dev."""
        figures = self.figures("dev") if constraints else {}
        return all(constraint.holds(figures) for constraint in constraints)

    def violation(self, constraints: Sequence[Constraint]) -> float:
        figures = self.figures("dev")
        return sum(constraint.violation(figures) for constraint in constraints)


@dataclass(frozen=True)
class Trial(_Scored):
    """One search trial. With `repeats`, it may instead be the mean of one setting's trials."""

    number: int
    state: TrialState
    params: dict[str, Any]
    """The training settings that the search chose or the spec fixed."""
    method: str
    """Such as `no adversary`, `diverse ensemble` or `INLP`: see `method_name`."""
    baseline: str | None = None
    """The name of the baseline that this trial is, if any."""
    dev_scores: Scores | None = None
    """These come from the quick suite, if any, or from the full one once the trial has been on the front."""
    test_scores: Scores | None = None
    """The front and the no-adversary baseline get these from the full suite, once the search has ended."""
    curves: dict[str, list[float]] = field(default_factory=dict)
    """A value for each epoch. Those of a running trial grow as it trains."""
    retrained: list[dict[str, float]] = field(default_factory=list)
    """For a finalist: the test metrics of the same settings under each fresh seed."""
    failure: str | None = None
    started: float = 0.0
    """Seconds since the Unix epoch."""
    seconds: float = 0.0
    attempt: int = 0
    """How many times `resume --retry-failed` has rerun this trial."""
    repeats: list[int] = field(default_factory=list)
    """If the scores are means: the trials that they are taken over. `number` is the one that is exported."""
    spread: dict[str, dict[str, float]] = field(default_factory=dict)
    """If the scores are means: each metric's standard deviation over the seeds, on `dev` and on `test`."""
    seed_tests: list[dict[str, float]] = field(default_factory=list)
    """If the test scores are means: each seed's own metrics."""
    origin: Origin = "sampler"

    @property
    def one_class(self) -> bool:
        return self.dev_scores is not None and self.dev_scores.one_class


@dataclass(frozen=True)
class ReferenceModel(_Scored):
    """A model that a front is read against. It has the full audit, but is no trial and cannot be exported."""

    name: str
    """`PLAIN_TREES`, `FAIR_TREES`, `CONTROL` or `INCUMBENT`."""
    matched_to: int | None = None
    """The trial that the fair rule is as fair as on dev, or whose settings the control has."""
    failure: str | None = None
    dev_scores: Scores | None = None
    test_scores: Scores | None = None
    repeats: list[int] = field(default_factory=list)
    """If the scores are means: the trials whose seeds the control was trained under."""
    spread: dict[str, dict[str, float]] = field(default_factory=dict)
    seed_tests: list[dict[str, float]] = field(default_factory=list)


Model = Trial | ReferenceModel


@dataclass(frozen=True)
class Results:
    """A snapshot of a study."""

    id: str
    """Unique to the study, and kept when its folder moves."""
    name: str
    folder: str
    state: StudyState
    spec: dict[str, Any]
    """The spec as JSON, with no password."""
    objectives: list[str]
    constraints: list[Constraint]
    trials_wanted: int
    data: dict[str, Any]
    """What `fairfront inspect --json` shows."""
    fingerprint: dict[str, str]
    """A digest of each part of the data. Equal fingerprints mean the same rows in the same splits."""
    versions: dict[str, str]
    trials: list[Trial]
    references: dict[str, dict[str, float]] = field(default_factory=dict)
    """The reference lines for leakage on `dev` and, once the search has ended, on `test`."""
    reference_models: list[ReferenceModel] = field(default_factory=list)
    """Those that have ended, once the search has."""
    defaults: dict[str, Any] = field(default_factory=dict)
    """The value of each training setting that a trial's `params` do not name."""
    suits_trees: bool = False
    """Whether the data is a table on which boosted trees are cheap enough to fit unasked."""
    failed_checks: dict[str, str] = field(default_factory=dict)
    """Why each failed audit, retraining, reference line or reference model failed, by its task's name."""
    means: list[Trial] = field(default_factory=list)
    """With `repeats`: one for each setting, with the mean scores of its trials."""
    changes: list[Change] = field(default_factory=list)
    """How the search was changed after it had begun, oldest first."""
    target: str = Schema.target
    objectives_reasons: dict[str, float] | None = None
    """If the objectives were chosen for the data: the figures that changed the usual ones."""
    ablations: list[ReferenceModel] = field(default_factory=list)
    """The recommended model, retrained without each of its parts. Each is named for what it lacks."""
    proxies: dict[int, dict[str, Any]] = field(default_factory=dict)
    """By trial: how far its decisions follow the group that its inputs suggest. See `audit/proxies.py`."""
    stopped_by: Stop | None = None
    """What ended the search before its number of trials did."""

    @property
    def has_label(self) -> bool:
        return self.target != UNLABELLED

    @cached_property
    def response(self) -> Response | None:
        """None unless the label is a number."""
        return Response.of(self.data.get("response"))

    @cached_property
    def metrics(self) -> MetricTable:
        return metric_table(self, self.spec.get("metrics"), self.data.get("probes", ()))

    @cached_property
    def goals(self) -> list[Metric]:
        """The objectives' rows of the table."""
        return [self.metrics[name] for name in self.objectives]

    @cached_property
    def headline(self) -> list[Metric]:
        """The objectives, and then the metrics that the target shows in any case."""
        probes = probe_metrics(self.data.get("probes", ()))
        names = dict.fromkeys([*self.objectives, *target_of(self).headline, *(own.name for own in probes)])
        return [self.metrics[name] for name in names]

    @property
    def searched(self) -> list[Metric]:
        """The headline metrics that every usable trial has."""
        found = [each for each in self.headline if self.attacks_every_trial or each.needs != "attackers"]
        return [each for each in found if all(each.name in trial.dev for trial in self.usable)]

    @property
    def task_metric(self) -> Metric:
        """What ranks the models that meet some constraints: the first that measures the task."""
        return next(metric for metric in self.headline if metric.task)

    @cached_property
    def chance(self) -> dict[str, float]:
        """What the task's metrics read with no model."""
        found = target_of(self).chance(self.data)
        return {name: value for name, value in found.items() if name not in (self.spec.get("metrics") or ())}

    @cached_property
    def skill(self) -> Skill:
        target = target_of(self)
        return Skill(self.metrics[target.skill], self.chance[target.skill], target.least_skill)

    @property
    def paid_in(self) -> Skill:
        """The skill that fairness is paid for in: the first objective that has a level for no model."""
        found = (Skill(goal, self.chance[goal.name]) for goal in self.goals if goal.name in self.chance)
        return next(found, self.skill)

    @property
    def fairness(self) -> list[Metric]:
        """The objectives that do not measure the task, or failing any, such metrics of the headline."""
        found = [each for each in self.headline if not (each.task or each.of_probabilities)]
        return [each for each in found if each in self.goals] or found

    def parse_constraints(self, text: str | None) -> list[Constraint]:
        return [] if text is None else pareto.parse_constraints(text, self.metrics, self.data["protected"])

    @property
    def repeats(self) -> int:
        """The seeds under which each setting is trained. Their trials have consecutive numbers."""
        return int(self.spec.get("repeats", 1))

    @property
    def points(self) -> list[Trial]:
        """What the front is chosen from: the trials, or with `repeats` their means."""
        return self.means if self.repeats > 1 else self.trials

    @property
    def ended(self) -> int:
        """How many trials are no longer running."""
        return sum(trial.state != "running" for trial in self.trials)

    def point_of(self, number: int) -> Trial:
        """The point that a trial is, or is a seed of."""
        return self.points[number // self.repeats]

    def seeds_of(self, point: Trial) -> list[Trial]:
        """The trials of a mean that have begun. Any other trial is its own one seed."""
        return self.trials[point.repeats[0] : point.repeats[-1] + 1] if point.repeats else [point]

    def model_of(self, point: Trial) -> Trial:
        """The trial whose model a point is exported as, with its own scores."""
        return self.trials[point.number] if point.repeats else point

    @property
    def folds(self) -> int | None:
        """With folds, every `dev` figure is measured on the train and dev rows, each out of its fold."""
        return self.spec.get("folds")

    @property
    def failures(self) -> dict[str, str]:
        """The failed work that leaves a hole in the results, which a failed search trial does not."""
        failed = next((t for t in self.trials if t.baseline == NO_ADVERSARY and t.state == "failed"), None)
        return ({"no-adversary baseline": failed.failure or ""} if failed else {}) | self.failed_checks

    def failed_checks_of(self, trial: Trial) -> list[tuple[Task, str]]:
        """The trial's audits and fresh seeds that failed, each with its reason."""
        if not self.failed_checks:
            return []
        seeds = range(self.spec.get("confirm_seeds", 0))
        tasks = [Task("audit", each.number) for each in self.seeds_of(trial)]
        tasks += [Task("retrain", trial.number, seed) for seed in seeds]
        return [(task, self.failed_checks[str(task)]) for task in tasks if str(task) in self.failed_checks]

    def reference_model(self, name: str) -> ReferenceModel | None:
        """The reference model of that name, if it has scores."""
        return next((model for model in self.reference_models if model.name == name and model.dev), None)

    def leakage_chance(self, split: str) -> float:
        """It is known even before the reference lines are, and when they have failed."""
        groups = {group for row in self.data["counts"].values() for group in row}
        return self.references.get(split, {}).get("leakage_chance", 1 / len(groups))

    def settings(self, trial: Trial) -> dict[str, Any]:
        return self.defaults | trial.params

    def calibrated(self, trial: Trial) -> bool:
        """An older study lacks the setting. Having an `ece` proves nothing, since a later audit adds one."""
        return bool(self.settings(trial).get("calibrate"))

    def reads_trees(self, trial: Trial) -> bool:
        settings = self.settings(trial)
        model = settings.get("model", "trained")
        return model == "trees" or (model == "trained" and settings.get("table_encoder") == "trees")

    def estimates_attribute(self, trial: Trial) -> bool:
        """Whether the trial's model estimates the protected attribute when it predicts."""
        settings = self.settings(trial)
        if settings.get("eraser") in ("transport", "rounds"):
            return True
        return self.reads_trees(trial) and (not is_simple(settings) or bool(removal_parts(settings)))

    @cached_property
    def usable(self) -> list[Trial]:
        """The complete points that predict more than one class, under every seed, and have each goal."""
        points = [trial for trial in self.points if trial.state == "complete" and not trial.one_class]
        return [trial for trial in points if all(name in trial.dev for name in self.objectives)]

    @cached_property
    def eligible(self) -> list[Trial]:
        """The usable points that meet the constraints on dev, as do the models that they are exported as.

        One that misses `select_rate` makes another decision, and so counts only if every point misses it.
        """
        points = [trial for trial in self.usable if not self.misses_rate(trial)] or self.usable
        return [t for t in points if t.meets(self.constraints) and self.model_of(t).meets(self.constraints)]

    def misses_rate(self, point: Trial) -> bool:
        """Whether so many dev rows have equal scores, under any seed, that no cut gives `select_rate`."""
        wanted, rows = self.spec.get("select_rate"), self.data["splits"]["dev"]
        rates = (seed.dev_scores.selection_rate for seed in self.seeds_of(point) if seed.dev_scores)
        return any(misses_rate(wanted, rate, rows, held_out=bool(self.folds)) for rate in rates)

    @cached_property
    def _unbeaten(self) -> list[Trial]:
        kept = pareto.non_dominated([trial.steering for trial in self.eligible], self.goals)
        return self._best_first([self.eligible[index] for index in kept])

    @cached_property
    def front(self) -> list[Trial]:
        """The eligible points that no other beats on dev, and the recommended one, which only noise may."""
        points = {t.number: t for t in (*self._unbeaten, self.recommended) if t}
        return self._best_first(list(points.values()))

    def _best_first(self, points: list[Trial]) -> list[Trial]:
        first = self.goals[0]
        return sorted(points, key=lambda trial: pareto.cost(first, trial.steering[first.name]))

    @cached_property
    def recommended(self) -> Trial | None:
        points, max_cost = self._unbeaten, self.spec.get("max_cost")
        if not points:
            return None
        points = [trial for trial in points if not self.skill.near_chance(trial.dev)] or points
        if max_cost is None:
            # A study from before `max_cost` keeps the model that it recommended and confirmed.
            return points[pareto.nearest_to_ideal([trial.dev for trial in points], self.goals)]
        simple = [t for t in self.simple if t in self.eligible and not self.skill.near_chance(t.dev)]
        if self.paid_in.metric in self.goals:
            points = points + [trial for trial in simple if trial not in points]
        models = list(map(self._candidate, points))
        return points[recommend(models, self.paid_in, self.goals, max_cost)]

    def _candidate(self, trial: Trial) -> Candidate:
        assert trial.dev_scores is not None
        settings = self.settings(trial)
        return Candidate(trial.dev_scores.steering, is_simple(settings), len(removal_parts(settings)))

    @cached_property
    def simple(self) -> list[Trial]:
        """The baselines that are simple methods. All get the full audit."""
        return [trial for trial in self.usable if trial.baseline and is_simple(self.settings(trial))]

    @cached_property
    def plain(self) -> Model | None:
        """The best plain model: the most skilful on dev of those that do nothing about the attribute."""
        trials = [t for t in self.shown if t.baseline and not removal_parts(self.settings(t))]
        models: list[Model] = [trial for trial in trials if trial.method != "random"]
        models += filter(None, [self.reference_model(PLAIN_TREES)])
        return max(models, key=lambda model: self.paid_in.of(model.dev), default=None)

    @property
    def stored_plain(self) -> Trial | None:
        """The best plain model that is a trial. Trees that are only a reference are not stored as a model."""
        return self.plain if isinstance(self.plain, Trial) else self.baseline

    @cached_property
    def baseline(self) -> Trial | None:
        """The no-adversary baseline, if it is complete."""
        return next((t for t in self.points if t.baseline == NO_ADVERSARY and t.state == "complete"), None)

    @cached_property
    def shown(self) -> list[Trial]:
        """The front, and after it the no-adversary baseline and the simple methods that are not on it."""
        return list({t.number: t for t in (*self.front, self.baseline, *self.simple) if t}.values())

    @property
    def attacks_every_trial(self) -> bool:
        """If not, only the models with the full audit have a leakage."""
        return self.spec.get("quick_audit", True)

    @cached_property
    def hypervolume_by_trial(self) -> dict[int, float]:
        """The dev hypervolume of the eligible trials up to each finished trial."""
        eligible = {trial.number for trial in self.eligible}
        best: list[dict[str, float]] = []
        volume, volumes = 0.0, {}
        for trial in self.points:
            if trial.number in eligible:
                best.append(trial.steering)
                best = [best[i] for i in pareto.non_dominated(best, self.goals)]
                volume = pareto.hypervolume(best, self.goals)
            if trial.state != "running":
                volumes[max([trial.number, *trial.repeats])] = volume
        return volumes
