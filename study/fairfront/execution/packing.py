"""Draws tasks from the schedule in rounds, and groups those of like shape into jobs."""

import math
from collections import defaultdict, deque
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

from fairfront.core.tasks import Job, Task
from fairfront.execution.executor import Capacity
from fairfront.search.samplers import SAMPLERS
from fairfront.search.schedule import Schedule
from fairfront.spec.code import own_sampler
from fairfront.store.record import StudyRecord
from fairfront_train.settings import TrainSettings
from fairfront_train.settings.packing import pack_key

# The fewest jobs that may wait for an autoscaler's nodes, without and with a `concurrency`. Each is chosen
# without the results of those before it, as a sampler's first trials are anyway.
_WAITING, _WAITING_IF_BOUNDED = 10, 64
_ROUNDS_TO_LEARN_FROM = 6
_LARGEST_ROUND = 256
# Unless it has levels to count, each one's full audit outlasts training, and other workers would stand idle.
_MOST_RETRAINED_ON_CPU = 4


@dataclass(frozen=True)
class _Round:
    """Trials that are all suggested before any of them runs. Its bounds follow from trial numbers alone."""

    start: int
    end: float
    size: int


class Packer:
    """Keeps the executor's workers busy. Jobs that no worker can take yet wait here."""

    def __init__(self, record: StudyRecord, schedule: Schedule, concurrency: int | None) -> None:
        self._record, self._schedule = record, schedule
        self._concurrency = concurrency or math.inf
        self._spec, schema = record.metadata.spec, record.metadata.schema
        self._cells = len(schema["classes"]) * len(schema["groups"])
        sampler = SAMPLERS.get(self._spec.get("sampler", "tpe"))
        self._learns = bool(
            (sampler and sampler.history_size) or own_sampler(self._spec) or self._spec.get("prune")
        )
        self._waiting: deque[Job] = deque()
        self._submitted: list[Job] = []
        self._most_that_fit = _LARGEST_ROUND

    def jobs(self, capacity: Capacity) -> Iterator[Job]:
        """The jobs to submit now."""
        in_flight = self._schedule.in_flight
        self._submitted = [job for job in self._submitted if any(t.key in in_flight for t in job.tasks)]
        while (free := self._slots(capacity) - len(self._submitted)) > 0:
            if not self._waiting:
                self._waiting.extend(self._next_jobs(capacity, free))
            if not self._waiting:
                return
            self._submitted.append(self._waiting.popleft())
            yield self._submitted[-1]

    def split(self, keys: Sequence[str], *, out_of_memory: bool) -> bool:
        """Takes back the tasks that a lost job left. A pack's go on in halves, and True is returned.

        No member of a pack can be blamed. One that kills its workers will do so again when it is alone.
        """
        job = next(job for job in self._submitted if any(task.key == keys[0] for task in job.tasks))
        self._submitted.remove(job)
        if len(job.tasks) == 1:
            return False
        if out_of_memory:
            self._most_that_fit = min(self._most_that_fit, len(job.tasks) // 2)
        self._waiting.extendleft(_dealt([task for task in job.tasks if task.key in keys], 2))
        return True

    def _slots(self, capacity: Capacity) -> int:
        """How many jobs to keep submitted. A cluster that can grow is asked to double, at the least."""
        if not capacity.can_grow:
            return max(capacity.jobs, 1)
        waiting = _WAITING if self._concurrency == math.inf else _WAITING_IF_BOUNDED
        return capacity.jobs + max(capacity.jobs, waiting)

    def _next_jobs(self, capacity: Capacity, free: int) -> list[Job]:
        slots, pack_size = self._slots(capacity), min(capacity.pack_size, self._most_that_fit)
        round_ = self._round(slots, pack_size)
        # With a worker for each trial of a round there is nothing to gain, and each can learn from the last.
        packs_trials = pack_size > 1 and round_.size > slots
        groups: dict[Hashable, list[Task]] = defaultdict(list)
        alone = 0
        while alone < free and self._may_draw(round_ if packs_trials else None):
            if (task := self._schedule.start_next()) is None:
                break
            is_packed = packs_trials if task.kind == "search" else pack_size > 1
            shape = self._shape(task, capacity.on_gpu) if is_packed else None
            groups[task.key if shape is None else shape].append(task)
            # A sampler that learns is not asked early for trials that would only queue.
            alone += shape is None and (self._learns or not packs_trials or task.kind != "search")

        def most(task: Task) -> int:
            is_small = task.kind != "search" and not capacity.on_gpu and not task.settings.get("levels")
            return min(pack_size, _MOST_RETRAINED_ON_CPU) if is_small else pack_size

        parts = {shape: math.ceil(len(tasks) / most(tasks[0])) for shape, tasks in groups.items()}
        # As many jobs for each worker, so that none stands idle at the end.
        even = math.ceil(sum(parts.values()) / slots) * slots
        while sum(parts.values()) < min(even, sum(map(len, groups.values()))):
            parts[max(parts, key=lambda shape: len(groups[shape]) / parts[shape])] += 1
        jobs = [job for shape, tasks in groups.items() for job in _dealt(tasks, parts[shape])]
        # The largest go first, so that the workers end a round at about the same time.
        return sorted(jobs, key=lambda job: -len(job.tasks))

    def _round(self, slots: int, pack_size: int) -> _Round:
        """The round of the next new trial. Once all have begun, it has no end."""
        begun, wanted = len(self._record.trial_records()), self._record.results().trials_wanted
        # A round that has begun runs to its end, which a time limit should not have to wait long for.
        per_slot = (
            max(pack_size // 4, 1)
            if self._spec["time_limit"] or self._spec.get("time_budget")
            else 2 * pack_size
        )
        size = int(min(self._concurrency, slots * per_slot, _LARGEST_ROUND))
        first, last, fixed = 0, wanted, self._schedule.first_trials
        if self._learns and begun < fixed:
            # These are fixed or random, but pruning needs some of them to have ended.
            size, last = 1 if self._spec.get("prune") else min(size, fixed), fixed
        elif self._learns:
            first = fixed
            size = max(min(size, (wanted - first) // _ROUNDS_TO_LEARN_FROM), 1)
        start = begun - (begun - first) % size
        return _Round(start, min(start + size, last, wanted) if begun < wanted else math.inf, size)

    def _may_draw(self, round_: _Round | None) -> bool:
        in_flight = self._schedule.in_flight.values()
        if len(in_flight) >= self._concurrency:
            return False
        if round_ is None:
            return True
        records = self._record.trial_records()
        searching = sum(task.kind == "search" for task in in_flight)
        if sum(recorded.outcome is None for recorded in records) > searching:
            # An interrupted trial comes next.
            return True
        if len(records) > round_.start or round_.end == math.inf:
            return len(records) < round_.end
        # Trials that trickled in as others ended would never make a pack.
        return not searching or len(in_flight) + round_.size <= self._concurrency

    def _shape(self, task: Task, on_gpu: bool) -> Hashable | None:
        if not task.trains:
            return None
        key = pack_key(TrainSettings(**task.settings), self._cells, on_gpu=on_gpu)
        return key and (task.kind == "search", key)


def _dealt(tasks: Sequence[Task], parts: int) -> list[Job]:
    return [Job(list(tasks[first::parts])) for first in range(min(parts, len(tasks)))]
