"""Passes the driver's jobs to Tune as trials, and their outcomes back, without ever waiting for the driver.

Tune ends a worker that has no next trial, and a new one takes seconds to import torch. So while the driver
thinks, a free worker is given an *idle trial*, which does nothing and is stopped when a job arrives.
"""

import json
import time
from collections import deque
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fairfront.core.tasks import Job, Outcome
from fairfront.errors import StudyError
from fairfront.execution.executor import Capacity, Done, Epoch, Fatal, Lost, Notice
from fairfront.execution.tune.cluster import Cluster
from fairfront.execution.tune.environment import PULSE
from fairfront.execution.tune.growth import Growth
from fairfront.system.channel import Channel

_SECONDS_BETWEEN_COUNTS = 2.0
# After so long, a new worker costs little beside the wait, and a cluster may scale down.
_LONGEST_IDLE_SECONDS = 120
# A trial that has had no worker for so long is waiting for resources that others hold.
_LONGEST_START_SECONDS = 20
_LONGEST_REASON = 500
_NEARLY = 0.9
_TAKEN = "Other jobs hold all that the cluster has for a trial. Waiting for them to free a place."


@dataclass
class _TuneTrial:
    job: Job | None
    """None for an idle trial."""
    has_worker: bool = False
    began: bool = False
    ended: set[str] = field(default_factory=set)
    """The keys of the job's tasks that have."""
    heard: float = 0.0
    """When it last reported."""
    created: float = field(default_factory=time.monotonic)

    @property
    def age(self) -> float:
        return time.monotonic() - self.created


