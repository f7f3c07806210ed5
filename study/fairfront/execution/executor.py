"""What a driver needs of whatever runs its jobs, and the events that come back."""

from dataclasses import dataclass
from typing import Protocol

from fairfront.core.tasks import Curves, Job, Outcome
from fairfront.store.artifacts import ArtifactStore
from fairfront.system.watchdog import STALL_SECONDS
from fairfront_train.datasets.dataset import Dataset

# Past 16 a core gains little, and a card has room for far more.
CPU_PACK_SIZE, GPU_PACK_SIZE = 16, 64


@dataclass(frozen=True)
class WorkerSetup:
    """What every worker of a study is given once."""

    dataset: Dataset
    storage: ArtifactStore
    trial_time_limit: float | None = None
    stall_limit: float = STALL_SECONDS

    @property
    def packs(self) -> bool:
        """Whether the study's encoder is made of dense layers, so that its trials can train in packs."""
        return self.dataset.text is None and self.dataset.code.module is None


@dataclass(frozen=True)
class Capacity:
    """How many jobs the executor can run now. It is sent before any outcome, and when it changes."""

    jobs: int
    can_grow: bool = False
    """Whether an autoscaler is likely to add nodes for jobs that wait."""
    pack_size: int = 1
    """The most trials that one job should train together."""
    on_gpu: bool = False


@dataclass(frozen=True)
class Epoch:
    """Tasks have finished an epoch."""

    curves: dict[str, Curves]
    """So far, by the task's key."""


@dataclass(frozen=True)
class Done:
    """A task has ended, in success or failure."""

    key: str
    outcome: Outcome


@dataclass(frozen=True)
class Lost:
    """A job's worker or node died, or stalled and was ended."""

    keys: list[str]
    """Those of the job's tasks that had not ended."""
    reason: str
    out_of_memory: bool = False


@dataclass(frozen=True)
class Notice:
    """Something that the user should be told."""

    text: str


@dataclass(frozen=True)
class Fatal:
    """Nothing more can run, for the reason in the error."""

    error: Exception


Event = Capacity | Epoch | Done | Lost | Notice | Fatal


class ExecutorDied(Exception):
    """The executor has lost all its jobs. A new one can take them up from their checkpoints."""

    fate = "stopped"


class ExecutorStalled(ExecutorDied):
    fate = "stalled"


class Executor(Protocol):
    """Runs jobs. Each task of a submitted job is in one `Done` or `Lost`, unless all work stops."""

    def start(self, setup: WorkerSetup) -> None: ...

    def submit(self, job: Job) -> None:
        """Returns at once."""

    def next_event(self, timeout: float) -> Event | None:
        """None if nothing has happened within the timeout. Raises `ExecutorDied`."""

    def close(self) -> None:
        """Abandons the jobs that have not ended."""
