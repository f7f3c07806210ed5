"""The table of each group's own figures, for a model's card and for `evaluate`."""

from collections.abc import Mapping

from fairfront.reporting.formats import title
from fairfront.reporting.tables.writer import Column, Row, Table
from fairfront_train.metrics import FRACTION, MetricTable, Unit
from fairfront_train.scores import interval_in

Groups = Mapping[str, Mapping[str, float]]
_MEANS = {"mean": "Mean prediction", "actual": "Mean label"}
_OF_NUMBERS = ("actual_over_expected", "r2", "rmse", "mae")


def every_group(by_group: Groups, by_attribute_group: Mapping[str, Groups]) -> Groups:
    """Each of several protected columns' own groups, as `sex: Female`, and then their intersections."""
    alone = {
        f"{column}: {name}": own
        for column, groups in by_attribute_group.items()
        for name, own in groups.items()
    }
    return alone | dict(by_group)


def group_columns(groups: Groups, positive: str | None, table: MetricTable) -> dict[str, tuple[str, Unit]]:
    """The heading and unit of each figure. Of two classes, the positive one's rates are given."""
    shown = {"accuracy": "Accuracy", "auc": "AUC"}
    if positive is not None:
        recalls = {name for own in groups.values() for name in own if name.startswith("recall:")}
        negative = min(recalls - {f"recall:{positive}"}, default="")
        shown = {f"rate:{positive}": "Selected", f"recall:{positive}": "TPR", negative: "TNR"} | shown
    columns = {name: (f"{heading}, %", FRACTION) for name, heading in shown.items()}
    if "mean_gap" in table:
        columns |= {name: (heading, table["mean_gap"].unit) for name, heading in _MEANS.items()}
        columns |= {name: (title(table[name]), table[name].unit) for name in _OF_NUMBERS}
    columns |= {name: (f"{title(own)}, %", own.unit) for name, own in table.items() if own.needs == "kept"}
    return {name: column for name, column in columns.items() if any(name in own for own in groups.values())}


def group_table(
    groups: Groups, positive: str | None, table: MetricTable, rows_heading: str = "Rows"
) -> Table:
    shown = group_columns(groups, positive, table)
    rows = [
        Row([group, f"{own['rows']:,.0f}", *(_cell(own, name, unit) for name, (_, unit) in shown.items())])
        for group, own in groups.items()
    ]
    headings = [rows_heading, *(heading for heading, _ in shown.values())]
    return Table([Column("Group"), *(Column(heading, figures=True) for heading in headings)], rows)


def _cell(figures: Mapping[str, float], name: str, unit: Unit) -> str:
    if name not in figures:
        return "–"
    ends = ("–" if unit == FRACTION else " to ").join(map(unit.number, interval_in(figures, name)))
    return unit.number(figures[name]) + f" ({ends})" * bool(ends)