class Relay:
    """Tune calls these methods from its one thread, with its own id for each trial."""

    def __init__(self, driver: Channel, cluster: Cluster, stall_limit: float, *, packs: bool) -> None:
        self._stall_limit = stall_limit
        self._pack_size = cluster.pack_size if packs else 1
        self._driver = driver
        self._cluster = cluster
        self._waiting: deque[Job] = deque()
        self._trials: dict[str, _TuneTrial] = {}
        self._worker_is_free = False
        self._heir: str | None = None
        self._sent_again: set[str] = set()
        self._capacity: Capacity | None = None
        self._growth = Growth()
        self._next_count = 0.0
        self._has_queued = False
        self._workers_to_start = min(cluster.sure_workers, cluster.slots())

    def suggest(self, trial_id: str) -> dict[str, str] | None:
        """The config of a new trial, if there should be one now."""
        self._count_slots()
        if self._workers_to_start:
            # They import torch while the driver draws the first round.
            self._workers_to_start -= 1
            self._trials[trial_id] = _TuneTrial(None)
            return {"job": ""}
        # With no trial at all, Tune would sleep for a second before asking again.
        self._receive(timeout=0 if self._trials or self._waiting or self._worker_is_free else 1)
        idle = sum(trial.job is None for trial in self._trials.values())
        if self._worker_is_free:
            self._worker_is_free, self._heir = False, trial_id
        elif len(self._waiting) <= idle:
            return None
        job = self._waiting.popleft() if self._waiting else None
        self._trials[trial_id] = _TuneTrial(job)
        # As one string, because Tune flattens nested configs and results.
        return {"job": job.to_json() if job else ""}

    def take_heir(self) -> str | None:
        """The trial that gets the worker that has just become free."""
        heir, self._heir = self._heir, None
        if heir in self._trials:
            self._trials[heir].has_worker = True
        return heir

    def should_stop(self, trial_id: str) -> bool:
        """Whether this is an idle trial whose worker is needed, or has been kept long enough."""
        trial = self._trials[trial_id]
        if trial.job is not None:
            return False
        self._receive(timeout=0)
        return bool(self._waiting or self._starved()) or trial.age > _LONGEST_IDLE_SECONDS

    def began(self, trial_id: str) -> None:
        self._trials[trial_id].began = self._trials[trial_id].has_worker = True
        self._trials[trial_id].heard = time.monotonic()

    def reported(self, trial_id: str, result: dict[str, Any]) -> None:
        self._trials[trial_id].heard = time.monotonic()
        if "fatal" in result:
            self._driver.send(Fatal(StudyError(result["fatal"])))
        elif "curves" in result:
            self._driver.send(Epoch(json.loads(result["curves"])))
        elif "outcome" in result:
            self._trials[trial_id].ended.add(result["key"])
            self._driver.send(Done(result["key"], Outcome(**json.loads(result["outcome"]))))

    def completed(self, trial_id: str) -> None:
        self._heir = self._starved()
        trial = self._trials.pop(trial_id)
        has_expired = trial.job is None and trial.age > _LONGEST_IDLE_SECONDS
        self._worker_is_free = self._heir is None and not has_expired

    def failed(self, trial_id: str, error_file: str) -> None:
        trial = self._trials.pop(trial_id, None)
        if trial is None or (job := trial.job) is None:
            return
        # Tune keeps Ray's out-of-memory error only as text.
        report = Path(error_file).read_text(errors="replace")
        unfinished = [task.key for task in job.tasks if task.key not in trial.ended]
        if "low on memory" in report:
            self._driver.send(Lost(unfinished, "Ray ended its worker.", out_of_memory=True))
        elif not trial.began and unfinished[0] not in self._sent_again:
            # It was handed to a worker that had died unseen, which is not one of its retries.
            self._sent_again.add(unfinished[0])
            self._waiting.appendleft(job)
        else:
            reason = report.strip().rpartition("\n")[2][:_LONGEST_REASON]
            # A slow epoch makes no report either, so the silence only suggests the cause.
            if trial.began and (silence := time.monotonic() - trial.heard) >= _NEARLY * self._stall_limit:
                reason = f"It had not reported for {silence:.0f} s, and may have passed `stall_limit`."
            self._driver.send(Lost(unfinished, reason))

    def _starved(self) -> str | None:
        """A trial that will get no new worker. One whose worker is just starting must be left to it."""
        pending = [name for name, trial in self._trials.items() if trial.job and not trial.has_worker]
        if pending and self._trials[pending[0]].age > _LONGEST_START_SECONDS:
            return pending[0]
        slots = self._capacity.jobs if self._capacity else 0
        return pending[-1] if pending and len(self._trials) > slots else None

    def _count_slots(self) -> None:
        if (now := time.monotonic()) < self._next_count:
            return
        self._next_count = now + _SECONDS_BETWEEN_COUNTS
        slots = self._cluster.slots()
        jobs = len(self._waiting) + sum(trial.job is not None for trial in self._trials.values())
        # Waiting jobs are the demand, since they end with the study. Ray's `request_resources` would outlive
        # a killed driver, and replace the request of whoever else uses the cluster.
        can_grow = self._cluster.autoscales and self._growth.is_likely(slots, jobs, now)
        capacity = Capacity(slots, can_grow, self._pack_size, self._cluster.resources_per_trial["GPU"] > 0)
        if capacity != self._capacity:
            self._capacity = capacity
            self._driver.send(capacity)
        has_worker = any(trial.began for trial in self._trials.values())
        if not jobs or (slots and (has_worker or self._is_queued())):
            self._driver.send(PULSE)

    def _is_queued(self) -> bool:
        """Whether this study is waiting for its turn on a shared cluster, which may rightly take days."""
        if self._cluster.is_local or self._cluster.has_given_a_place():
            return False
        if not self._has_queued and any(
            trial.age > _LONGEST_START_SECONDS for trial in self._trials.values()
        ):
            self._has_queued = True
            self._driver.send(Notice(_TAKEN))
        return True

    def _receive(self, timeout: float) -> None:
        while (job := self._driver.receive(timeout)) is not None:
            self._waiting.append(job)
            timeout = 0
