"""Reads anybody's vectors and their data, for an audit with no study."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from fairfront.api.aliases import FilePath
from fairfront.api.data_keys import checked_keys
from fairfront_train.audit.vectors import Audit, audit_vectors
from fairfront_train.datasets.labels.annotations import read_annotations
from fairfront_train.datasets.readers.vectors import as_matrix, read_vectors
from fairfront_train.errors import InputError

_LARGEST_EXACT = 2**53
_LARGEST_VALUE = float(np.finfo(np.float32).max)


def audit(
    vectors: FilePath | ArrayLike,
    data: FilePath | pd.DataFrame,
    *,
    protected: str | list[str],
    label: str | None = None,
    split: str | None = None,
    group_by: str | None = None,
    inputs: FilePath | ArrayLike | None = None,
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
    inputs : 2-d array or path, optional
        What an eraser made the vectors from. Attackers then also learn to rebuild it, which often finds far
        more. It needs a `split` with train rows.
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
    x = _matrix(_aligned(vectors, data, "vectors"), "vectors")
    before = None if inputs is None else _matrix(_aligned(inputs, data, "inputs"), "inputs")
    keys = checked_keys(settings, ["cut", "merge"], "An audit")
    notes = read_annotations(data, protected=protected, label=label, split=split, group_by=group_by, **keys)
    return audit_vectors(x, notes, inputs=before, seed=seed, progress=progress)


def _aligned(vectors: FilePath | ArrayLike, data: FilePath | pd.DataFrame, name: str) -> FilePath | ArrayLike:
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
        f"`{name}` and `data` have different indexes, whose labels do not match one to one. Give both the "
        f"same index, or pass `{name}.to_numpy()` if the rows are in the same order."
    )


def _matrix(vectors: FilePath | ArrayLike, name: str) -> NDArray[Any]:
    if isinstance(vectors, str | os.PathLike):
        x = read_vectors(os.fspath(vectors))
    else:
        try:
            array = np.asarray(vectors)
        except (ValueError, TypeError, RuntimeError) as error:
            raise InputError(f"`{name}` cannot be read as a matrix of numbers: {error}") from error
        x = as_matrix(array, f"`{name}`")
    if x.dtype.kind in "iu" and max(int(x.max()), -int(x.min())) > _LARGEST_EXACT:
        # As floats, neighbouring numbers of this size would be equal.
        x = (x - x.min(0)).astype(np.uint64)
    x = x.astype(np.float32 if np.can_cast(x.dtype, np.float32) else np.float64, copy=False)
    if len(bad := np.flatnonzero(~((x.max(1) <= _LARGEST_VALUE) & (x.min(1) >= -_LARGEST_VALUE)))):
        raise InputError(
            f"{len(bad):,} of the {name} hold NaN or a value past {_LARGEST_VALUE:.1e}, the first at index "
            f"{bad[0]:,}. Remove those rows from both the {name} and the data."
        )
    return x
