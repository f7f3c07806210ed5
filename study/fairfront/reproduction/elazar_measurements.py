"""Everything that was measured for Elazar and Goldberg (2018), from which tables and claims are made."""

from dataclasses import dataclass

from fairfront.core.results import NO_ADVERSARY
from fairfront.reproduction.elazar_analyses import Consistency
from fairfront.reproduction.experiments import Experiment
from fairfront.reproduction.findings import Runs

SINGLE = "single adversary"
UNOPPOSED = "λ 0 (control)"
CURVE_SEEDS = 3
"""An attacker after every epoch costs more than the training, so only these seeds have one."""


def ensemble_name(k: int) -> str:
    return f"{k} adversaries"


@dataclass(frozen=True, kw_only=True)
class Measurements:
    """Each variant of the data is one experiment, and each method has its metrics under every seed."""

    balanced: Experiment
    skewed: Experiment
    attribute: Experiment
    pretrained: Experiment | None
    methods: dict[str, Runs]
    skewed_methods: dict[str, Runs]
    pretrained_runs: Runs
    swaps: dict[str, Runs]
    other_rows: dict[str, Runs]
    consistency: Consistency | None
    guarded: str
    """The name of the method with the most adversaries."""

    @property
    def chance(self) -> float:
        return 1 / len(self.balanced.dataset.schema.groups)

    @property
    def attribute_runs(self) -> Runs:
        """The test metrics of the models that were trained to predict the attribute itself."""
        return [trial.test for trial in self.attribute.runs(NO_ADVERSARY)]
