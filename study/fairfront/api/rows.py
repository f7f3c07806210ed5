"""A study's own rows, for comparing other tools on them."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairfront.api.aliases import FilePath
from fairfront.reporting.tables.writer import to_csv
from fairfront.spec.schema import StudySpec, validate
from fairfront.store import definition
from fairfront.store.record import StudyRecord
from fairfront.system.files import Folder, write_atomically
from fairfront.system.outputs import check_output
from fairfront_train.datasets.dataset import Dataset
from fairfront_train.errors import InputError


def splits(folder: Folder, *, out: FilePath | None = None) -> pd.DataFrame:
    """Tell which split each row of a study's data is in.

    Parameters
    ----------
    folder : path or Study
        The study's folder.
    out : path, optional
        A CSV file to write the result to.

    Returns
    -------
    DataFrame
        A line for each row that the study uses: its `row` among those read, from 0, and its `split`. With
        `folds`, `fold` is the one that holds it out. With `balanced_attacker`, `attackers` marks the rows
        that they are fitted on.

    Examples
    --------
    >>> fairfront.splits("hiring", out="splits.csv")
    """
    record, spec = _opened(folder, out)
    frame = _rows(definition.load_same_data(record, spec).dataset)
    if out is not None:
        write_atomically(Path(out), to_csv(frame).encode())
    return frame


def vectors(folder: Folder, *, out: FilePath | None = None) -> NDArray[np.float32]:
    """Give the vectors of a study's frozen text encoder, before fairfront standardises them.

    Parameters
    ----------
    folder : path or Study
        The study's folder.
    out : path, optional
        A .npy file to write the result to.

    Returns
    -------
    ndarray of shape (rows, width)
        A vector for each line that `splits` gives, in that order.

    Examples
    --------
    >>> fairfront.vectors("moments", out="vectors.npy")
    """
    record, spec = _opened(folder, out)
    if not spec.is_pretrained or spec.fine_tune:
        raise InputError(
            f"The study in {record.folder} has no frozen Hugging Face encoder. For h, use `encode`."
        )
    loaded = definition.load_same_data(record, spec)
    assert loaded.text is not None
    found = loaded.text.matrix[loaded.text.codes[_rows(loaded.dataset)["row"]]]
    if out is not None:
        np.save(buffer := io.BytesIO(), found, allow_pickle=False)
        write_atomically(Path(out), buffer.getvalue())
    return found


def _opened(folder: Folder, out: FilePath | None) -> tuple[StudyRecord, StudySpec]:
    record = StudyRecord.open(Path(folder))
    spec = validate(definition.stored_spec(record))
    check_output(out, reads=[record.folder, spec.data, spec.table])
    return record, spec


def _rows(dataset: Dataset) -> pd.DataFrame:
    named = {"train": dataset.train, "dev": dataset.dev, "test": dataset.test}
    columns = {
        "split": pd.concat(pd.Series(name, own.rows) for name, own in named.items() if own is not None)
    }
    if held := [fold.test.rows for fold in dataset.folds if fold.test is not None]:
        columns["fold"] = pd.concat(pd.Series(fold, rows, "Int64") for fold, rows in enumerate(held))
    if dataset.attack is not None:
        columns["attackers"] = pd.Series(True, dataset.attack.rows, "boolean")
    return pd.DataFrame(columns).sort_index().reset_index(names="row")
