"""All that must be said of a model, lest its figures flatter it.

Whatever `cautions` returns reaches a run's last lines, the report, MLflow, `export` and the card. To add a
caution, give it a value here and a sentence in `reporting/wording/cautions.py`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from fairfront.core.pareto import Constraint
from fairfront.core.results import Results, Split, Trial
from fairfront.findings.differences import Verdict, differences
from fairfront.findings.doubts import Doubt, OneClass, column_breaches, doubts
from fairfront.findings.leakage import Exposure, Leakage, exposure, leakage

_SLIM_LEAD = 0.03


class Flag(Enum):
    """The cautions that need no figure."""

    NOT_AUDITED = auto()
    IS_BASELINE = auto()
    NO_BASELINE = auto()
    BASELINE_PREDICTS_ONE_CLASS = auto()
    NO_CLEAR_GAIN = auto()
    A_SEED_PREDICTS_ONE_CLASS = auto()
    UNCALIBRATED = auto()
    ONE_SEED = auto()
    CHANGED_AFTER_TEST = auto()


@dataclass(frozen=True)
class EasyAccuracy:
    """Always predicting the commonest class is nearly as accurate, so the balanced accuracies say more."""

    split: Split
    commonest: float
    balanced: float
    baseline_balanced: float | None


@dataclass(frozen=True)
class OfSetting:
    """With `repeats`: a doubt about the mean that one seed's model belongs to."""

    doubt: Doubt


Caution = Flag | EasyAccuracy | Doubt | OfSetting | Leakage | Exposure


def cautions(results: Results, trial: Trial, where: Sequence[Constraint] = ()) -> list[Caution]:
    """For a point of the front, or for the one model that is exported with these further constraints."""
    found = list(_cautions(results, trial, [*results.constraints, *where]))
    return [each for place, each in enumerate(found) if each not in found[:place]]


def _cautions(results: Results, trial: Trial, constraints: list[Constraint]) -> Iterator[Caution]:
    point = results.point_of(trial.number) if results.repeats > 1 else trial
    own = doubts(results, trial)
    if not trial.test:
        yield Flag.NOT_AUDITED
    yield from _beside_baseline(results, point, trial.split)
    yield from _easy_accuracy(results, trial)
    if point.one_class or trial.one_class:
        yield OneClass("dev") if trial.one_class else Flag.A_SEED_PREDICTS_ONE_CLASS
    yield from own
    if point is not trial:
        yield from (OfSetting(doubt) for doubt in doubts(results, point) if doubt not in own)
    # A column can break a constraint before the audit that brings the other doubts.
    yield from column_breaches(trial, constraints)
    if not results.calibrated(trial) and results.settings(trial).get("reweight", "none") != "none":
        yield Flag.UNCALIBRATED
    yield leakage(results, trial)
    if exposed := exposure(results, trial):
        yield exposed
    if trial.test and not trial.retrained and results.repeats == 1:
        yield Flag.ONE_SEED
    if any(change["after_test"] for change in results.changes):
        yield Flag.CHANGED_AFTER_TEST


def _beside_baseline(results: Results, point: Trial, split: Split) -> Iterator[Flag]:
    if point is results.baseline:
        yield Flag.IS_BASELINE
    elif results.baseline is None or (scores := results.baseline.scores(split)) is None:
        yield Flag.NO_BASELINE
    else:
        if scores.one_class:
            yield Flag.BASELINE_PREDICTS_ONE_CLASS
        verdicts = {each.verdict for each in differences(point, results.baseline, results.headline)}
        if verdicts and Verdict.BETTER not in verdicts:
            yield Flag.NO_CLEAR_GAIN


def _easy_accuracy(results: Results, trial: Trial) -> Iterator[EasyAccuracy]:
    ours, commonest = trial.figures(trial.split), results.chance.get("accuracy")
    if commonest is not None and ours["accuracy"] <= commonest + _SLIM_LEAD:
        theirs = results.baseline.figures(trial.split) if results.baseline else {}
        yield EasyAccuracy(trial.split, commonest, ours["balanced_accuracy"], theirs.get("balanced_accuracy"))
