"""Sets up a Tuner whose searcher, scheduler and callback all defer to the relay."""

import math
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler, TrialScheduler
from ray.tune.search import Searcher

from fairfront.errors import StudyError
from fairfront.execution.devices import expected_pack
from fairfront.execution.executor import Fatal, Notice, WorkerSetup
from fairfront.execution.tune.cluster import Cluster
from fairfront.execution.tune.environment import Placement, forget_aws_keys
from fairfront.execution.tune.nodes import Requirements
from fairfront.execution.tune.relay import Relay
from fairfront.execution.tune.trainable import JobRunner
from fairfront.system.channel import Channel
from fairfront_train.errors import InputError


class _Relayed:
    """Tune pickles these parts for a restore that we never use, and a relay cannot be pickled."""

    def __init__(self, relay: Relay) -> None:
        super().__init__()
        self._relay = relay

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name != "_relay"}


class _Searcher(_Relayed, Searcher):
    def suggest(self, trial_id: str) -> dict[str, str] | None:
        return self._relay.suggest(trial_id)

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """The callback passes endings on, since a searcher is not told why a trial failed."""

    def save(self, checkpoint_path: str) -> None:
        Path(checkpoint_path).touch()


class _Scheduler(_Relayed, FIFOScheduler):
    def choose_trial_to_run(self, tune_controller: Any) -> Trial | None:
        heir = self._relay.take_heir()
        return next((trial for trial in tune_controller.get_live_trials() if trial.trial_id == heir), None)

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        return str(
            TrialScheduler.STOP if self._relay.should_stop(trial.trial_id) else TrialScheduler.CONTINUE
        )


class _Callback(_Relayed, tune.Callback):
    def on_trial_start(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        self._relay.began(trial.trial_id)

    def on_trial_result(
        self, iteration: int, trials: list[Trial], trial: Trial, result: dict[str, Any], **info: Any
    ) -> None:
        self._relay.reported(trial.trial_id, result)

    def on_trial_complete(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        self._relay.completed(trial.trial_id)
        # Tune holds every trial to the end, and the driver records this one.
        trial.last_result.pop("outcome", None)

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        self._relay.failed(trial.trial_id, trial.error_file)


def _card_bytes(setup: WorkerSetup, placement: Placement) -> float:
    """A worker's own copy of the data, and the largest trial. Text or a module may fill a card."""
    if not setup.packs:
        return math.inf
    data = setup.dataset.train.features.nbytes + setup.dataset.dev.features.nbytes
    return data + max((need.on_cpu for need in placement.needs.needs), default=0)


def serve(driver: Channel, scratch: Path) -> None:
    """Runs until the driver ends this process."""
    setup, placement = driver.receive()
    try:
        requirements = Requirements.of_driver(setup.storage)
        cluster = Cluster(placement, scratch, card_bytes=_card_bytes(setup, placement))
        cluster.check(requirements, lambda text: driver.send(Notice(text)))
    except (InputError, StudyError) as error:
        driver.send(Fatal(error))
        return
    forget_aws_keys()
    trainable = tune.with_parameters(
        JobRunner,
        shared=setup,
        requirements=requirements,
        resources=cluster.resources_per_trial,
        usual_pack=expected_pack(placement.trials, cluster.slots()),
    )
    relay = Relay(driver, cluster, setup.stall_limit, packs=setup.packs)
    # The object store now holds the data, once for every worker on a node.
    del setup
    tune.Tuner(
        tune.with_resources(trainable, cluster.resources_per_trial),
        tune_config=tune.TuneConfig(
            search_alg=_Searcher(relay),
            scheduler=_Scheduler(relay),
            num_samples=-1,
            reuse_actors=True,
            trial_dirname_creator=lambda trial: trial.trial_id,
        ),
        run_config=tune.RunConfig(
            name="tune",
            storage_path=str(scratch),
            verbose=0,
            callbacks=[_Callback(relay)],
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
        ),
    ).fit()
