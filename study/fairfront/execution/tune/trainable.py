"""The Tune trainable. Its one step is a whole task, and its actor is reused for the next."""

import json
import os
from dataclasses import asdict
from typing import Any

import ray
from ray import tune

from fairfront.core.tasks import Task
from fairfront.errors import StudyError
from fairfront.execution.messages import Setup
from fairfront.execution.tune.environment import REAL_HOME
from fairfront.execution.tune.nodes import Requirements, unfit_node
from fairfront.system.imports import lasting_objects

_NO_CUDA = "Ray gave a trial a GPU that its torch cannot use, so the trial ran on the CPU."


class TaskRunner(tune.Trainable):
    def setup(self, config: dict[str, Any], shared: Setup, requirements: Requirements) -> None:
        if REAL_HOME in os.environ:
            # Ray has started, and trials may need the user's caches and credentials.
            os.environ["HOME"] = os.environ[REAL_HOME]
        # Imported here so that only workers load torch.
        with lasting_objects():
            import torch
            from threadpoolctl import threadpool_limits

            from fairfront.execution.worker import Worker

        torch.set_num_threads(shared.cpus_per_trial)
        threadpool_limits(shared.cpus_per_trial)
        device = "cuda" if ray.get_gpu_ids() and torch.cuda.is_available() else "cpu"
        self._unmet = requirements.unmet()
        self._warnings = [_NO_CUDA] if ray.get_gpu_ids() and device == "cpu" else []
        self._worker = Worker(shared.dataset, shared.storage, device, shared.trial_time_limit)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        return True

    def step(self) -> dict[str, Any]:
        if self._unmet:
            return {"done": True, "halt": unfit_node(ray.util.get_node_ip_address(), self._unmet)}
        try:
            outcome = self._worker.perform(Task(**json.loads(self.config["task"])))
        except StudyError as error:
            return {"done": True, "halt": str(error)}
        outcome.warnings.extend(self._warnings)
        return {"done": True, "outcome": json.dumps(asdict(outcome))}
