"""The full suite of attackers on anybody's vectors, with no study."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairfront_train.audit import suites
from fairfront_train.audit.attack import Attack, Guesses, Progress
from fairfront_train.audit.exposure import Exposure, exposure
from fairfront_train.audit.leakage import LEAST_CELL, Leakage, leakage, leakage_within_label
from fairfront_train.audit.problem import scaled_into_range
from fairfront_train.audit.references import baselines
from fairfront_train.audit.sampling import AttackRows, stream
from fairfront_train.datasets.dataset import UNKNOWN
from fairfront_train.datasets.labels.annotations import Annotations
from fairfront_train.datasets.splitting.splits import NAMES
from fairfront_train.errors import InputError
from fairfront_train.evidence.bootstrap import resampling
from fairfront_train.metrics import Floats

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


class _Run(NamedTuple):
    """An attack, with the scored rows, its guesses for them and their resamples."""

    attack: Attack
    rows: AttackRows
    guesses: list[Guesses]
    weights: Floats


def audit_vectors(
    x: NDArray[Any],
    notes: Annotations,
    *,
    inputs: NDArray[Any] | None = None,
    seed: int,
    progress: Callable[[str, str], None] | None,
) -> Audit:
    for what, given in (("vectors", x), ("inputs", inputs)):
        if given is not None and len(given) != len(notes.groups):
            raise InputError(
                f"There are {len(given):,} {what} and {len(notes.groups):,} rows of data. "
                "They must be the same rows in the same order."
            )
    x, parts = scaled_into_range(x, x), _parts(notes)
    if inputs is not None and "train" not in parts:
        raise InputError(
            "`inputs` needs a `split` with train rows, since a reconstruction is learnt on other rows than "
            "it is scored on. Mark the rows that the eraser was fitted on as train."
        )
    scored = list(parts)[-1]
    # A missing label is one more label.
    labels = np.zeros(len(x), np.int64) if notes.labels is None else notes.labels % (len(notes.classes) + 1)

    def stage(name: str) -> Progress | None:
        return partial(progress, name) if progress else None

    def rows_of(groups: NDArray[np.int64], x: NDArray[Any] = x) -> dict[str, AttackRows]:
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
    rebuilt = None if inputs is None else _rebuilt(inputs, x, notes.groups, parts, seed)

    def run(rows: dict[str, AttackRows], count: int, attackers: Sequence[suites.Attacker], what: str) -> _Run:
        attack = Attack(rows, group_count=count, seed=seed, device="cpu", unscored=set(rows) - {scored})
        guesses = attack.run(attackers, "full", progress=stage(f"Attacking {what}"))
        # Past the limit on size, wider rows are thinned more, so each attack resamples its own.
        weights = resampling(rows[scored].persons, stream(seed, "bootstrap"))
        return _Run(attack, rows[scored], guesses[scored], weights)

    def on_rebuilt(groups: NDArray[np.int64], count: int) -> list[_Run]:
        if rebuilt is None:
            return []
        return [run(rows_of(groups, rebuilt), count, suites.RECONSTRUCTION, "the reconstruction")]

    def informed(own: _Run, attackers: Sequence[suites.Attacker]) -> list[Guesses]:
        told, advice = stage("Attacking within each label"), {scored: own.guesses}
        return own.attack.run(attackers, "full", label="within", advice=advice, progress=told)[scored]

    runs = [
        run(rows, group_count, suites.REPRESENTATION, "the vectors"),
        *on_rebuilt(notes.groups, group_count),
    ]
    found, at_risk = _measured(runs)
    within_label = None
    if notes.labels is not None:
        within_label = leakage_within_label(
            (informed(own, attackers), own.rows.groups, own.rows.labels, own.weights)
            for own, attackers in zip(runs, (suites.WITHIN_LABEL, suites.RECONSTRUCTION), strict=False)
        ).value
        within_label = None if np.isnan(within_label) else within_label
    class_count, told = (
        None if notes.labels is None else labels.max() + 1,
        stage("Measuring the reference lines"),
    )
    lines = baselines(rows, group_count, class_count, seed=seed, device="cpu", progress=told)[scored]

    by_attribute = {}
    for column, (name, values) in enumerate(notes.attribute_names.items()):
        if len(notes.attribute_names) > 1:
            codes = notes.attributes[:, column]
            alone = run(rows_of(codes), len(values), suites.REPRESENTATION, f"{name} alone")
            by_attribute[name] = _column_figures(*_measured([alone, *on_rebuilt(codes, len(values))]))

    estimate, attackers = found.estimate(), found.by_attacker()
    exposed = at_risk.estimate()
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


def _measured(runs: Sequence[_Run]) -> tuple[Leakage, Exposure]:
    """The first run is on the vectors, and any second on their reconstruction."""
    found, *rebuilt = (leakage(own.guesses, own.rows.groups, own.weights) for own in runs)
    exposed = reduce(Exposure.joined, (exposure(own.guesses, own.rows, own.weights) for own in runs))
    return found.with_output(rebuilt[0], "reconstruction") if rebuilt else found, exposed


def _rebuilt(
    inputs: NDArray[Any],
    x: NDArray[Any],
    groups: NDArray[np.int64],
    parts: dict[str, NDArray[np.bool_]],
    seed: int,
) -> Floats:
    from fairfront_train.audit.reconstruction import MOST_FITTED_ROWS, Rebuilder

    train, fresh = (np.flatnonzero(members) for members in list(parts.values())[:2])
    train = train[:: len(train) // MOST_FITTED_ROWS + 1]
    inputs, h = _centred(inputs, train), _centred(x, train)
    return Rebuilder(inputs[train], h[train], groups[train]).learned(inputs[fresh], h[fresh], seed)(h)


def _centred(x: NDArray[Any], rows: NDArray[np.int64]) -> NDArray[np.float32]:
    """On one scale for all columns, at which float32 holds their squares."""
    x = x - x[rows].mean(0, dtype=np.float64)
    return (x / (np.abs(x).max() or 1)).astype(np.float32)


def _column_figures(found: Leakage, exposed: Exposure) -> dict[str, float]:
    estimate = found.estimate()
    return {
        "leakage": estimate.value,
        "leakage_chance": found.chance,
        "leakage_low": estimate.interval[0],
        "leakage_high": estimate.interval[1],
        "exposed": exposed.estimate().value,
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
