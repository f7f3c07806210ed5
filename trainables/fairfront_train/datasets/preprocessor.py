"""From raw rows to a model's inputs, in a study and ever after. DataFrames need only NumPy and pandas."""

import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairfront_train.datasets import limits
from fairfront_train.datasets.features import FEATURE_TYPES, Feature, Rows, Vectors
from fairfront_train.datasets.quantities import table_notation
from fairfront_train.datasets.reading import read_table
from fairfront_train.datasets.spec import ReadOptions, Value
from fairfront_train.datasets.table import Request, Table, from_frame, from_matrix, numbered
from fairfront_train.datasets.vectors import as_matrix
from fairfront_train.errors import InputError, suggest

_VERSION = 1


@dataclass(frozen=True)
class Preprocessor:
    features: list[Feature]
    options: ReadOptions
    layouts: list[list[str]]
    """The columns that rows without names may have, told apart by their number."""
    second_header: bool
    """Whether the study's file had units or other names below its header, as later files then may."""
    label_values: list[Value]
    """Each class as a Python value: 0 and 1 for a label of integers."""

    @property
    def width(self) -> int:
        return sum(feature.width for feature in self.features)

    def transform(self, data: Any) -> NDArray[np.float32]:
        """The inputs of a file, a DataFrame, an array or a list of dicts: a row for each row, in order."""
        table = self._table(data)
        notation = table_notation(table)
        columns = self._find_columns(table)
        values = [
            feature.read(table, column, self.options, notation)
            for feature, column in zip(self.features, columns, strict=True)
        ]
        return self.encode(values, np.arange(len(table)))

    def encode(self, values: Sequence[Any], rows: Rows) -> NDArray[np.float32]:
        """The inputs of some rows, from the values that each feature has read."""
        limits.check_memory(
            f"A table of {len(rows):,} rows × {self.width:,} inputs", 4 * len(rows) * self.width
        )
        inputs = np.zeros((len(rows), self.width), dtype=np.float32)
        start = 0
        for feature, column in zip(self.features, values, strict=True):
            feature.encode(column, rows, inputs[:, start : start + feature.width])
            start += feature.width
        return inputs

    def to_json(self) -> dict[str, Any]:
        type_names = {kind: name for name, kind in FEATURE_TYPES.items()}
        return {
            "version": _VERSION,
            "features": [{"type": type_names[type(feature)], **asdict(feature)} for feature in self.features],
            "options": asdict(self.options),
            "layouts": self.layouts,
            "second_header": self.second_header,
            "label_values": self.label_values,
        }

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        try:
            if saved["version"] != _VERSION:
                raise InputError("This model's preprocessing was saved by another version of fairfront.")
            features = [
                FEATURE_TYPES[entry["type"]](**{key: entry[key] for key in entry if key != "type"})
                for entry in saved["features"]
            ]
            options = ReadOptions(**saved["options"])
            return cls(features, options, saved["layouts"], saved["second_header"], saved["label_values"])
        except (KeyError, TypeError) as error:
            raise InputError(
                f"This model's preprocessing is damaged ({error!r}). Export it again."
            ) from error

    def _table(self, data: Any) -> Table:
        if isinstance(data, str | os.PathLike):
            return self._read(data)
        if isinstance(data, pd.Series):
            data = data.to_frame() if data.name in self.layouts[-1] else data.to_frame().T
        elif isinstance(data, dict):
            data = pd.DataFrame(data if all(np.ndim(value) for value in data.values()) else [data])
        elif isinstance(data, list) and data and isinstance(data[0], dict):
            data = pd.DataFrame(data)
        if not isinstance(data, pd.DataFrame):
            return self._unnamed(np.asarray(data, dtype=object if isinstance(data, list) else None))
        if self._takes_one_matrix and all(dtype.kind in "fiub" for dtype in data.dtypes):
            return self._unnamed(data.to_numpy())
        return from_frame(data)

    def _read(self, path: str | os.PathLike[str]) -> Table:
        """With the study's reading options; failing that, as a file of another form."""
        wanted = [feature.name for feature in self.features]
        try:
            table = read_table(path, Request(self.options, wanted, self.layouts, self.second_header))
            self._find_columns(table)
        except InputError as error:
            plain = ReadOptions(encoding=self.options.encoding)
            if plain == self.options:
                raise
            try:
                table = read_table(path, Request(plain, wanted, second_header=self.second_header))
                self._find_columns(table)
            except InputError:
                raise error from None
        return table

    @property
    def _takes_one_matrix(self) -> bool:
        return len(self.features) == 1 and isinstance(self.features[0], Vectors)

    def _unnamed(self, array: NDArray[Any]) -> Table:
        if array.ndim != 2:
            raise InputError(f"The rows must be a 2-d array or a DataFrame; this has shape {array.shape}.")
        if self._takes_one_matrix:
            if array.dtype == object:
                array = np.array(array.tolist())
            return from_matrix(as_matrix(array, "the array") if len(array) else array, "the array", "array")
        for names in reversed(self.layouts):
            if len(names) == array.shape[1]:
                return from_frame(pd.DataFrame(array, columns=names), numbered("the array", len(array)))
        raise InputError(
            f"The array has {array.shape[1]} columns, and the model takes {len(self.layouts[-1])}: "
            f"{', '.join(self.layouts[-1][:20])}. A DataFrame may have them in any order."
        )

    def _find_columns(self, table: Table) -> list[str]:
        if self._takes_one_matrix and len(table.matrices) == 1:
            return list(table.matrices)
        found, lacking = [], []
        for feature in self.features:
            own = table.lookup(feature.name)
            if own is not None and own in (table.matrices if isinstance(feature, Vectors) else table.columns):
                found.append(own)
            else:
                lacking.append(feature.name)
        if lacking:
            advice = suggest(lacking[0], set(table.names) - {*found, *lacking})
            raise InputError(
                f"{table.source} lacks {'a column' if len(lacking) == 1 else f'{len(lacking)} columns'} that "
                f"the model needs: {', '.join(map(repr, lacking[:20]))}. "
                f"{advice if advice.endswith('?') else ''}".strip()
            )
        return found
