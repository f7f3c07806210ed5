"""What the driver and its Ray process say to each other. The driver answers each event with tasks."""

from dataclasses import dataclass

from fairfront.storage import Storage
from fairfront.tasks import Outcome
from fairfront_train.datasets.dataset import Dataset


@dataclass(frozen=True)
class Setup:
    dataset: Dataset
    storage: Storage
    address: str | None
    cpus_per_trial: int
    gpus_per_trial: float | None
    trial_time_limit: float | None


@dataclass(frozen=True)
class Room:
    """How many tasks Ray can take at once."""

    tasks: int


@dataclass(frozen=True)
class Done:
    key: str
    outcome: Outcome


@dataclass(frozen=True)
class Lost:
    """A task's worker or node died."""

    key: str
    reason: str


@dataclass(frozen=True)
class Notice:
    text: str


@dataclass(frozen=True)
class Halt:
    """Nothing more can run, for the reason in the error."""

    error: Exception


Event = Room | Done | Lost | Notice | Halt
