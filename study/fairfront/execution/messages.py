"""What the driver and its Ray process say to each other. The driver answers each event with tasks."""

from dataclasses import dataclass

from fairfront.core.tasks import Outcome
from fairfront.store.artifacts import ArtifactStore
from fairfront_train.datasets.dataset import Dataset


@dataclass(frozen=True)
class Setup:
    dataset: Dataset
    storage: ArtifactStore
    address: str | None
    cpus_per_trial: int
    gpus_per_trial: float | None
    trial_time_limit: float | None


@dataclass(frozen=True)
class Capacity:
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
class Fatal:
    """Nothing more can run, for the reason in the error."""

    error: Exception


Event = Capacity | Done | Lost | Notice | Fatal
