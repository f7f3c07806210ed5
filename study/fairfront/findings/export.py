"""The verdict on the one model that is exported."""

from collections.abc import Sequence
from dataclasses import dataclass

from fairfront.core.pareto import Constraint
from fairfront.core.results import Results, Trial
from fairfront.findings.cautions import Caution, Flag, cautions
from fairfront.findings.doubts import ColumnBreach, column_breaches


@dataclass(frozen=True)
class LimitOnTest:
    constraint: Constraint
    value: float
    met: bool
    met_by_each_column: bool


@dataclass(frozen=True)
class ExportVerdict:
    warnings: list[Caution]
    """The cautions that Python's `export` warns of."""
    cautions: list[Caution]
    """The others."""
    limits: list[LimitOnTest]
    check_failed: bool


def export_verdict(results: Results, trial: Trial, where: Sequence[Constraint] = ()) -> ExportVerdict:
    found, test = cautions(results, trial, where), trial.figures("test")
    grave = [each for each in found if isinstance(each, ColumnBreach) or each is Flag.UNCALIBRATED]
    limits = [
        LimitOnTest(bound, test[bound.key], bound.holds(test), not column_breaches(trial, [bound]))
        for bound in dict.fromkeys([*results.constraints, *where])
        if bound.key in test
    ]
    others = [each for each in found if each not in grave]
    return ExportVerdict(list(grave), others, limits, bool(results.failed_checks_of(trial)))
