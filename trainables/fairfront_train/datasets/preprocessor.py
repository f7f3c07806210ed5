"""Turns raw rows into a model's inputs, to train and to predict. DataFrames need only NumPy and pandas."""

import logging
import os
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairfront_train.datasets import limits
from fairfront_train.datasets.cells.quantities import table_notation
from fairfront_train.datasets.cells.rules import FIRST, LATEST, Rules
from fairfront_train.datasets.cells.table import (
    BLANK,
    TITLE,
    ReadRequest,
    Table,
    from_frame,
    from_matrix,
    numbered,
    with_index_columns,
)
from fairfront_train.datasets.cells.values import name_key, quoted
from fairfront_train.datasets.dataset import TableLayout
from fairfront_train.datasets.labels.numbers import read_exposure
from fairfront_train.datasets.readers import files
from fairfront_train.datasets.readers.vectors import as_rows
from fairfront_train.datasets.reading import read_table
from fairfront_train.datasets.spec import ReadOptions, Value
from fairfront_train.datasets.tabular.features import Categorical, Feature, Numeric, RowIndices, Vectors
from fairfront_train.datasets.tabular.surprises import warn_of_missing
from fairfront_train.datasets.text.features import Embedded, Pieces, TextFeature, Words
from fairfront_train.datasets.text.model_files import ModelFiles, require_transformers
from fairfront_train.datasets.text.ngrams import Ngrams
from fairfront_train.errors import InputError, suggest, warn_or_refuse

_VERSION = 1
FEATURE_TYPES: dict[str, type[Feature]] = {
    "numeric": Numeric,
    "categorical": Categorical,
    "vectors": Vectors,
    "ngrams": Ngrams,
    "words": Words,
    "pieces": Pieces,
    "embedded": Embedded,
}
"""The feature types, by the names under which a saved model lists them."""


