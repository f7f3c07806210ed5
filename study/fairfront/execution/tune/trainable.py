"""The Tune trainable. It runs one job, reports epochs and outcomes as steps, and is then reused."""

import json
import math
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import asdict
from typing import Any

import psutil
import ray
from ray import tune

from fairfront.core.tasks import Job
from fairfront.errors import StudyError
from fairfront.execution.executor import Epoch, WorkerSetup
from fairfront.execution.tune.environment import REAL_HOME
from fairfront.execution.tune.nodes import Requirements, unfit_node
from fairfront.system.imports import lasting_objects
from fairfront.system.watchdog import Watchdog
from fairfront_train.datasets.limits import total_memory

_NO_CUDA = "Ray gave a trial a GPU that its torch cannot use, so the trial ran on the CPU."
_SHORTEST_NAP, _LONGEST_NAP = 0.02, 0.5
# A report costs Tune some milliseconds, and so can an epoch. A report holds all points so far.
_SECONDS_BETWEEN_EPOCHS = 0.25
# The estimates err low, and the data needs room too.
_SHARE_FOR_PACKS = 0.5
# Of many workers that share a card, most use only their cores.
_LEAST_SHARE_OF_MEMORY = 0.125


class JobRunner(tune.Trainable):
    def setup(
        self,
        config: dict[str, Any],
        shared: WorkerSetup,
        requirements: Requirements,
        resources: dict[str, float],
        usual_pack: int,
    ) -> None:
        if REAL_HOME in os.environ:
            # Ray has started, and trials may need the user's caches and credentials.
            os.environ["HOME"] = os.environ[REAL_HOME]
        self._beat = Watchdog(shared.stall_limit).beat
        # Imported here so that only workers load torch.
        with lasting_objects():
            import torch

            from fairfront.execution.worker import Worker, limited_threads

        self._for_life = ExitStack()
        self._for_life.enter_context(limited_threads(resources["CPU"]))
        device = "cuda" if ray.get_gpu_ids() and torch.cuda.is_available() else "cpu"
        self._unmet = requirements.unmet()
        self._warnings = [_NO_CUDA] if ray.get_gpu_ids() and device == "cpu" else []
        memory = (total_memory() or math.inf) * resources["CPU"] / (psutil.cpu_count() or 1)
        if device == "cuda":
            # Ray does not limit a share of a card, and a large trial would starve its neighbours.
            torch.cuda.set_per_process_memory_fraction(share := max(resources["GPU"], _LEAST_SHARE_OF_MEMORY))
            memory = min(memory, torch.cuda.get_device_properties().total_memory * share)
        self._worker = Worker(
            shared.dataset,
            shared.storage,
            device,
            shared.trial_time_limit,
            memory=_SHARE_FOR_PACKS * memory,
            on_step=self._beat,
            usual_pack=usual_pack,
        )
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._steps = self._run(Job.from_json(new_config["job"])) if new_config["job"] else _idle()
        return True

    def step(self) -> dict[str, Any]:
        """`CardFailed` passes through, since Tune ends the worker of a trial that raises."""
        self._beat(False)
        result = next(self._steps)
        self._beat(False)
        return result

    def _run(self, job: Job) -> Iterator[dict[str, Any]]:
        try:
            if self._unmet:
                raise StudyError(unfit_node(ray.util.get_node_ip_address(), self._unmet))
            left, due = len(job.tasks), 0.0
            for event in self._worker.run(job):
                self._beat(False)
                if not isinstance(event, Epoch):
                    left -= 1
                    event.outcome.warnings.extend(self._warnings)
                    yield {"done": not left, "key": event.key, "outcome": json.dumps(asdict(event.outcome))}
                elif time.monotonic() >= due:
                    yield {"done": False, "curves": json.dumps(event.curves)}
                    due = time.monotonic() + _SECONDS_BETWEEN_EPOCHS
        except StudyError as error:
            yield {"done": True, "fatal": str(error)}


def _idle() -> Iterator[dict[str, Any]]:
    """Tune can stop a trial only between steps, so they are short while a job is likely to come."""
    started = time.monotonic()
    while True:
        time.sleep(min(_SHORTEST_NAP + (time.monotonic() - started) / 10, _LONGEST_NAP))
        yield {"done": False}
