"""Optuna's suggestions. Each is a function of the seed, the trial's number and the history alone."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.samplers import BaseSampler, RandomSampler

from fairfront.core.pareto import Constraint, with_attributes
from fairfront.core.recommendation import Skill
from fairfront.core.tasks import Outcome
from fairfront.search.observations import (
    FEASIBLE,
    PRUNED,
    USELESS,
    Observation,
    as_trials,
    finished_observation,
    truncate_history,
)
from fairfront.search.repeats import by_setting
from fairfront.search.samplers import ENOUGH_STARTS, SAMPLERS, STARTUP_TRIALS, study_of, users_sampler
from fairfront.spec.enqueued import filled_in, still_due
from fairfront.spec.grid import GRID, build_grid
from fairfront.store.record import quiet_optuna
from fairfront.store.schema import TrialPlan, TrialRecord
from fairfront_spaces.parameters import Choice, Fixed, Range, Value
from fairfront_spaces.space import Params, Space
from fairfront_train.metrics import Metric
from fairfront_train.settings import effective
from fairfront_train.user_code.source import Source, explained

_TRIES_FOR_NEW_PARAMS = 20
_SEED_PURPOSES = (
    "suggest",
    "train",
    "retrain",
    "references",
    "dormant",
    "trees",
    "plain_trees",
    "fair_trees",
    "incumbent",
    "proxies",
    "repair",
)


def derived_seed(seed: int, purpose: str, number: int = 0, repeat: int = 0) -> int:
    """Independent streams, so that no choice depends on how many were made before it."""
    sequence = np.random.SeedSequence(seed, spawn_key=(_SEED_PURPOSES.index(purpose), number, repeat))
    return int(sequence.generate_state(1)[0] >> 1)


class Searcher:
    def __init__(
        self,
        space: Space,
        objectives: list[Metric],
        constraints: list[Constraint],
        seed: int,
        skill: Skill,
        sampler: str | Source = "tpe",
        repeats: int = 1,
        enqueue: Sequence[Params] = (),
    ) -> None:
        self._space = space
        self._objectives = objectives
        self._constraints = constraints
        self._seed = seed
        self._skill = skill
        self._repeats, self._enqueue = repeats, enqueue
        self._grid = build_grid(space, repeats) if sampler == GRID else None
        # A grid asks no sampler.
        self._sampler = (
            users_sampler(sampler)
            if isinstance(sampler, Source)
            else SAMPLERS["random" if self._grid else sampler]
        )
        self._distributions = {
            name: _distribution(parameter.domain)
            for name, parameter in space.parameters.items()
            if not isinstance(parameter.domain, Fixed)
        }
        initial = space.initial_trials()
        self._has_starts = sum(name is None for name, _ in initial) >= ENOUGH_STARTS
        self.first_trials = len(initial) * repeats if self._has_starts else STARTUP_TRIALS
        """How many trials are chosen without any results."""
        self._known: dict[int, tuple[object, Observation | None]] = {}

    def awaits_starts(self, history: Sequence[TrialRecord]) -> bool:
        """Whether the next trial would be a random one, only because the starts have not ended."""
        enqueued = [own.plan.params for own in history if own.plan.origin == "enqueued"]
        is_next = self._has_starts and len(history) - len(enqueued) == self.first_trials and not self._grid
        is_next = is_next and not still_due(self._enqueue, enqueued[:: self._repeats])
        running = (own.outcome is None and not own.plan.baseline for own in history)
        return bool(is_next and self._sampler.history_size and any(running))

    def plan(self, history: Sequence[TrialRecord]) -> TrialPlan:
        """The trial that follows the history. The repeats of one setting follow each other."""
        if len(history) % self._repeats:
            last = history[-1].plan
            return TrialPlan(len(history), last.params, last.baseline, origin=last.origin)
        return replace(self._next_setting(by_setting(history, self._repeats)), number=len(history))

    def _next_setting(self, history: Sequence[TrialRecord]) -> TrialPlan:
        number, initial_trials = len(history), self._space.initial_trials()
        tried = [recorded.plan.params for recorded in history]
        # A baseline is looked for by name, since a study that is widened may gain one.
        begun = {recorded.plan.baseline for recorded in history}
        for baseline, params in initial_trials:
            if baseline is not None and baseline not in begun:
                return TrialPlan(number, params, baseline, origin="baseline")
        if self._grid:
            return TrialPlan(number, self._grid.untried(tried)[0], origin="sampler")
        enqueued = [recorded.plan.params for recorded in history if recorded.plan.origin == "enqueued"]
        for entry in still_due(self._enqueue, enqueued):
            return TrialPlan(number, filled_in(entry, self._space), origin="enqueued")
        for baseline, params in initial_trials[number - len(enqueued) :][:1]:
            if baseline is None and params not in tried:
                return TrialPlan(number, params, origin="start")
        trained = [effective(self._space.defaults | params) for params in tried]
        with quiet_optuna():
            observations = self._observations(history)
            needed = 0 if self._sampler.is_own else ENOUGH_STARTS if self._has_starts else STARTUP_TRIALS
            tries = self._sampler.tries * (sum(each.finished for each in observations) >= needed)
            for repeat in range(_TRIES_FOR_NEW_PARAMS):
                seed = derived_seed(self._seed, "suggest", number, repeat)
                # In a small discrete space a sampler keeps returning to its best point.
                if repeat < tries:
                    trial = self._ask(self._sampler.build(seed), observations)
                else:
                    trial = self._ask(RandomSampler(seed))
                with explained("Your sampler failed") if self._sampler.is_own else nullcontext():
                    params = self._space.sample(partial(_suggest, trial))
                if effective(self._space.defaults | params) not in trained:
                    break
        return TrialPlan(number, params, origin="sampler")

    def distributions(self, params: Params) -> dict[str, BaseDistribution]:
        """Optuna's description of the searched parameters whose values lie within the space."""
        return {
            name: distribution
            for name, distribution in self._distributions.items()
            if name in params and self._space.parameters[name].domain.nearest(params[name]) == params[name]
        }

    def _ask(self, sampler: BaseSampler, observations: Sequence[Observation] = ()) -> optuna.Trial:
        objectives = len(self._objectives)
        return study_of(
            as_trials(observations, self._distributions, objectives),
            sampler,
            objectives,
            copied=self._sampler.is_own,
        ).ask()

    def _observations(self, history: Sequence[TrialRecord]) -> list[Observation]:
        if not self._sampler.history_size:
            return []
        # On a task that nothing has learnt yet, a model near chance is all there is to go by.
        needs_skill = any(self._has_skill(recorded.outcome) for recorded in history)
        observations = []
        for recorded in history:
            number, source = recorded.plan.number, (recorded.plan.params, recorded.outcome, needs_skill)
            if number not in self._known or self._known[number][0] != source:
                self._known[number] = source, self._observation(recorded, needs_skill)
            if observation := self._known[number][1]:
                observations.append(observation)
        return truncate_history(observations, self._sampler.history_size)

    def _has_skill(self, outcome: Outcome | None) -> bool:
        if outcome is None or not outcome.scores:
            return False
        return not self._skill.near_chance(outcome.scores["dev"]["metrics"])

    def _observation(self, recorded: TrialRecord, needs_skill: bool) -> Observation | None:
        """A trial that failed, was pruned or has no skill counts as infeasible."""
        outcome = recorded.outcome
        # A trial from before the space was changed stands at the nearest point of today's.
        params = self._space.nearest(recorded.plan.params)
        settings = self._space.defaults | recorded.plan.params
        is_outside = self._space.defaults | params != settings
        if (recorded.plan.baseline and is_outside) or (outcome and outcome.infrastructure_failure):
            # A baseline outside the space, or a lost machine, says nothing about any point within it.
            return None
        # No choice is nearest to one that has been dropped, so its trial speaks only of the other settings.
        searched = {
            name: params[name]
            for name, distribution in self.distributions(params).items()
            if params[name] == settings[name] or not isinstance(distribution, CategoricalDistribution)
        }
        if self._sampler.flat:
            searched = self._with_dormant(searched, recorded.plan.number)
        if outcome is None:
            return Observation(searched)
        if outcome.pruned:
            metrics, infeasibility = outcome.intermediate_metrics[-1], PRUNED
            if any(objective.name not in metrics for objective in self._objectives):
                # It was pruned for the sake of other objectives than today's.
                return None
        elif outcome.failure is not None:
            metrics, infeasibility = {}, USELESS
        else:
            dev = outcome.scores["dev"]
            useless = dev["one_class"] or (needs_skill and not self._has_skill(outcome))
            metrics = with_attributes(dev["metrics"], dev.get("by_attribute", {}))
            is_measured = all(objective.name in metrics for objective in self._objectives)
            infeasibility = FEASIBLE if is_measured and not useless else USELESS
        judged = outcome.scores.get("dev", {}).get("judged", {}).get("metrics", {})
        return finished_observation(
            searched, metrics, judged, infeasibility, self._objectives, self._constraints
        )

    def _with_dormant(self, searched: Params, number: int) -> Params:
        """With a random value for each setting whose condition fails, as any would have done the same."""
        if len(searched) == len(self._distributions):
            return searched
        trial = self._ask(RandomSampler(derived_seed(self._seed, "dormant", number)))
        domains = {name: parameter.domain for name, parameter in self._space.parameters.items()}
        return {
            name: searched[name] if name in searched else _suggest(trial, name, domain)
            for name, domain in domains.items()
            if not isinstance(domain, Fixed)
        }


def _suggest(trial: optuna.Trial, name: str, domain: Range | Choice) -> Value:
    if isinstance(domain, Choice):
        return trial.suggest_categorical(name, domain.choices)
    if domain.integer:
        step = int(domain.step or 1)
        return trial.suggest_int(name, int(domain.low), int(domain.high), step=step, log=domain.log)
    return trial.suggest_float(name, domain.low, domain.high, step=domain.step, log=domain.log)


def _distribution(domain: Range | Choice) -> BaseDistribution:
    if isinstance(domain, Choice):
        return CategoricalDistribution(domain.choices)
    if domain.integer:
        return IntDistribution(int(domain.low), int(domain.high), log=domain.log, step=int(domain.step or 1))
    return FloatDistribution(domain.low, domain.high, log=domain.log, step=domain.step)
