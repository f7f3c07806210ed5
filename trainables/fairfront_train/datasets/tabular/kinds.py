"""Chooses the input columns and their kinds, from the train rows alone."""

import re
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairfront_train.datasets import limits
from fairfront_train.datasets.cells.date_forms import last_year
from fairfront_train.datasets.cells.doubts import code_warning, date_warning, fill_warning
from fairfront_train.datasets.cells.quantities import (
    ParsedColumn,
    date_format,
    kind_of,
    read_numbers,
    read_study_dates,
    refuse_unreadable,
    table_notation,
)
from fairfront_train.datasets.cells.table import Table, is_unnamed
from fairfront_train.datasets.cells.values import (
    CodedColumn,
    missing_in,
    name_key,
    name_words,
    read_categories,
    read_codes,
)
from fairfront_train.datasets.labels.annotations import Roles
from fairfront_train.datasets.labels.targets import holds_codes
from fairfront_train.datasets.readers.files import IMAGE_NAME
from fairfront_train.datasets.spec import DataSpec
from fairfront_train.datasets.splitting.splits import split_code
from fairfront_train.datasets.tabular.features import Categorical, Feature, Numeric, RowIndices, Vectors
from fairfront_train.errors import IMAGES, InputError

IDENTIFIER = "identifier"
IMAGE_FILES = "image files"
FREE_TEXT = "free text"
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid|index|idx|key)$|^id[\W_]|^(row|no|nr)\.?$)|[a-z](Id|ID)$")
_SERIAL_NAME = re.compile(r"((?<![abiou])(?<!ac|al|ip|gr)id|number|code)$", re.IGNORECASE)
"""Matches `hmid` and `case_number`, but not `paid` or `bid`."""
_RECORD_NAME = re.compile(
    r"(.* )?(patient|person|subject|participant|respondent|customer|cust|client|member|user|employee|emp"
    r"|student|applicant|account|acct|policy|case|record|encounter|serial)"
    r" ?(nbr|nr|no|num|number|ref|code|id)"
    r"|patient|person|subject|participant|respondent|customer|client|(.* )?(nbr|mrn|ssn)"
)
_NUMBER_NAME = re.compile(r".* (nr|no|num|number|ref)")
"""These may also be counts, which start low."""
_MIN_ROWS_FOR_IDENTIFIER = 30
"""With fewer rows than this, a column without repeats may be chance rather than an identifier."""
_MAX_UNPARSED_SHARE = 0.05
"""Words among numbers count as typing errors up to this share. More make the column categorical."""


@dataclass(frozen=True)
class Column:
    """A fitted feature with the values of all rows."""

    feature: Feature
    values: Any


@dataclass
class Inputs:
    columns: list[Column] = field(default_factory=list)
    """They are sorted by name, so that the order in the file does not change the study."""
    kinds: dict[str, str] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    texts: dict[str, CodedColumn] = field(default_factory=dict)
    """The columns of free text that are left out."""
    text: list[str] = field(default_factory=list)
    """The columns that `text` names."""


def choose_inputs(table: Table, roles: Roles, spec: DataSpec, train: RowIndices, kept: RowIndices) -> Inputs:
    """Fit a feature for each input column but `text`, which is slow to read and so waits for the checks."""
    chooser = _InputChooser(table, roles, spec, train, kept)
    for name in table.names:
        if name in chooser.inputs.text:
            chooser.inputs.kinds[name] = "text"
        elif name not in chooser.roles:
            chooser.consider(name)
    if spec.is_encoder:
        _keep_vectors(table, chooser.inputs)
    else:
        chooser.inputs.columns.sort(key=lambda column: name_key(column.feature.name))
    return chooser.inputs


def _keep_vectors(table: Table, inputs: Inputs) -> None:
    """An encoder reads a text, one matrix, or else the numeric columns in order, and rescales none."""
    matrices = [own for own in inputs.columns if isinstance(own.feature, Vectors)]
    numbers = [own for own in inputs.columns if isinstance(own.feature, Numeric) and not own.feature.dates]
    kept = [] if inputs.text else matrices or numbers
    if kept is matrices and (len(kept) > 1 or table.shapes):
        raise InputError(
            f"{table.source}: `task: encoder` takes one matrix, of rows × width. Flatten or join them."
        )
    for name in {own.feature.name for own in inputs.columns} - {own.feature.name for own in kept}:
        inputs.left_out[name] = "not part of the vectors"
        del inputs.kinds[name]
    inputs.left_out = {name: inputs.left_out[name] for name in table.names if name in inputs.left_out}
    inputs.columns = [Column(replace(own.feature, raw=True), own.values) for own in kept]


