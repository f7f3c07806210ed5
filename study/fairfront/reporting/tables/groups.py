"""The table of each group's own figures, for a model's card and for `evaluate`."""

from collections.abc import Mapping

from fairfront.reporting.formats import percent
from fairfront.reporting.tables.writer import Column, Row, Table
from fairfront_train.scores import interval_in

Groups = Mapping[str, Mapping[str, float]]


def every_group(by_group: Groups, by_attribute_group: Mapping[str, Groups]) -> Groups:
    """Each of several protected columns' own groups, as `sex: Female`, and then their intersections."""
    alone = {
        f"{column}: {name}": own
        for column, groups in by_attribute_group.items()
        for name, own in groups.items()
    }
    return alone | dict(by_group)


def group_table(groups: Groups, positive: str | None, rows_heading: str = "Rows") -> Table:
    """With two classes it gives the rates of the positive one, and with more the accuracy and the AUC."""
    shown = {"accuracy": "Accuracy", "auc": "AUC"}
    if positive is not None:
        recalls = {name for own in groups.values() for name in own if name.startswith("recall:")}
        negative = min(recalls - {f"recall:{positive}"}, default="")
        shown = {f"rate:{positive}": "Selected", f"recall:{positive}": "TPR", negative: "TNR"} | shown
    shown = {name: heading for name, heading in shown.items() if any(name in own for own in groups.values())}
    rows = [
        Row([group, f"{own['rows']:,.0f}", *(_cell(own, name) for name in shown)])
        for group, own in groups.items()
    ]
    headings = [rows_heading, *(f"{heading}, %" for heading in shown.values())]
    return Table([Column("Group"), *(Column(heading, figures=True) for heading in headings)], rows)


def _cell(figures: Mapping[str, float], name: str) -> str:
    if name not in figures:
        return "–"
    ends = "–".join(map(percent, interval_in(figures, name)))
    return percent(figures[name]) + f" ({ends})" * bool(ends)
