"""What a study's record holds."""

from dataclasses import asdict, dataclass, field
from typing import Any, TypeVar

from fairfront.core.changes import Change
from fairfront.core.results import Origin, Stop
from fairfront.core.tasks import Outcome
from fairfront_train.datasets.dataset import Schema
from fairfront_train.datasets.response import Response
from fairfront_train.metrics import MetricTable
from fairfront_train.targets import metric_table

FORMAT = 3


@dataclass(frozen=True)
class StudyMetadata:
    """What a study is. Stored as JSON, so a new field needs a default."""

    id: str
    spec: dict[str, Any]
    folder: str
    """The folder that the study was in when its spec was stored."""
    space: dict[str, Any]
    """The search space with its preset written out."""
    defaults: dict[str, Any]
    """The default of each training setting when the study began."""
    data: dict[str, Any]
    fingerprint: dict[str, str]
    schema: dict[str, Any]
    preprocessor: dict[str, Any]
    versions: dict[str, str]
    storage: str | None = None
    """Where the checkpoints and models are, when not in the study's folder."""
    format: int = FORMAT
    suits_trees: bool = False
    """Whether the data is a table on which boosted trees are cheap enough to fit unasked."""
    objectives_reasons: dict[str, float] | None = None
    """If the objectives were chosen for the data: the figures that changed the usual ones."""
    changes: list[Change] = field(default_factory=list)
    """How the search was changed after it had begun, oldest first."""

    @property
    def trial_defaults(self) -> dict[str, Any]:
        """A study that began before calibration goes on without it, so that its trials stay alike."""
        return {"calibrate": False} | self.defaults

    @property
    def optuna_objectives(self) -> list[str]:
        """Those that the study began with, since Optuna's directions cannot change."""
        earlier = (
            change["keys"]["objectives"]["was"] for change in self.changes if "objectives" in change["keys"]
        )
        return list(next(earlier, self.spec["objectives"]))

    def optuna_name(self, setting: str) -> str:
        """Optuna lets a range move, but holds a name to its kind of range or its list of choices."""
        name = setting
        for number, change in enumerate(self.changes, 1):
            edit = change["keys"].get(f"space.{setting}")
            if (
                edit
                and isinstance(edit["was"], list | dict)
                and not _are_like_ranges(edit["was"], edit["now"])
            ):
                name = f"{setting} (change {number})"
        return name

    @property
    def target(self) -> str:
        return self.schema.get("target", Schema.target)

    @property
    def response(self) -> Response | None:
        return Response.of(self.schema.get("response"))

    @property
    def metrics(self) -> MetricTable:
        return metric_table(self, self.spec.get("metrics"), self.data.get("probes", ()))


def _are_like_ranges(*entries: Any) -> bool:
    if not all(isinstance(entry, dict) and "low" in entry for entry in entries):
        return False
    return len({(entry.get("log", False), type(entry["low"]), type(entry["high"])) for entry in entries}) == 1


@dataclass(frozen=True)
class SearchClock:
    seconds: float = 0.0
    """How long the search has run, over all its runs. Only a study with a `time_budget` counts this."""
    stopped_by: Stop | None = None


@dataclass(frozen=True)
class TrialPlan:
    """What a search trial is to run."""

    number: int
    params: dict[str, Any]
    baseline: str | None = None
    attempt: int = 0
    reference_trials: list[int] = field(default_factory=list)
    """The finished trials that it is compared with at the rungs, if it may be pruned."""
    origin: Origin | None = None
    """None before format 3."""


@dataclass(frozen=True)
class TrialRecord:
    """The latest attempt at a search trial."""

    plan: TrialPlan
    outcome: Outcome | None
    started: float = 0.0
    """Seconds since the Unix epoch."""


# The stored names are part of the format, so they stay whatever the code calls these fields.
_STORED_NAMES = {
    "infrastructure_failure": "blameless",
    "intermediate_metrics": "glances",
    "reference_trials": "rivals",
}
_FIELD_NAMES = {stored: name for name, stored in _STORED_NAMES.items()}
_Stored = TypeVar("_Stored", TrialPlan, Outcome)


def to_stored(value: TrialPlan | Outcome) -> dict[str, Any]:
    return {_STORED_NAMES.get(name, name): item for name, item in asdict(value).items()}


def from_stored(kind: type[_Stored], stored: dict[str, Any]) -> _Stored:
    return kind(**{_FIELD_NAMES.get(name, name): item for name, item in stored.items()})
