"""Optuna's samplers, each set up to learn from a history that it is shown afresh for every suggestion."""

from collections.abc import Callable, Container
from dataclasses import dataclass
from typing import Any

import numpy as np
import optuna
from optuna.samplers import BaseSampler, GPSampler, NSGAIISampler, RandomSampler, TPESampler
from optuna.storages import InMemoryStorage
from optuna.trial import FrozenTrial, TrialState

STARTUP_TRIALS = 10
"""Until this many finished trials have taught something, every sampler draws at random."""
_CANDIDATES = 128
_PARENTS = 8
_MUTATION_SPREADS = (0.2, 0.15, 0.1, 0.05, 0.03, 0.01)


@dataclass(frozen=True)
class Sampler:
    build: Callable[[int], BaseSampler]
    """From a seed."""
    history_size: int
    """How many trials it is shown, so that a suggestion costs the same however long the study."""
    flat: bool = False
    """Whether it models only the settings that every trial has, and would draw the others at random."""
    tries: int = 1
    """How often it may suggest a point already tried, before a random one is taken."""


class _SteadyNSGAII(NSGAIISampler):
    """Breeds each trial from the best of all finished ones, so no generation has to be stored or awaited."""

    def get_trial_generation(self, study: optuna.Study, trial: FrozenTrial) -> int:
        return 1

    def get_population(self, study: optuna.Study, generation: int) -> list[FrozenTrial]:
        return study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])


class _BriefGP(GPSampler):
    """Maximises the acquisition by a few rounds of mutation, each scored as one batch.

    Optuna's own search takes one discrete setting at a time, which costs more than training a small trial.
    """

    def _optimize_acqf(self, acqf: Any, best_params: np.ndarray | None) -> np.ndarray:
        space, rng = acqf.search_space, self._rng.rng
        points = space.sample_normalized_params(2 * _CANDIDATES, rng)
        points = points if best_params is None else np.vstack([best_params, points])
        values = acqf.eval_acqf_no_grad(points)
        for spread in _MUTATION_SPREADS:
            children = points[rng.choice(np.argsort(-values, kind="stable")[:_PARENTS], _CANDIDATES)]
            smooth = children[:, space.continuous_indices]
            children[:, space.continuous_indices] = rng.normal(smooth, spread).clip(0, 1)
            redrawn = rng.random(children.shape) < 1 / (1 + space.dim)
            children[redrawn] = space.sample_normalized_params(_CANDIDATES, rng)[redrawn]
            points = np.vstack([points, children])
            values = np.concatenate([values, acqf.eval_acqf_no_grad(children)])
        return np.asarray(points[values.argmax()])


def _tpe(seed: int) -> BaseSampler:
    # Settings work together (a narrow h needs fast adversaries), so they are modelled jointly.
    return TPESampler(seed=seed, n_startup_trials=STARTUP_TRIALS, multivariate=True, group=True)


def _gp(seed: int) -> BaseSampler:
    return _BriefGP(seed=seed, n_startup_trials=STARTUP_TRIALS)


def _nsga2(seed: int) -> BaseSampler:
    # Optuna's population of 50 would leave a study of the usual length random nearly to its end.
    return _SteadyNSGAII(seed=seed, population_size=STARTUP_TRIALS)


SAMPLERS = {
    "tpe": Sampler(_tpe, history_size=200),
    "gp": Sampler(_gp, history_size=120, flat=True),
    "nsga2": Sampler(_nsga2, history_size=200, flat=True, tries=10),
    "random": Sampler(RandomSampler, history_size=0),
}


class _Shown(InMemoryStorage):
    """Lists the given trials after its own. Adding them would copy each, at twice a suggestion's cost."""

    def __init__(self, trials: list[FrozenTrial]) -> None:
        super().__init__()
        self._shown = trials

    def get_all_trials(
        self, study_id: int, deepcopy: bool = True, states: Container[TrialState] | None = None
    ) -> list[FrozenTrial]:
        shown = [trial for trial in self._shown if states is None or trial.state in states]
        return super().get_all_trials(study_id, deepcopy, states) + shown


def study_of(trials: list[FrozenTrial], sampler: BaseSampler, objectives: int) -> optuna.Study:
    """A study in memory that minimises every objective, to be asked once."""
    return optuna.create_study(storage=_Shown(trials), sampler=sampler, directions=["minimize"] * objectives)
