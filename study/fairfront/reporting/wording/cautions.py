"""The one wording of each caution and doubt. Its subject is the model, or "it"."""

from typing import assert_never

from fairfront.core.results import Results, Trial
from fairfront.findings import doubts
from fairfront.findings.cautions import (
    Caution,
    EasyAccuracy,
    EmptyCells,
    Flag,
    OfSetting,
    Proxies,
    SmallCells,
    Unlabelled,
)
from fairfront.findings.leakage import Exposure, Leakage
from fairfront.findings.worth import Beaten, Shortfall
from fairfront.reporting.formats import listed, percent, phrase

_MOST_CELLS = 6
_FLAGS = {
    Flag.NOT_AUDITED: "It has not been scored on test rows, nor by the full suite of attackers. The search "
    "chose on dev rows, so expect test figures to be worse.",
    Flag.NO_PLAIN: "There are no figures of a plain model to compare it with.",
    Flag.PLAIN_PREDICTS_ONE_CLASS: "The plain model predicts one class only, so beating it means little.",
    Shortfall.NO_MODEL_HAS_SKILL: "No model is clearly better than chance.",
    Shortfall.NO_SKILL: "It is not clearly better than chance.",
    Shortfall.NO_MODEL_IS_FAIRER: "Nothing is clearly fairer than the plain model.",
    Shortfall.NOT_FAIRER: "It is not clearly fairer than the plain model.",
    Shortfall.IS_PLAIN: "It is the plain model itself, which does nothing about the attribute.",
    Flag.A_SEED_PREDICTS_ONE_CLASS: "Under another seed, its setting predicts one class only.",
    Flag.UNCALIBRATED: "This model was trained on reweighted rows and is not calibrated, so its "
    "probabilities can be far from the true rates.",
    Flag.ONE_SEED: "It is one training run, so the intervals leave out the luck of the seed.",
    Flag.CHANGED_AFTER_TEST: "The search was changed once test figures were known. If they guided the "
    "change, the test figures flatter the model.",
    Flag.HOLDS_ESTIMATOR: "It holds an estimator of the protected attribute, and consults it for every "
    "row. Check that your use allows this.",
    Flag.HOLDS_NO_ESTIMATOR: "It holds no separate estimator of the protected attribute.",
    Flag.PROXIES_UNMEASURED: "Its decisions may follow the group that its inputs suggest, which was not "
    "measured.",
}


def doubt_sentences(results: Results, trial: Trial) -> list[str]:
    """What JSON, CSV and model.json hold as `doubts`."""
    return [caution_text(doubt) for doubt in doubts.doubts(results, trial)]


def _named(cells: list[list[str]]) -> str:
    names = [" × ".join(cell) for cell in cells[:_MOST_CELLS]]
    return listed(names + [f"{len(cells) - _MOST_CELLS:,} more"] * (len(cells) > _MOST_CELLS))


def _proxies_text(found: Proxies) -> str:
    sign = 1 if found.value >= 0 else -1
    low, high = map(percent, sorted(sign * end for end in found.interval))
    verb = "follow" if found.is_clear else "do not clearly follow"
    text = (
        f"Its decisions {verb} the group that its inputs suggest, beyond the plain model's: among rows that "
        f"the plain model scores alike, it predicts {found.label} {percent(abs(found.value))} points "
        f"({low} to {high}) {'more' if sign > 0 else 'less'} often for those that suggest {found.group}."
    )
    if found.is_clear and found.rates:
        theirs, others = map(percent, found.rates)
        text += f" In one band of scores it does so for {theirs}% of them, and for {others}% of the others."
    return text


def caution_text(caution: Caution) -> str:
    match caution:
        case Flag() | Shortfall():
            return _FLAGS[caution]
        case Proxies():
            return _proxies_text(caution)
        case Beaten(number, method):
            return f"A simple method is clearly better on test rows: trial {number} ({method})."
        case SmallCells(split, cells):
            return f"Its figures count cells that have too few {split} rows to judge: {_named(cells)}."
        case EmptyCells(split, cells):
            return f"No gap of recall covers the cells that have no {split} rows: {_named(cells)}."
        case Unlabelled(dropped, kept):
            return (
                f"{dropped:,} rows have no label and were dropped, so its selection rates describe only the "
                f"other {kept:,}. `fairfront evaluate --model` measures them on every row."
            )
        case Leakage(suite="none"):
            return "No attacker has run on it, so its leakage is unknown."
        case Leakage(suite, leaks):
            quick = " Only the quick attackers have run so far." * (suite == "quick")
            lower = "Measured leakage is a lower bound, since a stronger attacker could find more."
            return "It still leaks. " * leaks + lower + quick
        case Exposure(split, overall, by_column):
            shares = [f"the group of {phrase(overall, interval=True)}"] if overall else []
            shares += [f"the {column} of {percent(share)}%" for column, share in by_column.items()]
            return f"An attacker names {listed(shares)} of {split} rows with high precision."
        case EasyAccuracy(split, commonest, balanced, plain):
            against = "" if plain is None else f", against the plain model's {percent(plain)}%"
            return (
                f"Accuracy says little here: always predicting the commonest class scores "
                f"{percent(commonest)}%. Its {split} balanced accuracy is {percent(balanced)}%{against}."
            )
        case OfSetting(doubt):
            return f"There is a doubt about its setting's mean. {caution_text(doubt)}"
        case doubts.OneClass(split):
            return f"It predicts one class for every {split} row."
        case doubts.NearChance(metric, value):
            return f"It has hardly learnt the task: its {metric.title} is {metric.unit.text(value)}."
        case doubts.SeedsNearChance(weak, seeds):
            return f"It has hardly learnt the task under {weak} of its {seeds} seeds."
        case doubts.MissedRate(wanted, selected):
            return (
                f"Too many rows have equal scores for it to select {wanted:.1%} of them. "
                f"Its gaps are those of selecting {selected:.1%} on test."
            )
        case doubts.Breach(constraint, metric, value):
            return f"It breaks {constraint} on test, at {metric.unit.text(value)}."
        case doubts.ColumnBreach(constraint, column, split, leakage, chance):
            figures = f"{percent(leakage)}% where chance is {percent(chance)}%"
            return f"The column {column} alone breaks {constraint} on {split}, at {figures}."
        case doubts.Unmeasured(name):
            return f"Its {name} cannot be measured on test rows, so nothing confirms its dev figure."
        case doubts.Miscalibrated(error):
            return f"Its probabilities are off: its calibration error is {percent(error)}% on test."
        case doubts.Decline(metric, before, after, fresh_seeds):
            was, now = metric.unit.text(before), metric.unit.text(after)
            if fresh_seeds:
                return f"With fresh seeds its {metric.name} averages {now} on test, not {was}."
            return f"Its {metric.name} is {now} on test, against {was} on dev."
        case doubts.FailedCheck(reason, fresh_seed):
            return f"{'Training with a fresh seed' if fresh_seed else 'Its full audit'} failed: {reason}"
        case _:
            assert_never(caution)
