"""Saves data that was passed in memory, so that its study can be resumed like any other."""

import hashlib
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from fairfront_train.datasets.cells.table import VECTORS, as_text, from_frame, with_index_columns
from fairfront_train.datasets.readers.vectors import as_rows
from fairfront_train.errors import InputError
from fairfront_train.files import atomic_path

ROLES = (
    "probes",
    "label",
    "protected",
    "split",
    "split_by_time",
    "group_by",
    "weight",
    "incumbent",
    "exposure",
)
"""The keys that name a column, and that beside data in memory may hold its values instead."""


def snapshot(folder: Path, data: Any, *, label: Any, protected: Any, **others: Any) -> dict[str, Any]:
    """Save a DataFrame or a matrix in `folder`, and return the keys of a `DataSpec` that reads it back.

    Each of `ROLES` is a column's name or an array with a value for each row. `protected` may also be a list
    of either, a dict of arrays, a DataFrame or a 2-d array. The file is named by its content, so that it
    never replaces another study's data.
    """
    attributes, given = _protected(protected), others.pop("probes", None)
    probes = [] if given is None or (isinstance(given, list) and not given) else _protected(given, "probe")
    roles = [label, *others.values(), *(value for _, value in [*attributes, *probes])]
    if isinstance(data, pd.DataFrame):
        names = [role for role in roles if isinstance(role, str)]
        frame, matrix = with_index_columns(data.rename(columns=str), names), None
    else:
        matrix = _matrix(data)
        # An array has no index, so the first pandas object says which row is which.
        indexes = (one.index for one in (data, *roles) if isinstance(one, pd.Series | pd.DataFrame))
        rows = next((index for index in indexes if len(index) == len(matrix)), pd.RangeIndex(len(matrix)))
        frame = pd.DataFrame(index=rows)
    keys: dict[str, Any] = {}

    def place(setting: str, name: str, value: Any) -> str:
        return _place(frame, setting, name, value, has_names=matrix is None)

    for setting, value in {"label": label, **others}.items():
        if value is not None:
            keys[setting] = place(setting, setting, value)
    columns = [place("protected", name, value) for name, value in attributes]
    keys["protected"] = columns[0] if len(columns) == 1 else columns
    if probes:
        keys["probes"] = [place("probes", name, value) for name, value in probes]
    if matrix is None:
        path = _save(folder, ".parquet", _storable(frame, keys.get("label", "")).to_parquet)
    else:
        arrays: dict[str, Any] = {name: _plain_array(column) for name, column in frame.items()}
        path = _save(folder, ".npz", lambda file: np.savez(file, **arrays, **{VECTORS: matrix}))
    return {"data": str(path), **keys}


def _matrix(data: Any) -> Any:
    try:
        array = np.asarray(data.toarray() if hasattr(data, "toarray") else data)
        array = array.astype(np.float64) if array.dtype == object else array
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"Data is a path, a DataFrame or a 2-d array of numbers ({error}).") from error
    return as_rows(array, "The array")


def _protected(protected: Any, name: str = "protected") -> list[tuple[str, Any]]:
    if isinstance(protected, dict | pd.DataFrame):
        return [(str(own), values) for own, values in protected.items()]
    if isinstance(protected, np.ndarray) and protected.ndim == 2:
        protected = list(protected.T)
    elif not isinstance(protected, list | tuple) or not _lists_columns(protected):
        protected = [protected]
    if len(protected) == 1:
        return [(name, protected[0])]
    return [(f"{name}_{number}", values) for number, values in enumerate(protected, 1)]


def _lists_columns(items: list[Any] | tuple[Any, ...]) -> bool:
    """Tell a list of columns from a list of each row's group: only the latter repeats its strings."""
    names = [item for item in items if isinstance(item, str)]
    return len(set(names)) == len(names) and all(isinstance(item, str) or np.ndim(item) for item in items)


