"""All that must be said of a model, lest its figures flatter it.

Whatever `cautions` returns reaches a run's last lines, the report, MLflow, `export` and the card. To add a
caution, give it a value here and a sentence in `reporting/wording/cautions.py`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from fairfront.core.methods import is_simple
from fairfront.core.pareto import Constraint
from fairfront.core.results import Results, Split, Trial
from fairfront.findings.doubts import Doubt, OneClass, Unmeasured, column_breaches, doubts
from fairfront.findings.leakage import Exposure, Leakage, exposure, leakage
from fairfront.findings.worth import Beaten, Shortfall, shortfalls

_SLIM_LEAD = 0.03


class Flag(Enum):
    """The cautions that need no figure."""

    NOT_AUDITED = auto()
    NO_PLAIN = auto()
    PLAIN_PREDICTS_ONE_CLASS = auto()
    A_SEED_PREDICTS_ONE_CLASS = auto()
    UNCALIBRATED = auto()
    ONE_SEED = auto()
    CHANGED_AFTER_TEST = auto()
    HOLDS_ESTIMATOR = auto()
    HOLDS_NO_ESTIMATOR = auto()
    PROXIES_UNMEASURED = auto()


@dataclass(frozen=True)
class EasyAccuracy:
    """Always predicting the commonest class is nearly as accurate, so the balanced accuracies say more."""

    split: Split
    commonest: float
    balanced: float
    plain_balanced: float | None


@dataclass(frozen=True)
class SmallCells:
    """The cells of label and group that are in the reported gaps, but have too few rows to judge."""

    split: Split
    cells: list[list[str]]


@dataclass(frozen=True)
class EmptyCells:
    """The cells of label and group that have no rows, and so are in no gap of recall."""

    split: Split
    cells: list[list[str]]


@dataclass(frozen=True)
class Unlabelled:
    """The study dropped rows with no label, which may be just those that were not selected."""

    dropped: int
    kept: int


@dataclass(frozen=True)
class Proxies:
    """Among rows of like plain scores: how much more often those that suggest a group get a class."""

    group: str
    label: str
    value: float
    interval: list[float]
    rates: list[float]
    """Theirs and the other rows', in the band of scores where they differed most on dev. It may be empty."""

    @property
    def is_clear(self) -> bool:
        return self.interval[0] > 0 or self.interval[1] < 0


@dataclass(frozen=True)
class OfSetting:
    """With `repeats`: a doubt about the mean that one seed's model belongs to."""

    doubt: Doubt


_OfRows = SmallCells | EmptyCells | Unlabelled
_OfAttribute = Leakage | Exposure | Proxies
Caution = Flag | Shortfall | Beaten | EasyAccuracy | _OfRows | Doubt | OfSetting | _OfAttribute


def cautions(results: Results, trial: Trial, where: Sequence[Constraint] = ()) -> list[Caution]:
    """For a point of the front, or for the one model that is exported with these further constraints."""
    found = list(_cautions(results, trial, [*results.constraints, *where]))
    return [each for place, each in enumerate(found) if each not in found[:place]]


def _cautions(results: Results, trial: Trial, constraints: list[Constraint]) -> Iterator[Caution]:
    point = results.point_of(trial.number) if results.repeats > 1 else trial
    own = doubts(results, trial)
    if not trial.test:
        yield Flag.NOT_AUDITED
    if results.plain is None or (plain := results.plain.scores(trial.split)) is None:
        yield Flag.NO_PLAIN
    elif plain.one_class and point is not results.plain:
        yield Flag.PLAIN_PREDICTS_ONE_CLASS
    yield from shortfalls(results, point)
    yield from _easy_accuracy(results, trial)
    if point.one_class or trial.one_class:
        yield OneClass("dev") if trial.one_class else Flag.A_SEED_PREDICTS_ONE_CLASS
    yield from own
    if point is not trial:
        yield from (OfSetting(doubt) for doubt in doubts(results, point) if doubt not in own)
    # A column can break a constraint before the audit that brings the other doubts.
    yield from column_breaches(trial, constraints)
    if (
        not (results.calibrated(trial) or results.response or not results.has_label)
        and results.settings(trial).get("reweight", "none") != "none"
    ):
        yield Flag.UNCALIBRATED
    if trial.test:
        lost = [c.key for c in constraints if c.key in trial.figures("dev").keys() - trial.figures("test")]
        yield from map(Unmeasured, lost)
    yield from _of_rows(results, trial)
    yield Flag.HOLDS_ESTIMATOR if results.estimates_attribute(trial) else Flag.HOLDS_NO_ESTIMATOR
    if figures := results.proxies.get(trial.number):
        yield Proxies(**figures)
    elif trial.test and point is not results.plain and results.has_label:
        yield Flag.PROXIES_UNMEASURED
    yield leakage(results, trial)
    if exposed := exposure(results, trial):
        yield exposed
    if trial.test and not trial.retrained and results.repeats == 1 and not is_simple(results.settings(trial)):
        yield Flag.ONE_SEED
    if any(change["after_test"] for change in results.changes):
        yield Flag.CHANGED_AFTER_TEST


def _of_rows(results: Results, trial: Trial) -> Iterator[_OfRows]:
    if scores := results.model_of(trial).scores(trial.split):
        if scores.small_cells:
            yield SmallCells(trial.split, scores.small_cells)
        cells = [[label, group] for label, groups in results.data["counts"].items() for group in groups]
        held = scores.by_group
        if (
            held
            and "gap" in results.metrics
            and (empty := [c for c in cells if f"recall:{c[0]}" not in held.get(c[1], ())])
        ):
            yield EmptyCells(trial.split, empty)
    if dropped := results.data.get("dropped", {}).get("no label"):
        yield Unlabelled(dropped, results.data["rows"])


def _easy_accuracy(results: Results, trial: Trial) -> Iterator[EasyAccuracy]:
    ours, commonest = trial.figures(trial.split), results.chance.get("accuracy")
    if commonest is not None and ours["accuracy"] <= commonest + _SLIM_LEAD:
        theirs = results.plain.figures(trial.split) if results.plain else {}
        yield EasyAccuracy(trial.split, commonest, ours["balanced_accuracy"], theirs.get("balanced_accuracy"))
