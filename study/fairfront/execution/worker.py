"""Carries out jobs, in whichever process an executor has put it, and keeps each task's failure to itself."""

import logging
import math
import time
import traceback
from collections import defaultdict
from collections.abc import Generator, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

import torch
from threadpoolctl import threadpool_limits

from fairfront.core.tasks import Job, Outcome, Task
from fairfront.errors import StudyError
from fairfront.execution.devices import suits_card
from fairfront.execution.executor import GPU_PACK_SIZE, Done, Epoch
from fairfront.execution.footprint import share_of_pack
from fairfront.execution.task_runner import TaskRunner
from fairfront.store.artifacts import ArtifactStore, Damaged
from fairfront.system.credentials import redact
from fairfront_train.datasets.dataset import Dataset
from fairfront_train.settings import TrainSettings
from fairfront_train.settings.packing import pack_key
from fairfront_train.trial import OnStep, avoid_compilers

_LONGEST_REASON = 1000
_log = logging.getLogger(__name__)


class CardFailed(Exception):
    """After a CUDA error no later call in the process can be trusted, so its worker must end."""


@contextmanager
def limited_threads(cpus: float) -> Iterator[None]:
    """Their number decides how sums are rounded."""
    before = torch.get_num_threads()
    torch.set_num_threads(threads := math.ceil(cpus))
    try:
        with threadpool_limits(threads):
            yield
    finally:
        torch.set_num_threads(before)


class Worker:
    def __init__(
        self,
        dataset: Dataset,
        storage: ArtifactStore,
        device: str,
        time_limit: float | None = None,
        *,
        memory: float = math.inf,
        on_step: OnStep = lambda _: None,
        usual_pack: int = GPU_PACK_SIZE,
    ) -> None:
        """`memory` is the bytes that a pack may take. With a card as its `device`, it still uses its core."""
        self.dataset, self._device, self._memory, self._usual_pack = dataset, device, memory, usual_pack
        self._runners = {
            own: TaskRunner(dataset, storage, own, time_limit, on_step) for own in ("cpu", device)
        }
        if device != "cpu":
            avoid_compilers()
        self._seconds: dict[str, float] = defaultdict(float)

    def run(self, job: Job) -> Iterator[Epoch | Done]:
        """A task's own errors become its outcome. Storage that fails raises StudyError, and a card too."""
        packs = self._packs(job.tasks)
        while packs:
            left = yield from self._attempt(packs.pop(0))
            # From their checkpoints, and in the end alone. So a pack's lack of memory is no member's failure.
            packs[:0] = [half for half in (left[::2], left[1::2]) if half]
            if self._device != "cpu":
                # Other workers may share the card.
                torch.cuda.empty_cache()

    def perform(self, task: Task) -> Outcome:
        (outcome,) = (event.outcome for event in self.run(Job([task])) if isinstance(event, Done))
        return outcome

    def _runner(self, task: Task) -> TaskRunner:
        on_card = self._device != "cpu" and suits_card(task, self.dataset, self._usual_pack)
        return self._runners[self._device if on_card else "cpu"]

    def _packs(self, tasks: Sequence[Task]) -> list[list[Task]]:
        """The driver groups tasks too, but knows neither this worker's device nor its memory."""
        if len(tasks) == 1:
            return [list(tasks)]
        schema, groups = self.dataset.schema, defaultdict[Hashable, list[Task]](list)
        sizes = {}
        for task in tasks:
            key, device = None, self._runner(task).device
            if task.trains:
                settings = TrainSettings(**task.settings)
                cells = len(schema.classes) * len(schema.groups)
                key = pack_key(settings, cells, on_gpu=device != "cpu")
                sizes[task.key] = share_of_pack(asdict(settings), self.dataset)
            groups[task.key if key is None else (task.kind == "search", device, key)].append(task)
        packs = []
        for group in groups.values():
            needed = len(group) * max(sizes.get(task.key, 0) for task in group)
            parts = min(max(math.ceil(needed / self._memory), 1), len(group))
            packs += [group[first::parts] for first in range(parts)]
        return packs

    def _attempt(self, pack: list[Task]) -> Generator[Epoch | Done, None, list[Task]]:
        """Returns the tasks that an error cut short in company."""
        left, clock = list(pack), time.monotonic()
        # An error may have cut the last attempt short within a step.
        (runner := self._runner(pack[0])).on_step(False)

        def charge() -> None:
            for task in left:
                self._seconds[task.key] += (time.monotonic() - clock) / len(left)

        try:
            for event in runner.do(pack):
                charge()
                if isinstance(event, Epoch):
                    yield event
                else:
                    left.remove(event[0])
                    yield self._done(*event)
                clock = time.monotonic()
        except StudyError:
            raise
        except Exception as error:
            if self._has_card_failed(error):
                raise CardFailed(str(error).partition("\n")[0]) from error
            charge()
            if len(pack) > 1:
                _log.warning("A pack of %d is split, after %s", len(pack), redact(repr(error)))
                return left
            yield self._done(pack[0], error)
        return []

    def _has_card_failed(self, error: Exception) -> bool:
        if self._device != "cpu":
            # Libraries word a broken card's errors in many ways, but every later call to it fails.
            try:
                torch.cuda.synchronize()
            except RuntimeError:
                return True
        return isinstance(error, torch.AcceleratorError) or str(error).startswith("CUDA error")

    def _done(self, task: Task, fields: dict[str, Any] | Exception) -> Done:
        if isinstance(error := fields, Exception):
            _log.error("%s failed:\n%s", task, redact("".join(traceback.format_exception(error))))
            fields = {"failure": redact(f"{type(error).__name__}: {error}")[:_LONGEST_REASON]}
            fields["infrastructure_failure"] = isinstance(error, Damaged)
        assert isinstance(fields, dict)
        warnings = self._runner(task).warnings.pop(task.key, [])
        return Done(task.key, Outcome(**fields, seconds=self._seconds.pop(task.key), warnings=warnings))