class _InputChooser:
    def __init__(
        self, table: Table, roles: Roles, spec: DataSpec, train: RowIndices, kept: RowIndices
    ) -> None:
        self.table, self.spec, self.train, self.kept = table, spec, train, kept
        self.roles = dict(roles.pairs())
        self.notation = table_notation(table)
        self.inputs = Inputs()
        self.features, self.drop, self.categorical, self.numeric = (
            {table.find(name, setting) for name in getattr(spec, setting) or ()}
            for setting in ("features", "drop", "categorical", "numeric")
        )
        for name in sorted(self.features & set(self.roles)):
            raise InputError(
                f"`features` names {name!r}, which is the `{self.roles[name]}` and never an input."
            )
        for name in sorted(self.categorical & self.numeric):
            raise InputError(f"{name!r} cannot be both `categorical` and `numeric`.")
        for given in spec.text_columns:
            self.inputs.text.append(self._text_column(given))
        matrices = [name for name in table.matrices if name not in self.drop]
        if table.beside_vectors and len(matrices) > 1 and spec.features is None:
            # One of them may be the label, one-hot.
            raise InputError(
                f"{table.source} holds several matrices ({', '.join(map(repr, matrices))}). "
                f"Name the inputs: `features: [{matrices[0]}]`."
            )

    def consider(self, name: str) -> None:
        outcome = self._excluded(name) or self._fit(name)
        if isinstance(outcome, str):
            self.inputs.left_out[name] = outcome
        else:
            self.inputs.columns.append(outcome)
            self.inputs.kinds[name] = outcome.feature.kind

    def _text_column(self, given: str) -> str:
        name = self.table.find_role(given, "text")
        lists = {"drop": self.drop, "categorical": self.categorical, "numeric": self.numeric}
        lists["text"] = set(self.inputs.text)
        if other := self.roles.get(name) or next((key for key in lists if name in lists[key]), None):
            raise InputError(f"{name!r} is named twice, by `{other}` and by `text`.")
        if self._names_images(name):
            raise InputError(f"{name!r} (`text`) names images. {IMAGES}")
        return name

    def _names_images(self, name: str) -> bool:
        cells = [str(cell) for cell in self.table.columns[name].iloc[self.train[:50]]]
        return bool(cells) and all(IMAGE_NAME.search(cell) for cell in cells)

    def _warn(self, text: str) -> None:
        self.table.warnings.append(text)

    def _excluded(self, name: str) -> str | None:
        if name in self.drop:
            return "named in `drop`"
        if self.table.repeats.get(name) in self.roles:
            return f"a copy of {self.table.repeats[name]}"
        if self.spec.features is not None:
            return None if name in self.features else "not in `features`"
        if self.spec.is_encoder and self.spec.text:
            return "not part of the vectors"
        if self.table.beside_vectors and name in self.table.columns:
            return "beside the vectors, and not in `features`"
        return None

    def _fit(self, name: str) -> Column | str:
        if name in self.table.matrices:
            matrix = self.table.matrices[name]
            if incomplete := int((~np.isfinite(matrix).all(axis=1))[self.kept].sum()):
                self._warn(
                    f"{incomplete:,} rows of {name!r} hold NaN or infinity; those cells count as the mean."
                )
            vectors = Vectors.fit(name, matrix, self.train)
            if not any(vectors.scales):
                return "constant"
            shape = self.table.shapes.get(name)
            return Column(vectors.shaped(shape) if shape else vectors, matrix)
        nominal = name in self.categorical or (name in self.table.nominal and name not in self.numeric)
        form = None if nominal else kind_of(self.table, name, self.spec, self.train)
        if form or name in self.numeric:
            read = read_study_dates if form == "date" else read_numbers
            quantities = read(
                self.table,
                name,
                self.spec,
                replace(self.notation, last_year=last_year(name, self.table.rules)),
            )
            if form == "date" and date_format(self.spec, name) and name not in self.numeric:
                fix = "Correct the cell or `date_format`, or declare it with `missing: [VALUE]`."
                refuse_unreadable(self.table, name, quantities, self.kept, fix)
            if name in self.numeric or self._mostly_readable(name, quantities):
                return self._fit_numeric(name, quantities, dates=form == "date")
        return self._fit_categorical(name)

    def _numbers_records(self, name: str, different: int, rows: int, may_count: bool) -> bool:
        """Whether this is a column such as `patient_nbr`, with too many values to be a category."""
        words = name_words(name)
        named = _RECORD_NAME.fullmatch(words) or (not may_count and _NUMBER_NAME.fullmatch(words))
        return self.table.rules.knows_record_numbers and bool(named) and different > max(20, rows / 20)

    def _is_requested(self, name: str) -> bool:
        return name in self.features or name in self.categorical or name in self.numeric

    def _mostly_readable(self, name: str, quantities: ParsedColumn) -> bool:
        unparsed, values = int(quantities.unreadable[self.train].sum()), quantities.values[self.train]
        if not unparsed:
            return True
        numbers = values[~np.isnan(values)]
        # 0, 1, 2, "3+" is a fine set of categories.
        if unparsed <= max(1, _MAX_UNPARSED_SHARE * len(numbers)) and len(np.unique(numbers)) > 10:
            return True
        if len(numbers):
            self._warn(
                f"{name!r} mixes numbers and words, and is not read as numbers. To take the words as "
                f"missing, set `numeric: [{name}]`."
            )
        return False

    def _fit_numeric(self, name: str, quantities: ParsedColumn, dates: bool) -> Column | str:
        values = quantities.values[self.train]
        present = values[~np.isnan(values)]
        levels = np.unique(present)
        if not dates and not self._is_requested(name) and len(levels):
            whole = bool((levels == levels.round()).all())
            numbers_records = whole and self._numbers_records(
                name, len(levels), len(present), levels[0] < 1000
            )
            if numbers_records or _is_numeric_identifier(name, present, levels):
                return self._identifier(name, repeats=len(levels) < 0.9 * len(present))
        unparsed = self.kept[quantities.unreadable[self.kept]]
        tolerated = name in self.numeric or len(unparsed) <= max(1, 2 * _MAX_UNPARSED_SHARE * len(self.kept))
        fix = f"Correct them, or set `numeric: [{name}]` to take them as missing, or `categorical: [{name}]`."
        refuse_unreadable(self.table, name, quantities, unparsed[:0] if tolerated else unparsed, fix)
        if len(unparsed) and name not in self.numeric:
            self._warn(
                f"{name!r} holds {'dates' if dates else 'numbers'}, but {len(unparsed):,} of its cells do "
                f"not (the first: {self.table.where(int(unparsed[0]))}). They count as missing. To read the "
                f"column as names, set `categorical: [{name}]`."
            )
        lenient = name in self.numeric or bool(quantities.unreadable.any())
        # A vector keeps its shape, so a constant coordinate stays.
        if len(levels) + (len(present) < len(values)) < 2 and not (self.spec.is_encoder and len(levels)):
            return "constant" if len(levels) else "empty"
        if infinite := int(np.isinf(quantities.values[self.kept]).sum()):
            self._warn(f"{name!r} has {infinite:,} infinite values; they count as its extremes in train.")
        self._warn_of_doubts(name, quantities, dates)
        return Column(Numeric.fit(name, quantities, self.train, dates, lenient), quantities.values)

    def _warn_of_doubts(self, name: str, quantities: ParsedColumn, dates: bool) -> None:
        cells, values = self.table.columns[name].iloc[self.train], quantities.values[self.train]
        doubts = [fill_warning(name, cells, values, dates)]
        if not dates and name not in self.numeric:
            # Among codes, one that lies far from the others means nothing.
            codes = code_warning(name, cells, values[np.isfinite(values)])
            doubts = [date_warning(name, cells, values) or codes or doubts[0]]
        if dates and quantities.marked is not None and (last := quantities.notation.last_year):
            doubts.append(
                f"{name!r} has two-digit years, which are read as {last - 99} to {last}. If that is wrong, "
                "write the years in full."
            )
        self.table.warnings += filter(None, doubts)

    def _fit_categorical(self, name: str) -> Column | str:
        cells = self.table.columns[name]
        codes = holds_codes(self.table, name, self.spec) and cells.dtype.kind not in "fiub"
        names = (read_codes if codes else read_categories)(cells, missing_in(self.spec, name))
        counts = names.counts(self.train)
        held = [names.keys[code] for code in np.flatnonzero(counts)]
        rows = int(counts.sum())
        if name not in self.categorical and _is_free_text(held, rows):
            self.inputs.kinds[name], self.inputs.texts[name] = "text", names
            advice = "" if self.inputs.text else f" To learn from it, set `text: {name}`."
            self._warn(f"{name!r} is free text, and is left out.{advice}")
            return FREE_TEXT
        if not self._is_requested(name):
            numbered = all(re.search(r"\d", key) for key in held)
            numbers_records = numbered and self._numbers_records(name, len(held), rows, may_count=False)
            if numbers_records or _is_text_identifier(name, len(held), rows):
                if self._names_images(name):
                    self._warn(f"{name!r} names images, and is left out. {IMAGES}")
                    return IMAGE_FILES
                return self._identifier(name, repeats=len(held) < 0.9 * rows)
            if len(held) > 1 and all(split_code(key) is not None for key in held):
                self._warn(
                    f"{name!r} seems to name splits, and is left out. To use them, set `split: {name}`."
                )
                return "names splits"
        if len(held) + (rows < len(self.train)) < 2:
            return "constant" if held else "empty"
        if len(held) > limits.MAX_CATEGORIES:
            self._warn(
                f"{name!r} has {len(held):,} categories. At most the {limits.MAX_CATEGORIES} most common get "
                "an input each, and the others share one."
            )
        return Column(Categorical.fit(name, names, self.train, codes), names)

    def _identifier(self, name: str, repeats: bool) -> str:
        if not is_unnamed(name):
            advice = f" Its values repeat: if it names people, set `group_by: {name}`." if repeats else ""
            self._warn(
                f"{name!r} looks like an identifier, and is left out unless `features` names it.{advice}"
            )
        return IDENTIFIER


