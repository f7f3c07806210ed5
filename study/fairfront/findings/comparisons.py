"""A model against the plain and the reference models, and why a lead may mean less than it seems to."""

from dataclasses import dataclass
from enum import Enum, auto

from fairfront.core.methods import FAIR_TREES, is_simple, removal_parts
from fairfront.core.results import CONTROL, INCUMBENT, NO_ADVERSARY, Model, Results, Trial
from fairfront.findings.differences import Difference, Verdict, differences

PLAIN = "best plain model"
# The fair rule is chosen to match the recommended trial on these.
_MATCHED = ("gap", "dp_gap")
_LIKE_RATES = 0.02


class Caveat(Enum):
    NO_REMOVAL = auto()
    NO_CONTROL = auto()
    LEAKAGE_OF_SCORES = auto()
    RIVAL_PREDICTS_ONE_CLASS = auto()
    NO_RULE_AS_FAIR = auto()


@dataclass(frozen=True)
class UnlikeRates:
    """A threshold, or a score with few values, can make two models select different shares of the rows."""

    ours: float
    theirs: float


@dataclass(frozen=True)
class Against:
    """The recommended model minus another, on the headline metrics."""

    differences: dict[str, Difference]
    caveats: list[Caveat | UnlikeRates]

    @property
    def paired(self) -> bool:
        return all(each.paired for each in self.differences.values())


def rivals(results: Results) -> dict[str, Model]:
    """The models that the recommended one is read against, by name."""
    named = [(PLAIN, results.plain), (NO_ADVERSARY, results.baseline)]
    named += [(trial.method, trial) for trial in results.simple]
    named += [(model.name, model) for model in results.reference_models]
    found: dict[str, Model] = {}
    for name, model in named:
        if model and all(model is not seen for seen in (results.recommended, *found.values())):
            found[name] = model
    return found


def comparisons(results: Results) -> dict[str, Against]:
    """By the rival's name. There are none until the recommended model has test figures."""
    found = {}
    for name, rival in rivals(results).items():
        # The incumbent was not built for this cut, and AUC needs none.
        auc = [results.metrics["auc"]] if name == INCUMBENT and "auc" in rival.test else []
        own = {d.metric.name: d for d in differences(results.recommended, rival, results.headline + auc)}
        if own and (trial := results.recommended):
            found[name] = Against(own, _caveats(results, trial, name, rival, own))
    return found


def other_settings(results: Results) -> Difference | None:
    """The control's leakage minus the plain model's, which is the part of a gain that is not removal's."""
    found = differences(results.reference_model(CONTROL), results.plain, [results.metrics["leakage"]])
    return next(iter(found), None)


def _caveats(
    results: Results, trial: Trial, name: str, rival: Model, found: dict[str, Difference]
) -> list[Caveat | UnlikeRates]:
    if name == PLAIN:
        # Removal is credited only with what it adds to the control.
        if results.reference_model(CONTROL) or is_simple(results.settings(trial)):
            return []
        return [Caveat.NO_CONTROL if removal_parts(results.settings(trial)) else Caveat.NO_REMOVAL]
    caveats: list[Caveat | UnlikeRates] = []
    if rival.test_scores and rival.test_scores.one_class:
        caveats.append(Caveat.RIVAL_PREDICTS_ONE_CLASS)
    if name == FAIR_TREES:
        if "leakage" in found and found["leakage"].verdict is Verdict.BETTER:
            caveats.append(Caveat.LEAKAGE_OF_SCORES)
        gaps = [gap for gap in _MATCHED if gap in rival.dev and gap in trial.dev]
        if any(rival.dev[gap] > trial.dev[gap] + results.metrics[gap].unit.point for gap in gaps):
            caveats.append(Caveat.NO_RULE_AS_FAIR)
    ours, theirs = (own.selection_rate if own else None for own in (trial.test_scores, rival.test_scores))
    if name == INCUMBENT and ours is not None and theirs is not None and abs(ours - theirs) > _LIKE_RATES:
        caveats.append(UnlikeRates(ours, theirs))
    return caveats
