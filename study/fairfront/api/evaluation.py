"""Every metric of an exported model, or of anybody's scores, on any rows and with no study."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import product
from pathlib import Path
from typing import Any

import pandas as pd

from fairfront.api.aliases import FilePath
from fairfront.api.data_keys import checked_keys
from fairfront.core.pareto import Constraint, attribute_key, parse_constraints
from fairfront.exporting.card_figures import card_of, stored_figures
from fairfront.findings.drift import by_key, movements
from fairfront.system.files import Folder
from fairfront_train.datasets.dataset import Schema
from fairfront_train.datasets.decision import decision_of
from fairfront_train.datasets.spec import DataSpec
from fairfront_train.errors import InputError
from fairfront_train.scores import Scores
from fairfront_train.serving import evaluation
from fairfront_train.serving.files import DESCRIPTION, model_folder
from fairfront_train.serving.judging import Grounds
from fairfront_train.serving.model import read_parts
from fairfront_train.targets import metric_table

_ONLY_IN_STUDIES = ("adversaries", "levels")
_ROW_KEYS = ("cut", "merge", "select", "categorical", "numeric", "weight", "group_by", "exposure")


@dataclass(frozen=True)
class Evaluation:
    """How a model or a column of scores does on some rows, as `evaluate` returns it.

    Every field is plain JSON. Shares are fractions, and intervals are 95% intervals.

    Attributes
    ----------
    metrics : dict of str to float
        Every task metric, gap and leakage that the rows can show. The others are absent.
    intervals : dict of str to list of float
        The two ends of each metric's interval.
    by_group : dict of str to dict
        Each group's `rows`, `accuracy`, `auc`, `recall:CLASS` and `rate:CLASS`, with the ends of their
        intervals under names such as `auc_low` and `rate_high:CLASS`.
    by_attribute : dict of str to dict
        With several protected columns, each one's own gaps and leakage, with the ends of their intervals.
    by_attribute_group : dict of str to dict
        With several protected columns, `by_group` for each one's own groups.
    rows : int
        The number of rows that were scored. Those with no label count in the figures that need none.
    positive : str or None
        The positive class. It is None with more than two classes.
    selection_rate : float or None
        The share of rows that are predicted as the positive class.
    leakage_chance : float or None
        The leakage of a guess. It is None if leakage cannot be measured.
    leakage_label : float or None
        The leakage of the label alone, and so of a model that is always right.
    response : dict or None
        If the label is a number: its `loss`, and the `mean` and `spread` that its errors are read against.
    card : dict or None
        For a model, the same figures from its card, and the `split` that they were measured on.
    moved : dict of str to str
        `better` or `worse` for each figure that differs from the card's by more than sampling explains. One
        column's figure has a name such as `sex.dp_gap`.
    requirements : list of dict
        For each one given: the `requirement`, the `value` found, its `interval`, whether it is `met`, and
        the `reason` if it cannot be judged. It is then not met, and its value and interval may be None.
    passed : bool
        Whether every requirement is met.
    warnings : list of str
        Rows that were left out, groups that are small or new, and rows that are unlike the model's own.
    unjudged : dict of str to str
        Why each figure that is absent, or that leaves out a group or a class, can meet no requirement.

    Examples
    --------
    >>> found = fairfront.evaluate("march.csv", model="model", require="impact_ratio>=0.8")
    >>> found.passed, found.moved
    """

    metrics: dict[str, float]
    intervals: dict[str, list[float]]
    by_group: dict[str, dict[str, float]]
    by_attribute: dict[str, dict[str, float]]
    by_attribute_group: dict[str, dict[str, dict[str, float]]]
    rows: int
    positive: str | None
    selection_rate: float | None
    leakage_chance: float | None
    leakage_label: float | None
    response: dict[str, Any] | None
    card: dict[str, Any] | None
    moved: dict[str, str]
    requirements: list[dict[str, Any]]
    passed: bool
    warnings: list[str]
    unjudged: dict[str, str]


def evaluate(
    data: FilePath | pd.DataFrame,
    *,
    model: Folder | None = None,
    scores: str | None = None,
    label: str | None = None,
    protected: str | list[str] | None = None,
    threshold: float | None = None,
    select_rate: float | None = None,
    require: str | Sequence[str] | None = None,
    seed: int = 0,
    trust_code: bool = False,
    **settings: Any,
) -> Evaluation:
    """Measure every task metric, gap and leakage of a model or of a column of scores, with no study.

    Parameters
    ----------
    data : path or DataFrame
        Rows that hold the protected columns, the model's inputs or the scores, and any labels that are known.
    model : path, optional
        The folder that `export` wrote. The label, the protected columns, their cuts and the decision then
        come from the model.
    scores : str, optional
        In place of `model`, a column of predicted numbers, or of scores that rise with the positive class.
    label : str, optional
        With `scores`, the column that they predict. It must be a number or have two classes. Without it,
        only the gaps that need no label, and leakage, are measured.
    protected : str or list of str, optional
        With `scores`, the protected column. With several, the groups are their intersection.
    threshold : float, optional
        With `scores`, the least score that predicts the positive class. For probabilities, 0.5 by default.
    select_rate : float, optional
        In place of `threshold`, the share of these rows that is predicted positive.
    require : str or list of str, optional
        Bounds such as `impact_ratio>=0.8` or `sex.dp_gap<=0.02`. One that is not met raises nothing, and
        makes `passed` False.
    seed : int, default 0
        It decides the attackers' folds and initial weights.
    trust_code : bool, default False
        Whether to run the model's `module.py`, if its study had a `module`. It is refused otherwise.
    **settings
        The keys of study.yaml that say how a file is read, and `weight`, `group_by`, `cut`, `merge`,
        `select`, `categorical` and `numeric`. With `scores` also `positive`, `task`, `loss` and
        `exposure`, and with `model` also `table`.

    Returns
    -------
    Evaluation
        The figures with their intervals, those of the model's card, and the verdict on each requirement.

    Examples
    --------
    >>> fairfront.evaluate("march.csv", model="model").metrics["impact_ratio"]
    >>> fairfront.evaluate(frame, scores="risk", label="default", protected="sex", select_rate=0.3)
    """
    if (model is None) == (scores is None):
        raise InputError("Give either `model`, an exported model, or `scores`, a column of the data.")
    if seed < 0:
        raise InputError(f"`seed` must be 0 or more, not {seed}.")
    own = {"label": label, "protected": protected, "threshold": threshold, "select_rate": select_rate}
    own = {key: value for key, value in own.items() if value is not None}
    settings = {key: value for key, value in settings.items() if value is not None}
    texts = [require] if isinstance(require, str) else list(require or ())
    if model is not None:
        if own:
            raise InputError(f"`{next(iter(own))}` comes from the model, so it is only for `scores`.")
        return _of_model(
            data,
            model,
            checked_keys(settings, [*_ROW_KEYS, "table"], "An evaluation of a model"),
            texts,
            seed,
            trust_code,
        )
    if not protected:
        raise InputError("`scores` needs `protected`, the column whose groups are compared.")
    keys = checked_keys(
        own | settings, [*own, *_ROW_KEYS, "positive", "task", "loss", "tweedie_power"], "An evaluation"
    )
    # A study's threshold is a probability, but this one is in the units of the scores.
    decision = decision_of(keys.pop("threshold", None), keys.pop("select_rate", None))
    rows = evaluation.rows_with_scores(data, str(scores), DataSpec(data="", **{"label": "", **keys}))
    if decision and rows.schema.response:
        raise InputError(
            f"`{decision.key}` is for a label with two classes. Turn the number into two with `cut`."
        )
    requirements = _requirements(texts, rows.schema)
    return _result(rows, *evaluation.score_given(rows, decision, seed), None, requirements, seed)


def _of_model(
    data: Any, model: Folder, keys: dict[str, Any], texts: list[str], seed: int, trust_code: bool
) -> Evaluation:
    parts = read_parts(model, trust_code=trust_code)
    file = model_folder(Path(model).expanduser()) / DESCRIPTION
    description = json.loads(file.read_bytes())
    try:
        trained, card = Schema(**description["schema"]), card_of(description)
    except (KeyError, TypeError) as error:
        raise InputError(f"{file} is damaged: {error!r}") from None
    requirements = _requirements(texts, trained)
    rows = evaluation.rows_for_model(parts, trained, description.get("study_keys", {}), data, keys)
    return _result(rows, *evaluation.score_exported(parts, trained, rows, seed), card, requirements, seed)


def _requirements(texts: list[str], schema: Schema) -> list[Constraint]:
    table = metric_table(schema)
    requirements = parse_constraints(texts, table, list(schema.attributes))
    for name in (requirement.metric for requirement in requirements):
        if table[name].needs in _ONLY_IN_STUDIES:
            raise InputError(f"{name} is measured only in a study, so it cannot be required.")
        if table[name].binary and schema.positive is None:
            raise InputError(f"{name} needs two classes, and {schema.label!r} has {len(schema.classes)}.")
    return requirements


def _result(
    rows: evaluation.LabelledRows,
    scores: Scores,
    grounds: Grounds,
    card: dict[str, Any] | None,
    requirements: list[Constraint],
    seed: int,
) -> Evaluation:
    figures = {"metrics": scores.metrics, **stored_figures(scores)}
    schema, table = rows.schema, metric_table(rows.schema)
    found, unjudged = by_key(figures, table), {}
    for attribute, metric in product([None, *scores.by_attribute], table.values()):
        applies = metric.needs not in _ONLY_IN_STUDIES and not (metric.binary and schema.positive is None)
        if applies and (attribute is None or metric.per_attribute):
            key = attribute_key(attribute, metric.name)
            if reason := grounds.obstacle(metric, attribute, key in found):
                unjudged[key] = reason
    judged = {key: each for key, each in found.items() if key not in unjudged}
    verdicts = [
        {
            "requirement": str(each),
            "value": found[each.key].value if each.key in found else None,
            "interval": found[each.key].interval if each.key in found else None,
            "met": each.key in judged and each.holds({each.key: judged[each.key].value}),
            "reason": unjudged.get(each.key),
        }
        for each in requirements
    ]
    moved = movements(by_key(card, table), judged) if card else {}
    doubts = ["Every row gets the same prediction, so small gaps say nothing."] * scores.one_class
    return Evaluation(
        **figures,
        rows=len(rows.split),
        positive=None if schema.positive is None else schema.classes[schema.positive],
        leakage_chance=1 / len(schema.groups) if "leakage" in found else None,
        leakage_label=evaluation.revealed_by_label(rows, seed) if "leakage" in found else None,
        response=asdict(schema.response) if schema.response else None,
        card=card,
        moved={key: verdict.value for key, verdict in moved.items()},
        requirements=verdicts,
        passed=all(verdict["met"] for verdict in verdicts),
        warnings=[*rows.warnings, *doubts],
        unjudged=unjudged,
    )