def _named_as_identifier(name: str, different: int, rows: int) -> bool:
    """A `region_id` with a few values is a category; a `patient_id` is not, though patients return."""
    if is_unnamed(name) and different > rows / 3:
        return True
    return bool(_ID_NAME.search(name)) and (different == rows > 2 or different > max(20, rows / 20))


def _is_numeric_identifier(name: str, values: NDArray[np.float64], levels: NDArray[np.float64]) -> bool:
    if len(levels) < 2 or not np.isfinite(levels).all() or (levels != levels.round()).any():
        return False
    if len(levels) == len(values) >= _MIN_ROWS_FOR_IDENTIFIER:
        # Real measurements in so narrow a range would have some repeats.
        crowded = len(values) ** 2 > 40 * (levels[-1] - levels[0])
        if crowded or _SERIAL_NAME.search(name):
            return True
    if re.search(r"(?i)[\W_]index$", name):  # A price index or a body mass index is a measurement.
        return False
    return _named_as_identifier(name, len(levels), len(values))


def _is_text_identifier(name: str, different: int, rows: int) -> bool:
    return _named_as_identifier(name, different, rows) or (
        rows >= _MIN_ROWS_FOR_IDENTIFIER and different > 0.95 * rows
    )


def _is_free_text(values: list[str], rows: int) -> bool:
    if not values:
        return False
    sample = values[:: max(1, len(values) // 500)]
    # Chinese, Japanese and Thai put no spaces between words.
    words = np.mean(
        [len(text.split()) + len(re.findall("[\u0e00-\u0e7f\u3040-\u9fff]", text)) / 2 for text in sample]
    )
    return bool(words >= 4 and (len(values) > rows / 2 or len(values) > limits.MAX_CATEGORIES))
