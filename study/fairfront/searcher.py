"""Optuna's suggestions. Each is a function of the seed, the trial's number and the history alone."""

from collections.abc import Sequence

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState

from fairfront.pareto import Limit
from fairfront.record import Entry, Plan, directions, quiet_optuna
from fairfront.results import near_chance
from fairfront.tasks import Outcome
from fairfront_spaces.parameters import Choice, Fixed, Range, Value
from fairfront_spaces.space import Params, Space
from fairfront_train.scores import HIGHER_IS_BETTER

_TRIES_FOR_NEW_PARAMS = 20
_SEED_PURPOSES = ("suggest", "train", "retrain", "references")


def derived_seed(seed: int, purpose: str, number: int = 0, repeat: int = 0) -> int:
    """Independent streams, so that no choice depends on how many were made before it."""
    sequence = np.random.SeedSequence(seed, spawn_key=(_SEED_PURPOSES.index(purpose), number, repeat))
    return int(sequence.generate_state(1)[0] >> 1)


class Searcher:
    def __init__(
        self, space: Space, objectives: list[str], limits: list[Limit], seed: int, classes: int
    ) -> None:
        self._space = space
        self._objectives = objectives
        self._limits = limits
        self._seed = seed
        self._classes = classes

    def plan(self, history: Sequence[Entry]) -> Plan:
        """The trial that follows the history."""
        number, openings = len(history), self._space.openings()
        if number < len(openings):
            baseline, params = openings[number]
            return Plan(number, params, baseline)
        tried = [entry.plan.params for entry in history]
        with quiet_optuna():
            study = self._study(history)
            for repeat in range(_TRIES_FOR_NEW_PARAMS):
                seed = derived_seed(self._seed, "suggest", number, repeat)
                # In a small discrete space TPE keeps returning to its best point.
                study.sampler = optuna.samplers.RandomSampler(seed) if repeat else _sampler(seed)
                if (params := self._sample(study.ask())) not in tried:
                    break
        return Plan(number, params)

    def distributions(self, params: Params) -> dict[str, BaseDistribution]:
        """Optuna's description of the searched parameters whose values lie within the space."""
        domains = {name: parameter.domain for name, parameter in self._space.parameters.items()}
        return {
            name: _distribution(domain)
            for name, domain in domains.items()
            if name in params
            and not isinstance(domain, Fixed)
            and domain.nearest(params[name]) == params[name]
        }

    def _sample(self, trial: optuna.Trial) -> Params:
        def choose(name: str, domain: Range | Choice) -> Value:
            if isinstance(domain, Choice):
                return trial.suggest_categorical(name, domain.choices)
            if domain.integer:
                step = int(domain.step or 1)
                return trial.suggest_int(name, int(domain.low), int(domain.high), step=step, log=domain.log)
            return trial.suggest_float(name, domain.low, domain.high, step=domain.step, log=domain.log)

        return self._space.sample(choose)

    def _study(self, history: Sequence[Entry]) -> optuna.Study:
        study = optuna.create_study(directions=directions(self._objectives))
        # On a task that nothing has learnt yet, a model near chance is all there is to go by.
        needs_skill = any(self._has_skill(entry.outcome) for entry in history)
        study.add_trials(lesson for entry in history if (lesson := self._lesson(entry, needs_skill)))
        return study

    def _has_skill(self, outcome: Outcome | None) -> bool:
        if outcome is None or outcome.failure is not None:
            return False
        return not near_chance(outcome.scores["dev"]["metrics"], self._classes)

    def _lesson(self, entry: Entry, needs_skill: bool) -> FrozenTrial | None:
        """What a trial teaches the sampler. A failure or a model with no skill counts as infeasible."""
        outcome = entry.outcome
        params = self._space.nearest(entry.plan.params)
        defaults = self._space.defaults
        if defaults | params != defaults | entry.plan.params or (outcome and outcome.blameless):
            # A baseline outside the space, or a lost machine, says nothing about any point within it.
            return None
        distributions = self.distributions(params)
        searched = {name: params[name] for name in distributions}
        if outcome is None:
            return optuna.trial.create_trial(
                state=TrialState.RUNNING, params=searched, distributions=distributions
            )
        if outcome.failure is None:
            metrics, useless = outcome.scores["dev"]["metrics"], outcome.scores["dev"]["one_class"]
            useless = useless or (needs_skill and not self._has_skill(outcome))
        else:
            metrics, useless = {name: float(name not in HIGHER_IS_BETTER) for name in self._objectives}, True
        return optuna.trial.create_trial(
            params=searched,
            distributions=distributions,
            values=[metrics[name] for name in self._objectives],
            constraints={"useless": float(useless)}
            | {str(lim): lim.shortfall(metrics) for lim in self._limits},
        )


def _sampler(seed: int) -> optuna.samplers.BaseSampler:
    # Settings work together (a narrow h needs fast adversaries), so they are modelled jointly.
    return optuna.samplers.TPESampler(seed=seed, multivariate=True, group=True)


def _distribution(domain: Range | Choice) -> BaseDistribution:
    if isinstance(domain, Choice):
        return CategoricalDistribution(domain.choices)
    if domain.integer:
        return IntDistribution(int(domain.low), int(domain.high), log=domain.log, step=int(domain.step or 1))
    return FloatDistribution(domain.low, domain.high, log=domain.log, step=domain.step)
