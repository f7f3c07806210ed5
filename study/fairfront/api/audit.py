"""The full suite of attackers on anybody's vectors, with no study."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from fairfront.api.aliases import FilePath
from fairfront.api.data_keys import checked_keys
from fairfront_train.audit import suites
from fairfront_train.audit.attack import Attack, Progress
from fairfront_train.audit.exposure import exposure
from fairfront_train.audit.leakage import LEAST_CELL, leakage, leakage_within_label
from fairfront_train.audit.references import baselines
from fairfront_train.audit.sampling import AttackRows, stream
from fairfront_train.datasets.dataset import UNKNOWN
from fairfront_train.datasets.labels.annotations import Annotations, read_annotations
from fairfront_train.datasets.readers.vectors import as_matrix, read_vectors
from fairfront_train.datasets.splitting.splits import NAMES
from fairfront_train.errors import InputError
from fairfront_train.evidence.bootstrap import resampling

_LEAST_ROWS = 10
_LARGEST_VALUE = float(np.finfo(np.float32).max)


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
        The leakage among rows of one label, for the label where it is highest. It is None without a label.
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


def audit(
    vectors: FilePath | ArrayLike,
    data: FilePath | pd.DataFrame,
    *,
    protected: str | list[str],
    label: str | None = None,
    split: str | None = None,
    group_by: str | None = None,
    seed: int = 0,
    progress: Callable[[str, str], None] | None = None,
    **settings: Any,
) -> Audit:
    """Measure how well a protected attribute can be recovered from any vectors, with no study.

    Parameters
    ----------
    vectors : 2-d array or path
        The vectors, or a NumPy file that holds them.
    data : DataFrame or path
        The table that holds the protected column, with the same rows in the same order. If both it and
        `vectors` are pandas objects, their rows are matched by index.
    protected : str or list of str
        The protected column. With several, their intersection and each column alone are audited.
    label : str, optional
        The task's label. It adds `leakage_within_label` and `leakage_label` to the result.
    split : str, optional
        A column that holds `train`, `dev` or `test`. The test rows are scored, or failing those the dev rows.
        Without it, all rows are scored by cross-fitting.
    group_by : str, optional
        A column that names a person, whose rows then stay in one fold.
    seed : int, default 0
        It decides the folds, the attackers' initial weights and the bootstrap.
    progress : callable, optional
        It is called with the stage and the attacker, in words, whenever an attacker starts.
    **settings
        The keys of study.yaml that say how a file is read, and `cut` and `merge`. docs/data.md lists them.

    Returns
    -------
    Audit
        The leakage, with its interval, each attacker's score and the reference lines.

    Examples
    --------
    >>> found = fairfront.audit("h.npy", "people.csv", protected="sex", label="hired")
    >>> found.leakage, found.interval
    """
    x = _matrix(_aligned(vectors, data))
    keys = checked_keys(settings, ["cut", "merge"], "An audit")
    notes = read_annotations(data, protected=protected, label=label, split=split, group_by=group_by, **keys)
    if len(x) != len(notes.groups):
        raise InputError(
            f"There are {len(x):,} vectors and {len(notes.groups):,} rows of data. "
            "They must be the same rows in the same order."
        )
    parts = _parts(notes)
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
    if label:
        told = stage("Attacking within each label")
        informed = attack.run(suites.WITHIN_LABEL, "full", label="within", advice=guesses, progress=told)[
            scored
        ]
        within_label = leakage_within_label(informed, rows_scored.groups, rows_scored.labels, weights).value
    class_count, told = labels.max() + 1 if label else None, stage("Measuring the reference lines")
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


def _aligned(vectors: FilePath | ArrayLike, data: FilePath | pd.DataFrame) -> FilePath | ArrayLike:
    """Two pandas objects are matched by index, since a join by position would hide any leak."""
    if not (isinstance(vectors, pd.DataFrame | pd.Series) and isinstance(data, pd.DataFrame)):
        return vectors
    ours, theirs = vectors.index, data.index
    if ours.equals(theirs):
        return vectors
    if ours.is_unique and theirs.is_unique and (len(ours), ours.nlevels) == (len(theirs), theirs.nlevels):
        places = ours.get_indexer(theirs)
        if (places >= 0).all():
            return vectors.iloc[places]
    raise InputError(
        "`vectors` and `data` have different indexes, whose labels do not match one to one. Give both the "
        "same index, or pass `vectors.to_numpy()` if the rows are in the same order."
    )


def _matrix(vectors: FilePath | ArrayLike) -> NDArray[Any]:
    if isinstance(vectors, str | os.PathLike):
        x = read_vectors(os.fspath(vectors))
    else:
        try:
            array = np.asarray(vectors)
        except (ValueError, TypeError, RuntimeError) as error:
            raise InputError(f"`vectors` cannot be read as a matrix of numbers: {error}") from error
        x = as_matrix(array, "`vectors`")
    x = x.astype(np.float32 if np.can_cast(x.dtype, np.float32) else np.float64, copy=False)
    if len(bad := np.flatnonzero(~((x.max(1) <= _LARGEST_VALUE) & (x.min(1) >= -_LARGEST_VALUE)))):
        raise InputError(
            f"{len(bad):,} of the vectors hold NaN or a value past {_LARGEST_VALUE:.1e}, the first at index "
            f"{bad[0]:,}. Remove those rows from both the vectors and the data."
        )
    return x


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
