"""Keeps Tune from throwing away actors, each of which takes seconds to import torch.

By itself Tune keeps one idle actor at most, and ends an actor that is still starting whenever another falls
idle. It has no option for either, so this reaches into its controller, and does nothing if that has changed.
"""

import time
from typing import Any

from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler

_INTERNALS = ("_actor_cache", "_actor_manager", "_trial_to_actor", "_resetting_trials")
_EVERY_ACTOR = 1_000_000
# After so long with no task ending, a new actor costs little beside a task, and a cluster may scale down.
_LONGEST_IDLE_SECONDS = 120


class ActorKeeper(FIFOScheduler):
    def __init__(self) -> None:
        super().__init__()
        self._controller: Any = None
        self._waiting: list[Trial] = []
        self._kept: Any = None
        self._kept_until = 0.0

    def __getstate__(self) -> dict[str, Any]:
        return {}

    def had_idle_actor(self, trial: Trial) -> bool:
        """Whether the trial was still being handed to an idle actor, whose death nobody would have seen."""
        return self._controller is not None and trial in self._controller._resetting_trials

    def on_trial_add(self, tune_controller: Any, trial: Trial) -> None:
        self._waiting.append(trial)

    def on_trial_complete(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> None:
        if not all(hasattr(tune_controller, name) for name in _INTERNALS):
            return
        self._controller = tune_controller
        self._kept_until = time.monotonic() + _LONGEST_IDLE_SECONDS
        if self._kept is None:
            self._kept = trial.placement_group_factory
            tune_controller._actor_cache.increase_max(self._kept, _EVERY_ACTOR)

    def choose_trial_to_run(self, tune_controller: Any) -> Trial | None:
        """Who gets the next idle actor: the oldest trial that has none of its own on the way."""
        if self._kept is not None and time.monotonic() > self._kept_until:
            self._controller._actor_cache.decrease_max(self._kept, _EVERY_ACTOR)
            self._kept = None
        self._waiting = [trial for trial in self._waiting if trial.status == Trial.PENDING]
        return next((trial for trial in self._waiting if not self._has_actor(trial)), None)

    def _has_actor(self, trial: Trial) -> bool:
        actor = self._controller and self._controller._trial_to_actor.get(trial)
        return bool(actor and self._controller._actor_manager.is_actor_started(actor))