def stored_rules(saved: dict[str, Any]) -> Rules:
    """The reading rules of a preprocessor that a study or a model has stored."""
    rules = Rules(saved.get("rules", FIRST.version))
    if rules.version > LATEST.version:
        raise InputError("This study or model reads its data by the rules of a later fairfront. Upgrade.")
    return rules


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
    rules: Rules = LATEST
    """The rules by which the study read its data."""
    empty_texts: float | None = None
    """The share of train rows without a text, where that is known."""
    exposure: str | None = None
    """The column that a regression's rate is multiplied by. It is no input."""

    @property
    def width(self) -> int:
        return sum(feature.width for feature in self.features)

    @property
    def sorted_order(self) -> NDArray[np.intp]:
        """The study's classes in NumPy's order, which a model gives because scikit-learn assumes it."""
        return np.argsort(self.label_values)

    @property
    def names(self) -> list[str]:
        """The columns that it reads: each feature's, and last the second text of a pair."""
        return [*(feature.name for feature in self.features), *(self.text.names[1:] if self.text else ())]

    @property
    def text(self) -> TextFeature | None:
        return next((feature for feature in self.features if isinstance(feature, TextFeature)), None)

    @property
    def row_shape(self) -> tuple[int, ...] | None:
        """That of the inputs, if they are one array whose rows have several axes."""
        only = self.features[0] if len(self.features) == 1 else None
        return tuple(only.shape) if isinstance(only, Vectors) and only.shape else None

    @property
    def table_layout(self) -> TableLayout | None:
        """None unless every column is a number or a category."""
        layout, start = TableLayout([], []), 0
        for feature in self.features:
            if isinstance(feature, Numeric):
                layout.numbers.extend(range(start, start + feature.width))
            elif isinstance(feature, Categorical):
                layout.categories.append([start, start + feature.width])
            else:
                return None
            start += feature.width
        return layout

    def with_encoder_in(self, folder: Path) -> Self:
        """Return a copy that reads its Hugging Face model's files from an exported folder."""
        if not isinstance(text := self.text, Pieces):
            return self
        require_transformers()
        copy = ModelFiles(text.encoder, folder.absolute(), text.revision, bool(text.sentence_transformers))
        copy.check(text.digests, "Export the model again.")
        return replace(self, features=[text.reading(copy) if one is text else one for one in self.features])

    def transform(self, data: Any, *, strict: bool = False) -> NDArray[np.float32]:
        """The inputs of a file, a DataFrame, an array, or a list of dicts or of texts: a row for each row.

        Rows that are unlike train's draw an `InputWarning`, or with `strict` an `InputError`.
        """
        return replace(self, exposure=None).with_exposure(data, strict=strict)[0]

    def with_exposure(
        self, data: Any, *, strict: bool = False
    ) -> tuple[NDArray[np.float32], NDArray[np.float64] | float]:
        """As `transform`, with each row's exposure."""
        table = replace(self._table(data), rules=self.rules)
        inputs, exposure = self.inputs(table), None
        if self.exposure and (column := table.lookup(self.exposure)):
            exposure = read_exposure(table, column, self.options, np.arange(len(table)))
        elif self.exposure:
            table.warnings.append(
                f"{table.source} lacks {self.exposure!r}, so predictions are for an exposure of 1."
            )
        warn_or_refuse(table.warnings, strict)
        return inputs, 1.0 if exposure is None else exposure

    def inputs(self, table: Table) -> NDArray[np.float32]:
        """As `transform`, but the doubts about the rows become the table's `warnings`."""
        notation = table_notation(table)
        columns = self._find_columns(table)
        # What the readers said is advice on a study's settings, which a model no longer takes.
        table.warnings.clear()
        for reason, sentence in table.skips():
            (table.notes if reason in (TITLE, BLANK) else table.warnings).append(sentence)
        for repeat, first in table.repeats.items():
            if first in columns and repeat not in self.layouts[0]:
                table.warnings.append(f"{table.source} has two columns named {first!r}; the first is read.")
        values = []
        for feature, column in zip(self.features, columns, strict=True):
            values.append(feature.read(table, column, self.options, notation))
            if isinstance(feature, TextFeature):
                warn_of_missing(table, column, feature.texts_in(table, self.options).empty, self.empty_texts)
                self._doubt_encoding(table, column)
        for note in table.notes:
            logging.getLogger(__name__).warning(note)
        return self.encode(values, np.arange(len(table)))

    def _doubt_encoding(self, table: Table, column: str) -> None:
        """Wrong letters show as unseen categories, but nothing would show them in a text."""
        for source, form in table.form.items():
            read_as = form.get("encoding", "utf-8")
            if not read_as.startswith("utf") and read_as != (self.options.encoding or "").lower():
                table.warnings.append(
                    f"{source} is not UTF-8 and was read as {read_as}, so the letters in {column!r} may be "
                    "wrong. Save it as UTF-8."
                )

    def encode(self, values: Sequence[Any], rows: RowIndices) -> NDArray[np.float32]:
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
            "rules": self.rules.version,
            "empty_texts": self.empty_texts,
            "exposure": self.exposure,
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
            return cls(
                *(features, options, saved["layouts"], saved["second_header"], saved["label_values"]),
                rules=stored_rules(saved),
                empty_texts=saved.get("empty_texts"),
                exposure=saved.get("exposure"),
            )
        except (KeyError, TypeError) as error:
            raise InputError(
                f"This model's preprocessing is damaged ({error!r}). Export it again."
            ) from error

    def _table(self, data: Any) -> Table:
        if isinstance(data, str | os.PathLike):
            return self.read(data)
        if self._takes_text_alone and (texts := self._bare_texts(data)) is not None:
            return self._text_table(texts, "the list")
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
        return from_frame(with_index_columns(data, self.names))

    def read(self, path: str | os.PathLike[str]) -> Table:
        """Read a file with the study's options, or else detect its layout afresh."""
        if self._takes_text_alone and (lines := self._lines(path)) is not None:
            return self._text_table(lines, Path(path).name)
        # Where words among numbers are tolerated, a first row of words may be data.
        numbers = [feature for feature in self.features if isinstance(feature, Numeric)]
        units = self.second_header or (bool(numbers) and not any(one.lenient for one in numbers))
        categories = {
            name_key(one.name): one.categories for one in self.features if isinstance(one, Categorical)
        }
        plain = ReadRequest(
            ReadOptions(), self.names, second_header=units, rules=self.rules, categories=categories
        )
        encoded = replace(plain, likely_encoding=self.options.encoding)
        as_study = replace(
            encoded, options=replace(self.options, encoding=None), shorter_layouts=self.layouts
        )
        requests = [as_study] if self.options == plain.options else [as_study, encoded, plain]
        errors = []
        for request in requests:
            try:
                table = read_table(path, request)
                self._find_columns(table)
            except InputError as error:
                errors.append(error)
            else:
                return table
        raise errors[0]

    @property
    def _takes_text_alone(self) -> bool:
        return len(self.names) == 1 and self.text is not None

    def _bare_texts(self, data: Any) -> list[Any] | None:
        """The texts of anything that has one column and no name for it."""
        if isinstance(data, pd.DataFrame):
            return data[0].tolist() if list(data.columns) == [0] else None
        if isinstance(data, pd.Series):
            return None if self.features[0].name in data.index else data.tolist()
        if isinstance(data, list | tuple):
            return None if any(isinstance(item, dict) or np.ndim(item) for item in data) else list(data)
        return data.tolist() if isinstance(data, np.ndarray) and data.ndim == 1 else None

    def _lines(self, path: str | os.PathLike[str]) -> list[str] | None:
        """A .txt file holds a text a line, unless it is a table whose header names the column."""
        if not os.path.exists(os.path.expanduser(path)) and " " in (name := os.fspath(path)):
            raise InputError(f"There is no file {quoted(name)}. If that is a text, pass it in a list.")
        if Path(path).suffix.lower() != ".txt":
            return None
        file = files.existing_file(Path(path))
        content = files.as_utf8(files.unpacked(file)[0], file.name, None, self.options.encoding)[0]
        lines = content.decode().removesuffix("\n").split("\n")
        names = {name_key(name.strip('"')) for name in re.split("[\t,;|]", lines[0].strip())}
        known = {name_key(name) for name in self.layouts[0]}
        return (
            None
            if name_key(self.features[0].name) in names and len(names & known) > len(names) / 2
            else lines
        )

    def _text_table(self, texts: list[Any], source: str) -> Table:
        return Table([numbered(source, len(texts))], {self.features[0].name: pd.Series(texts, dtype=object)})

    @property
    def _takes_one_matrix(self) -> bool:
        return len(self.features) == 1 and isinstance(self.features[0], Vectors)

    def _unnamed(self, array: NDArray[Any]) -> Table:
        if array.ndim != 2 and not (array.ndim > 2 and self.row_shape):
            raise InputError(f"The rows must be a 2-d array or a DataFrame; this has shape {array.shape}.")
        if self._takes_one_matrix:
            if array.dtype == object:
                array = np.array(array.tolist())
            return from_matrix(as_rows(array, "the array") if len(array) else array, "the array", "array")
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
        lacking += [
            name for name in self.names[len(self.features) :] if table.lookup(name) not in table.columns
        ]
        if lacking:
            advice = suggest(lacking[0], set(table.names) - {*found, *lacking})
            raise InputError(
                f"{table.source} lacks {'a column' if len(lacking) == 1 else f'{len(lacking)} columns'} that "
                f"the model needs: {', '.join(map(repr, lacking[:20]))}. "
                f"{advice if advice.endswith('?') else ''}".strip()
            )
        return found
