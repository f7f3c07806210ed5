"""Joins Ray Tune to the driver: tasks go in as suggestions, and outcomes come back as events."""

import json
import time
from collections import deque
from dataclasses import asdict
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.search import Searcher

from fairfront.core.tasks import Outcome, Task
from fairfront.errors import StudyError
from fairfront.execution.messages import Capacity, Done, Event, Fatal, Lost, Notice, Setup
from fairfront.execution.tune.actors import ActorKeeper
from fairfront.execution.tune.cluster import Cluster
from fairfront.execution.tune.nodes import Requirements
from fairfront.execution.tune.trainable import TaskRunner
from fairfront.execution.tune.transfer import receive_large
from fairfront_train.errors import InputError

_SECONDS_BETWEEN_COUNTS = 2.0
_LONGEST_REASON = 500


class Relay:
    def __init__(self, driver: Connection, cluster: Cluster) -> None:
        self._driver = driver
        self._cluster = cluster
        self._waiting: deque[Task] = deque()
        self._tasks: dict[str, Task] = {}
        self.keeper = ActorKeeper()
        self._room = 0
        self._next_count = 0.0

    def suggest(self, trial_id: str) -> dict[str, str] | None:
        if time.monotonic() >= self._next_count:
            self._next_count = time.monotonic() + _SECONDS_BETWEEN_COUNTS
            if (room := self._cluster.room()) != self._room:
                self._room = room
                self.tell(Capacity(room))
        if not self._waiting:
            return None
        task = self._waiting.popleft()
        self._tasks[trial_id] = task
        # As one string, because Tune flattens nested configs and results.
        return {"task": json.dumps(asdict(task))}

    def completed(self, trial_id: str, result: dict[str, Any]) -> None:
        key = self._tasks.pop(trial_id).key
        if "halt" in result:
            self.tell(Fatal(StudyError(result["halt"])))
        else:
            self.tell(Done(key, Outcome(**json.loads(result["outcome"]))))

    def failed(self, trial: Any) -> None:
        if (task := self._tasks.pop(trial.trial_id, None)) is None:
            return
        if self.keeper.had_idle_actor(trial):
            # The task never began, so this is not one of its retries.
            self._waiting.appendleft(task)
            return
        # Tune keeps Ray's out-of-memory error only as text.
        report = Path(trial.error_file).read_text(errors="replace")
        if "low on memory" in report:
            self.tell(Done(task.key, Outcome(failure="Out of memory: Ray ended its worker.")))
        else:
            self.tell(Lost(task.key, report.strip().rpartition("\n")[2][:_LONGEST_REASON]))

    def tell(self, event: Event) -> None:
        self._driver.send(event)
        self._waiting.extend(self._driver.recv())


class _Stateless:
    """Tune pickles its searcher and callbacks for a restore that we never use."""

    def __init__(self, relay: Relay) -> None:
        super().__init__()
        self._relay = relay

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name != "_relay"}


class _RelayedSearcher(_Stateless, Searcher):
    def suggest(self, trial_id: str) -> dict[str, str] | None:
        return self._relay.suggest(trial_id)

    def on_trial_complete(
        self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False
    ) -> None:
        if result and not error:
            self._relay.completed(trial_id, result)

    def save(self, checkpoint_path: str) -> None:
        Path(checkpoint_path).touch()


class _Endings(_Stateless, tune.Callback):
    def on_trial_error(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        # A searcher learns that a trial failed, but not why.
        self._relay.failed(trial)

    def on_trial_complete(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        # Tune holds every trial to the end, and the driver has recorded this one.
        trial.last_result.pop("outcome", None)


def serve(driver: Connection, scratch: Path) -> None:
    """Runs until the driver ends this process."""
    setup: Setup = receive_large(driver)
    try:
        requirements = Requirements.of_driver(setup.storage)
        cluster = Cluster(setup, scratch)
        relay = Relay(driver, cluster)
        cluster.check(requirements, lambda text: relay.tell(Notice(text)))
    except (InputError, StudyError) as error:
        driver.send(Fatal(error))
        return
    trainable = tune.with_parameters(TaskRunner, shared=setup, requirements=requirements)
    # The object store now holds the data, once for every worker on a node.
    del setup
    tune.Tuner(
        tune.with_resources(trainable, cluster.resources_per_trial),
        tune_config=tune.TuneConfig(
            search_alg=_RelayedSearcher(relay),
            scheduler=relay.keeper,
            num_samples=-1,
            reuse_actors=True,
            trial_dirname_creator=lambda trial: trial.trial_id,
        ),
        run_config=tune.RunConfig(
            name="tune",
            storage_path=str(scratch),
            verbose=0,
            callbacks=[_Endings(relay)],
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
        ),
    ).fit()
