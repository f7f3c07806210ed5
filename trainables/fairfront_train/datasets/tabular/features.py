"""How each kind of column becomes inputs. Each is fitted on train rows, and is plain JSON once fitted."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from fairfront_train.datasets import limits
from fairfront_train.datasets.cells.quantities import Notation, ParsedColumn, date_format, refuse_unreadable
from fairfront_train.datasets.cells.table import Table
from fairfront_train.datasets.cells.values import CodedColumn, positions
from fairfront_train.datasets.dataset import UNKNOWN
from fairfront_train.datasets.spec import ReadOptions
from fairfront_train.datasets.tabular.new_categories import new_categories
from fairfront_train.datasets.tabular.new_numbers import Range, new_dates, new_numbers
from fairfront_train.datasets.tabular.surprises import chance, warn, warn_of_missing
from fairfront_train.errors import InputError

LARGEST_INPUT = 10.0
"""Inputs are clipped at this many standard deviations, so that one outlier cannot dominate a batch."""
LARGEST_RAW = 1e18
"""The square of a larger number would not fit in float32."""
_HEAVY_TAIL = 20.0
"""A column is heavy-tailed if a value lies this many median absolute deviations from its median."""
_ROWS_PER_BLOCK = 2048

RowIndices = NDArray[np.int64]


class Feature(Protocol):
    kind: ClassVar[str]
    __dataclass_fields__: ClassVar[dict[str, Any]]

    @property
    def name(self) -> str: ...

    @property
    def width(self) -> int: ...

    def read(self, table: Table, column: str, options: ReadOptions, notation: Notation) -> Any:
        """The values of a column of new rows, in the form that `encode` takes. Doubts go to the table."""

    def encode(self, values: Any, rows: RowIndices, out: NDArray[np.float32]) -> None:
        """Write the inputs of these rows into `out`, which holds zeros."""


@dataclass(frozen=True)
class Numeric:
    """A number or a date, standardised; a second input marks missing values, if train has any."""

    kind: ClassVar[str] = "numeric"
    name: str
    dates: bool
    lenient: bool
    """Whether an unreadable cell is missing rather than an error."""
    decimal: str | None
    day_first: bool | None
    lowest: float
    highest: float
    """Infinite values are replaced by `lowest` and `highest`."""
    median: float
    spread: float
    heavy_tailed: bool
    """Whether the tails are compressed by asinh, which barely changes the central values."""
    mean: float
    deviation: float
    marks_missing: bool
    missing_share: float | None = None
    unit: str | None = None
    """What stood beside the numbers, such as %. This and the share are None in older models."""
    last_year: int | None = None
    """The end of the century in which the study placed two-digit years, if it had any."""
    raw: bool = False
    """Whether it keeps its own scale, as a coordinate of an encoder's vectors does."""

    @classmethod
    def fit(cls, name: str, column: ParsedColumn, rows: RowIndices, dates: bool, lenient: bool) -> Self:
        train, notation = column.values[rows], column.notation
        marked = column.marked is not None and bool(column.marked[rows].any())
        finite = train[np.isfinite(train)]
        finite = np.clip(finite, -1e300, 1e300) if len(finite) else np.zeros(1)
        lowest, highest, median = float(finite.min()), float(finite.max()), float(np.median(finite))
        distances = np.abs(finite[finite != median] - median)
        spread = float(np.median(distances)) if len(distances) else 1.0
        heavy = max(highest - median, median - lowest) > _HEAVY_TAIL * spread
        scaled = _scaled(train, lowest, highest, median, spread, heavy)
        return cls(
            *(name, dates, lenient, notation.decimal, notation.day_first),
            *(lowest, highest, median, spread, heavy),
            mean=float(scaled.mean()),
            deviation=float(scaled.std()) or 1.0,
            marks_missing=bool(np.isnan(train).any()),
            missing_share=float(np.isnan(train).mean()),
            unit=column.unit if marked else "",
            last_year=notation.last_year if marked else None,
        )

    @property
    def width(self) -> int:
        return 1 + (self.marks_missing and not self.raw)

    def read(
        self, table: Table, column: str, options: ReadOptions, notation: Notation
    ) -> NDArray[np.float64]:
        trained = Notation(self.decimal, self.day_first, self.last_year)
        usual = Range(self.lowest, self.highest, self.median, self.spread, self.heavy_tailed)
        if self.dates:
            quantities = new_dates(table, column, options, notation, trained, usual)
        else:
            quantities = new_numbers(table, column, options, notation, trained, usual, self.unit)
        # A few typing errors are tolerated, but a column full of words is the wrong column.
        tolerated = self.lenient and (
            quantities.unreadable.sum() < 10 or not np.isnan(quantities.values).all()
        )
        rows = np.arange(0 if tolerated else len(table))
        form = date_format(options, column)
        dates = (
            f" Write dates as in 2024-01-31{f', or in the `date_format` {form}' * bool(form)}." * self.dates
        )
        refuse_unreadable(table, column, quantities, rows, f"Correct the cell, or leave it empty.{dates}")
        warn_of_missing(
            table, column, np.isnan(quantities.values), self.missing_share if self.marks_missing else 0
        )
        warn(table, column, usual.far(quantities.values, self.dates), "is far outside train's range")
        return quantities.values

    def encode(self, values: NDArray[np.float64], rows: RowIndices, out: NDArray[np.float32]) -> None:
        values = values[rows]
        if self.raw:
            filled = np.nan_to_num(values, nan=self.median, neginf=self.lowest, posinf=self.highest)
            out[:, 0] = filled.clip(-LARGEST_RAW, LARGEST_RAW)
            return
        scaled = _scaled(values, self.lowest, self.highest, self.median, self.spread, self.heavy_tailed)
        out[:, 0] = np.clip((scaled - self.mean) / self.deviation, -LARGEST_INPUT, LARGEST_INPUT)
        if self.marks_missing:
            out[:, 1] = np.isnan(values)


