"""Optuna's samplers, each set up to learn from a history that it is shown afresh for every suggestion."""

from collections.abc import Callable, Container
from dataclasses import dataclass

import optuna
from optuna.samplers import BaseSampler, GPSampler, NSGAIISampler, RandomSampler, TPESampler
from optuna.storages import InMemoryStorage
from optuna.trial import FrozenTrial, TrialState

from fairfront.search.front_sampler import FrontSampler
from fairfront_train.errors import InputError
from fairfront_train.user_code.source import Source, explained

STARTUP_TRIALS = 10
"""Until this many trials have ended within the space, every sampler draws at random."""
ENOUGH_STARTS = 4
"""A space with this many starts needs no random trials."""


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
    is_own: bool = False
    """Whether it is a user's, which decides for itself how to begin, and may use all of Optuna's storage."""


def users_sampler(source: Source) -> Sampler:
    def build(seed: int) -> BaseSampler:
        with explained(f"The sampler {source} failed"):
            if not isinstance(built := source.load()(seed), BaseSampler):
                raise InputError(f"{source} must return an Optuna sampler, not {built!r:.80}.")
        return built

    return Sampler(build, history_size=200, flat=True, tries=10, is_own=True)


class _SteadyNSGAII(NSGAIISampler):
    """Breeds each trial from the best of all finished ones, so no generation has to be stored or awaited."""

    def get_trial_generation(self, study: optuna.Study, trial: FrozenTrial) -> int:
        return 1

    def get_population(self, study: optuna.Study, generation: int) -> list[FrozenTrial]:
        return study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])


def _tpe(seed: int) -> BaseSampler:
    # Settings work together (a narrow h needs fast adversaries), so they are modelled jointly.
    return TPESampler(seed=seed, n_startup_trials=ENOUGH_STARTS, multivariate=True, group=True)


def _gp(seed: int) -> BaseSampler:
    return GPSampler(seed=seed, n_startup_trials=ENOUGH_STARTS)


def _nsga2(seed: int) -> BaseSampler:
    # Optuna's population of 50 would leave a study of the usual length random nearly to its end.
    return _SteadyNSGAII(seed=seed, population_size=STARTUP_TRIALS)


SAMPLERS = {
    "front": Sampler(FrontSampler, history_size=80, flat=True, tries=10),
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


def study_of(
    trials: list[FrozenTrial], sampler: BaseSampler, objectives: int, *, copied: bool = False
) -> optuna.Study:
    """A study in memory that minimises every objective, to be asked once."""
    storage = InMemoryStorage() if copied else _Shown(trials)
    study = optuna.create_study(storage=storage, sampler=sampler, directions=["minimize"] * objectives)
    for trial in trials if copied else ():
        own = {
            name: getattr(trial, name)
            for name in ("state", "values", "params", "distributions", "system_attrs")
        }
        study.add_trial(optuna.trial.create_trial(**own))
    return study
