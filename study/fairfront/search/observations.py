"""What each trial teaches a sampler, in the form in which Optuna reads it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import moocore
import numpy as np
from optuna.distributions import BaseDistribution
from optuna.trial import FrozenTrial, TrialState

from fairfront.core.pareto import Constraint, Metrics, cost
from fairfront_spaces.space import Params
from fairfront_train.metrics import Metric

# How infeasible a trial is. Optuna reads anything above 0 as infeasible, and prefers the lesser.
FEASIBLE, PRUNED, USELESS = -1.0, 0.5, 1.0


@dataclass(frozen=True)
class Observation:
    params: Params
    """The searched settings."""
    costs: tuple[float, ...] | None = None
    """Each objective's distance from its best value. None while the trial runs, or if it is useless."""
    violations: Mapping[str, float] | None = None
    """Above 0 where the trial is infeasible or breaks a constraint. None while it runs."""

    @property
    def finished(self) -> bool:
        return self.violations is not None


def finished_observation(
    params: Params,
    metrics: Metrics,
    judged: Metrics,
    infeasibility: float,
    objectives: list[Metric],
    constraints: list[Constraint],
) -> Observation:
    """A failed trial has no metrics, and a pruned one only rough objectives.

    `judged` holds the figures that change without small cells. Constraints bound the reported ones.
    """
    # A model that ignores its input has no gap and no leakage, which would lure a Gaussian process to it.
    costs = (
        None
        if infeasibility == USELESS
        else tuple(cost(m, judged.get(m.name, metrics[m.name])) for m in objectives)
    )
    margins = {str(constraint): _violation(constraint, metrics, infeasibility) for constraint in constraints}
    return Observation(params, costs, {"unfit": infeasibility} | margins)


def _violation(constraint: Constraint, metrics: Metrics, infeasibility: float) -> float:
    if constraint.key not in metrics and infeasibility != FEASIBLE:
        return 0.0
    # With the room to spare as well, a Gaussian process can tell how near to a bound it may go.
    return constraint.violation(metrics) or -abs(metrics[constraint.key] - constraint.bound)


def truncate_history(observations: Sequence[Observation], most: int) -> list[Observation]:
    """Of too many lessons: the running ones, the better half by Pareto rank, and then the latest."""
    if len(observations) <= most:
        return list(observations)
    # Latest first, so that ties go to the latest.
    scored = [i for i in reversed(range(len(observations))) if observations[i].costs is not None]
    excess = [sum(max(value, 0) for value in (observations[i].violations or {}).values()) for i in scored]
    ranks = np.zeros(len(scored))
    if feasible := [place for place, value in enumerate(excess) if value == 0]:
        ranks[feasible] = _ranks(np.array([observations[scored[place]].costs for place in feasible]))
    kept = {scored[place] for place in np.lexsort(np.array([ranks, excess]))[: most // 2]}
    kept |= {i for i, observation in enumerate(observations) if not observation.finished}
    latest = [i for i in reversed(range(len(observations))) if i not in kept]
    return [observations[i] for i in sorted([*kept, *latest[: max(most - len(kept), 0)]])]


def _ranks(costs: np.ndarray) -> np.ndarray:
    return costs[:, 0] if costs.shape[1] == 1 else moocore.pareto_rank(costs)


def as_trials(
    observations: Sequence[Observation], distributions: Mapping[str, BaseDistribution], objectives: int
) -> list[FrozenTrial]:
    """Optuna's trials, for a study that minimises every objective. Number 0 is left for the one to come."""
    # Useless counts as the worst seen. The worst possible would flatten all else for a Gaussian process.
    seen = [observation.costs for observation in observations if observation.costs] or [(1.0,) * objectives]
    worst = np.max(seen, axis=0).tolist()
    # A Gaussian process is fitted to each constraint, which is wasted on one that nothing has broken.
    broken = {
        name
        for observation in observations
        for name, value in (observation.violations or {}).items()
        if value > 0
    }
    trials = []
    for number, observation in enumerate(observations, 1):
        # Made directly, since `create_trial` would check every value again.
        trial = FrozenTrial(
            number=number,
            trial_id=number,
            state=TrialState.COMPLETE if observation.finished else TrialState.RUNNING,
            params=observation.params,
            distributions={name: distributions[name] for name in observation.params},
            value=None,
            values=(observation.costs or worst) if observation.finished else None,
            datetime_start=None,
            datetime_complete=None,
            user_attrs={},
            system_attrs={},
            intermediate_values={},
        )
        for name, value in (observation.violations or {}).items():
            if name in broken:
                trial.set_constraint(name, value)
        trials.append(trial)
    return trials