def _place(frame: pd.DataFrame, setting: str, name: str, value: Any, has_names: bool) -> str:
    """The name of the column that plays this role, after adding it to the frame if need be."""
    if isinstance(value, str | int):
        if not has_names:
            raise InputError(f"An array has no column {value!r}: pass `{setting}` as a value for each row.")
        return str(value)
    if isinstance(value, pd.DataFrame) and value.shape[1] == 1:
        value = value.iloc[:, 0]
    if isinstance(value, pd.Series):
        if has_names or len(value) == len(frame):
            value = _aligned(value, frame.index, setting)
        name = name if value.name is None else str(value.name)
    else:
        value = np.asarray(value, dtype=object if isinstance(value, list | tuple) else None)
        value = value[:, 0] if value.ndim == 2 and value.shape[1] == 1 else value
    if value.shape != (len(frame),):
        raise InputError(
            f"`{setting}` needs a value for each of {len(frame):,} rows, and has shape {value.shape}."
        )
    column = pd.Series(value).infer_objects().set_axis(frame.index)
    if has_names:
        # In run(df, label=df["income"]) the column itself is meant, and must not stay among the inputs.
        for own, cells in frame.items():
            if _same(cells.iloc[:20], column.iloc[:20]) and _same(cells, column):
                return str(own)
        if name in frame and isinstance(value, pd.Series) and value.name is not None:
            # df["age"] > 40 stands in for the column that it was made from.
            del frame[name]
    while name in frame or name == VECTORS:
        name += "_"
    frame[name] = column
    return name


def _aligned(values: pd.Series, rows: pd.Index, setting: str) -> pd.Series:
    if values.index.equals(rows):
        return values
    if not values.index.is_unique:
        fault = "its index repeats labels"
    elif values.index.nlevels != rows.nlevels:
        fault = "its index has other levels"
    elif lacking := int((~rows.isin(values.index)).sum()):
        fault = f"its index lacks {lacking:,} of their labels"
    elif not rows.is_unique and len(rows) == len(values):
        # As after pd.concat: the labels would match, and name other rows.
        fault = "their index repeats labels"
    else:
        return values.reindex(rows)
    raise InputError(
        f"`{setting}` has other rows than the data, or another order, and {fault}. Align them, or pass "
        "`.to_numpy()` to match them by position."
    )


def _same(one: pd.Series, other: pd.Series) -> bool:
    return as_text(one).equals(as_text(other))


def _storable(frame: pd.DataFrame, label: str) -> pd.DataFrame:
    """The frame as it would be read, in types that Parquet keeps."""
    table = from_frame(frame)
    columns = dict(table.columns)
    for name in table.nominal:
        # Only categories of text come back as categories.
        columns[name] = as_text(columns[name]).astype("category")
    own = table.lookup(label) or ""
    if own in frame and frame[own].ndim == 1 and frame[own].dtype.kind == "O":
        # Integers or booleans keep their type, which is the type of predictions.
        typed = frame[own].astype(object).convert_dtypes().reset_index(drop=True)
        columns[own] = typed if typed.dtype.kind in "iufb" else columns[own]
    return pd.DataFrame(columns | {name: list(matrix) for name, matrix in table.matrices.items()})


def _plain_array(column: pd.Series) -> Any:
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object).infer_objects()
    values = column.to_numpy()
    return as_text(column).to_numpy(dtype=str) if values.dtype == object else values


def _save(folder: Path, suffix: str, write: Callable[[IO[bytes]], object]) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    # The name depends on the content, so the content goes to an unnamed file first.
    with tempfile.TemporaryFile(dir=folder) as content:
        write(content)
        content.seek(0)
        path = folder.absolute() / f"data-{hashlib.file_digest(content, 'sha256').hexdigest()[:12]}{suffix}"
        content.seek(0)
        with atomic_path(path) as partial, partial.open("wb") as file:
            shutil.copyfileobj(content, file)
    return path