def _scaled(
    values: NDArray[np.float64], lowest: float, highest: float, median: float, spread: float, heavy: bool
) -> NDArray[np.float64]:
    with np.errstate(over="ignore"):
        centred = (np.nan_to_num(values, nan=median, neginf=lowest, posinf=highest) - median) / spread
    centred = np.clip(centred, -1e100, 1e100)
    return np.arcsinh(centred) if heavy else centred


@dataclass(frozen=True)
class Categorical:
    """An input for each common category. Rare and unseen ones share one, if train has rare ones."""

    kind: ClassVar[str] = "categorical"
    name: str
    categories: list[str]
    """Each is a `value_key`, or with `codes` a `code_key`. The empty string stands for a missing value."""
    pools_rare: bool
    codes: bool = False
    missing_share: float | None = None
    rare_share: float | None = None
    """The shares are those of train, or None in a model of the first release."""

    @classmethod
    def fit(cls, name: str, names: CodedColumn, train: RowIndices, codes: bool = False) -> Self:
        counts = names.counts(train)
        common = np.argsort(-counts, kind="stable")[: limits.MAX_CATEGORIES]
        # A value that one row alone holds teaches nothing, and would put that row's data in the saved model.
        common = np.sort(common[counts[common] > 1])
        missing = [""] if counts.sum() < len(train) else []
        rare = int(counts.sum() - counts[common].sum())
        return cls(
            *(name, missing + [names.keys[code] for code in common], rare > 0, codes),
            missing_share=1 - int(counts.sum()) / len(train),
            rare_share=rare / len(train),
        )

    @property
    def width(self) -> int:
        return len(self.categories) + self.pools_rare

    def read(self, table: Table, column: str, options: ReadOptions, notation: Notation) -> CodedColumn:
        names = new_categories(table, column, options, self.categories, self.codes)
        missing = names.codes == UNKNOWN
        warn_of_missing(table, column, missing, self.missing_share if "" in self.categories else 0)
        unseen = ~missing & (self.slots(names, np.arange(len(missing))) == len(self.categories))
        # Train's rare categories are not stored, so only their share can tell them from unseen ones.
        guessed = len(self.categories) / (2 * limits.MAX_CATEGORIES)
        if not self.pools_rare:
            warn(table, column, unseen, "holds a category that train never had")
        elif chance(unseen, self.rare_share or guessed) < 0.05:
            warn(table, column, unseen, "holds a category that train seldom or never had")
        return names

    def slots(self, values: CodedColumn, rows: RowIndices) -> NDArray[np.int64]:
        """Return each row's category index. Rare and unseen categories get the index after the last."""
        slots = positions([*values.keys, ""], self.categories)[values.codes[rows]]
        return np.where(slots < 0, len(self.categories), slots)

    def encode(self, values: CodedColumn, rows: RowIndices, out: NDArray[np.float32]) -> None:
        slots = self.slots(values, rows)
        known = np.flatnonzero(slots < self.width)
        out[known, slots[known]] = 1


