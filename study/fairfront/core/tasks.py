"""The units of work that a driver hands to workers, and what comes back."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, Self, TypedDict

TaskKind = Literal[
    "search",
    "audit",
    "retrain",
    "references",
    "trees",
    "plain_trees",
    "fair_trees",
    "control",
    "ablation",
    "incumbent",
    "proxies",
    "repair",
]
"""
search: train, and score on dev with the quick suite.
audit: run the full suite on a stored model.
retrain: train again with a fresh seed, and audit that.
references: measure the data's reference lines.
trees: fit one fold of the study's boosted trees.
plain_trees, fair_trees: audit those trees as a model, plain or as fair as a trial.
control: train a trial's model with no removal, and audit that.
ablation: the same without one part of its removal.
incumbent: audit the column of scores that `incumbent` names.
repair: audit a plain regressor's predictions after quantile repair.
proxies: measure how far stored models follow the group that their inputs suggest, beyond a plain one.
"""


Curves = dict[str, list[float]]
"""A value for each epoch, by the curve's name."""


def task_key(kind: TaskKind, number: int = 0, repeat: int = 0) -> str:
    """Names a task in the record and its checkpoint in storage."""
    return f"{kind}-{number}-{repeat}"


class PruningReference(TypedDict):
    """What a trial needs to tell whether it should be pruned, so that a worker has nothing to ask."""

    margins: dict[str, float]
    """For each objective, the change that counts as a clear gain. It is negative if lower is better."""
    intermediate_metrics: list[list[dict[str, float]]]
    """Those of each reference trial, at each rung. With no reference trial, a trial only records its own."""


@dataclass(frozen=True)
class Task:
    """The unit of work that is scheduled, checkpointed and recorded."""

    kind: TaskKind
    number: int = 0
    """Which trial, or which fold of the trees."""
    repeat: int = 0
    """Which attempt at a search trial, which fresh seed, or which part to take out."""
    settings: dict[str, Any] = field(default_factory=dict)
    seed: int = 0
    reference_trials: PruningReference | None = None
    """For a search trial of a study that prunes."""
    quick_audit: bool = True
    """Whether attackers score a search trial."""
    trials: list[int] = field(default_factory=list)
    """For `proxies`: those that are held against the plain trial."""

    @property
    def key(self) -> str:
        return task_key(self.kind, self.number, self.repeat)

    @property
    def trains(self) -> bool:
        return self.kind in ("search", "retrain", "control", "ablation")

    def __str__(self) -> str:
        return {
            "search": f"trial {self.number}",
            "audit": f"audit of trial {self.number}",
            "retrain": f"fresh seed {self.repeat + 1} of trial {self.number}",
            "references": "reference lines",
            "trees": f"boosted trees' fold {self.number + 1}",
            "plain_trees": "audit of the boosted trees",
            "fair_trees": "audit of the boosted trees with a fair rule",
            "incumbent": "audit of the incumbent",
            "repair": "audit of the quantile repair",
            "proxies": "test for proxies",
            "ablation": f"ablation {self.repeat + 1} of trial {self.number}",
            "control": f"control of trial {self.number}",
        }[self.kind]


@dataclass(frozen=True)
class Job:
    """The tasks that an executor sends to one worker together. Only tasks are recorded, never jobs."""

    tasks: list[Task]

    def to_json(self) -> str:
        return json.dumps([asdict(task) for task in self.tasks])

    @classmethod
    def from_json(cls, text: str) -> Self:
        return cls([Task(**fields) for fields in json.loads(text)])


@dataclass(frozen=True)
class Outcome:
    """How a task ended, as plain JSON."""

    scores: dict[str, dict[str, Any]] = field(default_factory=dict)
    """By split: the fields of `Scores`, or the reference lines."""
    curves: Curves = field(default_factory=dict)
    seconds: float = 0.0
    failure: str | None = None
    infrastructure_failure: bool = False
    """Whether the failure came from the machines, and so says nothing about the settings."""
    warnings: list[str] = field(default_factory=list)
    pruned: bool = False
    """Whether the trial was stopped early by pruning. It then has curves and no scores."""
    intermediate_metrics: list[dict[str, float]] = field(default_factory=list)
    """With `prune`: the trial's rough dev metrics at each rung that it reached."""
    digests: dict[str, str] = field(default_factory=dict)
    """Of the models and trees that the task stored, by the file's name."""
