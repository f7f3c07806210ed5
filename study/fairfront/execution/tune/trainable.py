"""The Tune trainable. It runs one job, reports each task as a step, and is then reused for the next job."""

import json
import math
import os
import time
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import ray
from ray import tune

from fairfront.core.tasks import Job
from fairfront.errors import StudyError
from fairfront.execution.executor import WorkerSetup
from fairfront.execution.tune.environment import REAL_HOME
from fairfront.execution.tune.nodes import Requirements, unfit_node
from fairfront.system.imports import lasting_objects

_NO_CUDA = "Ray gave a trial a GPU that its torch cannot use, so the trial ran on the CPU."
_SHORTEST_NAP, _LONGEST_NAP = 0.02, 0.5


class JobRunner(tune.Trainable):
    def setup(
        self, config: dict[str, Any], shared: WorkerSetup, requirements: Requirements, threads: float
    ) -> None:
        if REAL_HOME in os.environ:
            # Ray has started, and trials may need the user's caches and credentials.
            os.environ["HOME"] = os.environ[REAL_HOME]
        # Imported here so that only workers load torch.
        with lasting_objects():
            import torch
            from threadpoolctl import threadpool_limits

            from fairfront.execution.worker import Worker

        torch.set_num_threads(math.ceil(threads))
        threadpool_limits(math.ceil(threads))
        device = "cuda" if ray.get_gpu_ids() and torch.cuda.is_available() else "cpu"
        self._unmet = requirements.unmet()
        self._warnings = [_NO_CUDA] if ray.get_gpu_ids() and device == "cpu" else []
        self._worker = Worker(shared.dataset, shared.storage, device, shared.trial_time_limit)
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._steps = self._run(Job.from_json(new_config["job"])) if new_config["job"] else _idle()
        return True

    def step(self) -> dict[str, Any]:
        return next(self._steps)

    def _run(self, job: Job) -> Iterator[dict[str, Any]]:
        try:
            if self._unmet:
                raise StudyError(unfit_node(ray.util.get_node_ip_address(), self._unmet))
            for count, (task, outcome) in enumerate(self._worker.run(job), 1):
                outcome.warnings.extend(self._warnings)
                yield {
                    "done": count == len(job.tasks),
                    "key": task.key,
                    "outcome": json.dumps(asdict(outcome)),
                }
        except StudyError as error:
            yield {"done": True, "fatal": str(error)}


def _idle() -> Iterator[dict[str, Any]]:
    """Tune can stop a trial only between steps, so they are short while a job is likely to come."""
    started = time.monotonic()
    while True:
        time.sleep(min(_SHORTEST_NAP + (time.monotonic() - started) / 10, _LONGEST_NAP))
        yield {"done": False}
