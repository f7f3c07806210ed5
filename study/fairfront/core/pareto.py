"""Objectives, constraints, dominance, the recommended point and hypervolume."""

import math
import operator
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self, TypeVar

import moocore
import numpy as np
from numpy.typing import NDArray

from fairfront_train.errors import InputError, suggest
from fairfront_train.metrics import FRACTION, Metric, MetricTable

Metrics = Mapping[str, float]

_Value = TypeVar("_Value", float, NDArray[np.float64])

_LEAST_SPAN_POINTS = 10
_ROUNDING = 1e-11
_COMPARISONS = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt}
_CONSTRAINT = re.compile(r"(?:(.+)\.)?(\w+)\s*(<=|>=|<|>)\s*(-?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*(%?)")
# Only after a bound, since a column may be named "race and ethnicity".
_SEPARATOR = re.compile(r"(?<=[\d.%])\s*(?:,|&+|\band\b)")


def find_metric(name: str, table: MetricTable) -> Metric:
    if name not in table:
        raise InputError(f"There is no metric {name!r}. {suggest(name, table)}")
    return table[name]


def attribute_key(attribute: str | None, metric: str) -> str:
    """The name of a metric of one protected column, such as `sex.dp_gap`, or of all columns together."""
    return metric if attribute is None else f"{attribute}.{metric}"


def with_attributes(metrics: Metrics, by_attribute: Mapping[str, Metrics]) -> dict[str, float]:
    """Every figure that a constraint can name."""
    return dict(metrics) | {
        attribute_key(column, name): value
        for column, own in by_attribute.items()
        for name, value in own.items()
    }


@dataclass(frozen=True)
class Constraint:
    """A bound on one metric, such as `leakage<=0.55` or `sex.dp_gap<=0.02`."""

    metric: str
    comparison: str
    bound: float
    attribute: str | None = None
    """One of several protected columns. With None, the bound is on their intersection."""

    @classmethod
    def parse(cls, text: str, table: MetricTable, protected: Sequence[str] = ()) -> Self:
        match = _CONSTRAINT.fullmatch(text.strip().replace("≤", "<=").replace("≥", ">="))
        if not match:
            raise InputError(
                f"Cannot read the constraint {text!r}. Write it like accuracy>=0.83 or leakage<=55%."
            )
        attribute, metric, comparison, number, percent = match.groups()
        unit = find_metric(metric, table).unit
        if percent and unit != FRACTION:
            raise InputError(f"{metric} is not a percentage. Write {text.strip()!r} without the % sign.")
        bound = float(number) / (100 if percent else 1)
        if not (unit.low <= bound <= unit.high and math.isfinite(bound)):
            kind = "a fraction" if unit == FRACTION else "a number"
            hint = (
                f" Did you mean {number}%?" if unit == FRACTION and not percent and 1 < bound <= 100 else ""
            )
            raise InputError(
                f"{metric} is {kind} between {unit.low:g} and {unit.high:g}, unlike {text!r}.{hint}"
            )
        return cls(metric, comparison, bound, attribute and _column(attribute, metric, table, protected))

    @property
    def key(self) -> str:
        """The figure that it bounds, among those of `with_attributes`."""
        return attribute_key(self.attribute, self.metric)

    def holds(self, metrics: Metrics) -> bool:
        if (value := metrics.get(self.key)) is None:
            return False
        # 0.6 / 0.75 is 0.8 on paper, and a little less in floating point.
        is_equal = math.isclose(value, self.bound, rel_tol=_ROUNDING, abs_tol=_ROUNDING)
        return bool(_COMPARISONS[self.comparison](self.bound if is_equal else value, self.bound))

    def violation(self, metrics: Metrics) -> float:
        """How far the metrics are from meeting the constraint: 0 if they do, 1 if the metric is absent."""
        if self.holds(metrics):
            return 0.0
        if self.key not in metrics:
            return 1.0
        return max(abs(metrics[self.key] - self.bound), 1e-12)

    def __str__(self) -> str:
        return f"{self.key}{self.comparison}{self.bound:.12g}"


