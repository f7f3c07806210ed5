"""The full suite of attackers on anybody's vectors, with no study."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairfront_train.audit import suites
from fairfront_train.audit.attack import Attack, Progress
from fairfront_train.audit.exposure import exposure
from fairfront_train.audit.leakage import LEAST_CELL, leakage, leakage_within_label
from fairfront_train.audit.problem import scaled_into_range
from fairfront_train.audit.references import baselines
from fairfront_train.audit.sampling import AttackRows, stream
from fairfront_train.datasets.dataset import UNKNOWN
from fairfront_train.datasets.labels.annotations import Annotations
from fairfront_train.datasets.splitting.splits import NAMES
from fairfront_train.errors import InputError
from fairfront_train.evidence.bootstrap import resampling

_LEAST_ROWS = 10


@dataclass(frozen=True)
class Audit:
    """What attackers recover from some vectors, as `audit` returns it.

    Every field is plain JSON, and every score is a fraction.

    Attributes
    ----------
    leakage : float
        The balanced accuracy of the strongest attacker, which is a lower bound on what the vectors reveal.
    interval : list of float
        The two ends of the 95% bootstrap interval of `leakage`.
    attackers : dict of str to float
        Each attacker's balanced accuracy.
    leakage_linear : float
        The balanced accuracy of a linear SVM.
    leakage_within_label : float or None
        The leakage among rows of one label, for the label where it is highest. It is None if no label has
        two groups.
    leakage_chance : float
        What a guess scores.
    leakage_shuffled : float
        What the attackers score by luck, against a shuffled attribute.
    leakage_label : float or None
        What the label alone reveals. It is None without a label.
    by_attribute : dict of str to dict
        With several protected columns, each one's own `leakage`, the ends of its interval (`leakage_low`
        and `leakage_high`), `leakage_chance` and `exposed`.
    scored_on : str
        The rows that were scored: `test`, `dev`, or `all` when there is no split.
    groups : dict of str to int
        The number of scored rows in each group.
    warnings : list of str
        Rows that were left out, groups that are too small, and doubts about how the data was read.
    exposed : float
        The share of rows whose group the best attacker names rightly, at a precision of 90% or more and far
        above the group's base rate. It is 0 unless luck is ruled out.
    exposed_interval : list of float
        The two ends of the 95% bootstrap interval of `exposed`.

    Examples
    --------
    >>> found = fairfront.audit(vectors, frame, protected="sex")
    >>> found.interval[0] > found.leakage_chance
    """

    leakage: float
    interval: list[float]
    attackers: dict[str, float]
    leakage_linear: float
    leakage_within_label: float | None
    leakage_chance: float
    leakage_shuffled: float
    leakage_label: float | None
    by_attribute: dict[str, dict[str, float]]
    scored_on: str
    groups: dict[str, int]
    warnings: list[str]
    exposed: float = 0.0
    exposed_interval: list[float] = field(default_factory=lambda: [0.0, 1.0])


def audit_vectors(
    x: NDArray[Any], notes: Annotations, *, seed: int, progress: Callable[[str, str], None] | None
) -> Audit:
    if len(x) != len(notes.groups):
        raise InputError(
            f"There are {len(x):,} vectors and {len(notes.groups):,} rows of data. "
            "They must be the same rows in the same order."
        )
    x, parts = scaled_into_range(x, x), _parts(notes)
    scored = list(parts)[-1]
    # A missing label is one more label.
    labels = np.zeros(len(x), np.int64) if notes.labels is None else notes.labels % (len(notes.classes) + 1)

    def stage(name: str) -> Progress | None:
        return partial(progress, name) if progress else None

    def rows_of(groups: NDArray[np.int64]) -> dict[str, AttackRows]:
        return {
            name: AttackRows.known(x, np.where(members, groups, UNKNOWN), labels, notes.persons, seed)
            for name, members in parts.items()
        }

    rows, group_count = rows_of(notes.groups), len(notes.group_names)
    sizes = np.bincount(rows[scored].groups, minlength=group_count).tolist()
    groups = {name: size for name, size in zip(notes.group_names, sizes, strict=True) if size}
    if sum(size >= _LEAST_ROWS for size in sizes) < 2:
        raise InputError(
            f"An audit needs two groups with {_LEAST_ROWS} scored rows or more each, and found {groups}."
        )
    rows_scored = rows[scored]
    weights = resampling(rows_scored.persons, stream(seed, "bootstrap"))
    attack_on = partial(Attack, seed=seed, device="cpu", unscored=set(rows) - {scored})
    attack = attack_on(rows, group_count=group_count)
    guesses = attack.run(suites.REPRESENTATION, "full", progress=stage("Attacking the vectors"))
    found = leakage(guesses[scored], rows_scored.groups, weights)
    within_label = None
    if notes.labels is not None:
        told = stage("Attacking within each label")
        informed = attack.run(suites.WITHIN_LABEL, "full", label="within", advice=guesses, progress=told)[
            scored
        ]
        within_label = leakage_within_label(informed, rows_scored.groups, rows_scored.labels, weights).value
        within_label = None if np.isnan(within_label) else within_label
    class_count, told = (
        None if notes.labels is None else labels.max() + 1,
        stage("Measuring the reference lines"),
    )
    lines = baselines(rows, group_count, class_count, seed=seed, device="cpu", progress=told)[scored]

    by_attribute = {}
    for column, (name, values) in enumerate(notes.attribute_names.items()):
        if len(notes.attribute_names) > 1:
            own = attack_on(rows_of(notes.attributes[:, column]), group_count=len(values))
            by_attribute[name] = _column_alone(own, scored, seed, stage(f"Attacking {name} alone"))

    estimate, attackers = found.estimate(), found.by_attacker()
    exposed = exposure(guesses[scored], rows_scored, weights).estimate()
    return Audit(
        leakage=estimate.value,
        interval=estimate.interval,
        attackers=attackers,
        leakage_linear=found.linear().value,
        leakage_within_label=within_label,
        leakage_chance=lines["leakage_chance"],
        leakage_shuffled=lines["leakage_shuffled"],
        leakage_label=lines.get("leakage_label"),
        by_attribute=by_attribute,
        scored_on=scored,
        groups=groups,
        warnings=[*notes.warnings, *_warnings(notes, groups)],
        exposed=exposed.value,
        exposed_interval=exposed.interval,
    )


def _column_alone(attack: Attack, scored: str, seed: int, progress: Progress | None) -> dict[str, float]:
    rows, guesses = (
        attack.scored[scored],
        attack.run(suites.REPRESENTATION, "full", progress=progress)[scored],
    )
    weights = resampling(rows.persons, stream(seed, "bootstrap"))
    found = leakage(guesses, rows.groups, weights)
    estimate = found.estimate()
    return {
        "leakage": estimate.value,
        "leakage_chance": found.chance,
        "leakage_low": estimate.interval[0],
        "leakage_high": estimate.interval[1],
        "exposed": exposure(guesses, rows, weights[:, :1]).estimate().value,
    }


def _parts(notes: Annotations) -> dict[str, NDArray[np.bool_]]:
    """Which rows each split holds. The last split is the one to score."""
    if notes.splits is None:
        return {"all": np.ones(len(notes.groups), bool)}
    parts = {name: members for code, name in enumerate(NAMES) if (members := notes.splits == code).any()}
    if not parts.keys() - {"train"}:
        raise InputError("`split` marks no dev or test rows. Leave it out to score all rows.")
    if notes.persons is not None:
        splits_of = np.bincount(np.concatenate([np.unique(notes.persons[part]) for part in parts.values()]))
        if shared := np.count_nonzero(splits_of > 1):
            raise InputError(
                f"{shared:,} persons of `group_by` have rows in more than one split, so attackers would be "
                "scored on people they were fitted on. Leave out `split`, or give each person one split."
            )
    return parts


def _warnings(notes: Annotations, groups: dict[str, int]) -> list[str]:
    warnings = []
    for codes, what in ((notes.groups, "protected value"), (notes.splits, "split")):
        if codes is not None and (missing := np.count_nonzero(codes == UNKNOWN)):
            warnings.append(f"{missing:,} rows have no {what}, and are left out.")
    if small := [f"{name!r} ({size})" for name, size in groups.items() if size < LEAST_CELL]:
        warnings.append(
            f"Groups with under {LEAST_CELL} scored rows make the figures unstable: {', '.join(small)}. "
            "`merge` can join them to others."
        )
    return warnings
