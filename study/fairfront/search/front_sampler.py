"""An Optuna sampler that fills a front's holes, and pushes its ends outwards.

It tries places between, beyond and around the front's trials, and takes the one with the largest expected
gain in hypervolume. Optuna's `GPSampler` searches the whole space for it, which takes longer than a trial.
"""

from typing import Any

import moocore
import numpy as np
import optuna
from numpy.typing import NDArray
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.samplers import BaseSampler, RandomSampler
from optuna.search_space import intersection_search_space
from optuna.trial import FrozenTrial, TrialState
from scipy.special import ndtr

from fairfront.search.surrogate import Floats, Surrogate

_CANDIDATES, _PROBES = 192, 384
# A setting is sometimes drawn afresh, or one lucky trial would hold the search in its neighbourhood.
_JITTER, _AFRESH, _OTHER_CHOICE = 0.12, 0.2, 0.25
# As a share of each objective's usual range: how far beyond the front a gain is looked for.
_BEYOND = 0.12
# The usual range is at least this share of the whole, since half of the trials may tie for the best.
_LEAST_USUAL = 0.05
# An objective that varies by a point or two must not count as much as one that varies by twenty.
_LEAST_BEHIND, _MOST_SPANS = 0.5, 50


class _Scale:
    """Squeezes the worst costs, so that a few collapsed trials do not hide how the good ones differ."""

    def __init__(self, costs: Floats) -> None:
        self._least = costs.min(0)
        middle = np.median(costs, axis=0) - self._least
        self.usual = np.maximum(2 * middle, _LEAST_USUAL * np.ptp(costs, axis=0)).clip(1e-9)

    def of(self, costs: Floats) -> Floats:
        return np.arcsinh(2 * (costs - self._least) / self.usual)

    def back(self, figures: Floats) -> Floats:
        return self._least + np.sinh(figures) * self.usual / 2


class FrontSampler(BaseSampler):
    """Every objective is minimised."""

    def __init__(self, seed: int) -> None:
        self._rng, self._random = np.random.default_rng(seed), RandomSampler(seed)

    def infer_relative_search_space(
        self, study: optuna.Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        found = intersection_search_space(study.get_trials(deepcopy=False, states=[TrialState.COMPLETE]))
        return {name: distribution for name, distribution in found.items() if not distribution.single()}

    def sample_independent(
        self, study: optuna.Study, trial: FrozenTrial, param_name: str, param_distribution: BaseDistribution
    ) -> Any:
        return self._random.sample_independent(study, trial, param_name, param_distribution)

    def sample_relative(
        self, study: optuna.Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        if not search_space:
            return {}
        shown = [own for own in study.get_trials(deepcopy=False) if search_space.keys() <= own.params.keys()]
        ended = [own for own in shown if own.state == TrialState.COMPLETE]
        running = [own for own in shown if own.state == TrialState.RUNNING]
        rows = [[_place(search_space[n], own.params[n]) for n in search_space] for own in ended + running]
        places = np.array(rows)
        choices = np.array([len(getattr(own, "choices", ())) for own in search_space.values()])
        costs = np.array([own.values for own in ended])
        margins = np.array([[own.constraints[name] for name in ended[0].constraints] for own in ended])
        excess = margins.clip(0).sum(1)
        is_best = excess == excess.min()
        is_best[is_best] = moocore.is_nondominated(np.c_[costs, costs][is_best], keep_weakly=True)
        candidates = self._candidates(places[: len(ended)], is_best, choices)
        surrogate = Surrogate(places, len(ended), choices > 0, self._rng)
        asked = np.r_[candidates, places[len(ended) :]]
        figures = np.c_[(scale := _Scale(costs)).of(costs), margins]
        means, spreads = np.stack([surrogate.predict(own, asked) for own in figures.T], 2)
        count, goals = len(candidates), costs.shape[1]
        gains = ndtr(-means[:count, goals:] / spreads[:count, goals:]).prod(1)
        if not excess.min():
            # A running trial is taken to give what is expected of it.
            front = np.r_[costs[is_best], scale.back(means[count:, :goals])]
            probes, volumes = self._unbeaten(front, np.ptp(costs, axis=0).clip(1e-9), scale.usual)
            leads = scale.of(probes) - means[:count, None, :goals]
            beaten = ndtr(leads / spreads[:count, None, :goals]).prod(2)
            gains *= beaten @ volumes
        chosen = zip(search_space.items(), candidates[gains.argmax()], strict=True)
        return {name: _value(distribution, place) for (name, distribution), place in chosen}

    def _candidates(self, places: Floats, is_best: NDArray[np.bool_], choices: NDArray[np.int_]) -> Floats:
        """Each starts from a trial of the front, and moves towards another trial or away from it."""
        rng, shape = self._rng, (_CANDIDATES, len(choices))
        near, far = rng.choice(places[is_best], _CANDIDATES), rng.choice(places, _CANDIDATES)
        moved = rng.normal(near + rng.uniform(-0.5, 0.5, (_CANDIDATES, 1)) * (far - near), _JITTER)
        # Mirrored at the ends, where clipping would give the same value again and again.
        moved = np.where(rng.random(shape) < _AFRESH, rng.random(shape), 1 - np.abs(1 - moved % 2))
        chosen = np.where(rng.random(shape) < _OTHER_CHOICE, rng.integers(choices.clip(1), size=shape), near)
        return np.where(choices > 0, chosen, moved)

    def _unbeaten(self, front: Floats, span: Floats, usual: Floats) -> tuple[Floats, Floats]:
        """Random costs that the front does not beat, each with the volume that it stands for.

        On each axis a third of them stand for all that lies behind the front, where nothing varies.
        """
        low, high = front.min(0) - _BEYOND * usual, front.max(0) + _BEYOND * usual
        probes = self._rng.uniform(low, high, (4 * _PROBES, len(span)))
        is_behind = self._rng.random(probes.shape) < 1 / 3
        probes = np.where(is_behind, high + span / 2, probes)
        behind = np.maximum(span, np.minimum(_MOST_SPANS * span, _LEAST_BEHIND))
        volumes = np.where(is_behind, 2 * behind, high - low).prod(1)
        kept = np.flatnonzero(~(front[:, None] <= probes).all(2).any(0))[:_PROBES]
        return probes[kept], volumes[kept]


def _value(distribution: BaseDistribution, place: float) -> Any:
    if isinstance(distribution, CategoricalDistribution):
        return distribution.choices[int(place)]
    assert isinstance(distribution, FloatDistribution | IntDistribution)
    low, high, step, place = distribution.low, distribution.high, distribution.step, float(place)
    value = low * (high / low) ** place if distribution.log else low + (high - low) * place
    return min(max(low + round((value - low) / step) * step if step else value, low), high)


def _place(distribution: BaseDistribution, value: Any) -> float:
    """From 0 to 1 on a range's own scale, or the number of a choice."""
    if isinstance(distribution, CategoricalDistribution):
        return distribution.choices.index(value)
    assert isinstance(distribution, FloatDistribution | IntDistribution)
    ends = np.array([distribution.low, distribution.high, value])
    low, high, value = np.log(ends) if distribution.log else ends
    return float((value - low) / (high - low))