def parse_constraints(
    texts: str | Sequence[str], table: MetricTable, protected: Sequence[str] = ()
) -> list[Constraint]:
    """Each text may join several by commas or `and`. They may name the `protected` columns."""
    texts = [texts] if isinstance(texts, str) else texts
    return [Constraint.parse(part, table, protected) for text in texts for part in _SEPARATOR.split(text)]


def _column(name: str, metric: str, table: MetricTable, protected: Sequence[str]) -> str | None:
    """The protected column in its own spelling. An only column's figures are the plain metrics."""
    if not table[metric].per_attribute:
        own = ", ".join(row.name for row in table.values() if row.per_attribute)
        raise InputError(f"{metric} is not measured for one protected column. These are: {own}.")

    def folded(text: str) -> str:
        return re.sub(r"[ _-]+", "", text.casefold())

    alike = [name] if name in protected else [own for own in protected if folded(own) == folded(name)]
    if len(alike) != 1:
        raise InputError(f"{name}.{metric} names no protected column. {suggest(name, protected)}")
    return alike[0] if len(protected) > 1 else None


def cost(metric: Metric, value: _Value) -> _Value:
    """The distance of a value from the metric's best possible one, or from 0 if there is no best."""
    best = _best(metric)
    origin = best if math.isfinite(best) else 0
    return origin - value if metric.higher_is_better else value - origin


def costs(points: Sequence[Metrics], objectives: Sequence[Metric]) -> NDArray[np.float64]:
    rows = [[cost(metric, point[metric.name]) for metric in objectives] for point in points]
    return np.array(rows, dtype=np.float64).reshape(len(points), len(objectives))


def non_dominated(points: Sequence[Metrics], objectives: Sequence[Metric]) -> list[int]:
    """The indexes of the points that no other beats. Equal points all stay."""
    if not points:
        return []
    matrix = costs(points, objectives)
    kept = (
        matrix[:, 0] == matrix.min()
        if len(objectives) == 1
        else moocore.is_nondominated(matrix, keep_weakly=True)
    )
    return np.flatnonzero(kept).tolist()


def nearest_to_ideal(points: Sequence[Metrics], objectives: Sequence[Metric]) -> int:
    """The index of the point nearest to the best of each objective, each scaled by its range."""
    matrix = costs(points, objectives)
    # Stretching a narrow range would give a difference within the noise the weight of a large one.
    span = np.maximum(np.ptp(matrix, axis=0), [_LEAST_SPAN_POINTS * each.unit.point for each in objectives])
    scaled = (matrix - matrix.min(axis=0)) / span
    return int(np.linalg.norm(scaled, axis=1).argmin())


def hypervolume(points: Sequence[Metrics], objectives: Sequence[Metric]) -> float:
    """The share of the unit cube that the points dominate. The fixed corner makes studies comparable."""
    if not points:
        return 0.0
    columns = zip(objectives, costs(points, objectives).T, strict=True)
    matrix = np.column_stack([_on_unit_interval(metric, column) for metric, column in columns])
    if len(objectives) == 1:
        return float(1 - matrix.min())
    return float(moocore.hypervolume(matrix, ref=np.ones(len(objectives))))


def _best(metric: Metric) -> float:
    return metric.unit.high if metric.higher_is_better else metric.unit.low


def _on_unit_interval(metric: Metric, distances: NDArray[np.float64]) -> NDArray[np.float64]:
    """Maps costs to 0..1 in the same order. An unbounded cost is squeezed, so that every value counts."""
    unit = metric.unit
    if math.isfinite(unit.high - unit.low):
        return distances / (unit.high - unit.low)
    squeezed = distances / ((100 * unit.point if unit.of_label else 1) + np.abs(distances))
    return squeezed if math.isfinite(_best(metric)) else (1 + squeezed) / 2


def aims_at_balance(objectives: Sequence[str]) -> bool:
    """Whether a study measures skill with every class counting equally."""
    return "accuracy" not in objectives and not {"balanced_accuracy", "macro_f1"}.isdisjoint(objectives)