@dataclass(frozen=True)
class Vectors:
    """A matrix, standardised column by column. Constant columns and cells that are not finite become 0."""

    kind: ClassVar[str] = "numeric"
    name: str
    means: list[float]
    scales: list[float]
    missing_share: float | None = None
    """The share of train rows with a cell that is not finite, or None in a model of the first release."""
    shape: list[int] | None = None
    """That of one row, if it has several axes."""
    raw: bool = False
    """Whether it keeps its own coordinates. A cell that is not finite is then its column's mean."""

    @classmethod
    def fit(cls, name: str, matrix: NDArray[Any], train: RowIndices, dead_below: float = 1e-10) -> Self:
        # Sums are taken from a rough centre, or a large mean would cancel a small variance.
        start = np.ma.masked_invalid(matrix[train[:64]].astype(np.float64))
        centre = np.ma.median(start, axis=0).filled(0.0)
        count, total, squares = np.zeros((3, matrix.shape[1]))
        incomplete = 0
        for first in range(0, len(train), _ROWS_PER_BLOCK):
            block = matrix[train[first : first + _ROWS_PER_BLOCK]] - centre
            finite = np.abs(block) < 1e150
            block[~finite] = 0
            incomplete += int((~finite.all(axis=1)).sum())
            count += finite.sum(axis=0)
            total += block.sum(axis=0)
            squares += np.einsum("ij,ij->j", block, block)
        shift = total / np.maximum(count, 1)
        deviation = np.sqrt(np.maximum(squares / np.maximum(count, 1) - shift**2, 0))
        # Real embeddings have dead columns that hold only rounding noise, some 1e-30 in size.
        alive = deviation > dead_below * np.quantile(deviation, 0.75)
        scales = np.divide(1, deviation, out=np.zeros_like(deviation), where=alive)
        return cls(name, (centre + shift).tolist(), scales.tolist(), incomplete / len(train))

    def shaped(self, shape: tuple[int, ...]) -> Self:
        """With one mean and one scale for all cells, so that an image looks as it did."""
        means, scales = np.array(self.means), np.array(self.scales)
        scale = (means.var() + np.sum(scales[scales > 0] ** -2.0) / self.width) ** -0.5
        return replace(
            self, means=[float(means.mean())] * self.width, scales=[float(scale)] * self.width, shape=[*shape]
        )

    @property
    def width(self) -> int:
        return len(self.means)

    def read(self, table: Table, column: str, options: ReadOptions, notation: Notation) -> NDArray[Any]:
        # Channels last have as many cells as channels first.
        if (shape := table.shapes.get(column)) and list(shape) != self.shape:
            taken = tuple(self.shape or [self.width])
            raise InputError(f"{table.source} has rows of shape {shape}, and the model takes {taken}.")
        if (width := table.matrices[column].shape[1]) != self.width:
            raise InputError(
                f"{table.source} has vectors of width {width}, and the model takes {self.width}."
            )
        matrix, means, scales = table.matrices[column], np.array(self.means), np.array(self.scales)
        missing, far = np.zeros((2, len(matrix)), dtype=bool)
        for first in range(0, len(matrix), _ROWS_PER_BLOCK):
            rows = slice(first, first + _ROWS_PER_BLOCK)
            missing[rows] = ~np.isfinite(matrix[rows]).all(axis=1)
            with np.errstate(invalid="ignore", over="ignore"):
                clipped = np.abs(matrix[rows] - means) * scales > LARGEST_INPUT
            # Sparse embeddings have a few such cells in ordinary rows, but not many, nor a whole dimension.
            shifted = clipped.sum(axis=0) > max(4, len(clipped) / 2)
            far[rows] = (clipped.sum(axis=1) > np.count_nonzero(scales) / 10) | clipped[:, shifted].any(
                axis=1
            )
        warn_of_missing(table, column, missing, self.missing_share or 0)
        warn(table, column, far, "is far outside train's range")
        return matrix

    def encode(self, values: NDArray[Any], rows: RowIndices, out: NDArray[np.float32]) -> None:
        means, scales = np.array(self.means), np.array(self.scales)
        for first in range(0, len(rows), _ROWS_PER_BLOCK):
            block = values[rows[first : first + _ROWS_PER_BLOCK]]
            if self.raw:
                out[first : first + len(block)] = np.where(np.abs(block) < LARGEST_RAW, block, means)
                continue
            block = block - means
            block[~np.isfinite(block)] = 0
            block *= scales
            out[first : first + len(block)] = np.clip(block, -LARGEST_INPUT, LARGEST_INPUT, out=block)
